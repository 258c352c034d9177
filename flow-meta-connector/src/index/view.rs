//! The index at one moment, with all that makes its answers doubtful.

use flow_connector_kafka::Incoming;
use flow_core::Timestamp;

use super::store::{Kind, Snapshot};
use crate::Result;
use crate::extent::Gap;

pub(crate) struct View {
    pub(crate) snapshot: Snapshot,
    /// Why a tombstone's key may not be a UID.
    pub(crate) doubt_about_keys: Option<String>,
    /// The place of a record whose key is not its UID.
    pub(crate) foreign_key: Option<String>,
    /// What retention had deleted before the index was begun.
    pub(crate) gap: Option<Gap>,
    /// Whether compaction may have removed records before they were read.
    pub(crate) is_compacted: bool,
}

impl View {
    /// Whether another partition than that of `record` has a later change of `uid`.
    pub(crate) fn has_later_elsewhere(&self, uid: &str, record: &Incoming<'_>) -> Result<bool> {
        let written = record.timestamp().map_or(i64::MAX, Timestamp::as_millis);
        let counts =
            |kind| kind == Kind::Event || (kind == Kind::Tombstone && self.doubt_about_keys.is_none());
        let versions = self.snapshot.versions_of(uid)?;
        Ok(versions.iter().any(|other| {
            counts(other.kind) && other.partition != record.partition() && other.timestamp > written
        }))
    }
}
