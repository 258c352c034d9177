//! Moves the files of snapshots to and from storage, in parts small enough to hold in memory.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use flow_core::engine::{FileContent, Folder, Snapshot, SnapshotFile};
use flow_core::{Error, Result};
use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::xxh3_64;

use crate::copies::LocalCopies;
use crate::error::CheckpointError;
use crate::executor::{Executor, blocking};
use crate::manifest::{DataFile, Manifest, Piece};
use crate::storage::{Storage, failed};

const PART: u64 = 4 << 20;
const PARTS_AT_ONCE: usize = 4;

/// Uploads snapshots, skipping the files that are stored already.
pub(crate) struct Uploader {
    storage: Arc<dyn Storage>,
    executor: Arc<dyn Executor>,
    prefix: String,
    uploads: u64,
    copies: Option<LocalCopies>,
    /// By step and name: the immutable files of the latest manifest, and of failed attempts since.
    stored: HashMap<(String, String), DataFile>,
    pub(crate) bytes_uploaded: u64,
}

impl Uploader {
    pub(crate) fn new(
        storage: Arc<dyn Storage>,
        executor: Arc<dyn Executor>,
        prefix: String,
        copies: Option<LocalCopies>,
    ) -> Self {
        Self { storage, executor, prefix, uploads: 0, copies, stored: HashMap::new(), bytes_uploaded: 0 }
    }

    /// The parts that later checkpoints may refer to without uploading them, and that clean-up must therefore leave.
    pub(crate) fn stored_parts(&self) -> impl Iterator<Item = String> {
        self.stored.values().flat_map(DataFile::parts).map(|(path, _)| path)
    }

    /// Lets go of what failed attempts have uploaded and the next one has no use for. `wanted` is by step and name.
    pub(crate) fn forget_all_but(&mut self, wanted: &HashSet<(String, String)>) {
        self.stored.retain(|key, _| wanted.contains(key));
    }

    /// Has the files that something else has deleted uploaded again. Otherwise every later checkpoint would refer to them,
    /// and none could be restored.
    pub(crate) fn forget_missing(&mut self, present: &BTreeSet<String>) {
        let is_missing = |_: &_, file: &mut DataFile| file.parts().any(|(path, _)| !present.contains(&path));
        let missing: Vec<_> = self.stored.extract_if(is_missing).collect();
        if let Some((_, example)) = missing.first() {
            tracing::warn!(
                files = missing.len(),
                "checkpoint data such as {} is missing, and is uploaded again with the next checkpoint. The job cannot be \
                 restored until then. Look for an expiry or lifecycle rule on that location",
                self.storage.name_of(&example.path)
            );
        }
    }

    /// Call this once `manifest` is the latest.
    pub(crate) fn keep_only(&mut self, manifest: &Manifest) {
        self.copies.iter().for_each(|copies| copies.keep_only(manifest));
        let files =
            manifest.pieces.iter().flat_map(|piece| piece.files.iter().map(move |file| (piece, file)));
        let attachments =
            manifest.pending.iter().filter_map(|work| Some((&work.sink, work.attachment.as_ref()?)));
        self.stored = files
            .map(|(piece, file)| (&piece.step, file))
            .chain(attachments)
            .filter(|(_, file)| file.immutable)
            .map(|(step, file)| ((step.clone(), file.name.clone()), file.clone()))
            .collect();
    }

    pub(crate) async fn upload(&mut self, step: &str, file: SnapshotFile) -> Result<DataFile> {
        let content = file.content.clone();
        let stored = self.upload_if_new(step, file).await?;
        self.copies.iter().for_each(|copies| copies.keep(&stored, &content));
        Ok(stored)
    }

    async fn upload_if_new(&mut self, step: &str, file: SnapshotFile) -> Result<DataFile> {
        let key = (step.to_owned(), file.name.clone());
        if let Some(stored) = self.stored.get(&key) {
            return Ok(stored.clone());
        }
        self.uploads += 1;
        let path = format!("{}-{}", self.prefix, self.uploads);
        let size = match &file.content {
            FileContent::Bytes(bytes) => bytes.len() as u64,
            FileContent::Attached(attachment) => attachment.size(),
            FileContent::Path(path, _) => path.metadata().map_err(local(path))?.len(),
        };
        let (storage, executor) = (&*self.storage, &*self.executor);
        let checksums = stream::iter(0..size.div_ceil(PART))
            .map(|part| {
                let (content, path) = (file.content.clone(), format!("{path}.{part}"));
                let read = blocking(executor, move || {
                    read_part(&content, part).map(|bytes| (xxh3_64(&bytes), bytes))
                });
                async move {
                    let (checksum, bytes) = read.await?;
                    storage.put(&path, bytes.into()).await.map_err(failed(storage, "write", &path))?;
                    Ok::<_, Error>(checksum)
                }
            })
            .buffered(PARTS_AT_ONCE)
            .try_collect()
            .await?;
        self.bytes_uploaded += size;
        let stored = DataFile { name: file.name, path, size, checksums, immutable: file.immutable };
        if file.immutable {
            self.stored.insert(key, stored.clone());
        }
        Ok(stored)
    }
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

fn local(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    |source| CheckpointError::Local { path: path.to_owned(), source }.into()
}

pub(crate) async fn read_checked(storage: &dyn Storage, path: String, checksum: u64) -> Result<Bytes> {
    let fault = match storage.get(&path).await.map_err(failed(storage, "read", &path))? {
        Some(bytes) if xxh3_64(&bytes) == checksum => return Ok(bytes),
        Some(_) => "fails its checksum",
        None => "is missing",
    };
    Err(CheckpointError::Damaged { file: storage.name_of(&path), fault: fault.to_owned() }.into())
}

pub(crate) async fn download_attachment(storage: &dyn Storage, file: &DataFile) -> Result<crate::Spill> {
    let mut spill = crate::Spill::new();
    for (path, checksum) in file.parts() {
        spill.append(&read_checked(storage, path, checksum).await?)?;
    }
    Ok(spill)
}

/// Fetches and checks the files of a piece: into `folder`, or else into memory.
pub async fn download(
    storage: &dyn Storage,
    executor: &dyn Executor,
    piece: &Piece,
    folder: Option<Folder>,
    copies: Option<&LocalCopies>,
) -> Result<Snapshot> {
    let mut files = Vec::new();
    for file in &piece.files {
        let parts = stream::iter(file.parts()).map(|(path, checksum)| read_checked(storage, path, checksum));
        let mut parts = parts.buffered(PARTS_AT_ONCE);
        let content = if let Some(folder) = &folder {
            // Only the last part of the name is used, so that a manifest cannot point outside the folder.
            let path = (**folder).as_ref().join(Path::new(&file.name).file_name().unwrap_or_default());
            let (copies, wanted, target) = (copies.cloned(), file.clone(), path.clone());
            let is_linked =
                blocking(executor, move || Ok(copies.is_some_and(|copies| copies.link(&wanted, &target))))
                    .await?;
            if is_linked {
                tracing::debug!(bytes = file.size, "reusing the local copy of {}", file.name);
            } else {
                File::create(&path).map_err(local(&path))?;
            }
            while !is_linked && let Some(bytes) = parts.try_next().await? {
                let path = path.clone();
                let append = move || {
                    OpenOptions::new()
                        .append(true)
                        .open(&path)
                        .and_then(|mut file| file.write_all(&bytes))
                        .map_err(local(&path))
                };
                blocking(executor, append).await?;
            }
            FileContent::Path(path, folder.clone())
        } else {
            let mut all = Vec::new();
            while let Some(bytes) = parts.try_next().await? {
                all.extend_from_slice(&bytes);
            }
            FileContent::Bytes(Arc::new(all))
        };
        files.push(SnapshotFile { name: file.name.clone(), immutable: file.immutable, content });
    }
    Ok(Snapshot { format: piece.files_format.clone(), files })
}
