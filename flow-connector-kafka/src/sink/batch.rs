//! What one worker wrote ahead for one checkpoint.

use flow_core::engine::codec;
use flow_core::{Attachment, Fallible};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::outgoing::Stored;
use crate::error::KafkaFault;

const VERSION: u8 = 1;
const READ_SIZE: usize = 256 << 10;

/// Stored as the version's byte, then JSON. Its records are the attachment.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Batch {
    pub(super) checkpoint: u64,
    pub(super) worker: u64,
}

impl Batch {
    pub(super) fn to_bytes(self) -> Vec<u8> {
        codec::to_versioned_json(VERSION, &self)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Fallible<Self> {
        codec::from_versioned_json(VERSION, bytes).ok_or_else(unreadable)
    }
}

fn unreadable() -> flow_core::BoxError {
    KafkaFault::Unreadable { what: "a Kafka sink's work" }.boxed()
}

/// Reads a batch's records from an offset on.
pub(super) struct Records<'a> {
    attachment: &'a dyn Attachment,
    /// That of the next record.
    pub(super) offset: u64,
    /// How many have been read.
    pub(super) count: u64,
    buffer: Vec<u8>,
    taken: usize,
    record: Stored,
}

impl<'a> Records<'a> {
    pub(super) fn new(attachment: &'a dyn Attachment, offset: u64) -> Self {
        Self { attachment, offset, count: 0, buffer: Vec::new(), taken: 0, record: Stored::default() }
    }

    pub(super) fn next(&mut self) -> Fallible<Option<&Stored>> {
        if self.offset >= self.attachment.size() {
            return Ok(None);
        }
        let len = prost::decode_length_delimiter(self.at_least(10)?).map_err(|_| unreadable())?;
        let whole = prost::length_delimiter_len(len) + len;
        self.at_least(whole)?;
        self.record.clear();
        self.record.merge_length_delimited(&self.buffer[self.taken..]).map_err(|_| unreadable())?;
        (self.taken, self.offset) = (self.taken + whole, self.offset + whole as u64);
        self.count += 1;
        Ok(Some(&self.record))
    }

    /// Or as much as is left.
    fn at_least(&mut self, wanted: usize) -> Fallible<&[u8]> {
        let left = (self.attachment.size() - self.offset) as usize;
        if self.buffer.len() - self.taken < wanted.min(left) {
            self.buffer.resize(wanted.max(READ_SIZE).min(left), 0);
            self.taken = 0;
            self.attachment.read_at(self.offset, &mut self.buffer)?;
        }
        Ok(&self.buffer[self.taken..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_samples_of_version_1_open() -> Fallible {
        let batch = Batch::from_bytes(b"\x01{\"checkpoint\":3,\"worker\":1}")?;
        assert_eq!((batch.checkpoint, batch.worker), (3, 1));
        let sample =
            b"\x16\x08\x01\x12\x01k\x18\x01\x22\x01v\x2a\x06\x0a\x01h\x12\x01x\x30\x05\x38\x02\x00".to_vec();
        let mut records = Records::new(&sample, 0);
        let headers =
            vec![crate::sink::outgoing::Header { name: "h".to_owned(), value: Some(b"x".to_vec()) }];
        let (key, value) = (b"k".to_vec(), b"v".to_vec());
        let full =
            Stored { has_key: true, key, has_value: true, value, headers, timestamp: 5, partition: Some(2) };
        assert_eq!(records.next()?, Some(&full));
        assert_eq!(records.next()?, Some(&Stored::default()));
        assert_eq!(records.next()?, None);
        Ok(())
    }
}
