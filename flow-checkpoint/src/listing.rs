//! What a location holds, for those who only look.

use flow_core::{Result, Timestamp};

use crate::chain::kept_checkpoints;
use crate::manifest::Manifest;
use crate::storage::Location;
use crate::threads::Threads;

/// One checkpoint, of a job or of a [`Checkpointer`](crate::Checkpointer).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckpointInfo {
    /// Its number.
    pub checkpoint: u64,
    /// The name of its job or checkpointer.
    pub name: String,
    /// When it was taken.
    pub taken_at: Timestamp,
    /// The size of its data files.
    pub bytes: u64,
    /// How many pieces of sinks' work it covers that it does not know to be committed.
    pub pending_commits: usize,
    /// What a checkpointer was given to store.
    pub contents: Option<Vec<u8>>,
}

/// The checkpoints that clean-up has left, oldest first. It claims nothing, so it is safe beside their owner.
///
/// A job with slots has none at the top: each slot's are in the folder `slot-N`.
pub fn list_checkpoints(location: &Location) -> Result<Vec<CheckpointInfo>> {
    let manifests = Threads::start()?.block_on(|| async {
        match location.open_if_present()? {
            Some(storage) => kept_checkpoints(&*storage).await,
            None => Ok(Vec::new()),
        }
    })?;
    let info = |manifest: &Manifest| CheckpointInfo {
        checkpoint: manifest.checkpoint,
        name: manifest.job_name.clone(),
        taken_at: Timestamp::from_millis(manifest.taken_at_millis),
        bytes: manifest.bytes(),
        pending_commits: manifest.pending.len(),
        contents: manifest.own_bytes().map(<[u8]>::to_vec),
    };
    Ok(manifests.iter().map(info).collect())
}
