//! A savepoint is a copy of a checkpoint that no job owns, and so none cleans up.

use flow_core::{ErrorKind, Result};

use crate::chain::{self, Writer};
use crate::error::CheckpointError;
use crate::files::read_checked;
use crate::manifest::{Manifest, SAVED, Status};
use crate::storage::{Location, Storage, failed};

/// What [`savepoint`] copied.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Savepoint {
    /// The number of the checkpoint.
    pub checkpoint: u64,
    /// The size of its state.
    pub bytes: u64,
    /// Whether the job still had output to commit at that checkpoint. That output stays the job's own: it commits
    /// it as it runs on, or when it is resumed. A job that was stopped has none.
    pub output_was_pending: bool,
}

/// Copies a job's newest checkpoint to the empty place `to`. It is safe beside the running job.
pub async fn savepoint(checkpoints: &Location, to: &Location) -> Result<Savepoint> {
    let from = checkpoints.open_if_present()?;
    let from = from.ok_or_else(|| CheckpointError::Empty { location: checkpoints.to_string() })?;
    newest_checkpoint(&*from).await?;
    let target = to.open()?;
    let occupied = || CheckpointError::Occupied { location: to.to_string() }.into();
    if chain::newest_number(&*target).await?.is_some() {
        return Err(occupied());
    }
    loop {
        let (number, manifest) = newest_checkpoint(&*from).await?;
        let saved = Savepoint {
            checkpoint: manifest.checkpoint,
            bytes: manifest.bytes(),
            output_was_pending: !manifest.pending.is_empty(),
        };
        match copy(&*from, manifest, &*target, Writer { claim: 1, token: 0 }).await {
            Ok(copied) => {
                let savepoint = Manifest { status: Status::Savepoint.into(), claims: vec![1], ..copied };
                let ours = chain::create(&*target, 1, savepoint.to_file().into()).await?;
                return if ours { Ok(saved) } else { Err(occupied()) };
            }
            // The job has moved on and cleaned up under us.
            Err(error)
                if error.kind() == ErrorKind::Damaged
                    && chain::newest_number(&*from).await? != Some(number) => {}
            Err(error) => return Err(error),
        }
    }
}

/// Copies a savepoint's data into a job's storage, for the claim of `writer` to hold.
pub async fn import_savepoint(
    from: &dyn Storage,
    savepoint: Manifest,
    to: &dyn Storage,
    writer: Writer,
) -> Result<Manifest> {
    copy(from, savepoint, to, writer)
        .await
        .map(|copied| Manifest { status: Status::Running.into(), ..copied })
}

async fn newest_checkpoint(storage: &dyn Storage) -> Result<(u64, Manifest)> {
    let newest = chain::newest(storage).await?;
    if newest.as_ref().is_some_and(|(_, manifest)| manifest.sharing.is_some()) {
        return Err(CheckpointError::Shared { location: storage.name_of("") }.into());
    }
    let newest = newest.filter(|(_, manifest)| manifest.checkpoint > 0);
    Ok(newest.ok_or_else(|| CheckpointError::Empty { location: storage.name_of("") })?)
}

async fn copy(
    from: &dyn Storage,
    mut manifest: Manifest,
    to: &dyn Storage,
    writer: Writer,
) -> Result<Manifest> {
    let files: Vec<_> = manifest.pieces.iter_mut().flat_map(|piece| &mut piece.files).collect();
    for (index, file) in files.into_iter().enumerate() {
        let sources = file.parts();
        file.path = format!("{}{SAVED}{index}", writer.data_prefix());
        for ((source, checksum), (target, _)) in sources.zip(file.parts()) {
            let bytes = read_checked(from, source, checksum).await?;
            to.put(&target, bytes).await.map_err(failed(to, "write", &target))?;
        }
    }
    Ok(Manifest { pending: Vec::new(), ..manifest })
}
