//! A sink that posts each record over HTTP, for alerts.
//!
//! A record is sent only once its checkpoint is durable, so no alert goes out for a row that a crash takes back. It is at least once.
//! Each request has an `Idempotency-Key`, which is the same whenever that record is sent again.
//!
//! ```
//! use flow_connector_webhook::WebhookSink;
//!
//! let sink = WebhookSink::<String>::json("https://alerts.example.com/hooks/fraud")?
//!     .header("Authorization", "Bearer secret")?
//!     .into_sink();
//! # Ok::<(), flow_core::Error>(())
//! ```

mod address;
mod delivery;
mod error;
mod options;

use std::sync::{Arc, Mutex};

use address::Address;
use error::WebhookError;
pub use flow_checkpoint::Refused;
use flow_checkpoint::{MissingMarker, WriteAheadSink};
use flow_core::{Clock, Fallible, Record, Result, Span, SystemClock, Timestamp};
use flow_format::{Encoder, JsonEncoder};
pub use flow_net::Tls;
use flow_net::reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
pub use options::connectors;

/// Appends a record's body. Each worker makes one of its own.
type Body<T> = Box<dyn FnMut(&T, &mut Vec<u8>) -> Fallible + Send + Sync>;
type TextOf<T> = Arc<dyn Fn(&T) -> String + Send + Sync>;

/// Where records are posted, and how.
#[must_use]
pub struct WebhookSink<T> {
    address: Address,
    /// What fills each of the address's placeholders.
    parameters: Vec<Option<TextOf<T>>>,
    headers: HeaderMap,
    make_body: Arc<dyn Fn() -> Body<T> + Send + Sync>,
    body: Body<T>,
    tls: Tls,
    time_limit: Span,
    /// When the receiver's `Retry-After` is over.
    not_before: Arc<Mutex<Timestamp>>,
    concurrency: u16,
    refused: Refused,
}

flow_core::debug_by_name!(<T> for WebhookSink<T>);

impl<T> Clone for WebhookSink<T> {
    fn clone(&self) -> Self {
        Self {
            address: self.address.clone(),
            parameters: self.parameters.clone(),
            headers: self.headers.clone(),
            make_body: self.make_body.clone(),
            body: (self.make_body)(),
            tls: self.tls.clone(),
            not_before: self.not_before.clone(),
            ..*self
        }
    }
}

impl<T: Record + serde::Serialize> WebhookSink<T> {
    /// Posts each record as JSON.
    pub fn json(url: &str) -> Result<Self> {
        Self::new(url, JsonEncoder::new())
    }
}

impl<T: Record> WebhookSink<T> {
    /// Posts what `encoder` makes of each record, as `application/json` unless a header says otherwise. The path and the query of
    /// `url` may have placeholders, as in `/cards/{card}`.
    pub fn new(url: &str, encoder: impl Encoder<T>) -> Result<Self> {
        let address = Address::parse(url)?;
        let make_body = move || -> Body<T> {
            let mut own = encoder.clone();
            Box::new(move |record, out| own.encode(record, out))
        };
        Ok(Self {
            parameters: vec![None; address.placeholders().len()],
            address,
            headers: HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]),
            body: make_body(),
            make_body: Arc::new(make_body),
            tls: Tls::default(),
            time_limit: Span::seconds(30),
            not_before: Arc::new(Mutex::new(SystemClock.monotonic())),
            concurrency: 1,
            refused: Refused::Fail,
        })
    }

    /// Fills the placeholder `{name}`. The text is escaped, so it stays one segment of the path, or one value of the query.
    pub fn parameter(mut self, name: &str, text_of: impl Fn(&T) -> String + Send + Sync + 'static) -> Self {
        let text_of: TextOf<T> = Arc::new(text_of);
        let places = self.address.placeholders().iter().zip(&mut self.parameters);
        places.filter(|(own, _)| *own == name).for_each(|(_, parameter)| *parameter = Some(text_of.clone()));
        self
    }

    /// Sends this header with every request.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self> {
        let is_free = |name: &HeaderName| {
            !["host", "content-length", "transfer-encoding", delivery::KEY_HEADER].contains(&name.as_str())
        };
        let wrong = || WebhookError::Header { name: name.to_owned() };
        let mut value = HeaderValue::from_str(value).map_err(|_| wrong())?;
        value.set_sensitive(true);
        self.headers.insert(name.parse().ok().filter(is_free).ok_or_else(wrong)?, value);
        Ok(self)
    }

    /// Whom to trust, and which certificate to show.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls, ..self }
    }

    /// How long a request may take: 30 seconds unless set.
    pub fn time_limit(self, time_limit: Span) -> Self {
        Self { time_limit, ..self }
    }

    /// How many requests may be under way. With more than one, records may arrive out of order.
    pub fn concurrency(self, requests: u16) -> Self {
        Self { concurrency: requests.max(1), ..self }
    }

    /// What to do with a record that the server says is wrong, as by 400, 413 or 422.
    pub fn refused(self, refused: Refused) -> Self {
        Self { refused, ..self }
    }

    /// The sink.
    pub fn into_sink(self) -> WriteAheadSink<Self> {
        let requests = self.concurrency.into();
        WriteAheadSink::new(self).missing_marker(MissingMarker::Replay).transaction_size(requests, 8 << 20)
    }
}
