//! A topic as a sink.
//!
//! librdkafka cannot resume a transaction after a restart, and an outage may outlast one anyway. So output is
//! written ahead into the checkpoint, and produced once that is durable. Each transaction also commits a *marker*,
//! which says how far the output has got.

mod direct;
mod marker;
mod outgoing;
mod predecessors;
mod sender;
mod transactions;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use flow_checkpoint::WriteAheadSink;
pub use flow_checkpoint::{MissingMarker, Refused};
use flow_core::engine::Locking;
use flow_core::{Attachment, Claim, Fallible, Record, Sink, SinkContext, SinkStart, SinkWriter};
use flow_format::{Encoder, JsonEncoder};
use serde::{Deserialize, Serialize};

pub use outgoing::Outgoing;
pub(crate) use outgoing::{Stored, max_record_size};
pub(crate) use sender::Sender;

use crate::Cluster;

/// How often a record may reach the topic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Guarantee {
    /// Once, for readers of committed records, when its checkpoint is durable.
    #[default]
    ExactlyOnce,
    /// At once, and again after a crash.
    AtLeastOnce,
}

type Write<T> = Box<dyn FnMut(&T, &mut Outgoing) -> Fallible + Send>;
type MakeWriter<T> = Arc<dyn Fn() -> Write<T> + Send + Sync>;
/// Calls an encoder's hook. The flag says whether the sink is being opened, and not only checked.
type Announce = Arc<dyn Fn(bool) -> Fallible + Send + Sync>;
type FailPoint = Arc<dyn Fn(&'static str) -> Fallible + Send + Sync>;

#[derive(Clone)]
struct Options {
    cluster: Cluster,
    topic: String,
    guarantee: Guarantee,
    id_prefix: String,
    missing_marker: MissingMarker,
    refused: Refused,
    transaction_records: u64,
    fail_point: Option<FailPoint>,
    announcements: Vec<Announce>,
}

/// Writes records to a topic, exactly once unless told otherwise. Keys go to the partitions that Kafka's Java
/// producer would choose.
#[must_use]
pub struct KafkaSink<T> {
    options: Options,
    writer: MakeWriter<T>,
    /// That of the current run.
    committer: Mutex<Option<Arc<dyn Sink<T>>>>,
    /// That of the current run, if it is at least once.
    batch_size: AtomicUsize,
}

flow_core::debug_by_name!(<T> for KafkaSink<T>);

impl<T: Record + Serialize> KafkaSink<T> {
    /// Writes records as JSON values, without keys.
    pub fn json(cluster: impl Into<Cluster>, topic: &str) -> Self {
        let mut json = JsonEncoder::new();
        Self::new(cluster, topic, move |record, out| json.encode(record, out.value()))
    }
}

impl<T: Record> KafkaSink<T> {
    /// Writes records as values, without keys. An encoder that has a schema to register does so under `TOPIC-value`.
    pub fn encoded(cluster: impl Into<Cluster>, topic: &str, encoder: impl Encoder<T>) -> Self {
        let mut own = encoder.clone();
        Self::new(cluster, topic, move |record, out| own.encode(record, out.value()))
            .announcing(encoder, "value")
    }

    /// Lets `encoder` check and register its schema for this `part` of the records.
    pub(crate) fn announcing<R>(mut self, encoder: impl Encoder<R>, part: &str) -> Self {
        let subject = format!("{}-{part}", self.options.topic);
        let announce =
            move |is_opening| if is_opening { encoder.open(&subject) } else { encoder.check_start(&subject) };
        self.options.announcements.push(Arc::new(announce));
        self
    }

    fn opened(&self) -> Fallible<Arc<dyn Sink<T>>> {
        Ok(self.committer.locked().clone().ok_or("the sink has not been opened")?)
    }
    /// Lets `write` fill in each record. Each worker gets a clone of it.
    pub fn new(
        cluster: impl Into<Cluster>,
        topic: &str,
        write: impl FnMut(&T, &mut Outgoing) -> Fallible + Clone + Send + Sync + 'static,
    ) -> Self {
        let (guarantee, missing_marker, refused, fail_point) = Default::default();
        let (cluster, topic, id_prefix) = (cluster.into(), topic.to_owned(), "flow-".to_owned());
        let options = Options {
            cluster,
            topic,
            guarantee,
            id_prefix,
            missing_marker,
            refused,
            transaction_records: 200_000,
            announcements: Vec::new(),
            fail_point,
        };
        Self {
            options,
            writer: Arc::new(move || Box::new(write.clone())),
            committer: Mutex::default(),
            batch_size: AtomicUsize::new(1),
        }
    }

    /// Also gives each record the key that `key_of` returns.
    pub fn key<K: AsRef<[u8]>>(self, key_of: impl Fn(&T) -> K + Clone + Send + Sync + 'static) -> Self {
        let inner = self.writer;
        let writer = move || -> Write<T> {
            let (mut write, key_of) = (inner(), key_of.clone());
            Box::new(move |record, out| {
                out.key().extend_from_slice(key_of(record).as_ref());
                write(record, out)
            })
        };
        Self { writer: Arc::new(writer), ..self }
    }

    /// How often a record may reach the topic.
    pub fn guarantee(mut self, guarantee: Guarantee) -> Self {
        self.options.guarantee = guarantee;
        self
    }

    /// What the transactional id and the marker's group start with, for ACLs: `flow-` unless set. Keep it for the
    /// life of a job.
    pub fn id_prefix(mut self, prefix: &str) -> Self {
        self.options.id_prefix = prefix.to_owned();
        self
    }

    /// What to do if the marker is gone.
    pub fn missing_marker(mut self, choice: MissingMarker) -> Self {
        self.options.missing_marker = choice;
        self
    }

    /// What to do with a record that the topic will never take. At least once, only one above `message.max.bytes` can be skipped.
    pub fn refused(mut self, choice: Refused) -> Self {
        self.options.refused = choice;
        self
    }

    /// For tests: makes transactions small, and calls `fail_point` at each place where a crash matters.
    #[doc(hidden)]
    pub fn fail_points(
        mut self,
        transaction_records: u64,
        fail_point: impl Fn(&'static str) -> Fallible + Send + Sync + 'static,
    ) -> Self {
        self.options.transaction_records = transaction_records;
        self.options.fail_point = Some(Arc::new(fail_point));
        self
    }
}

impl<T: Record> Sink<T> for KafkaSink<T> {
    fn check_start(&self, start: &SinkStart) -> Fallible {
        self.options.cluster.check()?;
        self.options.announcements.iter().try_for_each(|announce| announce(false))?;
        match self.options.guarantee {
            Guarantee::ExactlyOnce => predecessors::check_start(&self.options, start),
            Guarantee::AtLeastOnce => Ok(()),
        }
    }

    fn open(&self, context: &SinkContext, claim: &Claim) -> Fallible {
        self.options.announcements.iter().try_for_each(|announce| announce(true))?;
        let committer =
            WriteAheadSink::new(transactions::Transactions::new(self.options.clone(), self.writer.clone()))
                .missing_marker(self.options.missing_marker)
                .transaction_size(self.options.transaction_records, 32 << 20);
        match self.options.guarantee {
            Guarantee::ExactlyOnce => committer.open(context, claim)?,
            Guarantee::AtLeastOnce => {
                // The checkpoint may hold output from before the guarantee was changed.
                committer.open_for_recovery(context, claim);
                Sender::impatient(&self.options.cluster, &self.options.topic)?.check_topic()?;
                self.batch_size.store(self.options.cluster.batch_size(&self.options.topic)?, Relaxed);
            }
        }
        *self.committer.locked() = Some(Arc::new(committer));
        Ok(())
    }

    fn fleet(&self) -> Option<Arc<dyn flow_core::engine::Fleet>> {
        Some(Arc::new(self.options.cluster.clone()))
    }

    fn for_slot(&self, _: flow_core::Slot) -> Option<Self> {
        Some(Self {
            options: self.options.clone(),
            writer: self.writer.clone(),
            committer: Mutex::default(),
            batch_size: AtomicUsize::new(1),
        })
    }

    fn abort_uncovered(&self, context: &SinkContext) -> Fallible {
        match self.options.guarantee {
            Guarantee::ExactlyOnce => self.opened()?.abort_uncovered(context),
            Guarantee::AtLeastOnce => Ok(()),
        }
    }

    fn writer(&self, context: &SinkContext) -> Fallible<Box<dyn SinkWriter<T>>> {
        Ok(match self.options.guarantee {
            Guarantee::ExactlyOnce => self.opened()?.writer(context)?,
            Guarantee::AtLeastOnce => Box::new(direct::Direct {
                encoding: outgoing::Encoding::new((self.writer)(), &self.options),
                sender: Sender::direct(
                    &self.options.cluster,
                    &self.options.topic,
                    self.batch_size.load(Relaxed),
                )?,
            }),
        })
    }

    fn commit(&self, _: &[u8]) -> Fallible {
        Err(crate::error::KafkaFault::Unreadable { what: "a sink's work" }.boxed())
    }

    fn commit_attached(&self, prepared: &[u8], records: &dyn Attachment) -> Fallible {
        self.opened()?.commit_attached(prepared, records)
    }
}
