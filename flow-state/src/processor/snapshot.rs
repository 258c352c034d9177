//! A processor's state at one instant, in its scratch folder or in a folder of the user's.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;

use flow_core::engine::{FileContent, Folder, Snapshot, SnapshotFile};
use flow_core::{Result, Timestamp};
use xxhash_rust::xxh3::Xxh3;

use super::error::ProcessorError;
use crate::outline::{StoredBroadcast, StoredState};
use crate::resources::Resources;
use crate::store::needs_folder;

/// All of a snapshot but its files.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Contents {
    #[prost(bytes = "vec", tag = "1")]
    pub(super) position: Vec<u8>,
    #[prost(sint64, tag = "2")]
    pub(super) watermark: i64,
    #[prost(sint64, tag = "3")]
    pub(super) taken_at: i64,
    #[prost(bool, tag = "4")]
    pub(super) has_finished: bool,
    #[prost(btree_map = "string, string", tag = "5")]
    pub(super) settings: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "6")]
    pub(super) states: Vec<StoredState>,
    #[prost(btree_map = "string, bytes", tag = "7")]
    pub(super) worker_states: BTreeMap<String, Vec<u8>>,
    /// A random number for the processor. Two that are restored from one snapshot give the same names to different files.
    #[prost(fixed64, tag = "8")]
    pub(super) writer: u64,
    /// By the input's name. One that is not here is at `watermark`.
    #[prost(btree_map = "string, sint64", tag = "9")]
    pub(super) input_watermarks: BTreeMap<String, i64>,
    #[prost(message, repeated, tag = "10")]
    pub(super) broadcasts: Vec<StoredBroadcast>,
}

/// The state, the timers and the watermark of a [`KeyedProcessor`](crate::KeyedProcessor) at one instant.
///
/// It lasts only as long as the process until it is [saved](Self::save), which another thread may do while the processor
/// goes on.
#[derive(Clone)]
pub struct ProcessorSnapshot {
    pub(super) contents: Contents,
    pub(super) files: Snapshot,
    pub(super) home: Home,
}

flow_core::debug_by_name!(for ProcessorSnapshot);

#[derive(Clone)]
pub(super) enum Home {
    /// The resources keep the scratch folder, even if the processor has gone.
    Scratch { _resources: Resources },
    /// With a checksum for each file.
    Saved { checksums: Vec<u64> },
}

impl ProcessorSnapshot {
    pub(super) fn of_processor(contents: Contents, files: Snapshot, resources: Resources) -> Self {
        Self { contents, files, home: Home::Scratch { _resources: resources } }
    }

    /// The position that it was [taken](crate::KeyedProcessor::snapshot) with.
    pub fn position(&self) -> &[u8] {
        &self.contents.position
    }

    /// When it was taken, by the processor's clock.
    pub fn taken_at(&self) -> Timestamp {
        Timestamp::from_millis(self.contents.taken_at)
    }

    /// The size of its keyed state and timers.
    pub fn bytes(&self) -> u64 {
        let size = |file: &SnapshotFile| match &file.content {
            FileContent::Bytes(bytes) => bytes.len() as u64,
            FileContent::Attached(attachment) => attachment.size(),
            FileContent::Path(path, _) => path.metadata().map_or(0, |file| file.len()),
        };
        self.files.files.iter().map(size).sum()
    }

    /// RocksDB goes on writing in the folder that it is given, and the snapshot may be used again, so a restore gets a copy.
    pub(super) fn working_copy(&self, resources: &Resources) -> Result<Snapshot> {
        let folder = needs_folder(&self.files.format).then(|| resources.new_folder()).transpose()?;
        let folder = folder.map(|folder| Arc::new(folder) as Folder);
        let mut copy = self.files.clone();
        for (index, file) in copy.files.iter_mut().enumerate() {
            file.content = match (&folder, &file.content) {
                (Some(folder), _) => {
                    // Only the last part of the name is used, so that an index cannot point outside the folder.
                    let path =
                        (**folder).as_ref().join(Path::new(&file.name).file_name().unwrap_or_default());
                    let mut target = File::create(&path).map_err(ProcessorError::io(&path))?;
                    self.copy_file(index, &mut target, &path)?;
                    FileContent::Path(path, folder.clone())
                }
                (None, FileContent::Path(path, _)) => {
                    let mut bytes = Vec::new();
                    self.copy_file(index, &mut bytes, path)?;
                    FileContent::Bytes(Arc::new(bytes))
                }
                (None, in_memory) => in_memory.clone(),
            };
        }
        Ok(copy)
    }

    /// Writes one of its files to `target`, which is at `target_path`, and returns its checksum.
    pub(super) fn copy_file(
        &self,
        index: usize,
        target: &mut dyn Write,
        target_path: &Path,
    ) -> Result<u64, ProcessorError> {
        let mut hasher = Xxh3::new();
        let mut write = |bytes: &[u8]| {
            hasher.update(bytes);
            target.write_all(bytes).map_err(ProcessorError::io(target_path))
        };
        let path = match &self.files.files[index].content {
            FileContent::Bytes(bytes) => return write(bytes).map(|()| hasher.digest()),
            FileContent::Path(path, _) => path,
            FileContent::Attached(_) => unreachable!("only sinks attach files"),
        };
        let damaged = |fault| ProcessorError::Damaged { path: path.clone(), fault };
        let mut source = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(damaged("is missing")),
            opened => BufReader::with_capacity(1 << 20, opened.map_err(ProcessorError::io(path))?),
        };
        while let bytes @ [_, ..] = source.fill_buf().map_err(ProcessorError::io(path))? {
            let length = bytes.len();
            write(bytes)?;
            source.consume(length);
        }
        match &self.home {
            Home::Saved { checksums } if checksums[index] != hasher.digest() => {
                Err(damaged("fails its checksum"))
            }
            _ => Ok(hasher.digest()),
        }
    }
}
