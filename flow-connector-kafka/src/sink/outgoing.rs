//! A record on its way to a topic.

use flow_core::{Fallible, Timestamp};
use prost::Message;

use super::{Options, Refused, Write};
use crate::Cluster;
use crate::error::KafkaFault;

/// What librdkafka adds to a record's own bytes when it checks the size, at most.
const OVERHEAD: usize = 64;

pub(crate) fn max_record_size(cluster: &Cluster) -> usize {
    cluster.number("message.max.bytes").unwrap_or(1_000_000).saturating_sub(OVERHEAD)
}

/// The record to fill in. It starts with no key, no value, which is a tombstone, and the time of its sending.
#[derive(Debug, Default)]
pub struct Outgoing(pub(crate) Stored);

/// Written ahead as length-delimited protobuf.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Stored {
    #[prost(bool, tag = "1")]
    pub(crate) has_key: bool,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) key: Vec<u8>,
    #[prost(bool, tag = "3")]
    pub(crate) has_value: bool,
    #[prost(bytes = "vec", tag = "4")]
    pub(crate) value: Vec<u8>,
    #[prost(message, repeated, tag = "5")]
    pub(crate) headers: Vec<Header>,
    /// Zero for the time of sending.
    #[prost(int64, tag = "6")]
    pub(crate) timestamp: i64,
    #[prost(int32, optional, tag = "7")]
    pub(crate) partition: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Header {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub(crate) value: Option<Vec<u8>>,
}

impl Outgoing {
    /// Gives it a key, to append to.
    #[inline]
    pub fn key(&mut self) -> &mut Vec<u8> {
        self.0.has_key = true;
        &mut self.0.key
    }

    /// Gives it a value, to append to.
    #[inline]
    pub fn value(&mut self) -> &mut Vec<u8> {
        self.0.has_value = true;
        &mut self.0.value
    }

    /// Adds a header.
    pub fn header(&mut self, name: &str, value: Option<&[u8]>) {
        self.0.headers.push(Header { name: name.to_owned(), value: value.map(<[u8]>::to_vec) });
    }

    /// Chooses its partition, in place of its key. A negative number leaves the choice to the key after all.
    pub fn partition(&mut self, partition: i32) {
        self.0.partition = Some(partition).filter(|number| *number >= 0);
    }

    /// Sets its timestamp, by which the topic's retention goes. Kafka has none before 1970, so those become 1 ms.
    pub fn timestamp(&mut self, time: Timestamp) {
        self.0.timestamp = time.as_millis().max(1);
    }
}

impl Stored {
    pub(super) fn size(&self) -> usize {
        self.key.len()
            + self.value.len()
            + self
                .headers
                .iter()
                .map(|header| 10 + header.name.len() + header.value.as_ref().map_or(0, Vec::len))
                .sum::<usize>()
    }

    /// Fails, or logs the loss.
    pub(super) fn refuse(&self, options: &Options, reason: String) -> Fallible {
        let record = format!(
            "a record of {} bytes with the key {:.80?}",
            self.size(),
            String::from_utf8_lossy(&self.key[..self.key.len().min(80)])
        );
        if options.refused != Refused::Skip {
            return Err(KafkaFault::Refused { topic: options.topic.clone(), record, reason }.boxed());
        }
        tracing::warn!("skipping {record}, which topic `{}` does not take: {reason}", options.topic);
        Ok(())
    }
}

pub(super) struct Encoding<T> {
    write: Write<T>,
    record: Outgoing,
    options: Options,
    max_size: usize,
}

impl<T> Encoding<T> {
    pub(super) fn new(write: Write<T>, options: &Options) -> Self {
        Self {
            write,
            record: Outgoing::default(),
            options: options.clone(),
            max_size: max_record_size(&options.cluster),
        }
    }

    /// None for one that is skipped.
    #[inline]
    pub(super) fn encode(&mut self, value: &T) -> Fallible<Option<&Stored>> {
        self.record.0.clear();
        (self.write)(value, &mut self.record)?;
        if self.record.0.size() > self.max_size {
            return self
                .record
                .0
                .refuse(
                    &self.options,
                    format!("the property `message.max.bytes` is {}", self.max_size + OVERHEAD),
                )
                .map(|()| None);
        }
        Ok(Some(&self.record.0))
    }
}
