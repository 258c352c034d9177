//! The first phase: one worker collects rows in its checkpoints, until there are enough for files.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use flow_checkpoint::Spill;
use flow_core::engine::Locking;
use flow_core::{
    Attachment, Barrier, Fallible, Messages, Prepared, SinkContext, SinkWriter, Span, Timestamp,
};
use flow_format::Chunk;

use super::batch::{Batch, append_chunk};
use super::formats::Stager;
use crate::error::FileError;
use crate::sink::part::PartId;

/// What waits in memory, for one folder and for all of them.
const CHUNK_BYTES: usize = 256 << 10;
const BUFFERED_BYTES: usize = 4 << 20;
/// All folders are written once they have so many files' worth of rows together.
const MOST_FILES_WORTH: u64 = 8;
/// These bound what is kept in memory about each folder and each chunk.
const MOST_FOLDERS: usize = 50_000;
const MOST_CHUNKS: u64 = 1 << 20;
/// S3 takes keys of up to 1,024 bytes, and file systems names of up to 255.
const LONGEST_FOLDERS: usize = 700;

/// When rows are worth their files.
#[derive(Clone, Copy)]
pub(super) struct Roll {
    pub(super) size: u64,
    pub(super) age: Span,
}

/// The first `size` bytes of a batch that may still grow.
#[derive(Debug)]
struct Prefix {
    rows: Arc<Mutex<Spill>>,
    size: u64,
    lineage: String,
}

impl Attachment for Prefix {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        self.rows.locked().read_at(offset, buffer)
    }

    fn lineage(&self) -> Option<&str> {
        Some(&self.lineage)
    }
}

#[derive(Default)]
struct Open {
    rows: Arc<Mutex<Spill>>,
    chunks: u64,
    /// The bytes of each folder's rows.
    sizes: HashMap<String, u64>,
    since: Option<Timestamp>,
    is_due: bool,
    /// The checkpoint that first described it at its present size, and that size.
    described: Option<(u64, u64)>,
}

pub(super) struct Writer<T> {
    stager: Box<dyn Stager<T>>,
    extension: String,
    roll: Roll,
    context: SinkContext,
    buffers: HashMap<String, Chunk>,
    buffered: usize,
    open: Open,
    batches: u64,
}

impl<T> Writer<T> {
    pub(super) fn new(
        stager: Box<dyn Stager<T>>,
        extension: String,
        roll: Roll,
        context: SinkContext,
    ) -> Self {
        Self {
            stager,
            extension,
            roll,
            context,
            buffers: HashMap::new(),
            buffered: 0,
            open: Open::default(),
            batches: 0,
        }
    }

    fn flush(&mut self, chunks: impl IntoIterator<Item = (String, Chunk)>) -> Fallible {
        let open = &mut self.open;
        let mut bytes = Vec::new();
        for (folders, chunk) in chunks {
            append_chunk(&folders, &chunk, &mut bytes)?;
            self.buffered -= weight(&folders) + chunk.bytes.len();
            open.chunks += 1;
            open.is_due |= open.chunks >= MOST_CHUNKS || open.sizes.len() >= MOST_FOLDERS;
            if !open.is_due {
                let size = open.sizes.entry(folders).or_default();
                *size += chunk.bytes.len() as u64;
                open.is_due = *size >= self.roll.size;
            }
        }
        let mut rows = open.rows.locked();
        rows.append(&bytes)?;
        open.is_due |= rows.size() >= self.roll.size.saturating_mul(MOST_FILES_WORTH);
        Ok(())
    }

    fn flush_all(&mut self) -> Fallible {
        let all = std::mem::take(&mut self.buffers);
        self.flush(all)
    }
}

/// About the memory that an empty buffer takes.
fn weight(folders: &str) -> usize {
    folders.len() + 96
}

impl<T> SinkWriter<T> for Writer<T> {
    fn write(&mut self, messages: Messages<'_, T>) -> Fallible {
        // `memcmp` is slow on an empty string that has no memory of its own, and with no folders each row compares two.
        let allocated = |text: &str| String::with_capacity(text.len() + 1) + text;
        let mut folders = allocated("");
        let mut row = Vec::new();
        for message in messages {
            folders.clear();
            row.clear();
            self.stager.stage(&message.value, &mut folders, &mut row)?;
            let chunk = match self.buffers.get_mut(&folders) {
                Some(chunk) => chunk,
                // A commit that can never succeed would hold the job up for good.
                None if folders.len() > LONGEST_FOLDERS
                    || folders.split('/').any(|name| name.len() > 255) =>
                {
                    return Err(FileError::LongFolder { folders }.boxed());
                }
                None => {
                    self.buffered += weight(&folders);
                    self.buffers.entry(allocated(&folders)).or_insert(Chunk::new(0, Vec::new()))
                }
            };
            chunk.rows += 1;
            chunk.bytes.extend_from_slice(&row);
            self.buffered += row.len();
            if chunk.bytes.len() as u64 >= self.roll.size.min(CHUNK_BYTES as u64) {
                let full = self.buffers.remove_entry(&folders);
                self.flush(full)?;
            } else if self.buffered >= BUFFERED_BYTES {
                self.flush_all()?;
            }
        }
        Ok(())
    }

    fn tick(&mut self, now: Timestamp) -> Fallible {
        if self.buffered > 0 || self.open.chunks > 0 {
            self.open.is_due |= *self.open.since.get_or_insert(now) + self.roll.age <= now;
        }
        Ok(())
    }

    fn prepare(&mut self, barrier: &Barrier) -> Fallible<Vec<Prepared>> {
        self.flush_all()?;
        let size = self.open.rows.locked().size();
        if size == 0 {
            return Ok(Vec::new());
        }
        let closes = self.open.is_due || barrier.is_last();
        // Rows that have not grown are described as before, so that an idle job's checkpoints are all alike.
        self.open.described.take_if(|(_, described)| closes || *described != size);
        let (checkpoint, _) = *self.open.described.get_or_insert((barrier.checkpoint(), size));
        let id = PartId::new(&self.context, checkpoint, self.batches).to_string();
        let batch = Batch {
            id,
            extension: self.extension.clone(),
            layout: self.stager.layout(),
            file_size: self.roll.size,
        };
        let lineage = PartId::new(&self.context, 0, self.batches).to_string();
        let rows = Prefix { rows: self.open.rows.clone(), size, lineage };
        if !closes {
            return Ok(vec![Prepared::still_open(batch.to_bytes()).attach(rows)]);
        }
        self.open = Open::default();
        self.batches += 1;
        Ok(vec![Prepared::new(batch.to_bytes()).attach(rows)])
    }
}
