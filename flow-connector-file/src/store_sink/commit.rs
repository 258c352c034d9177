//! The second phase: writes a batch's files, and then a receipt.
//!
//! A batch is committed only once a checkpoint has fixed its rows and its files' names. So whoever writes a file writes the same one,
//! and a repeat changes nothing. The receipt keeps a file that has been moved away since from being written again.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use flow_core::engine::Locking;
use flow_core::{Attachment, Claim, Fallible};

use super::batch::{Batch, PlannedFile};
use super::formats::Output;
use crate::error::FileError;
use crate::sink::part::PartId;
use crate::store::Backend;

pub(super) const LEDGER: &str = ".flow-ledger";
const RECEIPT: &str = ".flow-ledger/.committed-";

/// A small file takes little memory, and its time goes into waiting for the store.
const SMALL_FILE: u64 = 1 << 20;
const SMALL_FILES_AT_ONCE: usize = 12;
const LARGE_FILES_AT_ONCE: usize = 2;

pub(super) fn receipts(backend: &dyn Backend) -> Fallible<Vec<PartId>> {
    let mut receipts = Vec::new();
    backend.walk(LEDGER, &mut |path| {
        receipts.extend(path.strip_prefix(RECEIPT).and_then(PartId::parse));
        true
    })?;
    Ok(receipts)
}

pub(super) fn forget(backend: &dyn Backend, receipt: &PartId) -> Fallible {
    backend.delete(&format!("{RECEIPT}{receipt}"))
}

/// Puts an empty file named `marker` beside each of `files`.
pub(super) fn mark<'a>(
    backend: &dyn Backend,
    marker: &str,
    files: impl Iterator<Item = &'a str>,
) -> Fallible {
    let folders: BTreeSet<_> = files.map(|path| path.trim_end_matches(|letter| letter != '/')).collect();
    folders.into_iter().try_for_each(|folders| backend.put(&format!("{folders}{marker}"), &mut |_| Ok(())))
}

pub(super) struct Committer<T> {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) output: Arc<dyn Output<T>>,
    pub(super) claim: Claim,
    pub(super) marker: Option<String>,
    /// The files of a commit that has failed, which its next try need not write again.
    pub(super) written: Mutex<BTreeSet<String>>,
}

impl<T> Committer<T> {
    pub(super) fn commit(&self, prepared: &[u8], rows: &dyn Attachment) -> Fallible {
        let (batch, id) = Batch::from_bytes(prepared)?;
        let earlier = receipts(&*self.backend)?;
        if earlier.iter().any(|receipt| receipt.covers(&id)) {
            return Ok(());
        }
        if batch.extension != self.output.extension() {
            return Err(FileError::OtherFormat {
                stored: batch.extension,
                now: self.output.extension().to_owned(),
            }
            .boxed());
        }
        let files = batch.files(rows)?;
        let (small, large): (Vec<_>, Vec<_>) = files.iter().partition(|file| file.size() <= SMALL_FILE);
        self.write_all(&batch, small, rows, SMALL_FILES_AT_ONCE)?;
        self.write_all(&batch, large, rows, LARGE_FILES_AT_ONCE)?;
        if let Some(marker) = &self.marker {
            mark(&*self.backend, marker, files.iter().map(|file| file.path.as_str()))?;
        }
        self.backend.put(&format!("{RECEIPT}{id}"), &mut |_| Ok(self.claim.check()?))?;
        self.written.locked().clear();
        earlier
            .iter()
            .filter(|receipt| id.covers(receipt))
            .try_for_each(|receipt| forget(&*self.backend, receipt))
    }

    fn write_all(
        &self,
        batch: &Batch,
        files: Vec<&PlannedFile>,
        rows: &dyn Attachment,
        threads: usize,
    ) -> Fallible {
        let threads = threads.min(files.len());
        let waiting = Mutex::new(files);
        let failure = Mutex::new(None);
        let work = || {
            while let Some(file) = { waiting.locked().pop() } {
                if let Err(error) = self.write(batch, file, rows) {
                    waiting.locked().clear();
                    failure.locked().get_or_insert(error);
                }
            }
        };
        std::thread::scope(|scope| {
            (0..threads).try_for_each(|_| {
                std::thread::Builder::new().name("flow-file".to_owned()).spawn_scoped(scope, work).map(drop)
            })
        })?;
        failure.locked().take().map_or(Ok(()), Err)
    }

    fn write(&self, batch: &Batch, file: &PlannedFile, rows: &dyn Attachment) -> Fallible {
        if self.written.locked().contains(&file.path) {
            return Ok(());
        }
        self.backend.put(&file.path, &mut |out| {
            self.output.assemble(&batch.layout, &mut file.chunks(rows), out)?;
            // This is the last moment before the file appears.
            Ok(self.claim.check()?)
        })?;
        self.written.locked().insert(file.path.clone());
        Ok(())
    }
}
