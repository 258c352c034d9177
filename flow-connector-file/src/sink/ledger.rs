//! What a sink's folder remembers once its committed files have been moved away.
//!
//! The ledger is a hidden folder of empty files, whose names say it all. So an entry appears in one step, owners that
//! overlap cannot undo each other's, and it takes next to no room on a full disk.

use std::fs::{self, File, TryLockError};

use flow_core::Fallible;

use super::folder::{Folder, sync};
use super::part::PartId;
use crate::error::FileError;

/// `.committed-ID`: this file, and all that it covers, is committed or about to be.
const RECEIPT: &str = ".committed-";
/// `.job-ID`: this job writes to the folder. It holds a lock on the file while it runs.
const JOB: &str = ".job-";

pub(super) struct Ledger(pub(super) Folder);

impl Ledger {
    pub(super) fn of(folder: &Folder) -> Self {
        Self(Folder(folder.path(".flow-ledger")))
    }

    fn entries(&self, prefix: &str) -> Fallible<Vec<String>> {
        Ok(self.0.names()?.iter().filter_map(|name| Some(name.strip_prefix(prefix)?.to_owned())).collect())
    }

    fn add(&self, name: &str) -> Fallible<File> {
        self.0.create()?;
        let path = self.0.path(name);
        File::options().read(true).append(true).create(true).open(&path).map_err(FileError::writing(&path))
    }

    pub(super) fn receipts(&self) -> Fallible<Vec<PartId>> {
        Ok(self.entries(RECEIPT)?.iter().filter_map(|id| PartId::parse(id)).collect())
    }

    pub(super) fn covers(&self, part: &PartId) -> Fallible<bool> {
        Ok(self.receipts()?.iter().any(|receipt| receipt.covers(part)))
    }

    pub(super) fn record(&self, part: &PartId) -> Fallible {
        let earlier = self.receipts()?;
        if earlier.iter().any(|receipt| receipt.covers(part)) {
            return Ok(());
        }
        self.add(&format!("{RECEIPT}{part}"))?;
        sync(&self.0.0)?;
        earlier.iter().filter(|receipt| part.covers(receipt)).try_for_each(|receipt| self.forget(receipt))
    }

    fn forget(&self, receipt: &PartId) -> Fallible {
        self.0.remove(&format!("{RECEIPT}{receipt}"))
    }

    pub(super) fn jobs(&self) -> Fallible<Vec<String>> {
        self.entries(JOB)
    }

    /// The job counts as running for as long as the file that is returned stays open.
    pub(super) fn enter(&self, job: &str) -> Fallible<File> {
        let entry = self.add(&format!("{JOB}{job}"))?;
        // Some network file systems have no locks. Another job is then noticed by its first commit.
        let _ = entry.lock_shared();
        Ok(entry)
    }

    pub(super) fn is_running(&self, job: &str) -> bool {
        let entry = File::options().append(true).open(self.0.path(&format!("{JOB}{job}")));
        entry.is_ok_and(|entry| matches!(entry.try_lock(), Err(TryLockError::WouldBlock)))
    }

    pub(super) fn forget_job(&self, job: &str) -> Fallible {
        self.receipts()?
            .iter()
            .filter(|receipt| receipt.job() == job)
            .try_for_each(|receipt| self.forget(receipt))?;
        self.0.remove(&format!("{JOB}{job}"))
    }

    pub(super) fn remove_if_empty(&self) {
        let _ = fs::remove_dir(&self.0.0);
    }
}
