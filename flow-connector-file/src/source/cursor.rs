//! Moves through the text of an input, and finds a stored place in it again.

use std::io;

use xxhash_rust::xxh3::xxh3_64;

use super::input::{Filled, Input};
use super::position::{Place, SAMPLE};

const READ_SIZE: usize = 128 << 10;

pub(super) struct Cursor {
    pub(super) input: Input,
    /// The text from `buffer_offset` on, of which `taken` bytes are behind the cursor.
    buffer: Vec<u8>,
    buffer_offset: u64,
    taken: usize,
    /// The text's first bytes.
    pub(super) head: Vec<u8>,
    /// How the last read went.
    pub(super) filled: Filled,
}

/// How the way to a stored place stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Approach {
    Underway,
    Reached,
    /// The text ends before it.
    Short,
    /// The text is another.
    Different,
}

impl Cursor {
    pub(super) fn new(input: Input) -> Self {
        Self { input, buffer: Vec::new(), buffer_offset: 0, taken: 0, head: Vec::new(), filled: Filled::More }
    }

    /// What has been read, and is still ahead.
    pub(super) fn rest(&self) -> &[u8] {
        &self.buffer[self.taken..]
    }

    pub(super) fn advance(&mut self, bytes: usize) {
        self.taken += bytes;
    }

    pub(super) fn fill(&mut self) -> io::Result<()> {
        let dropped = self.taken.saturating_sub(SAMPLE);
        self.buffer.drain(..dropped);
        (self.buffer_offset, self.taken) = (self.buffer_offset + dropped as u64, self.taken - dropped);
        // A row that is not whole yet is scanned again after each read, so reads grow with it.
        let wanted = if self.head.is_empty() { 4096 } else { READ_SIZE.max(self.buffer.len()) };
        self.filled = self.input.fill(&mut self.buffer, wanted)?;
        if self.buffer_offset == 0 && self.head.len() < SAMPLE {
            self.head = self.buffer[..self.buffer.len().min(SAMPLE)].to_vec();
        }
        Ok(())
    }

    pub(super) fn place(&self) -> Place {
        let offset = self.buffer_offset + self.taken as u64;
        Place {
            offset,
            head: xxh3_64(&self.head[..self.head.len().min(offset as usize)]),
            tail: xxh3_64(&self.buffer[self.taken.saturating_sub(SAMPLE)..self.taken]),
        }
    }

    /// Reads once on the way to `wanted`.
    pub(super) fn approach(&mut self, wanted: &Place) -> io::Result<Approach> {
        let sample_start = wanted.offset.saturating_sub(SAMPLE as u64);
        let size =
            self.input.file.as_ref().map(|file| file.metadata()).transpose()?.map_or(0, |file| file.len());
        // A file that is too short is still read to its end, which is where a copy of it is gone on with.
        let jump = sample_start.min(size.saturating_sub(2 * SAMPLE as u64));
        if self.head.len() == SAMPLE
            && self.buffer_offset + (self.buffer.len() as u64) < jump
            && self.input.seek(jump)
        {
            (self.buffer_offset, self.taken) = (jump, 0);
            self.buffer.clear();
        }
        self.fill()?;
        self.taken = self.buffer.len().min((wanted.offset - self.buffer_offset) as usize);
        let (here, is_pipe) = (self.place(), self.input.file.is_none());
        Ok(match self.filled {
            _ if here == *wanted => Approach::Reached,
            _ if here.offset == wanted.offset => Approach::Different,
            _ if here.offset >= SAMPLE as u64 && here.head != wanted.head => Approach::Different,
            Filled::More => Approach::Underway,
            Filled::Nothing if is_pipe => Approach::Underway,
            _ => Approach::Short,
        })
    }
}
