//! What all processes of a shared job must agree on. It is the newest manifest at the top of the job's location.

use std::sync::Arc;

use flow_checkpoint::Storage;
use flow_checkpoint::engine::{Chain, Manifest, Sharing, Status, newest};
use flow_core::engine::{SharedJob, job_id};
use flow_core::{Error, ErrorKind, JobOrigin, Result, Slot, Span};
use flow_state::engine::Resources;

use crate::error::SharingError;
use crate::graph::Graph;
use crate::job::{
    ClaimError, Claimant, Difference, Host, NotTheFinishedJob, Review, check_partitions_can_be_shared,
    check_sinks, fingerprint, open_savepoint, prepare,
};
use crate::options::RunOptions;
use crate::requests::{Asking, LOOK_CLOSELY_EVERY};
use crate::stored::Newest;

/// A process that has just started needs two looks to notice a request.
const PATIENCE_FOR_ANSWER: Span = Span::seconds(5);

pub(super) struct Definition<'a> {
    pub(super) graph: &'a Arc<Graph>,
    pub(super) options: &'a RunOptions,
    pub(super) storage: &'a Arc<dyn Storage>,
    pub(super) resources: &'a Resources,
    pub(super) slots: u16,
}

/// What the cluster knows the job of `definition` by.
pub(super) fn shared_job(definition: &Manifest) -> SharedJob {
    let Sharing { slots, replaced_id, saved_id, .. } = definition.sharing.clone().unwrap_or_default();
    let (name, id) = (definition.job_name.clone(), definition.job_id.clone());
    SharedJob { name, id, slots: slots as u16, predecessors: vec![replaced_id, saved_id] }
}

impl Definition<'_> {
    /// Finds the job, creates it, starts it over, or moves it to a higher revision.
    pub(super) async fn agree(&self, host: &dyn Host) -> Result<Manifest> {
        let found = std::cell::RefCell::new(Manifest::default());
        let contents = async |stored: Option<Manifest>, token: u64| match stored {
            Some(Manifest { sharing: None, .. }) => {
                Err(SharingError::NotShared { location: self.storage.name_of("") }.into())
            }
            Some(stored) if !self.options.fresh || self.has_just_started_over(&stored, host).await? => {
                let changed = self.go_on(&stored, token, host).await;
                found.replace(stored);
                changed
            }
            before => self.begin(before, token, host).await.map(Some),
        };
        let claim = Chain::claim(self.storage.clone(), host.random(), false, |stored, writer| {
            contents(stored, writer.token)
        });
        Ok(claim.await?.map_or_else(|| found.take(), |chain| chain.latest().clone()))
    }

    /// The definition of a new job, which replaces the one `before`.
    async fn begin(&self, before: Option<Manifest>, token: u64, host: &dyn Host) -> Result<Manifest> {
        let &Self { graph, options, storage, resources, .. } = self;
        let mut sharing = Sharing { began_fresh: options.fresh, ..self.sharing(Sharing::default()) };
        sharing.replaced_id.extend(before.iter().map(|before| before.job_id.as_str()));
        let mut review = Review::new(&options.may_drop);
        if let Some(location) = &options.savepoint {
            let (saved, _) = open_savepoint(location).await?;
            check_partitions_can_be_shared(&saved, graph, self.slots, host).await?;
            (sharing.saved_id, sharing.saved_checkpoint) = (saved.job_id, saved.checkpoint);
            let options = &RunOptions { slots: None, ..options.clone() };
            let as_one =
                Claimant { graph, options, executor: host, storage: storage.clone(), resources, slot: None };
            as_one.dry_run(None, &mut review).await?;
        } else {
            check_sinks(graph, &JobOrigin::Nothing, None, options.fresh, host, &mut review).await;
        }
        let definition = Manifest {
            job_name: graph.name.clone(),
            job_id: job_id((!options.fresh).then_some(&sharing.saved_id), token),
            started_from: options.savepoint.iter().map(ToString::to_string).collect(),
            generation: before.map_or(0, |before| before.generation + 1),
            sharing: Some(sharing),
            ..Manifest::default()
        };
        match review.check() {
            Ok(()) => Ok(definition),
            Err(refusal) => Err(self.namesake_of(shared_job(&definition), host).await.unwrap_or(refusal)),
        }
    }

    /// The definition that replaces the `stored` one of the same job, unless that will do.
    async fn go_on(&self, stored: &Manifest, token: u64, host: &dyn Host) -> Result<Option<Manifest>> {
        let is_revised = self.replaces(stored, host).await?;
        match &self.options.savepoint {
            Some(savepoint) if savepoint.to_string() != stored.started_from => {
                return Err(ClaimError::OtherOrigin { location: self.storage.name_of("") }.into());
            }
            None if !stored.started_from.is_empty()
                && !self.all_slots(stored, |one| one.checkpoint > 0).await? =>
            {
                return Err(SharingError::NeedsSavepoint { savepoint: stored.started_from.clone() }.into());
            }
            _ => {}
        }
        let is_stopped = stored.status() == Status::Stopped;
        let mut sharing = self.sharing(stored.sharing.clone().unwrap_or_default());
        let mut id = stored.job_id.clone();
        if is_stopped {
            let newest = Newest::read(self.storage, stored).await?;
            let mut review = Review::new(&self.options.may_drop);
            let furthest = newest.manifests().max_by_key(|slot| slot.checkpoint);
            check_sinks(self.graph, &JobOrigin::Checkpoint, furthest, false, host, &mut review).await;
            review.check()?;
            // The processes that have stopped at a savepoint may still be deleting its logs, so it gets new ones.
            if newest.rest_at_a_cut()? {
                sharing.replaced_id = std::mem::replace(&mut id, job_id(Some(&stored.job_id), token));
            }
        }
        let running =
            Manifest { job_id: id, sharing: Some(sharing), status: Status::Running.into(), ..stored.clone() };
        Ok((is_revised || is_stopped).then_some(running))
    }

    /// All processes have the same command, so of those with `--fresh` only the first may start over.
    async fn has_just_started_over(&self, stored: &Manifest, host: &dyn Host) -> Result<bool> {
        let is_same = |old: &Sharing| old.began_fresh && *old == self.sharing(old.clone());
        if !stored.sharing.as_ref().is_some_and(is_same)
            || stored.status() != Status::Running
            || self.has_finished(stored).await?
        {
            return Ok(false);
        }
        let (mut asking, gives_up_at) =
            (Asking::new(&**self.storage, host.random()), host.monotonic() + PATIENCE_FOR_ANSWER);
        while asking.answered_at.is_none() && host.monotonic() < gives_up_at {
            asking.renew(host.monotonic()).await?;
            host.sleep_until(host.monotonic() + LOOK_CLOSELY_EVERY).await;
        }
        asking.withdraw().await;
        // A short job may have finished meanwhile.
        Ok(asking.answered_at.is_some() || self.has_finished(stored).await?)
    }

    /// A sink that finds earlier output cannot say whose it is. A job of the same name is the better explanation.
    async fn namesake_of(&self, job: SharedJob, host: &dyn Host) -> Option<Error> {
        let fleet = self.graph.fleet()?;
        let check =
            move || fleet.check_name(&job).map_err(|error| Error::from_boxed(error, ErrorKind::Unavailable));
        flow_checkpoint::engine::blocking(host, check).await.err()
    }

    /// Whether the job of `own` is still to run, and has not stopped at a savepoint. Fails once another has replaced it.
    pub(super) async fn is_current(&self, own: &Manifest) -> Result<bool> {
        let Some((_, newest)) = newest(&**self.storage).await? else { return Ok(true) };
        let newer = newest.sharing.as_ref().map_or(0, |sharing| sharing.revision);
        if newest.generation != own.generation {
            Err(SharingError::StartedOver.into())
        } else if newest.job_id == own.job_id && newer > self.options.revision {
            Err(SharingError::Superseded { own: self.options.revision, newer }.into())
        } else {
            Ok(newest.job_id == own.job_id && newest.status() == Status::Running)
        }
    }

    /// Whether every slot's newest manifest meets `condition`. That of a slot which has not begun is empty.
    pub(super) async fn all_slots(
        &self,
        definition: &Manifest,
        condition: impl Fn(&Manifest) -> bool,
    ) -> Result<bool> {
        for slot in 0..self.slots {
            if !condition(&Newest::of_slot(self.storage, definition, slot).await?.1) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) async fn has_finished(&self, definition: &Manifest) -> Result<bool> {
        self.all_slots(definition, Manifest::is_done).await
    }

    /// That of this process, for a job with the past of `old`.
    fn sharing(&self, old: Sharing) -> Sharing {
        Sharing {
            slots: self.slots.into(),
            revision: self.options.revision,
            fingerprint: fingerprint(self.graph, self.options),
            shuffles: self.graph.shuffles.iter().map(|shuffle| (shuffle.id, shuffle.step.clone())).collect(),
            ..old
        }
    }

    /// Whatever can be refused is refused here, while the running processes know nothing of it.
    async fn replaces(&self, stored: &Manifest, host: &dyn Host) -> Result<bool> {
        let (own, location, name) =
            (self.sharing(Sharing::default()), self.storage.name_of(""), self.graph.name.clone());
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
            Some(old) if old.fingerprint != own.fingerprint && self.has_finished(stored).await? => {
                return Err(Error::invalid(NotTheFinishedJob { location, difference: Difference::Pipeline }));
            }
            Some(old) => {
                check_shuffles(old, self.graph, self.options)?;
                return self.check_slots_can_resume(stored, host).await.map(|()| true);
            }
        };
        Err(refusal.into())
    }

    async fn check_slots_can_resume(&self, definition: &Manifest, host: &dyn Host) -> Result<()> {
        let mut review = Review::new(&self.options.may_drop);
        for slot in Slot::all(self.slots) {
            let (_, manifest) = Newest::of_slot(self.storage, definition, slot.index()).await?;
            prepare(&manifest, &self.graph.for_slot(slot)?, self.options, host, &mut review).await?;
        }
        check_sinks(self.graph, &JobOrigin::Checkpoint, None, false, host, &mut review).await;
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
