//! Bytes that a sink writes ahead: in memory while they are few, and then in a file that has no name.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use flow_core::engine::Locking;
use flow_core::{Attachment, Result};

use crate::error::CheckpointError;

/// For all the spills of a process, since each worker has one for each sink and each checkpoint that is not committed yet.
const IN_MEMORY: usize = 8 << 20;
static TAKEN: AtomicUsize = AtomicUsize::new(0);

/// An [`Attachment`] to append to. Once those of the process have 8 MiB in all, it moves to the system's temporary folder, and it leaves nothing
/// there however the process ends.
#[derive(Debug, Default)]
pub struct Spill {
    memory: Vec<u8>,
    file: Option<Mutex<File>>,
    size: u64,
}

impl Spill {
    /// An empty one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether nothing has been appended.
    pub fn is_empty(&self) -> bool {
        self.size == 0
    }

    /// Adds bytes at the end.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.write(bytes).map_err(|source| CheckpointError::Local { path: std::env::temp_dir(), source })?;
        self.size += bytes.len() as u64;
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            // A small one stays, which saves a descriptor.
            None if TAKEN.load(Relaxed) + bytes.len() <= IN_MEMORY
                || self.memory.len() + bytes.len() <= 16 << 10 =>
            {
                TAKEN.fetch_add(bytes.len(), Relaxed);
                return self.memory.write_all(bytes);
            }
            none => none.insert(Mutex::new(tempfile::tempfile()?)),
        };
        let file = file.get_mut().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::End(0))?;
        TAKEN.fetch_sub(self.memory.len(), Relaxed);
        file.write_all(&std::mem::take(&mut self.memory))?;
        file.write_all(bytes)
    }
}

impl Drop for Spill {
    fn drop(&mut self) {
        TAKEN.fetch_sub(self.memory.len(), Relaxed);
    }
}

impl Attachment for Spill {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let Some(file) = &self.file else { return self.memory.read_at(offset, buffer) };
        let mut file = file.locked();
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(buffer)
    }
}
