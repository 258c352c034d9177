//! One process of a shared job, from agreeing on its definition to tidying up after its end.

use std::cell::Cell;
use std::sync::Arc;

use flow_checkpoint::engine::{Manifest, blocking};
use flow_core::engine::{Fleet, SharedJob};
use flow_core::{Error, ErrorKind, Fallible, Result, Slot, Span};
use flow_state::engine::Resources;
use futures::future::select;

use super::definition::{Definition, shared_job};
use super::supervisor::Supervisor;
use crate::controls::Controls;
use crate::error::SharingError;
use crate::graph::Graph;
use crate::job::{Ending, Host, Summary, finish_sinks};
use crate::options::RunOptions;
use crate::requests::{Request, attend};
use crate::stored::Newest;

const WATCH_EVERY: Span = Span::millis(500);
const CHECK_DEFINITION_EVERY: Span = Span::seconds(5);

pub(crate) async fn run_slots(
    graph: &Arc<Graph>,
    options: &RunOptions,
    slots: u16,
    host: &Arc<dyn Host>,
    controls: &Controls,
) -> Result<Summary> {
    let needs = |what| Error::from(SharingError::Needs { what });
    // A source or sink that cannot move is named first, since it may be why there is no cluster.
    Slot::all(slots).take(1).try_for_each(|slot| graph.for_slot(slot).map(drop))?;
    let fleet = options.fleet.clone().or_else(|| graph.fleet()).ok_or_else(|| {
        needs("a Kafka cluster: that of a source or a sink, or else `--slots-through` (`RunOptions::slots_through`)")
    })?;
    let checkpoints = options.checkpoints.as_ref();
    let storage =
        &checkpoints.ok_or_else(|| needs("checkpoints that all its processes can reach"))?.open()?;
    let resources = &Resources::new(options.state, options.memory.clone(), options.state_dir.clone())?;
    let definition = &Definition { graph, options, storage, resources, slots };
    let agreed = &definition.agree(&**host).await?;
    let request = &Cell::new(None);
    let process = Process { definition, agreed, host, fleet, request };
    let mut supervisor = Supervisor::new(definition, agreed, host, process.fleet.clone(), controls, request);

    let ending = {
        let attending = attend(&**storage, &**host, |in_force| request.set(in_force));
        let taking_part = process.take_part(&mut supervisor, controls);
        select(std::pin::pin!(taking_part), std::pin::pin!(attending)).await.factor_first().0?
    };
    if ending != Ending::Stopped {
        finish_sinks(graph, agreed, &**host).await;
    }
    if let Err(error) = process.remove_spent_logs(ending, controls).await {
        tracing::warn!("the job's topics stay until this command is run again: {error}");
    }
    Ok(Summary {
        counts: controls.monitor.counters().values(),
        drops_late_rows: graph.steps_that_drop_late_rows(),
        checkpoints: controls.monitor.recent_checkpoints(),
        warnings: supervisor.into_warnings(),
        ..Summary::empty(ending)
    })
}

struct Process<'a> {
    definition: &'a Definition<'a>,
    agreed: &'a Manifest,
    host: &'a Arc<dyn Host>,
    fleet: Arc<dyn Fleet>,
    /// The one that is in force.
    request: &'a Cell<Option<Request>>,
}

impl Process<'_> {
    async fn take_part(&self, supervisor: &mut Supervisor<'_>, controls: &Controls) -> Result<Ending> {
        let &Self { definition, agreed, host, .. } = self;
        if definition.has_finished(agreed).await? {
            return Ok(Ending::AlreadyFinished);
        }
        let has_no_logs =
            |slot: &Manifest| slot.checkpoint == 0 || (!slot.logs.is_empty() && slot.logs != agreed.job_id);
        let is_new = definition.all_slots(agreed, has_no_logs).await?;
        let replaced = agreed
            .sharing
            .as_ref()
            .map(|sharing| sharing.replaced_id.clone())
            .filter(|id| is_new && !id.is_empty());
        let join = move |fleet: &dyn Fleet, job: &SharedJob| {
            replaced.map_or(Ok(()), |id| fleet.remove(&SharedJob { id, ..job.clone() }))?;
            fleet.join(job, is_new)
        };
        let mut membership = match self.ask(join).await {
            Err(_) if definition.has_finished(agreed).await? => return Ok(Ending::AlreadyFinished),
            Err(_) if !definition.is_current(agreed).await? => return Ok(Ending::Stopped),
            joined => joined?,
        };
        controls.monitor.job_started();
        let is_at_rest = Cell::new(false);
        let outcome = {
            let following = supervisor.follow(&mut *membership, controls, &is_at_rest);
            select(std::pin::pin!(following), std::pin::pin!(self.watch(&is_at_rest))).await.factor_first().0
        };
        let stopped =
            supervisor.stop_all(outcome.as_ref().is_ok_and(|ending| *ending == Ending::Stopped)).await;
        let leave = move || {
            drop(membership);
            Ok(())
        };
        blocking(&**host, leave).await?;
        match outcome.and_then(|ending| stopped.map(|()| ending)) {
            // A job that starts over deletes the logs under this one, so any error may be a mere symptom.
            Err(error) => Err(definition
                .is_current(agreed)
                .await
                .err()
                .filter(|why| why.kind() == ErrorKind::Replaced)
                .unwrap_or(error)),
            ended => ended,
        }
    }

    /// Returns once all slots have finished or have stopped at a savepoint, on whichever process, or with the news that
    /// the job has been replaced.
    async fn watch(&self, is_at_rest: &Cell<bool>) -> Result<Ending> {
        let &Self { definition, agreed, host, .. } = self;
        let can_finish = definition.graph.sources.iter().all(|source| source.is_bounded());
        let mut check_at = host.monotonic() + CHECK_DEFINITION_EVERY;
        loop {
            host.sleep_until(host.monotonic() + WATCH_EVERY).await;
            let look = async {
                let (now, is_asked) = (host.monotonic(), self.request.get().is_some());
                if check_at <= now || is_asked {
                    // The end comes just before a request is withdrawn.
                    check_at = if is_asked { now } else { now + CHECK_DEFINITION_EVERY };
                    if !definition.is_current(agreed).await? {
                        tracing::info!("the job has stopped at a savepoint");
                        return Ok(Some(Ending::Stopped));
                    }
                }
                let has_finished = can_finish && is_at_rest.get() && definition.has_finished(agreed).await?;
                Ok::<_, Error>(has_finished.then_some(Ending::Finished))
            };
            match look.await {
                Ok(Some(ending)) => return Ok(ending),
                Err(error) if error.kind() != ErrorKind::Unavailable => return Err(error),
                _ => {}
            }
        }
    }

    async fn remove_spent_logs(&self, ending: Ending, controls: &Controls) -> Result<()> {
        let &Self { definition, agreed, .. } = self;
        // Only a job whose definition says so has stopped for good, and is sure to get new logs if it resumes.
        let are_spent = ending != Ending::Stopped
            || (!controls.is_asked_to_stop()
                && Newest::read(definition.storage, agreed).await?.rest_at_a_cut()?);
        if are_spent { self.ask(|fleet, job| fleet.remove(job)).await } else { Ok(()) }
    }

    async fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn Fleet, &SharedJob) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        let (fleet, job) = (self.fleet.clone(), shared_job(self.agreed));
        blocking(&**self.host, move || {
            call(&*fleet, &job).map_err(|error| Error::from_boxed(error, ErrorKind::Unavailable))
        })
        .await
    }
}
