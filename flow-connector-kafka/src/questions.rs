//! What a client asks the cluster: a topic's partitions and their offsets.

use std::collections::BTreeMap;
use std::time::Duration;

use flow_core::Result;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;
use rdkafka::{Offset, TopicPartitionList};

use crate::Cluster;
use crate::error::{KafkaFault, Trouble};
use crate::events::Events;

const PAUSE: Duration = Duration::from_millis(50);

/// For a client that may not ask for a topic's limit. It is the default of Kafka's Java producer.
const UNASKED_BATCH_SIZE: usize = 16 << 10;

impl Cluster {
    /// The partitions of `topic`. `poll` lets the client deliver one of the events that explain a failure.
    pub(crate) fn partitions_of(
        &self,
        client: &Client<Events>,
        topic: &str,
        poll: impl Fn(),
    ) -> Result<Vec<i32>> {
        if !(1..=249).contains(&topic.len())
            || !topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        {
            return Err(KafkaFault::TopicName { name: topic.to_owned() }.into());
        }
        let metadata = self.metadata(client, Some(topic), poll)?;
        let refuse = |code: RDKafkaErrorCode| {
            KafkaFault::Topic { topic: topic.to_owned(), brokers: self.brokers.clone(), code }.into()
        };
        match metadata.topics().first().map(|found| (found.error(), found.partitions())) {
            Some((Some(code), _)) => Err(refuse(code.into())),
            Some((None, partitions)) if !partitions.is_empty() => {
                Ok(partitions.iter().map(|partition| partition.id()).collect())
            }
            _ => Err(refuse(RDKafkaErrorCode::UnknownTopicOrPartition)),
        }
    }

    pub(crate) fn topic_id(&self, client: &Client<Events>, topic: &str) -> Result<Option<u128>> {
        crate::native::topic_id(client, topic, self.patience)
            .map_err(|error| self.failure("describe a topic", client, &error))
    }

    /// Where partitions end, with the records of open transactions. A reader of committed records is told only where
    /// the first of those starts.
    pub(crate) fn high_watermarks(&self, topic: &str, partitions: &[i32]) -> Result<Offsets> {
        let consumer: BaseConsumer<Events> = self.client(&[], &[("isolation.level", "read_uncommitted")])?;
        self.offsets(&consumer, topic, partitions, Offset::End)
    }

    /// The most that a producer may put into one batch for `topic`. A broker refuses a larger batch whole, though each of its
    /// records fits.
    pub(crate) fn batch_size(&self, topic: &str) -> Result<usize> {
        let limit = self.topic_settings(topic)?.get("max.message.bytes").and_then(|bytes| bytes.parse().ok());
        Ok(limit
            .map_or(UNASKED_BATCH_SIZE, |limit: usize| limit - limit / 16)
            .min(self.number("batch.size").unwrap_or(1_000_000))
            .max(1))
    }

    /// None for a client that may not ask.
    pub(crate) fn topic_settings(&self, topic: &str) -> Result<BTreeMap<String, String>> {
        let admin: AdminClient<Events> = self.client(&[], &[])?;
        let options = AdminOptions::new().request_timeout(Some(self.patience));
        let described =
            futures::executor::block_on(admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options));
        let entries = described.into_iter().flatten().flatten().flat_map(|resource| resource.entries);
        Ok(entries.filter_map(|entry| Some((entry.name, entry.value?))).collect())
    }

    pub(crate) fn topics(&self, consumer: &BaseConsumer<Events>) -> Result<Vec<String>> {
        let metadata = self.metadata(consumer.client(), None, || drop(consumer.poll(Duration::ZERO)))?;
        Ok(metadata.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    /// `poll` is as for `partitions_of`.
    pub(crate) fn topics_like(
        &self,
        pattern: &regex::Regex,
        client: &Client<Events>,
        poll: impl Fn(),
    ) -> Result<Vec<String>> {
        let metadata = self.metadata(client, None, poll)?;
        let names = metadata.topics().iter().map(|topic| topic.name());
        Ok(names
            .filter(|name| pattern.is_match(name) && !name.starts_with("__"))
            .map(str::to_owned)
            .collect())
    }

    fn metadata(&self, client: &Client<Events>, topic: Option<&str>, poll: impl Fn()) -> Result<Metadata> {
        let answer = client.fetch_metadata(topic, self.patience);
        client.context().serve(poll);
        self.return_to_brokers_if_lost(client);
        answer
            .inspect(|_| client.context().note_contact())
            .map_err(|error| self.failure("reach Kafka", client, &error))
    }

    /// `which` is the beginning, the end, the group's, or a time. Partitions that have no such offset are left out.
    pub(crate) fn offsets(
        &self,
        consumer: &BaseConsumer<Events>,
        topic: &str,
        partitions: &[i32],
        which: Offset,
    ) -> Result<Offsets> {
        let ask = || -> KafkaResult<Offsets> {
            let (mut list, mut offsets) = (TopicPartitionList::new(), Offsets::new());
            partitions
                .iter()
                .try_for_each(|&partition| list.add_partition_offset(topic, partition, which))?;
            let answer = match which {
                _ if partitions.is_empty() => list,
                Offset::Stored => {
                    self.until_settled(|| consumer.committed_offsets(list.clone(), self.patience))?
                }
                _ => self.until_settled(|| consumer.offsets_for_times(list.clone(), self.patience))?,
            };
            for one in answer.elements() {
                match (one.error().map(|()| one.offset())?, which) {
                    (Offset::Offset(offset), _) => drop(offsets.insert(one.partition(), offset)),
                    (_, Offset::Beginning | Offset::End) => {
                        return Err(KafkaError::OffsetFetch(RDKafkaErrorCode::OffsetNotAvailable));
                    }
                    _ => {}
                }
            }
            Ok(offsets)
        };
        ask().map_err(|error| self.failure("look up offsets", consumer.client(), &error))
    }

    /// Asks again while a coordinator or a leader is being found, as after a restart, or for the first group ever.
    pub(crate) fn until_settled<T>(&self, ask: impl Fn() -> KafkaResult<T>) -> KafkaResult<T> {
        use RDKafkaErrorCode::*;
        let is_unsettled = |error: &KafkaError| {
            matches!(
                error.rdkafka_error_code(),
                Some(
                    NotCoordinator
                        | CoordinatorNotAvailable
                        | CoordinatorLoadInProgress
                        | NotLeaderForPartition
                        | LeaderNotAvailable
                )
            )
        };
        for _ in 0..self.patience.as_millis() / PAUSE.as_millis() {
            match ask() {
                Err(error) if is_unsettled(&error) => std::thread::sleep(PAUSE),
                answer => return answer,
            }
        }
        ask()
    }

    /// Where the client's events say more than `error`, it goes by those.
    pub(crate) fn failure(
        &self,
        action: &'static str,
        client: &Client<Events>,
        error: &KafkaError,
    ) -> flow_core::Error {
        let (trouble, reason) = client.context().explain(error);
        let advice = match trouble {
            Trouble::Connection | Trouble::Timeout => "check the address and the TLS settings",
            Trouble::Credentials => "check the login",
            Trouble::Permission => "check the ACLs",
            Trouble::Configuration | Trouble::Other => "see the broker's log",
        };
        KafkaFault::Request { action, brokers: self.brokers.clone(), reason, trouble, advice }.into()
    }
}

/// By partition.
pub type Offsets = BTreeMap<i32, i64>;
