//! Decides what a run goes on from, and takes the job over. Whatever can be refused is refused before the claim,
//! so that a mistaken command does not stop a running job.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use flow_checkpoint::engine::{Chain, Executor, Manifest, Status, Writer, import_savepoint, newest};
use flow_checkpoint::{Location, Storage};
use flow_core::{Error, ErrorKind, JobOrigin, Result};
use flow_state::engine::Resources;

use super::finished::check_is_the_same_job;
use super::outline;
use super::prepare::{check_sinks, list_the_rest, prepare};
use super::review::Review;
use super::slot_share::slot_share;
use super::trial::Trial;
use crate::error::SharingError;
use crate::graph::Graph;
use crate::options::RunOptions;
use crate::run::SlotContext;
use crate::stored::{Restored, with_logs_of};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClaimError {
    #[error(
        "{location} holds the checkpoints of job `{stored}`, not `{name}`; give each job a place of its own"
    )]
    OtherJob { location: String, stored: String, name: String },
    #[error(
        "{location} is a savepoint; start from it with `--from-savepoint`, and keep checkpoints elsewhere"
    )]
    IsSavepoint { location: String },
    #[error("{location} holds no savepoint; make one with `flow savepoint`")]
    NoSavepoint { location: String },
    #[error(
        "the checkpoints in {location} do not descend from this savepoint; use another place, or add `--fresh` to replace them"
    )]
    OtherOrigin { location: String },
    #[error(
        "other slots have started from another savepoint than the one that is in {location} now; put that back, or start over with `--fresh`"
    )]
    SavepointReplaced { location: String },
    #[error("{location} holds a job with slots; add `--slots {slots}`, or use other `--checkpoints`")]
    IsShared { location: String, slots: u32 },
    #[error(
        "{location} holds the checkpoints of a `Checkpointer`, not of a pipeline; give each a place of its own"
    )]
    NotAPipeline { location: String },
    #[error("the job has {groups} key groups, so it cannot run on {workers} workers")]
    TooManyWorkers { groups: u32, workers: usize },
}

impl From<ClaimError> for Error {
    fn from(error: ClaimError) -> Self {
        Self::invalid(error)
    }
}

pub(crate) struct Claimant<'a> {
    pub(crate) graph: &'a Arc<Graph>,
    pub(crate) options: &'a RunOptions,
    pub(crate) executor: &'a dyn Executor,
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) resources: &'a Resources,
    /// If it claims one slot of a job.
    pub(crate) slot: Option<&'a SlotContext>,
}

/// What a start goes on from.
enum Start {
    Nothing,
    /// With the storage that holds it.
    Savepoint(Manifest, Arc<dyn Storage>),
    Checkpoint(Manifest),
    /// The job has finished, and no source is to be read again.
    Finished(Manifest),
}

/// How much of the stored state is decoded before the claim. A restore decodes all of it in any case.
#[derive(PartialEq)]
pub(super) enum Thoroughness {
    /// Only where a refusal after the claim could stop a running job.
    Start,
    DryRun,
}

impl Claimant<'_> {
    /// None if the job has finished and nothing is left to do.
    pub(crate) async fn claim(&self, token: u64) -> Result<Option<Chain>> {
        // The checks may take longer than a live owner's checkpoints do, so a second try for the claim goes without.
        let is_reviewed = AtomicBool::new(false);
        let contents = async |newest: Option<Manifest>, writer| {
            let is_occupied = newest.is_some();
            let start = self.start(newest).await?;
            if !is_reviewed.swap(true, Relaxed) {
                let mut review = Review::new(&self.options.may_drop);
                match &start {
                    // The whole job was reviewed when its definition was agreed on.
                    _ if self.options.slots.is_some() => {}
                    // There is no job here to disturb, and the sources are checked in a moment.
                    Start::Nothing if !is_occupied => {
                        self.check_sinks(&JobOrigin::Nothing, None, &mut review).await
                    }
                    start => self.review(start, Thoroughness::Start, &mut review).await?,
                }
                review.check()?;
            }
            self.contents(start, writer).await
        };
        Chain::claim(self.storage.clone(), token, self.options.fresh, |newest, writer| {
            contents(newest, writer)
        })
        .await
    }

    /// Goes through all the checks of a start, and claims nothing.
    pub(crate) async fn dry_run(&self, newest: Option<Manifest>, review: &mut Review<'_>) -> Result<()> {
        self.review(&self.start(newest).await?, Thoroughness::DryRun, review).await
    }

    async fn start(&self, newest: Option<Manifest>) -> Result<Start> {
        let location = || self.storage.name_of("");
        let generation = self.slot.map(|slot| slot.generation);
        let newest = newest.filter(|newest| generation.is_none_or(|own| newest.generation >= own));
        match &newest {
            Some(newest) if generation.is_some_and(|own| newest.generation > own) => {
                return Err(SharingError::StartedOver.into());
            }
            Some(Manifest { sharing: Some(sharing), .. }) => {
                return Err(ClaimError::IsShared { location: location(), slots: sharing.slots }.into());
            }
            Some(newest) if newest.status() == Status::Savepoint => {
                return Err(ClaimError::IsSavepoint { location: location() }.into());
            }
            Some(newest) if newest.is_of_checkpointer() => {
                return Err(ClaimError::NotAPipeline { location: location() }.into());
            }
            Some(newest) if newest.job_name != self.graph.name && !self.options.fresh => {
                let (stored, name) = (newest.job_name.clone(), self.graph.name.clone());
                return Err(ClaimError::OtherJob { location: location(), stored, name }.into());
            }
            _ => {}
        }
        match (newest.filter(|_| !self.options.fresh), &self.options.savepoint) {
            (Some(newest), Some(savepoint)) if newest.started_from != savepoint.to_string() => {
                Err(ClaimError::OtherOrigin { location: location() }.into())
            }
            (Some(newest), _) if newest.status() == Status::Finished => {
                let restored = Restored::read(&newest)?;
                let mut sources = self.options.read_from.keys();
                Ok(match sources.any(|source| restored.read_from(source, self.options).is_some()) {
                    true => Start::Checkpoint(Manifest { status: Status::Running.into(), ..newest }),
                    false => Start::Finished(newest),
                })
            }
            (Some(newest), _) => Ok(Start::Checkpoint(newest)),
            (None, Some(location)) => {
                let (saved, from) = open_savepoint(location).await?;
                let Some(own) = self.slot else { return Ok(Start::Savepoint(saved, from)) };
                if own.saved != Some((saved.job_id.clone(), saved.checkpoint)) {
                    return Err(ClaimError::SavepointReplaced { location: location.to_string() }.into());
                }
                Ok(Start::Savepoint(slot_share(saved, self.graph, own.slot, self.executor).await?, from))
            }
            (None, None) => Ok(Start::Nothing),
        }
    }

    async fn review(&self, start: &Start, thoroughness: Thoroughness, review: &mut Review<'_>) -> Result<()> {
        let (manifest, storage, origin) = match start {
            Start::Nothing => (&self.first_manifest(), &self.storage, JobOrigin::Nothing),
            Start::Savepoint(saved, from) => {
                (saved, from, JobOrigin::savepoint(&saved.job_id, saved.checkpoint))
            }
            Start::Checkpoint(newest) => (newest, &self.storage, JobOrigin::Checkpoint),
            Start::Finished(last) => {
                let location = self.storage.name_of("");
                match check_is_the_same_job(last, location, self.graph, self.options, self.executor).await {
                    Ok(()) => review.note(
                        super::Verdict::Kept,
                        &self.graph.name,
                        match last.is_done() {
                            true => "the job has finished, and would do nothing",
                            false => {
                                "the job has read all its input, and would only commit the rest of its output"
                            }
                        },
                    ),
                    Err(error) => review.refuse(error),
                }
                return Ok(());
            }
        };
        let mut restored = prepare(manifest, self.graph, self.options, self.executor, review).await?.restored;
        let is_new_build =
            restored.pipeline.as_ref().is_none_or(|old| old.build != outline::build(self.graph));
        if thoroughness == Thoroughness::DryRun || (is_new_build && manifest.status() == Status::Running) {
            let key_groups = manifest.key_groups as u16;
            let trial =
                Trial { storage: &**storage, executor: self.executor, resources: self.resources, key_groups };
            match trial.run(&mut restored, self.graph, review, |_, _, _| true).await {
                // A running job may have cleaned this checkpoint away by now. If it is really damaged, the restore says so.
                Err(error) if error.kind() == ErrorKind::Damaged && thoroughness == Thoroughness::Start => {}
                outcome => outcome?,
            }
        }
        // A slot's sinks are not the job's, and other slots write there too.
        if self.options.slots.is_none() {
            self.check_sinks(&origin, (origin == JobOrigin::Checkpoint).then_some(manifest), review).await;
        }
        list_the_rest(&restored, self.graph, review);
        Ok(())
    }

    async fn check_sinks(&self, origin: &JobOrigin, resumed: Option<&Manifest>, review: &mut Review<'_>) {
        check_sinks(self.graph, origin, resumed, self.options.fresh, self.executor, review).await;
    }

    fn first_manifest(&self) -> Manifest {
        Manifest { key_groups: self.options.key_groups.into(), ..Manifest::default() }
    }

    /// The manifest to claim the job with, or none to leave it alone.
    async fn contents(&self, start: Start, writer: Writer) -> Result<Option<Manifest>> {
        let before = match &start {
            Start::Savepoint(saved, _) if !self.options.fresh => Some(saved.job_id.clone()),
            _ => None,
        };
        let new_job = |contents: Manifest| Manifest {
            job_name: self.graph.name.clone(),
            // Sinks can tell by the start of their ids which slots belong together.
            job_id: match self.slot {
                Some(own) => format!("{}{:04x}", own.job.id, own.slot.index()),
                None => flow_core::engine::job_id(before.as_deref(), writer.token),
            },
            generation: self.slot.map_or(0, |own| own.generation),
            ..contents
        };
        let manifest = match start {
            Start::Finished(last) if last.is_done() => return Ok(None),
            Start::Finished(last) => self.check(last)?,
            // Whoever waits for the job to stop must not take it for stopped while it runs.
            Start::Checkpoint(newest) => self.check(Manifest { status: Status::Running.into(), ..newest })?,
            Start::Savepoint(saved, from) => {
                let imported = import_savepoint(&*from, self.check(saved)?, &*self.storage, writer).await?;
                let started_from = self.options.savepoint.iter().map(Location::to_string).collect();
                new_job(Manifest { started_from, ..imported })
            }
            Start::Nothing => self.check(new_job(self.first_manifest()))?,
        };
        let manifest = Manifest { address: self.options.address.clone(), ..manifest };
        match self.slot {
            Some(own) => with_logs_of(&own.job.id, manifest).map(Some),
            None => Ok(Some(manifest)),
        }
    }

    /// The checks that are quick enough to make on the very manifest that is claimed.
    fn check(&self, manifest: Manifest) -> Result<Manifest> {
        if self.options.workers > manifest.key_groups as usize {
            return Err(ClaimError::TooManyWorkers {
                groups: manifest.key_groups,
                workers: self.options.workers,
            }
            .into());
        }
        let mut review = Review::new(&self.options.may_drop);
        Restored::plan(&manifest, self.graph, &mut review)?;
        review.check().map(|()| manifest)
    }
}

/// Its manifest, and the storage that holds it.
pub(crate) async fn open_savepoint(location: &Location) -> Result<(Manifest, Arc<dyn Storage>)> {
    let missing = || ClaimError::NoSavepoint { location: location.to_string() };
    let from = location.open_if_present()?.ok_or_else(missing)?;
    let savepoint = newest(&*from).await?.filter(|(_, manifest)| manifest.status() == Status::Savepoint);
    let (_, savepoint) = savepoint.ok_or_else(missing)?;
    Ok((savepoint, from))
}
