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
const SAVER: Writer = Writer { claim: 1, token: 0 };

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

impl Savepoint {
    fn of(manifest: &Manifest) -> Self {
        let output_was_pending = !manifest.pending.is_empty();
        Self { checkpoint: manifest.checkpoint, bytes: manifest.bytes(), output_was_pending }
    }
}

/// Copies a job's newest checkpoint to the empty place `to`. It is safe beside the running job.
pub async fn savepoint(checkpoints: &Location, to: &Location) -> Result<Savepoint> {
    let from = checkpoints.open_if_present()?;
    let from = from.ok_or_else(|| CheckpointError::Empty { location: checkpoints.to_string() })?;
    newest_checkpoint(&*from).await?;
    let target = to.open()?;
    check_is_vacant(&*target).await?;
    let mut copier = Copier::new(&*from, &*target, SAVER);
    for _ in 0..ATTEMPTS {
        let (number, manifest) = newest_checkpoint(&*from).await?;
        copier.pin(vec![(String::new(), number)]).await;
        match copier.save(manifest).await {
            // The job has moved on and cleaned up under us.
            Err(error)
                if error.kind() == ErrorKind::Damaged
                    && chain::newest_number(&*from).await? != Some(number) => {}
            outcome => return outcome,
        }
    }
    Err(CheckpointError::Outrun { location: checkpoints.to_string() }.into())
}

/// Saves a `manifest` that was put together from others, each given by its folder and number. Their jobs may move on
/// from when `release` is run.
pub async fn save_together(
    from: &dyn Storage,
    manifest: Manifest,
    parts: Vec<(String, u64)>,
    release: impl Future<Output = Result<()>>,
    to: &dyn Storage,
) -> Result<Savepoint> {
    let mut copier = Copier::new(from, to, SAVER);
    copier.pin(parts).await;
    release.await?;
    copier.save(manifest).await
}

/// Finds out, before a job is stopped for it, whether a savepoint can be written to `to`.
pub async fn check_takes_savepoint(to: &dyn Storage) -> Result<()> {
    check_is_vacant(to).await?;
    let probe = format!("{}{SAVED}probe", SAVER.data_prefix());
    to.put(&probe, bytes::Bytes::new()).await.map_err(failed(to, "write", &probe))?;
    Ok(to.delete(&probe).await.map_err(failed(to, "delete", &probe))?)
}

async fn check_is_vacant(to: &dyn Storage) -> Result<()> {
    chain::newest_number(to).await?.map_or(Ok(()), |_| Err(occupied(to)))
}

fn occupied(to: &dyn Storage) -> flow_core::Error {
    CheckpointError::Occupied { location: to.name_of("") }.into()
}

/// Copies a savepoint's data into a job's storage, for the claim of `writer` to hold.
pub async fn import_savepoint(
    from: &dyn Storage,
    savepoint: Manifest,
    to: &dyn Storage,
    writer: Writer,
) -> Result<Manifest> {
    Copier::new(from, to, writer)
        .copy(savepoint)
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
    /// The manifests that running jobs are asked to keep, each as its folder and number, and the pins that say so.
    pinned: Vec<(String, u64)>,
    pins: Vec<String>,
}

impl<'a> Copier<'a> {
    fn new(from: &'a dyn Storage, to: &'a dyn Storage, writer: Writer) -> Self {
        Self {
            from,
            to,
            writer,
            paths: HashMap::new(),
            done: HashSet::new(),
            pinned: Vec::new(),
            pins: Vec::new(),
        }
    }

    /// The manifest is written last, so a crash leaves no savepoint.
    async fn save(&mut self, manifest: Manifest) -> Result<Savepoint> {
        let saved = Savepoint::of(&manifest);
        let copied = self.copy(manifest).await;
        self.pin(Vec::new()).await;
        let savepoint = Manifest { status: Status::Savepoint.into(), claims: vec![1], ..copied? };
        self.remove_all_but(&savepoint).await?;
        let is_ours = chain::create(self.to, 1, savepoint.to_file().into()).await?;
        if is_ours { Ok(saved) } else { Err(occupied(self.to)) }
    }

    async fn copy(&mut self, mut manifest: Manifest) -> Result<Manifest> {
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
        let (from, to, mut pinned_at) = (self.from, self.to, SystemClock.monotonic());
        for round in parts.chunks(PARTS_PER_ROUND) {
            if pinned_at + Span::millis(PIN_LASTS.as_millis() / 10) <= SystemClock.monotonic() {
                self.pin(self.pinned.clone()).await;
                pinned_at = SystemClock.monotonic();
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

    /// Replaces the pins. Whoever may only read the checkpoints can still make a savepoint, so a failure is passed over.
    async fn pin(&mut self, pinned: Vec<(String, u64)>) {
        let (from, token) = (self.from, RandomState::new().hash_one(()));
        let pins: Vec<_> =
            pinned.iter().map(|(folder, number)| folder.clone() + &pin_path(*number, token)).collect();
        futures::future::join_all(pins.iter().map(|pin| from.put(pin, bytes::Bytes::new()))).await;
        self.pinned = pinned;
        let earlier = std::mem::replace(&mut self.pins, pins);
        futures::future::join_all(earlier.iter().map(|pin| from.delete(pin))).await;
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
