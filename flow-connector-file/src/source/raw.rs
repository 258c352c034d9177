//! The bytes of a regular file as they are on disk.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::position::SAMPLE;

/// The bytes that were last read of a followed file are no longer there.
#[derive(Debug, thiserror::Error)]
#[error("it was truncated or rewritten")]
pub(super) struct Overwritten;

/// At the end of a followed file, a read fails with `WouldBlock`.
pub(super) struct Raw {
    file: Arc<File>,
    pub(super) offset: u64,
    /// Of a followed file, the bytes just before `offset`.
    tail: Option<Vec<u8>>,
}

impl Raw {
    pub(super) fn new(file: Arc<File>, follow: bool) -> Self {
        Self { file, offset: 0, tail: follow.then(Vec::new) }
    }

    pub(super) fn seek(&mut self, offset: u64) {
        self.offset = offset;
        self.tail.iter_mut().for_each(Vec::clear);
    }
}

impl Read for Raw {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read_at(buffer, self.offset)?;
        if let Some(tail) = &mut self.tail {
            // This comes after the read, so that what was read cannot be the middle of new content.
            let now = &mut [0; SAMPLE][..tail.len()];
            match self.file.read_exact_at(now, self.offset - tail.len() as u64) {
                Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
                Ok(()) if now == tail && len == 0 => return Err(ErrorKind::WouldBlock.into()),
                Ok(()) if now == tail => {}
                _ => return Err(io::Error::other(Overwritten)),
            }
            tail.extend_from_slice(&buffer[len.saturating_sub(SAMPLE)..len]);
            tail.drain(..tail.len().saturating_sub(SAMPLE));
        }
        self.offset += len as u64;
        Ok(len)
    }
}
