//! Bytes that a sink writes ahead: in memory while they are few, and then in a file that has no name.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

use flow_core::engine::Locking;
use flow_core::{Attachment, Result};

use crate::error::CheckpointError;

const IN_MEMORY: usize = 4 << 20;

/// An [`Attachment`] to append to. Past 4 MiB it moves to the system's temporary folder, and it leaves nothing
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
            None if self.memory.len() + bytes.len() <= IN_MEMORY => return self.memory.write_all(bytes),
            none => none.insert(Mutex::new(tempfile::tempfile()?)),
        };
        let file = file.get_mut().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::End(0))?;
        file.write_all(&std::mem::take(&mut self.memory))?;
        file.write_all(bytes)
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
