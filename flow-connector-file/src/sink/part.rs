//! The names of output files, and how a prepared one is described.

use flow_core::engine::codec;
use flow_core::{Fallible, SinkContext};
use serde::{Deserialize, Serialize};

use crate::error::FileError;

const VERSION: u8 = 2;
pub(crate) const COMMITTED: &str = "part-";
/// The digits of the hash that follows the job's id in a name. It lets two sinks of a job share a folder.
const SINK_DIGITS: usize = 8;

/// Stored as the version's byte, then JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    /// Its name while it is written.
    pub(crate) hidden: String,
    pub(crate) committed: String,
    /// How much of it the checkpoint covers.
    pub(crate) size: u64,
    /// The XXH3 of that much. Version 1 has none.
    pub(crate) checksum: Option<u64>,
    pub(crate) still_open: bool,
}

impl Part {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        codec::to_versioned_json(VERSION, self)
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Fallible<Self> {
        let part = (1..=VERSION).find_map(|version| codec::from_versioned_json(version, bytes));
        let in_folder = |part: &Self| {
            !part.hidden.contains('/')
                && part.committed.rsplit('/').skip(1).all(|folder| folder.contains('='))
        };
        part.filter(in_folder).ok_or_else(unreadable)
    }

    pub(crate) fn id(&self) -> Fallible<PartId> {
        PartId::of_committed(&self.committed).ok_or_else(unreadable)
    }
}

fn unreadable() -> flow_core::BoxError {
    FileError::Unreadable { what: "a file sink's work" }.boxed()
}

/// What a committed file's name says: `JOBSINK-CLAIM-CHECKPOINT-WORKER-N`.
#[derive(PartialEq, Eq)]
pub(crate) struct PartId {
    pub(crate) owner: String,
    pub(crate) claim: u64,
    pub(crate) checkpoint: u64,
    worker: u64,
    number: u64,
}

impl PartId {
    pub(crate) fn new(context: &SinkContext, checkpoint: u64, number: u64) -> Self {
        let worker = context.worker() as u64;
        Self { owner: owner(context), claim: context.claim_number(), checkpoint, worker, number }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut fields = text.rsplitn(5, '-');
        let mut next = || fields.next()?.parse().ok();
        let (number, worker, checkpoint, claim) = (next()?, next()?, next()?, next()?);
        Some(Self { owner: fields.next()?.to_owned(), claim, checkpoint, worker, number })
    }

    pub(crate) fn of_committed(name: &str) -> Option<Self> {
        Self::parse(name.rsplit('/').next()?.strip_prefix(COMMITTED)?.split('.').next()?)
    }

    pub(crate) fn job(&self) -> &str {
        self.owner.get(..self.owner.len().saturating_sub(SINK_DIGITS)).unwrap_or_default()
    }

    /// Whether `other` is committed once this is. A worker's files are committed in order, and an owner commits what
    /// earlier ones left before it writes any.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let is_later_file =
            (self.claim, self.worker) == (other.claim, other.worker) && self.number >= other.number;
        self.owner == other.owner && (self.claim > other.claim || is_later_file)
    }
}

impl std::fmt::Display for PartId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { owner, claim, checkpoint, worker, number } = self;
        write!(f, "{owner}-{claim:06}-{checkpoint:08}-{worker:03}-{number:06}")
    }
}

pub(crate) fn owner(context: &SinkContext) -> String {
    let sink = xxhash_rust::xxh3::xxh3_64(context.step().as_bytes()) as u32;
    format!("{}{sink:0SINK_DIGITS$x}", context.job_id())
}

pub(crate) fn hidden_name(context: &SinkContext, number: u64) -> String {
    format!(
        ".{COMMITTED}{}-{:06}-{:03}-{number:06}",
        owner(context),
        context.claim_number(),
        context.worker()
    )
}

/// The claim under which a hidden file of `owner` was written.
pub(crate) fn claim_of_hidden(name: &str, owner: &str) -> Option<u64> {
    let numbers = name.strip_prefix('.')?.strip_prefix(COMMITTED)?.strip_prefix(owner)?;
    numbers.split('-').nth(1)?.parse().ok()
}
