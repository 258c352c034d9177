//! What a checkpoint holds of a source: where each of its partitions stands.

use std::collections::BTreeMap;

use flow_checkpoint::engine::Piece;
use flow_core::Positions;
use prost::Message;

use super::{SOURCE, piece};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredSource {
    #[prost(message, repeated, tag = "1")]
    pub(crate) partitions: Vec<StoredPartition>,
    #[prost(message, optional, tag = "2")]
    pub(crate) memory: Option<StoredMemory>,
}

/// What a [`SourceMemory`] has learned.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredMemory {
    #[prost(btree_map = "string, bool", tag = "1")]
    pub(crate) flags: BTreeMap<String, bool>,
}

impl StoredSource {
    pub(crate) fn into_piece(self, step: &str, worker: usize) -> Piece {
        piece(step, worker, SOURCE, &self)
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredPartition {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub(crate) position: Option<Vec<u8>>,
    /// The latest event time read from it.
    #[prost(sint64, tag = "3")]
    pub(crate) latest: i64,
    #[prost(bool, tag = "4")]
    pub(crate) idle: bool,
    #[prost(bool, tag = "5")]
    pub(crate) finished: bool,
    /// Its rows are passed over until one has at least this event time.
    #[prost(sint64, optional, tag = "6")]
    pub(crate) skips_until: Option<i64>,
}

impl StoredPartition {
    pub(crate) fn positions(all: &[Self]) -> Positions<'_> {
        all.iter().filter_map(|one| Some((one.name.as_str(), one.position.as_deref()?))).collect()
    }

    /// One that nothing has been read from. Without a `position`, it starts at its beginning.
    pub(crate) fn unread(name: &str, position: Option<Vec<u8>>) -> Self {
        Self { name: name.to_owned(), position, latest: i64::MIN, ..Self::default() }
    }
}

/// What a source has learned from its first rows, and must read later ones by. Checkpoints keep it.
#[doc(hidden)]
pub trait SourceMemory: Send + Sync {
    fn flags(&self) -> BTreeMap<String, bool>;

    /// Called before a source goes on from a checkpoint, which has no `flags` if the first release wrote it.
    fn resume(&self, flags: Option<&BTreeMap<String, bool>>);
}
