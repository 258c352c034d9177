//! A record as it was read.

use std::panic::{AssertUnwindSafe, catch_unwind};

use flow_core::{Fallible, Origin, Timestamp};
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};

#[derive(Debug, thiserror::Error)]
#[error("the name of a header is not UTF-8")]
struct HeaderName;

/// One record of a topic.
pub struct Incoming<'a>(pub(crate) BorrowedMessage<'a>);

flow_core::debug_by_name!(for Incoming<'_>);

impl Incoming<'_> {
    /// Its value; none for a tombstone.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        self.0.payload()
    }

    /// Its key.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.0.key()
    }

    /// Its headers' names and values, in order. It fails if a name is not UTF-8.
    pub fn headers(&self) -> Fallible<impl Iterator<Item = (&str, Option<&[u8]>)>> {
        let all = self.0.headers().into_iter().flat_map(|headers| headers.iter());
        // rdkafka panics at such a name, and has no other way to read one.
        catch_unwind(AssertUnwindSafe(|| all.map(|header| (header.key, header.value)).collect::<Vec<_>>()))
            .map(Vec::into_iter)
            .map_err(|_| HeaderName.into())
    }

    /// The timestamp that its producer or the broker gave it.
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.0.timestamp().to_millis().map(Timestamp::from_millis)
    }

    /// Its topic.
    pub fn topic(&self) -> &str {
        self.0.topic()
    }

    /// Its partition.
    pub fn partition(&self) -> i32 {
        self.0.partition()
    }

    /// Its offset.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.0.offset()
    }
}

impl Origin for Incoming<'_> {
    fn place(&self) -> String {
        format!("topic {}, partition {}, offset {}", self.topic(), self.partition(), self.offset())
    }

    fn raw(&self) -> String {
        flow_core::engine::lossless_text(self.value().unwrap_or_default())
    }
}
