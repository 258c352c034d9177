//! A savepoint is a copy of a checkpoint that no job owns, and so none cleans up.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use flow_core::{Clock, ErrorKind, Result, Span, SystemClock};

use crate::chain;
use crate::chain::Writer;
use crate::error::CheckpointError;
use crate::files::{read_checked, transfer_all};
use crate::manifest::{Manifest, SAVED, Status};
use crate::parts::size_of_part;
use crate::retention::{PIN_LASTS, pin_path};
use crate::storage::{Location, Storage, failed};

/// How often to start over when the job cleans up what is being copied, as it may if no pin can be written.
const ATTEMPTS: usize = 30;
/// The pin is renewed, if it is time, after so many parts.
const PARTS_PER_ROUND: usize = 64;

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
    let mut copier = Copier::new(&*from, &*target, Writer { claim: 1, token: 0 });
    for _ in 0..ATTEMPTS {
        let (number, manifest) = newest_checkpoint(&*from).await?;
        let saved = Savepoint {
            checkpoint: manifest.checkpoint,
            bytes: manifest.bytes(),
            output_was_pending: !manifest.pending.is_empty(),
        };
        let copied = copier.copy(manifest, Some(number)).await;
        copier.unpin().await;
        match copied {
            Ok(copied) => {
                copier.remove_all_but(&copied).await?;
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
    Err(CheckpointError::Outrun { location: checkpoints.to_string() }.into())
}

/// Copies a savepoint's data into a job's storage, for the claim of `writer` to hold.
pub async fn import_savepoint(
    from: &dyn Storage,
    savepoint: Manifest,
    to: &dyn Storage,
    writer: Writer,
) -> Result<Manifest> {
    Copier::new(from, to, writer)
        .copy(savepoint, None)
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

/// Copies the data of a manifest. What it has copied for one serves a later one too.
struct Copier<'a> {
    from: &'a dyn Storage,
    to: &'a dyn Storage,
    writer: Writer,
    /// By the path of each file, that of its copy.
    paths: HashMap<String, String>,
    /// The parts that have been written.
    done: HashSet<String>,
    pin: Option<String>,
}

impl<'a> Copier<'a> {
    fn new(from: &'a dyn Storage, to: &'a dyn Storage, writer: Writer) -> Self {
        Self { from, to, writer, paths: HashMap::new(), done: HashSet::new(), pin: None }
    }

    /// With the manifest's `number`, it asks a running job to keep the data meanwhile.
    async fn copy(&mut self, mut manifest: Manifest, number: Option<u64>) -> Result<Manifest> {
        let mut files: Vec<_> = manifest.pieces.iter_mut().flat_map(|piece| &mut piece.files).collect();
        // Those that the job will replace soonest come first.
        files.sort_by_key(|file| (file.immutable, file.size));
        let mut parts = Vec::new();
        for file in files {
            let (sources, next) =
                (file.parts(), format!("{}{SAVED}{}", self.writer.data_prefix(), self.paths.len()));
            file.inherited.clear();
            file.path = self.paths.entry(file.path.clone()).or_insert(next).clone();
            let all = sources
                .zip(file.parts())
                .enumerate()
                .filter(|(_, (_, (target, _)))| !self.done.contains(target));
            parts.extend(all.map(|(part, (source, (target, _)))| (size_of_part(file, part), source, target)));
        }
        let (from, to, mut renew_at) = (self.from, self.to, SystemClock.monotonic());
        for round in parts.chunks(PARTS_PER_ROUND) {
            if let Some(number) = number.filter(|_| renew_at <= SystemClock.monotonic()) {
                self.pin(number).await;
                renew_at = SystemClock.monotonic() + Span::millis(PIN_LASTS.as_millis() / 10);
            }
            let copy = |(source, checksum): (String, u64), target: String| async move {
                let bytes = read_checked(from, source, checksum).await?;
                to.put(&target, bytes).await.map_err(failed(to, "write", &target))?;
                Ok(target)
            };
            let transfers: Vec<_> =
                round.iter().cloned().map(|(size, source, target)| (size, copy(source, target))).collect();
            transfer_all(usize::MAX, transfers, |target| _ = self.done.insert(target)).await?;
        }
        Ok(Manifest { pending: Vec::new(), ..manifest })
    }

    /// Whoever may only read the checkpoints can still make a savepoint, so a failure here is passed over.
    async fn pin(&mut self, number: u64) {
        let pin = pin_path(number, RandomState::new().hash_one(()));
        if self.from.put(&pin, bytes::Bytes::new()).await.is_ok() {
            self.unpin().await;
            self.pin = Some(pin);
        }
    }

    async fn unpin(&mut self) {
        if let Some(pin) = self.pin.take() {
            drop(self.from.delete(&pin).await);
        }
    }

    /// Removes what earlier attempts have copied in vain.
    async fn remove_all_but(&self, manifest: &Manifest) -> Result<()> {
        let needed: HashSet<_> =
            manifest.files().flat_map(|file| file.parts()).map(|(path, _)| path).collect();
        for path in self.done.difference(&needed) {
            self.to.delete(path).await.map_err(failed(self.to, "delete", path))?;
        }
        Ok(())
    }
}
