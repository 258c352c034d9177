//! A record that owns its bytes, and the source and the sink of such records.

use flow_core::{Fallible, Timestamp};
use serde::{Deserialize, Serialize};

use crate::cluster::Cluster;
use crate::sink::{KafkaSink, Outgoing};
use crate::source::{Incoming, KafkaSource};

/// A key, a value and headers, as bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KafkaRecord {
    /// Its key, which picks its partition as Kafka's Java producer would.
    pub key: Option<Vec<u8>>,
    /// Its value; none for a tombstone.
    pub value: Option<Vec<u8>>,
    /// Its headers, in order. A name may repeat, and a header may have no value.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// Its timestamp; none for the time of sending.
    pub timestamp: Option<Timestamp>,
    /// The partition to write it to, in place of the one that its key picks. A record that was read has none here.
    pub partition: Option<i32>,
}

impl KafkaRecord {
    /// A value with no key.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..Self::default() }
    }

    /// A record with no value, which deletes `key` from a compacted topic.
    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self::default().with_key(key)
    }

    /// The same with a key.
    #[must_use]
    pub fn with_key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// The same with one more header.
    #[must_use]
    pub fn with_header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.to_owned(), Some(value.into())));
        self
    }

    pub(super) fn fill(&self, out: &mut Outgoing) {
        self.key.iter().for_each(|key| out.key().extend_from_slice(key));
        self.value.iter().for_each(|value| out.value().extend_from_slice(value));
        self.headers.iter().for_each(|(name, value)| out.header(name, value.as_deref()));
        self.timestamp.into_iter().for_each(|time| out.timestamp(time));
        self.partition.into_iter().for_each(|partition| out.partition(partition));
    }
}

/// A record, and where it was read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReceivedRecord {
    /// Its topic.
    pub topic: String,
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
    /// The record, ready to be written elsewhere.
    pub record: KafkaRecord,
}

fn receive(incoming: &Incoming<'_>) -> Fallible<ReceivedRecord> {
    let record = KafkaRecord {
        key: incoming.key().map(<[u8]>::to_vec),
        value: incoming.value().map(<[u8]>::to_vec),
        headers: incoming
            .headers()?
            .map(|(name, value)| (name.to_owned(), value.map(<[u8]>::to_vec)))
            .collect(),
        timestamp: incoming.timestamp(),
        partition: None,
    };
    Ok(ReceivedRecord {
        topic: incoming.topic().to_owned(),
        partition: incoming.partition(),
        offset: incoming.offset(),
        record,
    })
}

impl KafkaSource<ReceivedRecord> {
    /// Reads records as they are, tombstones too.
    pub fn records(cluster: impl Into<Cluster>, topic: &str) -> Self {
        Self::new(cluster, topic, receive)
    }
}

impl KafkaSink<KafkaRecord> {
    /// Writes records as they are, tombstones too.
    pub fn records(cluster: impl Into<Cluster>, topic: &str) -> Self {
        Self::new(cluster, topic, |record: &KafkaRecord, out| {
            record.fill(out);
            Ok(())
        })
    }
}
