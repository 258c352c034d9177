//! Versions by UID, in a B-tree on disk, so that memory does not grow with the topic.
//!
//! The file has no name and is closed to other accounts. It goes with the process however that ends, so it has no format to keep.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::{BoxError, Fallible};
use redb::backends::FileBackend;
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition};

use crate::error::Fault;
use crate::{ConnectorError, Result};

const CACHE_BYTES: usize = 16 << 20;
/// Versions are written this many bytes at a time, in order, which touches fewer pages.
const BATCH_BYTES: usize = 8 << 20;
/// About what a version takes in memory beside its UID and its value.
const OVERHEAD: usize = 128;

/// The UID, the partition and the kind.
type Key = (&'static str, i32, u8);
/// The other fields of a version.
type Value = (i64, i64, bool, Option<&'static [u8]>);

/// A version replaces only that of its own kind, since a later record may show that a tombstone's key is no UID.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A valid record, or one that `deleteWhen` names.
    Event,
    Tombstone,
    Invalid,
}

const KINDS: [Kind; 3] = [Kind::Event, Kind::Tombstone, Kind::Invalid];

const VERSIONS: TableDefinition<'_, Key, Value> = TableDefinition::new("versions");

/// What one record says of one identity.
pub(crate) struct Version {
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    pub(crate) timestamp: i64,
    pub(crate) kind: Kind,
    /// Whether its record has a key that is not its UID.
    pub(crate) has_other_key: bool,
    /// Only a valid record's is kept.
    pub(crate) value: Option<Vec<u8>>,
}

fn failed(source: impl Into<BoxError>) -> ConnectorError {
    Fault::Index { source: source.into() }.into()
}

pub(super) struct Store {
    database: Arc<Database>,
    batch: BTreeMap<(String, i32, u8), Version>,
    batch_bytes: usize,
}

impl Store {
    pub(super) fn new() -> Result<Self> {
        let file = tempfile::tempfile().map_err(failed)?;
        let database =
            Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(FileBackend::new(file));
        let database = database.map_err(failed)?;
        let store = Self { database: Arc::new(database), batch: BTreeMap::new(), batch_bytes: 0 };
        // The first write makes the table.
        store.write_batch().map_err(failed)?;
        Ok(store)
    }

    /// Each partition's versions must come in order.
    pub(super) fn put(&mut self, uid: &str, version: Version) -> Result<()> {
        self.batch_bytes += OVERHEAD + uid.len() + version.value.as_ref().map_or(0, Vec::len);
        self.batch.insert((uid.to_owned(), version.partition, version.kind as u8), version);
        if self.batch_bytes >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        if !self.batch.is_empty() {
            self.write_batch().map_err(failed)?;
            self.batch.clear();
            self.batch_bytes = 0;
        }
        Ok(())
    }

    /// What has been flushed. Later writes do not change it.
    pub(super) fn snapshot(&self) -> Result<Snapshot> {
        let table = self.database.begin_read().map_err(failed)?.open_table(VERSIONS).map_err(failed)?;
        Ok(Snapshot { table, _database: self.database.clone() })
    }

    fn write_batch(&self) -> Fallible {
        let transaction = self.database.begin_write()?;
        let mut table = transaction.open_table(VERSIONS)?;
        for ((uid, partition, kind), version) in &self.batch {
            table.insert(
                (uid.as_str(), *partition, *kind),
                (version.offset, version.timestamp, version.has_other_key, version.value.as_deref()),
            )?;
        }
        drop(table);
        Ok(transaction.commit()?)
    }
}

pub(crate) struct Snapshot {
    table: ReadOnlyTable<Key, Value>,
    /// Keeps the file open, even if the index is begun again meanwhile.
    _database: Arc<Database>,
}

impl Snapshot {
    pub(crate) fn versions_of(&self, uid: &str) -> Result<Vec<Version>> {
        Ok(self
            .at_or_after(uid)?
            .filter(|(found, _)| found == uid)
            .map(|(_, versions)| versions)
            .unwrap_or_default())
    }

    /// The first UID that is `uid` or comes after it, with its versions.
    pub(crate) fn at_or_after(&self, uid: &str) -> Result<Option<(String, Vec<Version>)>> {
        let mut found: Option<(String, Vec<Version>)> = None;
        for entry in self.table.range((uid, i32::MIN, 0)..).map_err(failed)? {
            let (key, value) = entry.map_err(failed)?;
            let (own_uid, partition, kind) = key.value();
            let (first_uid, versions) = found.get_or_insert_with(|| (own_uid.to_owned(), Vec::new()));
            if first_uid != own_uid {
                break;
            }
            let (offset, timestamp, has_other_key, value) = value.value();
            versions.push(Version {
                partition,
                offset,
                timestamp,
                kind: KINDS[usize::from(kind)],
                has_other_key,
                value: value.map(<[u8]>::to_vec),
            });
        }
        Ok(found)
    }
}
