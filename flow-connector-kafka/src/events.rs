//! What librdkafka tells a client: logs, errors and deliveries.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};

pub(crate) struct Events {
    secrets: Vec<String>,
    /// Why the brokers are out of reach, until one has answered again.
    trouble: Mutex<Option<String>>,
    reports: AtomicU64,
    failed_delivery: Mutex<Option<KafkaError>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Events {
    pub(crate) fn new(secrets: Vec<String>) -> Self {
        Self {
            secrets,
            trouble: Mutex::default(),
            reports: AtomicU64::new(0),
            failed_delivery: Mutex::default(),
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

    pub(crate) fn trouble(&self) -> Option<String> {
        lock(&self.trouble).clone()
    }

    pub(crate) fn note_contact(&self) {
        if lock(&self.trouble).take().is_some() {
            tracing::info!("Kafka answers again");
        }
    }

    /// How many records have been delivered, or have failed.
    pub(crate) fn reports(&self) -> u64 {
        self.reports.load(Relaxed)
    }

    pub(crate) fn failed_delivery(&self) -> Option<KafkaError> {
        lock(&self.failed_delivery).clone()
    }
}

impl ClientContext for Events {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {}", self.scrub(message));
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::*;
        let (reason, code) = (self.scrub(reason), error.rdkafka_error_code());
        if !matches!(
            code,
            Some(
                BrokerTransportFailure
                    | AllBrokersDown
                    | Resolve
                    | Authentication
                    | SSL
                    | SaslAuthenticationFailed
            )
        ) {
            return tracing::debug!("librdkafka: {reason}");
        }
        let mut trouble = lock(&self.trouble);
        if trouble.is_none() {
            tracing::warn!("waiting for Kafka: {reason}");
        }
        // "All brokers are down" says less than what came before it.
        if trouble.is_none() || code != Some(AllBrokersDown) {
            *trouble = Some(reason);
        }
    }
}

impl ConsumerContext for Events {}

impl ProducerContext for Events {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = outcome {
            lock(&self.failed_delivery).get_or_insert_with(|| error.clone());
        }
        self.reports.fetch_add(1, Relaxed);
    }
}
