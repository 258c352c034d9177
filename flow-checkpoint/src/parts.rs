//! A file is stored in parts, each small enough to hold in memory.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use flow_core::engine::FileContent;
use flow_core::{Error, Result};

use crate::error::CheckpointError;
use crate::manifest::DataFile;

pub(crate) const PART: u64 = 4 << 20;

pub(crate) fn size_of_part(file: &DataFile, part: usize) -> u64 {
    file.size.saturating_sub(part as u64 * PART).min(PART)
}

pub(crate) fn read_part(content: &FileContent, part: u64) -> Result<Vec<u8>> {
    match content {
        FileContent::Bytes(bytes) => {
            Ok(bytes.chunks(PART as usize).nth(part as usize).unwrap_or_default().to_vec())
        }
        FileContent::Attached(attachment) => {
            let mut bytes = vec![0; (attachment.size() - part * PART).min(PART) as usize];
            attachment.read_at(part * PART, &mut bytes).map(|()| bytes).map_err(local(&std::env::temp_dir()))
        }
        FileContent::Path(path, _) => {
            let read = || {
                let mut file = File::open(path)?;
                let left = file.metadata()?.len().saturating_sub(file.seek(SeekFrom::Start(part * PART))?);
                let mut bytes = Vec::with_capacity(left.min(PART) as usize);
                file.take(PART).read_to_end(&mut bytes).map(|_| bytes)
            };
            read().map_err(local(path))
        }
    }
}

pub(crate) fn local(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    |source| CheckpointError::Local { path: path.to_owned(), source }.into()
}
