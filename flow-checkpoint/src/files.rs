//! Moves the files of snapshots to and from storage, in parts small enough to hold in memory.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use flow_core::engine::{FileContent, Folder, Snapshot, SnapshotFile};
use flow_core::{Error, Result};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::xxh3_64;

use crate::copies::LocalCopies;
use crate::error::CheckpointError;
use crate::executor::{Executor, blocking};
use crate::manifest::{DataFile, Manifest, Piece};
use crate::parts::{PART, local, read_part, size_of_part};
use crate::storage::{REQUESTS_AT_ONCE, Storage, failed};

const PARTS_AT_ONCE: usize = 4;

/// Runs the `transfers`, each of so many bytes, as many at once as fit in `memory`. `done` gets each outcome.
pub(crate) async fn transfer_all<T>(
    memory: usize,
    transfers: impl IntoIterator<Item = (u64, impl Future<Output = Result<T>>)>,
    mut done: impl FnMut(T),
) -> Result<()> {
    let max_bytes = (memory as u64).clamp(PART, PART * PARTS_AT_ONCE as u64);
    let (mut waiting, mut under_way, mut bytes) =
        (transfers.into_iter().peekable(), FuturesUnordered::new(), 0);
    loop {
        while let Some((size, transfer)) =
            waiting.next_if(|(size, _)| under_way.len() < REQUESTS_AT_ONCE && bytes + size <= max_bytes)
        {
            bytes += size;
            under_way.push(async move { (size, transfer.await) });
        }
        let Some((size, outcome)) = under_way.next().await else { return Ok(()) };
        bytes -= size;
        done(outcome?);
    }
}

/// What a file is known by from one checkpoint to the next. One that may change has a new local path each time it does.
fn key_of(step: &str, file: &SnapshotFile) -> Option<(String, String)> {
    match &file.content {
        _ if file.immutable => Some((step.to_owned(), file.name.clone())),
        // Such as RocksDB's CURRENT, which seldom changes, and would be a third of all uploads.
        FileContent::Path(path, _) if path.metadata().is_ok_and(|metadata| metadata.len() <= 64) => {
            Some((step.to_owned(), format!("{} {:?}", file.name, std::fs::read(path).ok()?)))
        }
        FileContent::Path(path, _) => Some((step.to_owned(), path.to_string_lossy().into_owned())),
        _ => None,
    }
}

pub(crate) fn name_in_lineage(lineage: &str, size: u64) -> String {
    format!("{lineage}@{size}")
}

/// Uploads snapshots, skipping the files that are stored already.
pub(crate) struct Uploader {
    storage: Arc<dyn Storage>,
    executor: Arc<dyn Executor>,
    /// For the parts that are on their way.
    memory: usize,
    prefix: String,
    uploads: u64,
    copies: Option<LocalCopies>,
    /// By [`key_of`]: the files of the latest manifest, and of failed attempts since.
    stored: HashMap<(String, String), DataFile>,
    pub(crate) bytes_uploaded: u64,
}

impl Uploader {
    pub(crate) fn new(
        storage: Arc<dyn Storage>,
        executor: Arc<dyn Executor>,
        prefix: String,
        copies: Option<LocalCopies>,
        memory: usize,
    ) -> Self {
        Self {
            memory,
            storage,
            executor,
            prefix,
            uploads: 0,
            copies,
            stored: HashMap::new(),
            bytes_uploaded: 0,
        }
    }

    /// The parts that later checkpoints may refer to without uploading them, and that clean-up must therefore leave.
    pub(crate) fn stored_parts(&self) -> impl Iterator<Item = String> {
        self.stored.values().flat_map(DataFile::parts).map(|(path, _)| path)
    }

    /// Has the files that something else has deleted uploaded again. Otherwise every later checkpoint would refer to them,
    /// and none could be restored. Says whether there were any.
    pub(crate) fn forget_missing(&mut self, present: &BTreeSet<String>) -> bool {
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
        !missing.is_empty()
    }

    /// Call this once `manifest` is the latest.
    pub(crate) fn keep_only(&mut self, manifest: &Manifest) {
        self.copies.iter().for_each(|copies| copies.keep_only(manifest));
        let files =
            manifest.pieces.iter().flat_map(|piece| piece.files.iter().map(move |file| (piece, file)));
        let attachments =
            manifest.pending.iter().filter_map(|work| Some((&work.sink, work.attachment.as_ref()?)));
        let files: Vec<_> = files.map(|(piece, file)| (&piece.step, file)).chain(attachments).collect();
        let paths: HashSet<_> = files.iter().map(|(_, file)| &file.path).collect();
        self.stored.retain(|_, file| paths.contains(&file.path));
        let immutable = files.iter().filter(|(_, file)| file.immutable);
        self.stored.extend(immutable.map(|&(step, file)| ((step.clone(), file.name.clone()), file.clone())));
    }

    /// Stores all the files of one checkpoint, each with its step. What is done stays done, even if the rest fails.
    pub(crate) async fn upload_all(&mut self, files: &[(&str, SnapshotFile)]) -> Result<Vec<DataFile>> {
        let keys: Vec<_> = files.iter().map(|(step, file)| key_of(step, file)).collect();
        let shorter: Vec<_> = files.iter().map(|(step, file)| self.shorter_version(step, file)).collect();
        let wanted: HashSet<_> = keys.iter().flatten().collect();
        self.stored.retain(|key, _| wanted.contains(key));

        let (mut outcomes, mut parts_left, mut transfers) = (Vec::new(), Vec::new(), Vec::new());
        for (index, ((_, file), key)) in files.iter().zip(&keys).enumerate() {
            let known = key.as_ref().and_then(|key| self.stored.get(key)).cloned();
            let (parts, outcome) = match known {
                Some(stored) => (0..0, stored),
                None => {
                    let new = self.name_anew(file, shorter[index].as_ref())?;
                    (new.inherited.len()..new.checksums.len(), new)
                }
            };
            for part in parts.clone() {
                let (storage, executor, content) =
                    (self.storage.clone(), self.executor.clone(), file.content.clone());
                let path = format!("{}.{part}", outcome.path);
                transfers.push((size_of_part(&outcome, part), async move {
                    let read = move || read_part(&content, part as u64).map(|bytes| (xxh3_64(&bytes), bytes));
                    let (checksum, bytes) = blocking(&*executor, read).await?;
                    storage.put(&path, bytes.into()).await.map_err(failed(&*storage, "write", &path))?;
                    Ok::<_, Error>((index, part, checksum))
                }));
            }
            parts_left.push(parts.len());
            outcomes.push(outcome);
        }
        let note = |(index, part, checksum): (usize, usize, u64)| {
            outcomes[index].checksums[part] = checksum;
            parts_left[index] -= 1;
            if parts_left[index] == 0 {
                self.bytes_uploaded += outcomes[index].size - PART * outcomes[index].inherited.len() as u64;
                self.stored.extend(keys[index].clone().map(|key| (key, outcomes[index].clone())));
            }
        };
        transfer_all(self.memory, transfers, note).await?;
        for (stored, (_, file)) in outcomes.iter().zip(files) {
            self.copies.iter().for_each(|copies| copies.keep(stored, &file.content));
        }
        Ok(outcomes)
    }

    /// What is stored of an attachment that has grown.
    fn shorter_version(&self, step: &str, file: &SnapshotFile) -> Option<DataFile> {
        let FileContent::Attached(attachment) = &file.content else { return None };
        let lineage = attachment.lineage()?;
        let is_earlier = |((own, name), stored): &(&(String, String), &DataFile)| {
            own == step && stored.size < attachment.size() && *name == name_in_lineage(lineage, stored.size)
        };
        self.stored
            .iter()
            .filter(is_earlier)
            .map(|(_, stored)| stored)
            .max_by_key(|stored| stored.size)
            .cloned()
    }

    /// It takes over the full parts of `shorter`. The checksums of the others are yet to be filled in.
    fn name_anew(&mut self, file: &SnapshotFile, shorter: Option<&DataFile>) -> Result<DataFile> {
        self.uploads += 1;
        let size = match &file.content {
            FileContent::Bytes(bytes) => bytes.len() as u64,
            FileContent::Attached(attachment) => attachment.size(),
            FileContent::Path(path, _) => path.metadata().map_err(local(path))?.len(),
        };
        let full_parts =
            shorter.into_iter().flat_map(|shorter| shorter.parts().take((shorter.size / PART) as usize));
        let (inherited, mut checksums): (Vec<_>, Vec<_>) = full_parts.unzip();
        checksums.resize(size.div_ceil(PART) as usize, 0);
        let path = format!("{}-{}", self.prefix, self.uploads);
        Ok(DataFile { name: file.name.clone(), path, size, checksums, immutable: file.immutable, inherited })
    }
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
