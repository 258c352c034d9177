//! Wake-ups of keys that are only in the store: a priority queue of sorted files, of which only the heads
//! are in memory.

use std::cmp::Reverse;
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Read, Write};
use std::os::unix::fs::FileExt;

use flow_core::{Key, Timestamp};

use crate::error::StateError;
use crate::layout;
use crate::resources::{Resources, StateBackend};

/// Past this many files, the shorter half are merged.
const MAX_FILES: usize = 16;
const BUFFER: usize = 32 << 10;

/// Wake-ups on their way into a [`ColdWakeUps`].
#[derive(Default)]
pub(crate) struct WakeUpBatch {
    /// Sorting by key too, in the store's order, makes firing read the store front to back.
    entries: Vec<(Timestamp, u64, std::ops::Range<u32>)>,
    keys: Vec<u8>,
}

impl WakeUpBatch {
    pub(crate) fn with_capacity(wake_ups: usize) -> Self {
        Self { entries: Vec::with_capacity(wake_ups), keys: Vec::new() }
    }

    pub(crate) fn push(&mut self, time: Timestamp, key: &Key, groups: u16) {
        let start = self.keys.len() as u32;
        self.keys.extend_from_slice(key.as_bytes());
        self.entries.push((time, layout::sort_prefix(key, groups), start..self.keys.len() as u32));
    }

    pub(crate) fn bytes(&self) -> usize {
        self.keys.len() + size_of_val(&self.entries[..])
    }
}

#[derive(Default)]
pub(crate) struct ColdWakeUps {
    /// By their heads, the earliest last.
    files: Vec<Sorted>,
}

struct Sorted {
    head: (Timestamp, u64),
    head_key: Vec<u8>,
    /// Counts the head.
    left: usize,
    rest: Box<dyn BufRead + Send>,
}

/// Opened for each read, since every step on every worker has several.
struct ClosedFile {
    path: tempfile::TempPath,
    offset: u64,
}

impl Read for ClosedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = std::fs::File::open(&self.path)?.read_at(buffer, self.offset)?;
        self.offset += len as u64;
        Ok(len)
    }
}

impl ColdWakeUps {
    #[inline]
    pub(crate) fn earliest(&self) -> Option<Timestamp> {
        self.files.last().map(|file| file.head.0)
    }

    pub(crate) fn pop(&mut self, resources: &Resources) -> Result<Option<Key>, StateError> {
        let key = self.files.last().map(|file| Key::from_bytes(&file.head_key));
        self.advance().map_err(|error| failure(resources, error))?;
        Ok(key)
    }

    pub(crate) fn add(&mut self, mut batch: WakeUpBatch, resources: &Resources) -> Result<(), StateError> {
        if batch.entries.is_empty() {
            return Ok(());
        }
        batch.entries.sort_unstable_by_key(|(time, prefix, _)| (*time, *prefix));
        self.add_sorted(batch.entries.len(), resources, |out| {
            for (time, prefix, key) in &batch.entries {
                write_entry(out, (*time, *prefix), &batch.keys[key.start as usize..key.end as usize])?;
            }
            Ok(batch.entries.len())
        })?;
        if self.files.len() > MAX_FILES {
            self.files.sort_by_key(|file| Reverse(file.left));
            let mut short = Self { files: self.files.split_off(MAX_FILES / 2) };
            for queue in [&mut *self, &mut short] {
                queue.files.sort_by_key(|file| Reverse(file.head));
            }
            self.add_sorted(short.files.iter().map(|file| file.left).sum(), resources, |out| {
                let (mut written, mut last, mut last_key) = (0, None, Vec::new());
                while let Some(file) = short.files.last() {
                    // Each part of a key brings a wake-up, and one is enough.
                    if last.replace(file.head) != Some(file.head) || last_key != file.head_key {
                        write_entry(out, file.head, &file.head_key)?;
                        last_key.clone_from(&file.head_key);
                        written += 1;
                    }
                    short.advance()?;
                }
                Ok(written)
            })?;
        }
        Ok(())
    }

    /// `write` says how many entries it has written.
    fn add_sorted(
        &mut self,
        at_most: usize,
        resources: &Resources,
        write: impl FnOnce(&mut dyn Write) -> io::Result<usize>,
    ) -> Result<(), StateError> {
        let on_disk = resources.backend != StateBackend::Memory && at_most > 512;
        let folder = on_disk.then(|| resources.scratch_path()).transpose()?;
        let add = || {
            let len;
            let rest: Box<dyn BufRead + Send> = if let Some(folder) = folder {
                let mut out = BufWriter::with_capacity(BUFFER, tempfile::NamedTempFile::new_in(folder)?);
                len = write(&mut out)?;
                let path = out.into_inner()?.into_temp_path();
                Box::new(BufReader::with_capacity(BUFFER, ClosedFile { path, offset: 0 }))
            } else {
                let mut bytes = Vec::new();
                len = write(&mut bytes)?;
                Box::new(Cursor::new(bytes))
            };
            self.files.push(Sorted { head: Default::default(), head_key: Vec::new(), left: len + 1, rest });
            self.advance()
        };
        add().map_err(|error| failure(resources, error))
    }

    /// Moves the last file on to its next entry, and to its place among the others.
    fn advance(&mut self) -> io::Result<()> {
        let Some(mut file) = self.files.pop().filter(|file| file.left > 1) else { return Ok(()) };
        let (mut time, mut prefix, mut len) = ([0; 8], [0; 8], [0; 4]);
        for field in [&mut time[..], &mut prefix, &mut len] {
            file.rest.read_exact(field)?;
        }
        file.head = (Timestamp::from_millis(i64::from_le_bytes(time)), u64::from_le_bytes(prefix));
        file.head_key.resize(u32::from_le_bytes(len) as usize, 0);
        file.rest.read_exact(&mut file.head_key)?;
        file.left -= 1;
        self.files.insert(self.files.partition_point(|other| other.head > file.head), file);
        Ok(())
    }
}

fn write_entry(out: &mut dyn Write, (time, prefix): (Timestamp, u64), key: &[u8]) -> io::Result<()> {
    out.write_all(&time.as_millis().to_le_bytes())?;
    out.write_all(&prefix.to_le_bytes())?;
    out.write_all(&(key.len() as u32).to_le_bytes())?;
    out.write_all(key)
}

fn failure(resources: &Resources, source: io::Error) -> StateError {
    resources.scratch_path().map_or_else(|error| error, |path| StateError::Io { path, source })
}
