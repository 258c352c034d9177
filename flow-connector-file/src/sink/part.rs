//! The names of output files, and how a prepared one is described.

use flow_core::engine::codec;
use flow_core::{Fallible, SinkContext};
use serde::{Deserialize, Serialize};

use crate::error::FileError;

const VERSION: u8 = 1;

/// Stored as the version's byte, then JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct Part {
    /// Its name while it is written.
    pub(super) hidden: String,
    pub(super) committed: String,
    /// How much of it the checkpoint covers.
    pub(super) size: u64,
    pub(super) still_open: bool,
}

impl Part {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        codec::to_versioned_json(VERSION, self)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Fallible<Self> {
        let part = codec::from_versioned_json(VERSION, bytes);
        let in_folder = |part: &Self| !part.hidden.contains('/') && !part.committed.contains('/');
        part.filter(in_folder).ok_or_else(|| FileError::Unreadable { what: "a file sink's work" }.boxed())
    }
}

/// What the names of one sink's files start with. The hash lets two sinks share a folder.
pub(super) fn prefix(context: &SinkContext) -> String {
    format!("part-{}{:08x}-", context.job_id(), xxhash_rust::xxh3::xxh3_64(context.step().as_bytes()) as u32)
}

pub(super) fn hidden_name(context: &SinkContext, number: u64) -> String {
    format!(".{}{:06}-{:03}-{number:06}", prefix(context), context.claim_number(), context.worker())
}

pub(super) fn committed_name(context: &SinkContext, checkpoint: u64, number: u64, extension: &str) -> String {
    format!(
        "{}{:06}-{checkpoint:08}-{:03}-{number:06}.{extension}",
        prefix(context),
        context.claim_number(),
        context.worker()
    )
}

/// The claim in a name of this sink's, and the number after it: in a committed name, the checkpoint.
pub(super) fn numbers_in(name: &str, prefix: &str) -> Option<(u64, u64)> {
    let mut numbers = name.strip_prefix(prefix)?.split('-');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
