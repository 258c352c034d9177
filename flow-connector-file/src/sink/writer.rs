//! The first phase: one worker writing hidden files.

use std::fs::File;
use std::io::Write;

use flow_core::{Barrier, Fallible, Messages, Prepared, SinkContext, SinkWriter, Timestamp};
use flow_format::Encoder;
use xxhash_rust::xxh3::Xxh3Default;

use super::FileSink;
use super::part::{self, Part, PartId};
use crate::error::FileError;

const WRITE_AT: usize = 128 << 10;
const WRITE_BACK_EVERY: u64 = 8 << 20;

pub(super) struct Writer<E> {
    sink: FileSink<E>,
    context: SinkContext,
    open: Option<Open>,
    buffer: Vec<u8>,
    /// The files that were closed since the last checkpoint.
    closed: Vec<Written>,
    files: u64,
    /// Held to show other jobs that this one is running.
    _ledger_entry: Option<File>,
}

struct Written {
    number: u64,
    size: u64,
    checksum: u64,
}

struct Open {
    file: File,
    size: u64,
    hasher: Xxh3Default,
    since: Option<Timestamp>,
    /// The checkpoint that first described it at its present size, and that size.
    described: Option<(u64, u64)>,
}

impl Open {
    fn written(&self, number: u64) -> Written {
        Written { number, size: self.size, checksum: self.hasher.digest() }
    }

    fn append(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.file.write_all(bytes)?;
        self.hasher.update(bytes);
        let before = self.size / WRITE_BACK_EVERY;
        self.size += bytes.len() as u64;
        if self.size / WRITE_BACK_EVERY > before {
            // This makes Linux start writing, so that the checkpoint's sync has little to wait for.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed);
        }
        Ok(())
    }
}

impl<E> Writer<E> {
    pub(super) fn new(sink: FileSink<E>, context: SinkContext, ledger_entry: Option<File>) -> Self {
        Self {
            sink,
            context,
            open: None,
            buffer: Vec::new(),
            closed: Vec::new(),
            files: 0,
            _ledger_entry: ledger_entry,
        }
    }

    fn path(&self) -> std::path::PathBuf {
        self.sink.folder.0.join(part::hidden_name(&self.context, self.files))
    }

    fn flush(&mut self) -> Fallible {
        if let Some(open) = &mut self.open {
            let written = open.append(&self.buffer);
            written.map_err(|error| FileError::writing(&self.path())(error))?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn close(&mut self) -> Fallible {
        self.flush()?;
        self.closed.extend(self.open.take().map(|open| open.written(self.files)));
        Ok(())
    }

    fn describe(&self, checkpoint: u64, file: Written, still_open: bool) -> Vec<u8> {
        let id = PartId::new(&self.context, checkpoint, file.number);
        let part = Part {
            hidden: part::hidden_name(&self.context, file.number),
            committed: format!("{}{id}.{}", part::COMMITTED, self.sink.extension),
            size: file.size,
            checksum: Some(file.checksum),
            still_open,
        };
        part.to_bytes()
    }
}

impl<T, E: Encoder<T>> SinkWriter<T> for Writer<E> {
    fn write(&mut self, messages: Messages<'_, T>) -> Fallible {
        for message in messages {
            if self.open.is_none() {
                self.files += 1;
                let file = File::create_new(self.path()).map_err(FileError::writing(&self.path()))?;
                self.open =
                    Some(Open { file, size: 0, hasher: Xxh3Default::new(), since: None, described: None });
                self.sink.encoder.start_file(&message.value, &mut self.buffer);
            }
            let start = self.buffer.len();
            self.sink.encoder.encode(&message.value, &mut self.buffer)?;
            self.sink.encoder.delimit(start, &mut self.buffer)?;
            let size = self.open.as_ref().map_or(0, |open| open.size) + self.buffer.len() as u64;
            if self.sink.roll_size.is_some_and(|limit| size >= limit) {
                self.close()?;
            } else if self.buffer.len() >= WRITE_AT {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn tick(&mut self, now: Timestamp) -> Fallible {
        let due = self
            .open
            .as_mut()
            .zip(self.sink.roll_age)
            .map(|(open, age)| *open.since.get_or_insert(now) + age);
        if due.is_some_and(|due| due <= now) { self.close() } else { Ok(()) }
    }

    fn prepare(&mut self, barrier: &Barrier) -> Fallible<Vec<Prepared>> {
        let checkpoint = barrier.checkpoint();
        let rolls = self.sink.roll_size.is_some() || self.sink.roll_age.is_some();
        if rolls && !barrier.is_last() {
            self.flush()?
        } else {
            self.close()?
        }
        let open_since = self.open.as_mut().map(|open| {
            open.described.take_if(|(_, size)| *size != open.size);
            open.described.get_or_insert((checkpoint, open.size)).0
        });
        let closed = std::mem::take(&mut self.closed)
            .into_iter()
            .map(|file| Prepared::new(self.describe(checkpoint, file, false)));
        // A file that has not grown is described as before, so that an idle job's checkpoints are all alike.
        let checkpoint = open_since.unwrap_or(checkpoint);
        let open = self
            .open
            .iter()
            .map(|open| Prepared::still_open(self.describe(checkpoint, open.written(self.files), true)));
        Ok(closed.chain(open).collect())
    }
}
