//! A topic as the destination of what was written ahead. The marker is committed in the same transaction as the records.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use flow_checkpoint::{Destination, Marker, Outcome, Transaction, WriteAhead};
use flow_core::{BoxError, Fallible, Record, SinkContext};
use prost::Message;
use rdkafka::consumer::{Consumer, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::Producer;
use rdkafka::{Offset, TopicPartitionList};

use super::outgoing::{Encoding, Stored};
use super::sender::Sender;
use super::{MakeWriter, Options, marker};
use crate::error::{KafkaFault, Trouble, trouble_of};

pub(super) struct Transactions<T> {
    options: Options,
    writer: MakeWriter<T>,
    /// It is never locked. The mutex only lets a function that is not `Sync` be here.
    encoding: Mutex<Encoding<T>>,
}

pub(super) struct Connection {
    sender: Sender,
    group: Arc<ConsumerGroupMetadata>,
    job: String,
}

impl<T> Clone for Transactions<T> {
    fn clone(&self) -> Self {
        Self::new(self.options.clone(), self.writer.clone())
    }
}

impl<T> Transactions<T> {
    pub(super) fn new(options: Options, writer: MakeWriter<T>) -> Self {
        Self { encoding: Mutex::new(Encoding::new(writer(), &options)), options, writer }
    }

    /// Both the transactional id and the marker's group.
    fn id(&self, context: &SinkContext) -> String {
        format!("{}{}-{}", self.options.id_prefix, context.job_id(), context.step())
    }

    fn at(&self, point: &'static str) -> Fallible {
        self.options.fail_point.as_ref().map_or(Ok(()), |fail_point| fail_point(point))
    }
}

impl<T: Record> Destination for Transactions<T> {
    type Record = T;
    type Connection = Connection;

    #[inline]
    fn encode(&mut self, record: &T, ahead: &mut WriteAhead) -> Fallible {
        let encoding = self.encoding.get_mut().unwrap_or_else(PoisonError::into_inner);
        encoding.encode(record)?.map_or(Ok(()), |stored| ahead.push(|out| Ok(stored.encode(out)?)))
    }

    fn connect(&self, context: &SinkContext) -> Fallible<(Connection, Option<Marker>)> {
        let Options { cluster, topic, .. } = &self.options;
        let id = self.id(context);
        let sender = Sender::transactional(cluster, topic, &id)?;
        sender.check_topic()?;
        self.at("before init")?;
        sender.transact("start transactions", |producer, limit| producer.init_transactions(limit))?;
        self.at("after init")?;

        let reader = cluster.consumer(Some(&id))?;
        let mut wanted = TopicPartitionList::new();
        wanted.add_partition(topic, 0);
        // A request for a group that may not be read only times out. The reason comes as an event.
        let failed = |error| {
            let events = std::iter::from_fn(|| reader.poll(std::time::Duration::from_millis(100))?.err());
            let is_refusal = |event: &KafkaError| {
                event.rdkafka_error_code() == Some(RDKafkaErrorCode::GroupAuthorizationFailed)
            };
            sender.failure("read the marker", &events.take(10).find(is_refusal).unwrap_or(error))
        };
        let offsets = cluster
            .until_settled(|| reader.committed_offsets(wanted.clone(), cluster.patience))
            .map_err(failed)?;
        let only = offsets.find_partition(topic, 0).ok_or("the broker did not answer for the marker")?;
        only.error().map_err(failed)?;
        let read = || {
            let own = marker::from_metadata(only.metadata(), context.job_id()).map_err(KafkaFault::boxed)?;
            own.ok_or_else(|| KafkaFault::ForeignMarker { group: id.clone() }.boxed())
        };
        let marker = matches!(only.offset(), Offset::Offset(_)).then(read).transpose()?;
        self.at("after reading the marker")?;
        let group = Arc::new(reader.group_metadata().ok_or("the marker's reader has no group")?);
        Ok((Connection { sender, group, job: context.job_id().to_owned() }, marker))
    }

    fn write(&self, connection: &mut Connection, transaction: &mut Transaction<'_>) -> Fallible<Outcome> {
        let Connection { sender, group, job } = connection;
        self.at("before a transaction")?;
        sender.producer.begin_transaction().map_err(|error| sender.failure("begin a transaction", &error))?;

        let mut record = Stored::default();
        let mut chosen = BTreeSet::new();
        let mut produced = Ok(());
        while produced.is_ok()
            && let Some(bytes) = transaction.next_record()?
        {
            read_into(&mut record, bytes)?;
            chosen.extend(record.partition);
            produced = sender.send(&record);
        }
        // The client's word for it is not enough, since the topic may have grown.
        let lacks_partition = |error: &KafkaError| {
            error.rdkafka_error_code() == Some(RDKafkaErrorCode::UnknownPartition)
                && sender.partitions().is_ok_and(|all| chosen.iter().any(|one| !all.contains(one)))
        };
        // Once a transaction has failed, the client drops its other records. It tells why to whoever tries to begin another.
        let first_cause = |error: KafkaError| match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::PurgeQueue) => sender.producer.begin_transaction().err().unwrap_or(error),
            _ => error,
        };
        match produced.and_then(|()| sender.drain()).map_err(first_cause) {
            Err(error) if is_refusal(&error) || lacks_partition(&error) => {
                // Readers wait for an open transaction, and this one may be the job's last.
                drop(
                    sender
                        .transact("abort a transaction", |producer, limit| producer.abort_transaction(limit)),
                );
                return Ok(Outcome::Refused(error.to_string()));
            }
            produced => produced.map_err(|error| sender.failure("produce", &error))?,
        }
        self.at("after producing")?;

        let offsets = marker::to_offsets(transaction.marker(), job, &self.options.topic)?;
        let group = group.clone();
        sender.transact("write the marker", move |producer, limit| {
            producer.send_offsets_to_transaction(&offsets, &group, limit)
        })?;
        self.at("before the commit")?;
        sender.transact("commit a transaction", |producer, limit| producer.commit_transaction(limit))?;
        self.at("after the commit")?;
        Ok(Outcome::Committed)
    }

    fn marker_place(&self, context: &SinkContext) -> String {
        format!("group `{}`", self.id(context))
    }

    fn on_refused(&self, bytes: &[u8], _: &str, reason: &str) -> Fallible {
        let mut record = Stored::default();
        read_into(&mut record, bytes)?;
        record.refuse(&self.options, reason.to_owned())
    }

    /// A request that got no answer has taken long enough already.
    fn should_reconnect(&self, error: &BoxError) -> bool {
        error.downcast_ref().is_some_and(|error| trouble_of(error) == Trouble::Other)
    }
}

fn read_into(record: &mut Stored, bytes: &[u8]) -> Fallible {
    record.clear();
    record.merge(bytes).map_err(|_| KafkaFault::Unreadable { what: "a Kafka sink's work" }.boxed())
}

fn is_refusal(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::*;
    matches!(
        error.rdkafka_error_code(),
        Some(MessageSizeTooLarge | MessageBatchTooLarge | InvalidRecord | InvalidTimestamp)
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sink::outgoing::Header;

    #[test]
    fn the_sample_of_version_1_opens() -> Fallible {
        let mut record = Stored::default();
        read_into(
            &mut record,
            b"\x08\x01\x12\x01k\x18\x01\x22\x01v\x2a\x06\x0a\x01h\x12\x01x\x30\x05\x38\x02",
        )?;
        let full = Stored {
            has_key: true,
            key: b"k".to_vec(),
            has_value: true,
            value: b"v".to_vec(),
            headers: vec![Header { name: "h".to_owned(), value: Some(b"x".to_vec()) }],
            timestamp: 5,
            partition: Some(2),
        };
        assert_eq!(record, full);
        read_into(&mut record, b"")?;
        assert_eq!(record, Stored::default());
        Ok(())
    }
}
