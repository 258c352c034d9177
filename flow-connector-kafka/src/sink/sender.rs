//! A producer that knows what it has in flight.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use flow_core::{Error, Fallible, Result};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::outgoing::Stored;
use crate::Cluster;
use crate::events::{Delivery, Events};

const USUAL: [(&str, &str); 4] = [
    ("partitioner", "murmur2_random"),
    ("linger.ms", "2"),
    ("queue.buffering.max.messages", "20000"),
    ("retry.backoff.ms", "10"),
];

/// librdkafka's own `flush` waits in whole steps of 100 ms.
const SHORT_PAUSE: Duration = Duration::from_micros(500);

pub(crate) struct Sender {
    pub(super) producer: Arc<BaseProducer<Events>>,
    cluster: Cluster,
    topic: String,
    sent: u64,
    /// Whether it stops waiting for a broker. A transaction can be made again, and a plain record cannot.
    gives_up: bool,
}

impl Sender {
    pub(crate) fn direct(cluster: &Cluster, topic: &str, batch_size: usize) -> Result<Self> {
        let batch_size = batch_size.to_string();
        let sender = Self::new(
            cluster,
            topic,
            &[("enable.idempotence", "true"), ("message.timeout.ms", "0"), ("batch.size", &batch_size)],
        )?;
        Ok(Self { gives_up: false, ..sender })
    }

    /// Makes a long wait for a broker an error. What was sent stays in the queue.
    pub(crate) fn giving_up(self) -> Self {
        Self { gives_up: true, ..self }
    }

    pub(crate) fn impatient(cluster: &Cluster, topic: &str) -> Result<Self> {
        Self::new(cluster, topic, &[("enable.idempotence", "true"), ("linger.ms", "0")])
    }

    pub(super) fn transactional(cluster: &Cluster, topic: &str, id: &str) -> Result<Self> {
        // A wrong address or login is explained only by a producer, so one is made first.
        Self::impatient(cluster, topic)?.check_topic()?;
        Self::new(
            cluster,
            topic,
            &[("transactional.id", id), ("batch.size", &cluster.batch_size(topic)?.to_string())],
        )
    }

    fn new(cluster: &Cluster, topic: &str, fixed: &[(&str, &str)]) -> Result<Self> {
        // Each worker may have a producer, so the queue is small, but never too small for the largest record.
        let kbytes = (super::max_record_size(cluster) / 512).max(2048).to_string();
        let usual = [&USUAL[..], &[("queue.buffering.max.kbytes", &kbytes)]].concat();
        Ok(Self {
            producer: Arc::new(cluster.client(&usual, fixed)?),
            cluster: cluster.clone(),
            topic: topic.to_owned(),
            sent: 0,
            gives_up: true,
        })
    }

    pub(crate) fn check_topic(&self) -> Result<()> {
        self.partitions().map(drop)
    }

    pub(super) fn partitions(&self) -> Result<Vec<i32>> {
        self.cluster.partitions_of(self.producer.client(), &self.topic, || self.producer.poll(Duration::ZERO))
    }

    pub(crate) fn failure(&self, action: &'static str, error: &KafkaError) -> Error {
        self.cluster.failure(action, self.producer.client(), error)
    }

    /// Makes a call of the transactional API. After a broker's restart librdkafka may never return from one, whatever
    /// its time limit, so it gets a thread that can be left behind. The next producer fences this one.
    pub(super) fn transact(
        &self,
        action: &'static str,
        call: impl FnOnce(&BaseProducer<Events>, Duration) -> KafkaResult<()> + Send + 'static,
    ) -> Fallible {
        let (producer, patience, (done, answer)) =
            (self.producer.clone(), self.cluster.patience, mpsc::sync_channel(1));
        std::thread::Builder::new()
            .name("flow-kafka-call".to_owned())
            .spawn(move || done.send(call(&producer, patience)))?;
        let answer = answer
            .recv_timeout(patience + Duration::from_secs(1))
            .unwrap_or(Err(KafkaError::Global(RDKafkaErrorCode::OperationTimedOut)));
        self.producer.context().serve(|| self.producer.poll(Duration::ZERO));
        Ok(answer.map_err(|error| self.failure(action, &error))?)
    }

    pub(crate) fn last_delivery(&self) -> Delivery {
        self.producer.context().last_delivery()
    }

    pub(crate) fn send(&mut self, record: &Stored) -> KafkaResult<()> {
        loop {
            let add = |all: OwnedHeaders, header: &super::outgoing::Header| {
                all.insert(Header { key: &header.name, value: header.value.as_deref() })
            };
            let outgoing = BaseRecord {
                topic: &self.topic,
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
    pub(crate) fn drain(&self) -> KafkaResult<()> {
        while self.producer.context().reports() < self.sent {
            self.wait_for_a_report()?;
        }
        self.serve_reports()
    }

    pub(super) fn serve_reports(&self) -> KafkaResult<()> {
        let (events, before) = (self.producer.context(), self.producer.context().reports());
        events.serve(|| self.producer.poll(Duration::ZERO));
        events.failed_delivery().map_or(Ok(()), Err)?;
        if events.reports() > before {
            events.note_contact();
        }
        Ok(())
    }

    fn wait_for_a_report(&self) -> KafkaResult<()> {
        let (before, mut waited) = (self.producer.context().reports(), Duration::ZERO);
        while self.serve_reports().map(|()| self.producer.context().reports() == before)? {
            if self.gives_up && waited > self.cluster.patience {
                return Err(KafkaError::Flush(RDKafkaErrorCode::OperationTimedOut));
            }
            if !self.gives_up {
                self.cluster.return_to_brokers_if_lost(self.producer.client());
            }
            std::thread::sleep(SHORT_PAUSE);
            waited += SHORT_PAUSE;
        }
        Ok(())
    }
}
