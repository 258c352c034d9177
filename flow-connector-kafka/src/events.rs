//! What librdkafka tells a client: logs, errors and deliveries.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU64};

use flow_core::engine::Locking;
use flow_core::{Clock, Span, SystemClock, Timestamp};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message};

use crate::error::Trouble;

pub(crate) struct Events {
    secrets: Vec<String>,
    /// Why the brokers are out of reach, until one has answered again.
    trouble: Mutex<Option<(Trouble, String)>>,
    /// When the brokers went out of reach, or the first addresses were last tried again.
    tried_at: Mutex<Timestamp>,
    /// Logs and errors.
    notices: AtomicU64,
    reports: AtomicU64,
    failed_delivery: Mutex<Option<KafkaError>>,
    last_partition: AtomicI32,
    last_offset: AtomicI64,
}

impl Events {
    pub(crate) fn new(secrets: Vec<String>) -> Self {
        Self {
            secrets,
            trouble: Mutex::default(),
            tried_at: Mutex::new(Timestamp::MIN),
            notices: AtomicU64::new(0),
            reports: AtomicU64::new(0),
            failed_delivery: Mutex::default(),
            last_partition: AtomicI32::new(0),
            last_offset: AtomicI64::new(0),
        }
    }

    fn scrub(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }

    pub(crate) fn describe(&self, error: &KafkaError) -> String {
        match error {
            // Its own text ends with the value.
            KafkaError::ClientConfig(_, description, ..) => self.scrub(description),
            other => self.scrub(&other.to_string()),
        }
    }

    /// Calls `poll` for as long as it delivers anything. During an outage logs come in floods, and ahead of errors.
    pub(crate) fn serve(&self, poll: impl Fn()) {
        for _ in 0..100_000 {
            let before = self.notices.load(Relaxed) + self.reports();
            poll();
            if self.notices.load(Relaxed) + self.reports() == before {
                return;
            }
        }
    }

    pub(crate) fn is_out_of_reach(&self) -> bool {
        self.trouble.locked().is_some()
    }

    /// True once for each `pause` that the brokers stay out of reach.
    pub(crate) fn is_time_to_retry(&self, pause: Span) -> bool {
        if !self.is_out_of_reach() {
            return false;
        }
        let (mut tried_at, now) = (self.tried_at.locked(), SystemClock.monotonic());
        let is_time = *tried_at + pause <= now;
        if is_time {
            *tried_at = now;
        }
        is_time
    }

    /// A request that got no answer is best explained by what became of the connection.
    pub(crate) fn explain(&self, error: &KafkaError) -> (Trouble, String) {
        match (Trouble::of(error.rdkafka_error_code()), self.trouble.locked().clone()) {
            (Trouble::Connection | Trouble::Timeout, Some(cause)) => cause,
            (Trouble::Connection, None) => (Trouble::Timeout, "no broker has answered in time".to_owned()),
            (trouble, _) => (trouble, self.describe(error)),
        }
    }

    pub(crate) fn last_delivery(&self) -> Delivery {
        Delivery { partition: self.last_partition.load(Relaxed), offset: self.last_offset.load(Relaxed) }
    }

    pub(crate) fn note_contact(&self) {
        if self.trouble.locked().take().is_some() {
            tracing::info!("Kafka answers again");
        }
    }

    /// How many records have been delivered, or have failed.
    pub(crate) fn reports(&self) -> u64 {
        self.reports.load(Relaxed)
    }

    pub(crate) fn failed_delivery(&self) -> Option<KafkaError> {
        self.failed_delivery.locked().clone()
    }
}

impl ClientContext for Events {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        self.notices.fetch_add(1, Relaxed);
        tracing::debug!("librdkafka {facility}: {}", self.scrub(message));
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.notices.fetch_add(1, Relaxed);
        let (reason, code) = (self.scrub(reason), error.rdkafka_error_code());
        let kind @ (Trouble::Connection | Trouble::Credentials) = Trouble::of(code) else {
            return tracing::debug!("librdkafka: {reason}");
        };
        let mut trouble = self.trouble.locked();
        if trouble.is_none() {
            tracing::warn!("waiting for Kafka: {reason}");
            *self.tried_at.locked() = SystemClock.monotonic();
        }
        // "All brokers are down" says less than what came before it.
        if trouble.is_none() || code != Some(RDKafkaErrorCode::AllBrokersDown) {
            *trouble = Some((kind, reason));
        }
    }
}

impl ConsumerContext for Events {}

impl ProducerContext for Events {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        match outcome {
            Ok(record) => {
                self.last_partition.store(record.partition(), Relaxed);
                self.last_offset.store(record.offset(), Relaxed);
            }
            Err((error, _)) => _ = self.failed_delivery.locked().get_or_insert_with(|| error.clone()),
        }
        self.reports.fetch_add(1, Relaxed);
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Delivery {
    pub partition: i32,
    pub offset: i64,
}
