//! What all the keyed state of one job shares.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use flow_core::Result;
use flow_core::engine::Locking;
use tempfile::TempDir;

use crate::MemoryBudget;
use crate::error::StateError;
use crate::scratch::Scratch;

/// Where state goes that is not in the cache. A job can resume from a checkpoint of either.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum StateBackend {
    /// RocksDB on a local disk, so that state can be larger than memory. Needs the `rocksdb` feature.
    #[default]
    RocksDb,
    /// Memory alone.
    Memory,
}

/// A backend, a budget and a scratch folder.
#[derive(Clone)]
pub struct Resources {
    pub(crate) backend: StateBackend,
    pub(crate) budget: MemoryBudget,
    pub(crate) evicts: bool,
    pub(crate) checks_every_value: bool,
    parent: PathBuf,
    scratch: Arc<Mutex<Option<Scratch>>>,
}

impl Resources {
    /// Scratch files go to a folder of their own under `parent`, which is made when first needed.
    pub fn new(backend: StateBackend, budget: MemoryBudget, parent: PathBuf) -> Result<Self> {
        check_available(backend)?;
        let resources = Self {
            backend,
            budget,
            evicts: backend != StateBackend::Memory,
            checks_every_value: false,
            parent,
            scratch: Arc::default(),
        };
        if backend == StateBackend::RocksDb {
            // A folder that cannot be used should be found now, not when the cache first fills.
            resources.new_folder()?;
        }
        Ok(resources)
    }

    /// Makes the memory backend keep to the budget too, which lets a simulation cover eviction.
    #[must_use]
    pub fn always_evicting(self) -> Self {
        Self { evicts: true, ..self }
    }

    /// Checks after every change that state would come back from storage as it is. This is slow, and for tests.
    #[must_use]
    pub fn checking_every_value(self) -> Self {
        Self { checks_every_value: true, ..self }
    }

    /// The budget.
    pub fn budget(&self) -> &MemoryBudget {
        &self.budget
    }

    /// An empty folder, removed when dropped.
    pub fn new_folder(&self) -> Result<TempDir> {
        let path = self.scratch_path()?;
        Ok(tempfile::tempdir_in(&path).map_err(StateError::io(&path))?)
    }

    pub(crate) fn scratch_path(&self) -> Result<PathBuf, StateError> {
        let mut scratch = self.scratch.locked();
        Ok(match &mut *scratch {
            Some(scratch) => scratch.path().to_owned(),
            none => none.insert(Scratch::create(&self.parent)?).path().to_owned(),
        })
    }
}

/// Fails if this build cannot have the backend.
fn check_available(backend: StateBackend) -> Result<()> {
    match backend {
        #[cfg(not(feature = "rocksdb"))]
        StateBackend::RocksDb => Err(StateError::NoRocksDb.into()),
        _ => Ok(()),
    }
}
