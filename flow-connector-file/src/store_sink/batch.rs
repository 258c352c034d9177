//! The rows that one worker has collected for its next files.
//!
//! They are an attachment that only grows: a series of chunks, each with the rows of one folder. A chunk has the length of its
//! folders' names (2 bytes), its number of rows and its length (4 bytes each, all little-endian), those names, and then the rows.

use std::collections::BTreeMap;
use std::io;

use flow_core::engine::codec;
use flow_core::{Attachment, Fallible};
use flow_format::Chunk;
use serde::{Deserialize, Serialize};

use crate::error::FileError;
use crate::sink::part::{COMMITTED, PartId};

/// A `FileSink` has the versions below this, and neither reads the other's.
const VERSION: u8 = 101;
const HEADER: usize = 10;

/// Stored as the version's byte, then JSON. It decides the names and the rows of the files, whoever writes them.
#[derive(Serialize, Deserialize)]
pub(super) struct Batch {
    pub(super) id: String,
    pub(super) extension: String,
    /// What the format needs beside the rows, such as their schema or a header.
    pub(super) layout: String,
    /// A folder gets a file for so many bytes of rows.
    pub(super) file_size: u64,
}

/// Where a chunk's rows are, and how many.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    offset: u64,
    rows: u32,
    len: u32,
}

pub(super) struct PlannedFile {
    pub(super) path: String,
    extents: Vec<Extent>,
}

pub(super) fn unreadable() -> flow_core::BoxError {
    FileError::Unreadable { what: "a file sink's work" }.boxed()
}

pub(super) fn append_chunk(folders: &str, chunk: &Chunk, out: &mut Vec<u8>) -> Fallible {
    out.extend(u16::try_from(folders.len())?.to_le_bytes());
    out.extend(u32::try_from(chunk.rows)?.to_le_bytes());
    out.extend(u32::try_from(chunk.bytes.len())?.to_le_bytes());
    out.extend_from_slice(folders.as_bytes());
    out.extend_from_slice(&chunk.bytes);
    Ok(())
}

impl Batch {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        codec::to_versioned_json(VERSION, self)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Fallible<(Self, PartId)> {
        let batch: Self = codec::from_versioned_json(VERSION, bytes).ok_or_else(unreadable)?;
        let id =
            PartId::parse(&batch.id).filter(|_| !batch.id.contains('/') && !batch.extension.contains('/'));
        Ok((batch, id.ok_or_else(unreadable)?))
    }

    /// The files of a folder are about equal in size, so that none is a small rest.
    pub(super) fn files(&self, rows: &dyn Attachment) -> Fallible<Vec<PlannedFile>> {
        let mut files = Vec::new();
        for (folders, extents) in index(rows)? {
            let total: u64 = extents.iter().map(|extent| u64::from(extent.len)).sum();
            let each = total.div_ceil((total / self.file_size.max(1)).max(1)).max(1);
            let mut by_number = BTreeMap::<u64, Vec<Extent>>::new();
            let mut before = 0;
            for extent in extents {
                by_number.entry(before / each).or_default().push(extent);
                before += u64::from(extent.len);
            }
            files.extend(by_number.into_iter().map(|(number, extents)| PlannedFile {
                path: format!("{folders}{COMMITTED}{}.c{number:03}.{}", self.id, self.extension),
                extents,
            }));
        }
        Ok(files)
    }
}

fn index(rows: &dyn Attachment) -> Fallible<BTreeMap<String, Vec<Extent>>> {
    let mut index = BTreeMap::<String, Vec<Extent>>::new();
    let mut offset = 0;
    while offset < rows.size() {
        let mut header = [0; HEADER];
        rows.read_at(offset, &mut header)?;
        let [name_low, name_high, a, b, c, d, len @ ..] = header;
        let mut name = vec![0; u16::from_le_bytes([name_low, name_high]).into()];
        rows.read_at(offset + HEADER as u64, &mut name)?;
        offset += (HEADER + name.len()) as u64;
        let extent = Extent { offset, rows: u32::from_le_bytes([a, b, c, d]), len: u32::from_le_bytes(len) };
        offset += u64::from(extent.len);
        let stays_inside =
            |folders: &String| folders.split_terminator('/').all(|folder| folder.contains('='));
        index
            .entry(String::from_utf8(name).ok().filter(stays_inside).ok_or_else(unreadable)?)
            .or_default()
            .push(extent);
    }
    Ok(index)
}

impl PlannedFile {
    pub(super) fn size(&self) -> u64 {
        self.extents.iter().map(|extent| u64::from(extent.len)).sum()
    }

    pub(super) fn chunks(&self, rows: &dyn Attachment) -> impl Iterator<Item = io::Result<Chunk>> {
        self.extents.iter().map(|extent| {
            let mut bytes = vec![0; extent.len as usize];
            rows.read_at(extent.offset, &mut bytes).map(|()| Chunk::new(extent.rows.into(), bytes))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_opens() -> Fallible {
        let description = br#"{"id":"0123456789abcdef01234567-000001-00000002-000-000003","extension":"csv","layout":"id\n","file_size":9}"#;
        let (batch, id) = Batch::from_bytes(&[&[101], &description[..]].concat())?;
        assert_eq!((id.checkpoint, batch.layout.as_str()), (2, "id\n"));

        let rows = b"\x04\x00\x02\x00\x00\x00\x04\x00\x00\x00a=1/7\n8\n".to_vec();
        let [file] = &batch.files(&rows)?[..] else { return Err("it is not one file".into()) };
        assert_eq!(file.path, "a=1/part-0123456789abcdef01234567-000001-00000002-000-000003.c000.csv");
        let chunks: Vec<_> = file
            .chunks(&rows)
            .map(|chunk| chunk.map(|chunk| (chunk.rows, chunk.bytes)))
            .collect::<Result<_, _>>()?;
        assert_eq!(chunks, [(2, b"7\n8\n".to_vec())]);
        Ok(())
    }
}
