//! Decides what a run goes on from, and takes the job over. Whatever can be refused is refused before the claim,
//! so that a mistaken command does not stop a running job.

use std::sync::Arc;

use flow_checkpoint::Location;
use flow_checkpoint::engine::{
    Chain, Executor, Manifest, Status, Storage, Writer, blocking, import_savepoint, newest,
};
use flow_core::{Error, ErrorKind, Result};

use super::restore::Consent;
use super::{Restored, RunOptions};
use crate::graph::Graph;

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
    #[error("{location} holds a job with slots; add `--slots {slots}`, or use other `--checkpoints`")]
    IsShared { location: String, slots: u32 },
    #[error("the job has {groups} key groups, so it cannot run on {workers} workers")]
    TooManyWorkers { groups: u32, workers: usize },
}

impl From<ClaimError> for Error {
    fn from(error: ClaimError) -> Self {
        Self::invalid(error)
    }
}

pub(super) struct Claimant<'a> {
    pub(super) graph: &'a Arc<Graph>,
    pub(super) options: &'a RunOptions,
    pub(super) executor: &'a dyn Executor,
    pub(super) storage: Arc<dyn Storage>,
}

impl Claimant<'_> {
    /// None if the job has finished and nothing is left to do.
    pub(super) async fn claim(&self, token: u64) -> Result<Option<Chain>> {
        let start_over = self.options.fresh;
        Chain::claim(self.storage.clone(), token, start_over, |newest, writer| self.contents(newest, writer))
            .await
    }

    async fn contents(&self, newest: Option<Manifest>, writer: Writer) -> Result<Option<Manifest>> {
        let location = || self.storage.name_of("");
        match &newest {
            Some(Manifest { sharing: Some(sharing), .. }) => {
                return Err(ClaimError::IsShared { location: location(), slots: sharing.slots }.into());
            }
            Some(newest) if newest.status() == Status::Savepoint => {
                return Err(ClaimError::IsSavepoint { location: location() }.into());
            }
            Some(newest) if newest.job_name != self.graph.name && !self.options.fresh => {
                let (stored, name) = (newest.job_name.clone(), self.graph.name.clone());
                return Err(ClaimError::OtherJob { location: location(), stored, name }.into());
            }
            _ => {}
        }
        let new_job = |contents: Manifest| Manifest {
            job_name: self.graph.name.clone(),
            job_id: format!("{:016x}", writer.token),
            ..contents
        };
        let contents = match (newest.filter(|_| !self.options.fresh), &self.options.savepoint) {
            (Some(newest), Some(savepoint)) if newest.started_from != savepoint.to_string() => {
                return Err(ClaimError::OtherOrigin { location: location() }.into());
            }
            (Some(newest), _) if newest.is_done() => {
                return Ok(None);
            }
            (Some(newest), _) => self.check(newest)?,
            (None, Some(savepoint)) => new_job(self.import(savepoint, writer).await?),
            (None, None) => {
                // A slot's sinks were checked when the whole job was created, and others may have written since.
                if self.options.slots.is_none() {
                    check_sinks_are_unused(self.graph, self.executor).await?;
                }
                self.check(new_job(Manifest {
                    key_groups: self.options.key_groups.into(),
                    ..Manifest::default()
                }))?
            }
        };
        Ok(Some(contents))
    }

    fn check(&self, manifest: Manifest) -> Result<Manifest> {
        if self.options.workers > manifest.key_groups as usize {
            return Err(ClaimError::TooManyWorkers {
                groups: manifest.key_groups,
                workers: self.options.workers,
            }
            .into());
        }
        Restored::plan(&manifest, self.graph, Consent::silent(&self.options.may_drop)).map(|_| manifest)
    }

    async fn import(&self, location: &Location, writer: Writer) -> Result<Manifest> {
        let missing = || ClaimError::NoSavepoint { location: location.to_string() };
        let from = location.open_if_present()?.ok_or_else(missing)?;
        let savepoint = newest(&*from).await?.filter(|(_, manifest)| manifest.status() == Status::Savepoint);
        let (_, savepoint) = savepoint.ok_or_else(missing)?;
        let imported = import_savepoint(&*from, self.check(savepoint)?, &*self.storage, writer).await?;
        Ok(Manifest { started_from: location.to_string(), ..imported })
    }
}

pub(crate) async fn check_sinks_are_unused(graph: &Arc<Graph>, executor: &dyn Executor) -> Result<()> {
    let graph = graph.clone();
    let check_all = move || {
        let mut sinks = graph.sinks.iter();
        sinks.try_for_each(|(name, sink)| {
            sink.check_unused().map_err(|e| Error::from_boxed(e, ErrorKind::Invalid).in_step(name))
        })
    };
    blocking(executor, check_all).await
}
