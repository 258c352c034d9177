//! Reads one topic from given offsets, and commits only when told to.

use std::collections::BTreeMap;
use std::time::Duration;

use flow_core::Result;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{Offset, TopicPartitionList};

use crate::error::is_passing;
use crate::events::Events;
use crate::questions::Offsets;
use crate::{Cluster, Incoming};

pub struct TopicReader {
    consumer: BaseConsumer<Events>,
    cluster: Cluster,
    topic: String,
}

pub enum Polled<'a> {
    Record(Incoming<'a>),
    /// This partition has no more for now.
    End(i32),
    Nothing,
}

impl TopicReader {
    /// Without a group it can only ask questions, and it then leaves no trace at the broker.
    pub fn new(cluster: &Cluster, topic: &str, group: Option<&str>) -> Result<Self> {
        Ok(Self { consumer: cluster.consumer(group)?, cluster: cluster.clone(), topic: topic.to_owned() })
    }

    /// Call it only before `start_at`.
    pub fn partitions(&self) -> Result<Vec<i32>> {
        self.cluster
            .partitions_of(self.consumer.client(), &self.topic, || drop(self.consumer.poll(Duration::ZERO)))
    }

    /// Tells the topic from a later one of its name. Brokers before Kafka 2.8 have none.
    pub fn topic_id(&self) -> Result<Option<u128>> {
        self.cluster.topic_id(self.consumer.client(), &self.topic)
    }

    /// Such as `cleanup.policy`. It is empty for a client that may not ask.
    pub fn topic_settings(&self) -> Result<BTreeMap<String, String>> {
        self.cluster.topic_settings(&self.topic)
    }

    pub fn firsts(&self, partitions: &[i32]) -> Result<Offsets> {
        self.cluster.offsets(&self.consumer, &self.topic, partitions, Offset::Beginning)
    }

    pub fn ends(&self, partitions: &[i32]) -> Result<Offsets> {
        self.cluster.offsets(&self.consumer, &self.topic, partitions, Offset::End)
    }

    /// Waits until [`Self::ends`] are past all that is written now, and says whether they are. An open transaction hides
    /// every record after its first, also those of other producers.
    pub fn wait_for_open_transactions(&self, partitions: &[i32]) -> Result<bool> {
        const PAUSE: Duration = Duration::from_millis(50);
        let written = self.cluster.high_watermarks(&self.topic, partitions)?;
        for _ in 0..=self.cluster.patience.as_millis() / PAUSE.as_millis() {
            if self.ends(partitions)?.values().zip(written.values()).all(|(end, written)| end >= written) {
                return Ok(true);
            }
            std::thread::sleep(PAUSE);
        }
        Ok(false)
    }

    /// Leaves out the partitions for which the group has none.
    pub fn committed(&self, partitions: &[i32]) -> Result<Offsets> {
        self.cluster.offsets(&self.consumer, &self.topic, partitions, Offset::Stored)
    }

    pub fn start_at(&self, offsets: &Offsets) -> Result<()> {
        self.with_list("start reading", offsets, |list| self.consumer.assign(list))
    }

    pub fn stop_reading(&self, partition: i32) -> Result<()> {
        self.with_list("pause", &[(partition, 0)].into(), |list| self.consumer.pause(list))
    }

    pub fn commit(&self, offsets: &Offsets) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        self.with_list("commit offsets", offsets, |list| {
            self.cluster.until_settled(|| self.consumer.commit(list, CommitMode::Sync))
        })
    }

    /// Silence from a broker that is known to be out of reach is an error.
    pub fn poll(&self, timeout: Duration) -> Result<Polled<'_>> {
        let failed = |error: &KafkaError| self.cluster.failure("read", self.consumer.client(), error);
        // Not `partitions`, which polls, and would throw a record away.
        let is_in_reach = || self.consumer.fetch_metadata(Some(&self.topic), self.cluster.patience).is_ok();
        loop {
            return match self.consumer.poll(timeout) {
                Some(Ok(record)) => Ok(Polled::Record(Incoming(record))),
                Some(Err(KafkaError::PartitionEOF(partition))) => Ok(Polled::End(partition)),
                // One broker of several may be down, which does no harm.
                Some(Err(error)) if is_passing(&error) && is_in_reach() => continue,
                Some(Err(error)) => Err(failed(&error)),
                None => Ok(Polled::Nothing),
            };
        }
    }

    fn with_list(
        &self,
        action: &'static str,
        offsets: &Offsets,
        call: impl FnOnce(&TopicPartitionList) -> KafkaResult<()>,
    ) -> Result<()> {
        let mut list = TopicPartitionList::new();
        let added = offsets.iter().try_for_each(|(&partition, &offset)| {
            list.add_partition_offset(&self.topic, partition, Offset::Offset(offset))
        });
        added
            .and_then(|()| call(&list))
            .map_err(|error| self.cluster.failure(action, self.consumer.client(), &error))
    }
}
