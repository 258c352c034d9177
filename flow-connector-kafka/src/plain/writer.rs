//! A producer with no checkpoints.

use flow_core::Result;

use super::record::KafkaRecord;
use crate::cluster::Cluster;
use crate::sink::{Outgoing, Sender};

/// Writes records to a topic at once, each partition's in order. The client's own retries repeat nothing.
///
/// A record is safe only once [`flush`](Self::flush) has returned. Dropping the writer flushes too, but can only log a failure.
pub struct KafkaWriter {
    sender: Sender,
}

flow_core::debug_by_name!(for KafkaWriter);

impl KafkaWriter {
    /// Fails unless the topic exists.
    pub fn open(cluster: impl Into<Cluster>, topic: &str) -> Result<Self> {
        let cluster = cluster.into();
        Sender::impatient(&cluster, topic)?.check_topic()?;
        Ok(Self { sender: Sender::direct(&cluster, topic, cluster.batch_size(topic)?)?.giving_up() })
    }

    /// Queues a record. It waits while the queue, of about 2 MiB, is full. An error may be that of an earlier record.
    pub fn send(&mut self, record: &KafkaRecord) -> Result<()> {
        let mut outgoing = Outgoing::default();
        record.fill(&mut outgoing);
        self.sender.send(&outgoing.0).map_err(|error| self.sender.failure("produce", &error))
    }

    /// Waits until the brokers have all that was sent. If they are silent for 15 s it fails, and may be called again.
    pub fn flush(&mut self) -> Result<()> {
        self.sender.drain().map_err(|error| self.sender.failure("produce", &error))
    }
}

impl Drop for KafkaWriter {
    fn drop(&mut self) {
        if let Err(error) = self.flush() {
            tracing::error!("records that were not flushed may be lost: {error}");
        }
    }
}
