//! What one worker wrote ahead for one checkpoint, and the transactions that it is cut into.

use flow_core::engine::codec;
use flow_core::{Attachment, Fallible};
use serde::{Deserialize, Serialize};

use super::{Marker, WriteAheadError};

const VERSION: u8 = 1;
const READ_SIZE: usize = 256 << 10;

/// Stored as the version's byte, then JSON. Its records are the attachment, each after its length as a varint.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Batch {
    pub(super) checkpoint: u64,
    pub(super) worker: u64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) layout: String,
}

impl Batch {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        codec::to_versioned_json(VERSION, self)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Fallible<Self> {
        codec::from_versioned_json(VERSION, bytes).ok_or_else(|| WriteAheadError::Unreadable.boxed())
    }

    pub(super) fn marker_at(&self, bytes: u64) -> Marker {
        Marker { checkpoint: self.checkpoint, worker: self.worker, bytes }
    }
}

/// The records that a [`Destination`](super::Destination) is to write at once.
pub struct Transaction<'a> {
    layout: &'a str,
    attachment: &'a dyn Attachment,
    marker: Marker,
    /// No record starts at this offset or after it.
    end: u64,
    records_left: u64,
    pub(super) records_read: u64,
    buffer: Vec<u8>,
    taken: usize,
}

flow_core::debug_by_name!(for Transaction<'_>);

impl<'a> Transaction<'a> {
    /// At most so many `records` after `start`, and about so many `bytes`.
    pub(super) fn new(
        layout: &'a str,
        attachment: &'a dyn Attachment,
        start: Marker,
        records: u64,
        bytes: u64,
    ) -> Self {
        Self {
            layout,
            attachment,
            marker: start,
            end: attachment.size().min(start.bytes.saturating_add(bytes)),
            records_left: records,
            records_read: 0,
            buffer: Vec::new(),
            taken: 0,
        }
    }

    /// The next record, as it was encoded.
    pub fn next_record(&mut self) -> Fallible<Option<&[u8]>> {
        if self.records_left == 0 || self.marker.bytes >= self.end {
            return Ok(None);
        }
        let unreadable = || WriteAheadError::Unreadable.boxed();
        self.fill(10)?;
        let len = prost::decode_length_delimiter(&self.buffer[self.taken..]).map_err(|_| unreadable())?;
        let whole = prost::length_delimiter_len(len).saturating_add(len);
        self.fill(whole)?;
        let record = self.buffer[self.taken..].get(whole - len..whole).ok_or_else(unreadable)?;
        self.taken += whole;
        self.marker.bytes += whole as u64;
        self.records_left -= 1;
        self.records_read += 1;
        Ok(Some(record))
    }

    /// The place after the records that have been read. A record has the same place whenever it comes.
    pub fn marker(&self) -> Marker {
        self.marker
    }

    /// What [`Destination::layout`](super::Destination::layout) said when the records were encoded.
    pub fn layout(&self) -> &'a str {
        self.layout
    }

    /// Has `wanted` bytes in the buffer, or as many as are left.
    fn fill(&mut self, wanted: usize) -> Fallible {
        let left = (self.attachment.size() - self.marker.bytes) as usize;
        if self.buffer.len() - self.taken < wanted.min(left) {
            let ahead = if self.records_left < 16 { 4096 } else { READ_SIZE };
            self.buffer.resize(wanted.max(ahead).min(left), 0);
            self.taken = 0;
            self.attachment.read_at(self.marker.bytes, &mut self.buffer)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_samples_of_version_1_open() -> Fallible {
        let batch = Batch::from_bytes(b"\x01{\"checkpoint\":3,\"worker\":1}")?;
        assert_eq!((batch.checkpoint, batch.worker, batch.layout.as_str()), (3, 1, ""));
        assert_eq!(Batch::from_bytes(b"\x01{\"checkpoint\":3,\"worker\":1,\"layout\":\"a\"}")?.layout, "a");

        let sample = b"\x02ab\x00".to_vec();
        let mut records = Transaction::new("", &sample, batch.marker_at(0), 9, 99);
        assert_eq!(records.next_record()?, Some(&b"ab"[..]));
        assert_eq!(records.next_record()?, Some(&b""[..]));
        assert_eq!(records.next_record()?, None);
        assert_eq!(records.marker(), batch.marker_at(4));
        Ok(())
    }
}
