//! Serves the many small reads of one part of a file from few large ones, since each may be a request to S3.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use flow_core::engine::Locking;
use flow_format::FileBytes;
use parquet::file::reader::{ChunkReader, Length};

#[derive(Clone)]
pub(super) struct Window {
    file: Arc<dyn FileBytes>,
    /// Nothing is read ahead of this offset.
    end: u64,
    read_size: usize,
    /// An offset, and the bytes from there on.
    held: Arc<Mutex<(u64, Bytes)>>,
}

impl Window {
    /// Holds the last `len` bytes of `file`.
    pub(super) fn at_end(file: Arc<dyn FileBytes>, len: usize) -> io::Result<Self> {
        let end = file.size();
        let start = end.saturating_sub(len as u64);
        let held = (start, file.read_at(start, (end - start) as usize)?.into());
        Ok(Self { file, end, read_size: 0, held: Arc::new(Mutex::new(held)) })
    }

    /// Another one, for the part that ends at `end`. It starts with what this one holds, which is all of a small file.
    pub(super) fn until(&self, end: u64, read_size: usize) -> Self {
        Self {
            file: self.file.clone(),
            end: end.min(self.file.size()),
            read_size,
            held: Arc::new(Mutex::new(self.held.locked().clone())),
        }
    }

    /// At least `len` bytes from `offset` on.
    pub(super) fn at_least(&self, offset: u64, len: usize) -> io::Result<Bytes> {
        if offset.checked_add(len as u64).is_none_or(|end| end > self.file.size()) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let (start, bytes) = &mut *self.held.locked();
        let kept = offset.checked_sub(*start).filter(|&skipped| skipped <= bytes.len() as u64);
        let kept = kept.map(|skipped| bytes.slice(skipped as usize..)).unwrap_or_default();
        if kept.len() >= len {
            return Ok(kept);
        }
        let wanted = len.max(self.read_size.min(self.end.saturating_sub(offset) as usize));
        let more = self.file.read_at(offset + kept.len() as u64, wanted - kept.len())?;
        *bytes = if kept.is_empty() { more } else { [&kept[..], &more].concat() }.into();
        *start = offset;
        Ok(bytes.clone())
    }
}

pub(super) struct Reader(Window, u64);

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (&self.0.at_least(self.1, 1)?[..]).read(buffer)?;
        self.1 += len as u64;
        Ok(len)
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.file.size()
    }
}

impl ChunkReader for Window {
    type T = Reader;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Reader> {
        Ok(Reader(self.clone(), start))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.at_least(start, length)?.slice(..length))
    }
}
