//! What all processes of a shared job must agree on. It is the newest manifest at the top of the job's location.

use std::sync::Arc;

use flow_checkpoint::Storage;
use flow_checkpoint::engine::{Chain, Manifest, Sharing, newest, slot_storage};
use flow_core::engine::SharedJob;
use flow_core::{Error, ErrorKind, JobOrigin, Result, Slot};

use crate::error::SharingError;
use crate::graph::Graph;
use crate::job::{
    ClaimError, Difference, Host, NotTheFinishedJob, Review, check_sinks, fingerprint, prepare,
};
use crate::options::RunOptions;

pub(super) struct Definition<'a> {
    pub(super) graph: &'a Arc<Graph>,
    pub(super) options: &'a RunOptions,
    pub(super) storage: &'a Arc<dyn Storage>,
    pub(super) slots: u16,
}

impl Definition<'_> {
    /// Finds the job, creates it, or moves it to a higher revision.
    pub(super) async fn agree(&self, host: &dyn Host) -> Result<SharedJob> {
        let job_name = || self.graph.name.clone();
        let contents = async |stored: Option<Manifest>, token: u64| {
            let job_id = match stored {
                Some(stored) if !self.replaces(&stored, host).await? => return Ok(None),
                Some(stored) => stored.job_id,
                None => {
                    let mut review = Review::new(&[]);
                    check_sinks(self.graph, &JobOrigin::Nothing, false, host, &mut review).await;
                    let job = SharedJob { name: job_name(), id: format!("{token:016x}"), slots: self.slots };
                    if let Err(refusal) = review.check() {
                        return Err(self.namesake_of(job, host).await.unwrap_or(refusal));
                    }
                    job.id
                }
            };
            Ok(Some(Manifest {
                job_name: job_name(),
                job_id,
                sharing: Some(self.sharing()),
                ..Manifest::default()
            }))
        };
        Chain::claim(self.storage.clone(), host.random(), false, |stored, writer| {
            contents(stored, writer.token)
        })
        .await?;
        let id = newest(&**self.storage).await?.map(|(_, manifest)| manifest.job_id).unwrap_or_default();
        Ok(SharedJob { name: job_name(), id, slots: self.slots })
    }

    /// A sink that finds earlier output cannot say whose it is. A job of the same name is the better explanation.
    async fn namesake_of(&self, job: SharedJob, host: &dyn Host) -> Option<Error> {
        let fleet = self.graph.sources.first()?.fleet()?;
        let check =
            move || fleet.check_name(&job).map_err(|error| Error::from_boxed(error, ErrorKind::Unavailable));
        flow_checkpoint::engine::blocking(host, check).await.err()
    }

    /// Fails once the job has moved on to a higher revision.
    pub(super) async fn check_is_current(&self) -> Result<()> {
        let newer = newest(&**self.storage)
            .await?
            .and_then(|(_, manifest)| manifest.sharing)
            .map_or(0, |sharing| sharing.revision);
        if newer > self.options.revision {
            Err(SharingError::Superseded { own: self.options.revision, newer }.into())
        } else {
            Ok(())
        }
    }

    /// Whether every slot's newest manifest, or the lack of one, meets `condition`.
    pub(super) async fn all_slots(
        &self,
        condition: impl Fn(Option<Manifest>) -> Result<bool>,
    ) -> Result<bool> {
        for slot in 0..self.slots {
            if !condition(newest(&*slot_storage(self.storage, slot)).await?.map(|(_, manifest)| manifest))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) async fn has_finished(&self) -> Result<bool> {
        self.all_slots(|manifest| Ok(manifest.is_some_and(|last| last.is_done()))).await
    }

    fn sharing(&self) -> Sharing {
        Sharing {
            slots: self.slots.into(),
            revision: self.options.revision,
            fingerprint: fingerprint(self.graph, self.options),
            shuffles: self.graph.shuffles.iter().map(|shuffle| (shuffle.id, shuffle.step.clone())).collect(),
        }
    }

    /// Whatever can be refused is refused here, while the running processes know nothing of it.
    async fn replaces(&self, stored: &Manifest, host: &dyn Host) -> Result<bool> {
        let (own, location, name) = (self.sharing(), self.storage.name_of(""), self.graph.name.clone());
        let refusal = match &stored.sharing {
            None => SharingError::NotShared { location },
            Some(_) if stored.job_name != name => {
                return Err(ClaimError::OtherJob { location, stored: stored.job_name.clone(), name }.into());
            }
            Some(old) if old.slots != own.slots => {
                SharingError::SlotCount { stored: old.slots, wanted: self.slots }
            }
            Some(old) if old.revision > own.revision => {
                return Err(Error::invalid(SharingError::Superseded {
                    own: own.revision,
                    newer: old.revision,
                }));
            }
            Some(old) if old.revision == own.revision && old.fingerprint == own.fingerprint => {
                return Ok(false);
            }
            Some(old) if old.revision == own.revision => {
                SharingError::OtherPipeline { name, revision: old.revision }
            }
            Some(old) if old.fingerprint != own.fingerprint && self.has_finished().await? => {
                return Err(Error::invalid(NotTheFinishedJob { location, difference: Difference::Pipeline }));
            }
            Some(old) => {
                check_shuffles(old, self.graph, self.options)?;
                return self.check_slots_can_resume(host).await.map(|()| true);
            }
        };
        Err(refusal.into())
    }

    async fn check_slots_can_resume(&self, host: &dyn Host) -> Result<()> {
        let mut review = Review::new(&self.options.may_drop);
        for slot in Slot::all(self.slots) {
            let (_, manifest) = newest(&*slot_storage(self.storage, slot.index())).await?.unwrap_or_default();
            prepare(&manifest, &self.graph.for_slot(slot)?, self.options, host, &mut review).await?;
        }
        check_sinks(self.graph, &JobOrigin::Checkpoint, false, host, &mut review).await;
        review.check()
    }
}

/// Refuses a pipeline that cannot read the rows which are on their way to a step of the `old` one.
pub(crate) fn check_shuffles(old: &Sharing, graph: &Graph, options: &RunOptions) -> Result<()> {
    let is_lost = |(id, step): &(&u64, &String)| {
        // The changes of a broadcast state first go to `STEP/STATE`.
        let names_it = |agreed: &String| agreed == *step || step.starts_with(&format!("{agreed}/"));
        !graph.shuffles.iter().any(|shuffle| shuffle.id == **id) && !options.may_drop.iter().any(names_it)
    };
    let lost = old.shuffles.iter().find(is_lost);
    lost.map_or(Ok(()), |(_, step)| Err(SharingError::ShuffleChanged { step: step.clone() }.into()))
}
