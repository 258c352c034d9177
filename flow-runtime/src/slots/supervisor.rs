//! Starts and stops the slots of one process as the group hands them out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use flow_checkpoint::Location;
use flow_checkpoint::engine::{LocalCopies, blocking, slot_storage};
use flow_core::engine::{Fleet, Locking, Membership, SharedJob};
use flow_core::{Error, ErrorKind, Fallible, Result, Slot, Span, Timestamp};
use flow_state::StateBackend;
use flow_state::engine::Resources;
use futures::future::{Either, LocalBoxFuture, select};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tracing::Instrument;

use super::definition::Definition;
use crate::controls::Controls;
use crate::error::SharingError;
use crate::graph::Graph;
use crate::job::{Ending, Host, Summary, run_once};
use crate::live::LiveJob;
use crate::monitor::{Counted, Monitor, ReadingCell, RunReading};
use crate::options::RunOptions;
use crate::run::SlotContext;

const TICK: Span = Span::millis(100);
const CHECK_REVISION_EVERY: Span = Span::seconds(5);
/// Time for the group to take a slot away from a process that has lost it without knowing.
const PAUSE_BEFORE_CLAIMING_AGAIN: Span = Span::seconds(3);
/// Every claim is stored for good, so a slot that keeps failing to start tries ever less often: in the end, once
/// in so many checkpoint intervals.
const LONGEST_PAUSE: i64 = 60;
const KEEP_COPIES_FOR: Span = Span::hours(1);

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
    let fleet = options.fleet.clone().or_else(|| graph.sources.iter().find_map(|source| source.fleet()));
    let fleet = fleet.ok_or_else(|| {
        needs("a source that brings a cluster, as one of Kafka does, or `RunOptions::slots_through`")
    })?;
    if options.fresh || options.savepoint.is_some() {
        return Err(needs(
            "new `--checkpoints` to start over, and takes neither `--fresh` nor `--from-savepoint`",
        ));
    }
    let storage = options
        .checkpoints
        .as_ref()
        .ok_or_else(|| needs("checkpoints that all its processes can reach"))?
        .open()?;
    let resources = Resources::new(options.state, options.memory.clone(), options.state_dir.clone())?;
    let definition = Definition { graph, options, storage: &storage, slots };
    let job = definition.agree(&**host).await?;
    let (any_has_run, slots, assigned, warnings, running) = Default::default();
    let mut process = Process {
        definition: &definition,
        host,
        fleet,
        job,
        resources,
        monitor: controls.monitor.clone(),
        live: controls.live.clone(),
        any_has_run,
        slots,
        assigned,
        warnings,
        running,
    };

    let ending = if definition.has_finished().await? {
        Ending::AlreadyFinished
    } else {
        process.take_part(controls).await?
    };
    if ending != Ending::Stopped
        && let Err(error) = process.ask(|fleet, job| fleet.remove(job)).await
    {
        tracing::warn!("the job's topics stay until this command is run again: {error}");
    }
    Ok(Summary {
        counts: controls.monitor.counters().values(),
        drops_late_rows: graph.steps_that_drop_late_rows(),
        checkpoints: controls.monitor.recent_checkpoints(),
        warnings: process.warnings.into_iter().collect(),
        ..Summary::empty(ending)
    })
}

struct Process<'a> {
    definition: &'a Definition<'a>,
    host: &'a Arc<dyn Host>,
    fleet: Arc<dyn Fleet>,
    job: SharedJob,
    resources: Resources,
    monitor: Monitor,
    live: LiveJob,
    any_has_run: Arc<AtomicBool>,
    /// All that this process has ever had.
    slots: BTreeMap<u16, Holding>,
    assigned: BTreeSet<u16>,
    warnings: BTreeSet<String>,
    running: FuturesUnordered<LocalBoxFuture<'a, (u16, Result<Summary>)>>,
}

#[derive(Default)]
struct Holding {
    /// While it runs.
    controls: Option<Arc<Controls>>,
    /// The end of time once it has finished.
    rests_until: Timestamp,
    copies: Option<LocalCopies>,
    /// Since when its starts here have all failed before it ran.
    failing_since: Option<Timestamp>,
    /// While it is assigned here.
    outage: Option<ReadingCell<RunReading>>,
}

impl<'a> Process<'a> {
    async fn take_part(&mut self, controls: &Controls) -> Result<Ending> {
        let (definition, host) = (self.definition, self.host);
        let is_new =
            definition.all_slots(|manifest| Ok(manifest.is_none_or(|newest| newest.checkpoint == 0))).await?;
        let mut membership = match self.ask(move |fleet, job| fleet.join(job, is_new)).await {
            Err(_) if definition.has_finished().await? => return Ok(Ending::AlreadyFinished),
            joined => joined?,
        };
        controls.monitor.job_started();
        let is_at_rest = AtomicBool::new(false);
        let outcome = {
            let (following, watching) = (
                self.follow(&mut *membership, controls, &is_at_rest),
                watch(definition, &**host, &is_at_rest),
            );
            select(std::pin::pin!(following), std::pin::pin!(watching)).await.factor_first().0
        };
        let stopped = self.stop_all(outcome.as_ref().is_ok_and(|ending| *ending == Ending::Stopped)).await;
        let leave = move || {
            drop(membership);
            Ok(())
        };
        blocking(&**host, leave).await?;
        outcome.and_then(|ending| stopped.map(|()| ending))
    }

    /// Returns when asked to stop.
    async fn follow(
        &mut self,
        membership: &mut dyn Membership,
        controls: &Controls,
        is_at_rest: &AtomicBool,
    ) -> Result<Ending> {
        while !controls.is_asked_to_stop() {
            self.adjust(membership.assigned().map_err(unavailable)?)?;
            is_at_rest.store(self.running.is_empty(), SeqCst);
            let tick =
                self.host.sleep_until(self.host.monotonic() + TICK.min(self.definition.options.interval));
            if self.running.is_empty() {
                tick.await;
            } else if let Either::Left((Some((slot, outcome)), _)) = select(self.running.next(), tick).await {
                self.ended(slot, outcome)?;
            }
        }
        Ok(Ending::Stopped)
    }

    fn adjust(&mut self, assigned: BTreeSet<u16>) -> Result<()> {
        if assigned != self.assigned {
            self.monitor.counters().get(Counted::Rebalances, "").add(1);
            tracing::info!(
                "holding {} of {} slots: {:?}",
                assigned.len(),
                self.job.slots,
                Vec::from_iter(&assigned)
            );
            self.slots
                .iter_mut()
                .filter(|(slot, _)| !assigned.contains(slot))
                .for_each(|(_, lost)| lost.outage = None);
            self.assigned = assigned;
        }
        let now = self.host.monotonic();
        for slot in Slot::all(self.job.slots) {
            match (self.assigned.contains(&slot.index()), self.slots.get_mut(&slot.index())) {
                (true, None) => self.start(slot)?,
                (true, Some(Holding { controls: None, rests_until, .. })) if *rests_until <= now => {
                    self.start(slot)?
                }
                (false, Some(Holding { controls: Some(controls), .. })) => controls.stop(),
                (false, Some(lost)) if lost.rests_until + KEEP_COPIES_FOR <= now => lost.copies = None,
                _ => {}
            }
        }
        Ok(())
    }

    fn start(&mut self, slot: Slot) -> Result<()> {
        let (&Definition { graph, options, storage, .. }, host) = (self.definition, self.host);
        let (holding, storage) =
            (self.slots.entry(slot.index()).or_default(), slot_storage(storage, slot.index()));
        if holding.copies.is_none() && options.state != StateBackend::Memory {
            holding.copies = Some(LocalCopies::new(Arc::new(self.resources.new_folder()?)));
        }
        let slot_context = Arc::new(SlotContext {
            slot,
            job: self.job.clone(),
            fleet: self.fleet.clone(),
            revision: options.revision,
            copies: holding.copies.clone(),
            outage: holding.outage.get_or_insert_with(|| self.monitor.add_run(None)).clone(),
            any_has_run: self.any_has_run.clone(),
        });
        let graph = Arc::new(
            graph.for_slot(slot)?.with_shuffle_sink(self.fleet.sink(&self.job).map_err(unavailable)?),
        );
        let options =
            RunOptions { checkpoints: Some(Location::from_storage(storage)), workers: 1, ..options.clone() };
        let (controls, definition) = (
            holding.controls.insert(Controls::new(self.monitor.clone(), self.live.clone(), &options)).clone(),
            self.definition,
        );
        self.monitor.counters().get(Counted::SlotStarts, "").add(1);
        let run = async move {
            definition.check_is_current().await?;
            run_once(&graph, &options, host, &controls, Some(&slot_context)).await
        };
        self.running.push(
            run.map(move |outcome| (slot.index(), outcome))
                .instrument(tracing::info_span!("slot", n = slot.index()))
                .boxed_local(),
        );
        Ok(())
    }

    fn ended(&mut self, slot: u16, outcome: Result<Summary>) -> Result<()> {
        let (holding, now) = (self.slots.entry(slot).or_default(), self.host.monotonic());
        let has_run = holding.controls.take().is_some_and(|controls| !controls.tasks().is_empty());
        let failing_for = now - *holding.failing_since.get_or_insert(now);
        holding.failing_since.take_if(|_| has_run || outcome.is_ok());
        holding.rests_until = now;
        holding.outage.take_if(|_| outcome.is_ok());
        match outcome {
            Ok(summary) if summary.ending == Ending::Stopped => tracing::debug!("slot {slot} has stopped"),
            Ok(summary) => {
                holding.rests_until = Timestamp::MAX;
                self.warnings.extend(summary.warnings);
            }
            Err(error) if error.cause().is::<SharingError>() => return Err(error),
            // Before any slot has run, an outage is more likely a wrong address.
            Err(error)
                if error.kind() == ErrorKind::Replaced
                    || (error.kind() == ErrorKind::Unavailable && self.any_has_run.load(SeqCst)) =>
            {
                tracing::warn!(
                    "slot {slot} has ended here, and starts again if it is still this process's; nothing is lost: {error}"
                );
                if let Some(outage) = &holding.outage {
                    let since_now = || RunReading { checkpointed_at: now, ..RunReading::default() };
                    outage
                        .locked()
                        .get_or_insert_with(since_now)
                        .troubles
                        .insert(None, format!("slot {slot} has failed: {error}"));
                }
                let longest = self.definition.options.interval.as_millis().saturating_mul(LONGEST_PAUSE);
                let pause = if has_run { 0 } else { longest.min(failing_for.as_millis() / 4) };
                holding.rests_until = now + Span::millis(pause).max(PAUSE_BEFORE_CLAIMING_AGAIN);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn stop_all(&mut self, reports_failures: bool) -> Result<()> {
        self.slots
            .values()
            .filter_map(|holding| holding.controls.as_ref())
            .for_each(|controls| controls.stop());
        let mut first_failure = Ok(());
        while let Some((_, outcome)) = self.running.next().await {
            first_failure = first_failure.and(outcome.map(drop).or_else(|error| {
                if error.kind() == ErrorKind::Replaced || !reports_failures { Ok(()) } else { Err(error) }
            }));
        }
        first_failure
    }

    async fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn Fleet, &SharedJob) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        let (fleet, job) = (self.fleet.clone(), self.job.clone());
        blocking(&**self.host, move || call(&*fleet, &job).map_err(unavailable)).await
    }
}

fn unavailable(error: flow_core::BoxError) -> Error {
    Error::from_boxed(error, ErrorKind::Unavailable)
}

/// Returns once all slots have finished, on whichever process, or with the news of a higher revision.
async fn watch(definition: &Definition<'_>, host: &dyn Host, is_at_rest: &AtomicBool) -> Result<Ending> {
    let (can_finish, mut checked_at) =
        (definition.graph.sources.iter().all(|source| source.is_bounded()), host.monotonic());
    loop {
        host.sleep_until(host.monotonic() + Span::millis(500)).await;
        let look = async {
            if checked_at + CHECK_REVISION_EVERY <= host.monotonic() {
                checked_at = host.monotonic();
                definition.check_is_current().await?;
            }
            Ok::<_, Error>(can_finish && is_at_rest.load(SeqCst) && definition.has_finished().await?)
        };
        match look.await {
            Ok(true) => return Ok(Ending::Finished),
            Err(error) if error.kind() != ErrorKind::Unavailable => return Err(error),
            _ => {}
        }
    }
}
