//! Encoded state: a sorted map of bytes that is written a run at a time and can be snapshotted.

mod memory;
#[cfg(feature = "rocksdb")]
mod read_ahead;
#[cfg(feature = "rocksdb")]
mod rocks;
#[cfg(feature = "rocksdb")]
mod rocks_options;
mod run;

use std::ops::Range;

use flow_core::Result;
use flow_core::engine::{PendingSnapshot, Snapshot};

use crate::error::StateError;
use crate::resources::{Resources, StateBackend};

pub(crate) use run::{RunBuilder, SortedRun};

const RUNS_FORMAT: &str = "runs/2";
const ROCKSDB_FORMAT: &str = "rocksdb/2";

/// Version 1 of each format is version 2 with no record in parts.
fn backend_of(format: &str) -> Option<StateBackend> {
    match format {
        "runs/1" | RUNS_FORMAT => Some(StateBackend::Memory),
        "rocksdb/1" | ROCKSDB_FORMAT => Some(StateBackend::RocksDb),
        _ => None,
    }
}

pub(crate) type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

/// What a run of changes does to the keys that are stored, which tells how much compaction would free.
#[derive(Clone, Copy)]
pub(crate) enum Churn {
    /// It nearly only adds keys, or nearly only deletes them, as when a large window fills and fires.
    OneWay,
    Mixed,
    /// It mostly replaces values.
    Overwrites,
}

pub(crate) trait Store: Send {
    /// Replaces `value` with what is stored under `key`, and says whether there is anything.
    fn get(&mut self, key: &[u8], value: &mut Vec<u8>) -> Result<bool>;
    /// Gets ready for reads of `keys`, which are in order and differ.
    fn expect(&mut self, _keys: &[Vec<u8>]) -> Result<()> {
        Ok(())
    }
    /// Visits the entries of some key groups in order.
    fn scan(&mut self, groups: Range<u16>, visit: Visit<'_>) -> Result<()>;
    /// Applies changes. Reads see them at once.
    fn write(&mut self, changes: SortedRun, churn: Churn) -> Result<()>;
    /// Holds exactly the writes made before this call.
    fn snapshot(&mut self) -> Result<PendingSnapshot>;
    /// So many changes cost about as much as closing it and opening another.
    fn changes_worth_a_new_store(&self) -> usize;
    /// Frees the memory of writes that are done, or with `wait` of all, and reports any that failed.
    fn tidy(&mut self, _wait: bool) -> Result<()> {
        Ok(())
    }
}

/// An empty store. It closes the one that it has `replaced`.
#[cfg_attr(not(feature = "rocksdb"), expect(unused_variables))]
pub(crate) fn create(
    resources: &Resources,
    lineage: String,
    replaced: Option<Box<dyn Store>>,
) -> Result<Box<dyn Store>> {
    match resources.backend {
        StateBackend::Memory => Ok(Box::new(memory::MemoryStore::new(lineage))),
        #[cfg(feature = "rocksdb")]
        StateBackend::RocksDb => Ok(Box::new(rocks::RocksStore::create(resources, lineage, replaced)?)),
        #[cfg(not(feature = "rocksdb"))]
        StateBackend::RocksDb => Err(StateError::NoRocksDb.into()),
    }
}

/// Whether the files of `format` are read from a folder rather than from memory.
pub fn needs_folder(format: &str) -> bool {
    backend_of(format) == Some(StateBackend::RocksDb)
}

/// Whether a store of this backend can carry on in the files of `snapshot`.
pub(crate) fn can_adopt(resources: &Resources, snapshot: &Snapshot) -> bool {
    backend_of(&snapshot.format) == Some(resources.backend)
}

/// Opens a snapshot. Only one store may have it open `for_writing`, and then no other at all.
#[cfg_attr(not(feature = "rocksdb"), expect(unused_variables))]
pub(crate) fn open(resources: &Resources, snapshot: &Snapshot, for_writing: bool) -> Result<Box<dyn Store>> {
    let lineage = snapshot.files.first().and_then(|file| file.name.split_once('/'));
    let lineage = lineage.ok_or(StateError::Damaged { what: "a snapshot has no files" })?.0.to_owned();
    match backend_of(&snapshot.format) {
        Some(StateBackend::Memory) => Ok(Box::new(memory::MemoryStore::open(lineage, snapshot)?)),
        #[cfg(feature = "rocksdb")]
        Some(StateBackend::RocksDb) => {
            Ok(Box::new(rocks::RocksStore::open(resources, lineage, snapshot, for_writing)?))
        }
        #[cfg(not(feature = "rocksdb"))]
        Some(StateBackend::RocksDb) => Err(StateError::NoRocksDb.into()),
        None => Err(StateError::UnknownFormat { format: snapshot.format.clone() }.into()),
    }
}
