//! A producer that knows what it has in flight.

use std::time::Duration;

use flow_core::{BoxError, Result};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::Options;
use super::outgoing::Stored;
use crate::cluster::PATIENCE;
use crate::error::KafkaFault;
use crate::events::Events;

const USUAL: [(&str, &str); 4] = [
    ("partitioner", "murmur2_random"),
    ("linger.ms", "2"),
    ("queue.buffering.max.kbytes", "32768"),
    ("retry.backoff.ms", "10"),
];

/// librdkafka's own `flush` waits in whole steps of 100 ms.
const SHORT_PAUSE: Duration = Duration::from_micros(500);

pub(super) struct Sender {
    pub(super) producer: BaseProducer<Events>,
    options: Options,
    sent: u64,
    /// Whether it stops waiting for a broker. A transaction can be made again, and a plain record cannot.
    gives_up: bool,
}

impl Sender {
    pub(super) fn direct(options: &Options) -> Result<Self> {
        let producer =
            options.cluster.client(&USUAL, &[("enable.idempotence", "true"), ("message.timeout.ms", "0")])?;
        Ok(Self { producer, options: options.clone(), sent: 0, gives_up: false })
    }

    pub(super) fn transactional(options: &Options, id: &str) -> Result<Self> {
        Ok(Self {
            producer: options.cluster.client(&USUAL, &[("transactional.id", id)])?,
            options: options.clone(),
            sent: 0,
            gives_up: true,
        })
    }

    pub(super) fn check_topic(&self) -> Result<()> {
        self.options
            .cluster
            .partitions_of(self.producer.client(), &self.options.topic, || {
                self.producer.poll(Duration::from_millis(5))
            })
            .map(drop)
    }

    pub(super) fn failure(&self, action: &'static str, error: &KafkaError) -> BoxError {
        let events = self.producer.context();
        let reason = events.trouble().map_or_else(
            || events.describe(error),
            |trouble| format!("{} ({trouble})", events.describe(error)),
        );
        KafkaFault::Transaction { action, topic: self.options.topic.clone(), reason }.boxed()
    }

    pub(super) fn send(&mut self, record: &Stored) -> KafkaResult<()> {
        loop {
            let add = |all: OwnedHeaders, header: &super::outgoing::Header| {
                all.insert(Header { key: &header.name, value: header.value.as_deref() })
            };
            let outgoing = BaseRecord {
                topic: &self.options.topic,
                partition: record.partition,
                key: record.has_key.then_some(&record.key[..]),
                payload: record.has_value.then_some(&record.value[..]),
                timestamp: Some(record.timestamp),
                headers: (!record.headers.is_empty())
                    .then(|| record.headers.iter().fold(OwnedHeaders::new(), add)),
                delivery_opaque: (),
            };
            match self.producer.send(outgoing).map_err(|(error, _)| error) {
                Ok(()) => break,
                Err(KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull)) => {
                    self.wait_for_a_report()?
                }
                // After a failed delivery every call fails, and says less.
                Err(error) => return self.serve_reports().and(Err(error)),
            }
        }
        self.sent += 1;
        if self.sent.is_multiple_of(1024) { self.serve_reports() } else { Ok(()) }
    }

    /// Waits until all that was sent has been delivered.
    pub(super) fn drain(&self) -> KafkaResult<()> {
        while self.producer.context().reports() < self.sent {
            self.wait_for_a_report()?;
        }
        self.serve_reports()
    }

    pub(super) fn serve_reports(&self) -> KafkaResult<()> {
        let events = self.producer.context();
        loop {
            let before = events.reports();
            self.producer.poll(Duration::ZERO);
            if events.reports() == before {
                return events.failed_delivery().map_or(Ok(()), Err);
            }
            events.note_contact();
        }
    }

    fn wait_for_a_report(&self) -> KafkaResult<()> {
        let (before, mut waited) = (self.producer.context().reports(), Duration::ZERO);
        while self.serve_reports().map(|()| self.producer.context().reports() == before)? {
            if self.gives_up && waited > PATIENCE {
                return Err(KafkaError::Flush(RDKafkaErrorCode::OperationTimedOut));
            }
            std::thread::sleep(SHORT_PAUSE);
            waited += SHORT_PAUSE;
        }
        Ok(())
    }
}
