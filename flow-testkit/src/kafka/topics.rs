//! Fresh topics, filled and read back by plain clients.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use flow_core::Fallible;
use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::error::KafkaResult;
use rdkafka::error::RDKafkaErrorCode::{CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::KafkaBroker;
use crate::{TestOutput, wait_until};

const PATIENCE: Duration = Duration::from_secs(60);

fn unique(kind: &str) -> String {
    static NAMES: AtomicU64 = AtomicU64::new(0);
    format!("{kind}-{}", NAMES.fetch_add(1, Relaxed))
}

/// A record to write, or one that was read.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicRecord {
    /// Its partition.
    pub partition: i32,
    /// Its key.
    pub key: Option<Vec<u8>>,
    /// Its value; none for a tombstone.
    pub value: Option<Vec<u8>>,
    /// Its headers.
    pub headers: Vec<(String, Vec<u8>)>,
    /// Its timestamp in milliseconds; zero for the time of writing.
    pub timestamp: i64,
}

impl TopicRecord {
    /// A value for a partition.
    pub fn new(partition: i32, value: impl Into<Vec<u8>>) -> Self {
        Self { partition, value: Some(value.into()), ..Self::default() }
    }

    /// The same with a key.
    #[must_use]
    pub fn with_key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// A record with no value.
    pub fn tombstone(partition: i32) -> Self {
        Self { partition, ..Self::default() }
    }

    /// The same with a timestamp.
    #[must_use]
    pub fn at(self, timestamp: i64) -> Self {
        Self { timestamp, ..self }
    }

    /// The value as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default()).into_owned()
    }
}

/// A topic of a [`KafkaBroker`].
#[derive(Debug, Clone)]
pub struct Topic {
    brokers: String,
    name: String,
}

impl KafkaBroker {
    /// A new topic, with settings such as `max.message.bytes`.
    pub fn topic(&self, partitions: i32, settings: &[(&str, &str)]) -> Fallible<Topic> {
        self.named_topic(&unique("topic"), partitions, settings)
    }

    /// The same under a name that no other test may use.
    pub fn named_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Fallible<Topic> {
        let topic = self.existing_topic(name);
        let new =
            NewTopic::new(&topic.name, partitions, TopicReplication::Fixed(1)).set("retention.ms", "-1");
        let (new, admin) =
            (settings.iter().fold(new, |new, (name, value)| new.set(name, value)), topic.admin()?);
        wait_until("the topic is made", || {
            Ok(block_on(admin.create_topics([&new], &AdminOptions::new()))?.iter().all(Result::is_ok))
        })?;
        topic.wait_for(partitions).map(|()| topic)
    }

    /// A topic that something else has made.
    #[doc(hidden)]
    pub fn existing_topic(&self, name: &str) -> Topic {
        Topic { brokers: self.address(), name: name.to_owned() }
    }

    /// The names of all topics.
    #[doc(hidden)]
    pub fn topics(&self) -> Fallible<Vec<String>> {
        let metadata = self.admin()?.inner().fetch_metadata(None, PATIENCE)?;
        Ok(metadata.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    /// The names of all groups.
    #[doc(hidden)]
    pub fn groups(&self) -> Fallible<Vec<String>> {
        let admin = self.admin()?;
        let list = ask_coordinator(|| admin.inner().fetch_group_list(None, PATIENCE))?;
        Ok(list.groups().iter().map(|group| group.name().to_owned()).collect())
    }

    /// Deletes a group, and so its offsets.
    #[doc(hidden)]
    pub fn delete_group(&self, group: &str) -> Fallible {
        let admin = self.admin()?;
        wait_until("the group is deleted", || {
            Ok(block_on(admin.delete_groups(&[group], &AdminOptions::new()))?.iter().all(Result::is_ok))
        })
    }

    fn admin(&self) -> Fallible<AdminClient<DefaultClientContext>> {
        self.existing_topic("").admin()
    }
}

impl Topic {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its broker's address.
    pub fn brokers(&self) -> &str {
        &self.brokers
    }

    /// Appends records.
    pub fn write(&self, records: impl IntoIterator<Item = TopicRecord>) -> Fallible {
        self.send(&self.config().set("enable.idempotence", "true").create()?, records)
    }

    /// Appends records in a transaction that stays open until the function that is returned commits it.
    #[doc(hidden)]
    pub fn write_and_hold(
        &self,
        records: impl IntoIterator<Item = TopicRecord>,
    ) -> Fallible<Box<dyn FnOnce() -> Fallible>> {
        let producer: BaseProducer = self.config().set("transactional.id", unique("writer")).create()?;
        producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction())?;
        self.send(&producer, records)?;
        Ok(Box::new(move || Ok(producer.commit_transaction(PATIENCE)?)))
    }

    /// Deletes it, and makes an empty one of the same name.
    #[doc(hidden)]
    pub fn recreate(&self, broker: &KafkaBroker, partitions: i32) -> Fallible {
        let outcomes = block_on(self.admin()?.delete_topics(&[&self.name], &AdminOptions::new()))?;
        outcomes.into_iter().try_for_each(|outcome| outcome.map(drop).map_err(|(_, code)| code))?;
        broker.named_topic(&self.name, partitions, &[]).map(drop)
    }

    /// Appends records in a transaction, which is then committed or aborted.
    #[doc(hidden)]
    pub fn write_in_transaction(
        &self,
        records: impl IntoIterator<Item = TopicRecord>,
        commit: bool,
    ) -> Fallible {
        let producer: BaseProducer = self.config().set("transactional.id", unique("writer")).create()?;
        producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction())?;
        self.send(&producer, records)?;
        if commit { producer.commit_transaction(PATIENCE) } else { producer.abort_transaction(PATIENCE) }?;
        // The markers that end a transaction are written after its producer has its answer.
        let (committed, all) = (
            self.consumer("reader")?,
            self.config().set("isolation.level", "read_uncommitted").create::<BaseConsumer>()?,
        );
        let ends = |consumer: &BaseConsumer| {
            (0..self.partitions(consumer)?)
                .map(|one| Ok(consumer.fetch_watermarks(&self.name, one, PATIENCE)?.1))
                .collect::<Fallible<Vec<_>>>()
        };
        wait_until("the transaction has ended", || Ok(ends(&committed)? == ends(&all)?))
    }

    /// All that a reader of committed records sees now, each partition's in order.
    pub fn read(&self) -> Fallible<Vec<TopicRecord>> {
        let (consumer, mut assignment, mut records) =
            (self.consumer("reader")?, TopicPartitionList::new(), Vec::new());
        let mut open: std::collections::BTreeSet<i32> = (0..self.partitions(&consumer)?).collect();
        open.iter().try_for_each(|&partition| {
            assignment.add_partition_offset(&self.name, partition, Offset::Beginning)
        })?;
        consumer.assign(&assignment)?;
        while !open.is_empty() {
            match consumer.poll(PATIENCE).ok_or("the topic's end did not come")? {
                Err(KafkaError::PartitionEOF(partition)) => drop(open.remove(&partition)),
                polled => {
                    let one = polled?;
                    let headers = one
                        .headers()
                        .into_iter()
                        .flat_map(|all| all.iter())
                        .map(|header| (header.key.to_owned(), header.value.unwrap_or_default().to_vec()));
                    let (key, value) = (one.key().map(<[u8]>::to_vec), one.payload().map(<[u8]>::to_vec));
                    records.push(TopicRecord {
                        partition: one.partition(),
                        key,
                        value,
                        headers: headers.collect(),
                        timestamp: one.timestamp().to_millis().unwrap_or(0),
                    });
                }
            }
        }
        Ok(records)
    }

    /// The values of those records, as text.
    pub fn texts(&self) -> Fallible<TestOutput<String>> {
        Ok(TestOutput::from(self.read()?).map(TopicRecord::text))
    }

    /// Asserts that the values are the numbers below `count`, once each, and that those of each key rise.
    #[track_caller]
    #[doc(hidden)]
    pub fn assert_numbers(&self, count: u64) -> Fallible {
        let (mut all, mut last) = (Vec::new(), std::collections::BTreeMap::new());
        for record in self.read()? {
            let number: u64 = record.text().parse()?;
            assert!(last.insert(record.key, number) < Some(number), "{number} is repeated or out of order");
            all.push(number);
        }
        TestOutput::from(all).assert_unordered(0..count);
        Ok(())
    }

    /// Gives it so many partitions in all.
    #[doc(hidden)]
    pub fn grow_to(&self, partitions: i32) -> Fallible {
        let outcomes = block_on(self.admin()?.create_partitions(
            &[NewPartitions::new(&self.name, partitions as usize)],
            &AdminOptions::new(),
        ))?;
        outcomes.into_iter().try_for_each(|outcome| outcome.map(drop).map_err(|(_, code)| code))?;
        self.wait_for(partitions)
    }

    /// Deletes a partition's records before `offset`, as retention would.
    #[doc(hidden)]
    pub fn delete_before(&self, partition: i32, offset: i64) -> Fallible {
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(&self.name, partition, Offset::Offset(offset))?;
        Ok(block_on(self.admin()?.delete_records(&offsets, &AdminOptions::new())).map(drop)?)
    }

    /// The offset of a partition's first record that is kept.
    #[doc(hidden)]
    pub fn first_offset(&self, partition: i32) -> Fallible<i64> {
        Ok(self.config().create::<BaseConsumer>()?.fetch_watermarks(&self.name, partition, PATIENCE)?.0)
    }

    /// The offset that a group has committed for a partition.
    #[doc(hidden)]
    pub fn committed_by(&self, group: &str, partition: i32) -> Fallible<Option<i64>> {
        let mut wanted = TopicPartitionList::new();
        wanted.add_partition(&self.name, partition);
        let consumer = self.consumer(group)?;
        let offsets = ask_coordinator(|| consumer.committed_offsets(wanted.clone(), PATIENCE))?;
        Ok(offsets.elements().first().and_then(|only| only.offset().to_raw()).filter(|offset| *offset >= 0))
    }

    /// Commits an offset for a group.
    #[doc(hidden)]
    pub fn commit_for(&self, group: &str, partition: i32, offset: i64) -> Fallible {
        let (consumer, mut offsets) = (self.consumer(group)?, TopicPartitionList::new());
        offsets.add_partition_offset(&self.name, partition, Offset::Offset(offset))?;
        ask_coordinator(|| consumer.commit(&offsets, CommitMode::Sync))
    }

    fn config(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", &self.brokers).clone()
    }

    fn admin(&self) -> Fallible<AdminClient<DefaultClientContext>> {
        Ok(self.config().create()?)
    }

    fn consumer(&self, group: &str) -> Fallible<BaseConsumer> {
        let mut config = self.config();
        config
            .set("group.id", group)
            .set("enable.auto.commit", "false")
            .set("isolation.level", "read_committed");
        Ok(config
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10")
            .set("fetch.queue.backoff.ms", "10")
            .create()?)
    }

    fn partitions(&self, consumer: &BaseConsumer) -> Fallible<i32> {
        Ok(consumer
            .fetch_metadata(Some(&self.name), PATIENCE)?
            .topics()
            .first()
            .map_or(0, |topic| topic.partitions().len() as i32))
    }

    fn wait_for(&self, partitions: i32) -> Fallible {
        let consumer: BaseConsumer = self.config().create()?;
        let has_leader =
            |partition| consumer.fetch_watermarks(&self.name, partition, Duration::from_secs(1)).is_ok();
        wait_until("all partitions have a leader", || {
            Ok(self.partitions(&consumer)? == partitions && (0..partitions).all(has_leader))
        })
    }

    fn send(&self, producer: &BaseProducer, records: impl IntoIterator<Item = TopicRecord>) -> Fallible {
        for (index, record) in records.into_iter().enumerate() {
            let headers = record.headers.iter().fold(OwnedHeaders::new(), |all, (key, value)| {
                all.insert(Header { key, value: Some(value) })
            });
            let outgoing = BaseRecord {
                key: record.key.as_ref(),
                payload: record.value.as_ref(),
                ..BaseRecord::to(&self.name)
            };
            producer
                .send(outgoing.partition(record.partition).timestamp(record.timestamp).headers(headers))
                .map_err(|(error, _)| error)?;
            if index % 50_000 == 49_999 {
                producer.flush(PATIENCE)?;
            }
        }
        Ok(producer.flush(PATIENCE)?)
    }
}

/// A new broker starts its group coordinator on first use, and turns requests away until that has loaded.
fn ask_coordinator<T>(request: impl Fn() -> KafkaResult<T>) -> Fallible<T> {
    let mut answer = None;
    wait_until("the group coordinator has loaded", || {
        let code = answer.insert(request()).as_ref().err().and_then(|error| error.rdkafka_error_code());
        Ok(!matches!(code, Some(NotCoordinator | CoordinatorLoadInProgress | CoordinatorNotAvailable)))
    })?;
    Ok(answer.ok_or("the group coordinator was not asked")??)
}
