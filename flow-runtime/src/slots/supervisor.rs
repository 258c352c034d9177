//! Starts and stops the slots of one process as the group hands them out.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use flow_checkpoint::Location;
use flow_checkpoint::engine::{LocalCopies, Manifest, slot_storage};
use flow_core::engine::{Fleet, Locking, Membership};
use flow_core::{Error, ErrorKind, Result, Slot, Span, Timestamp};
use flow_state::StateBackend;
use futures::future::{Either, LocalBoxFuture, select};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tracing::Instrument;

use super::definition::{Definition, shared_job};
use crate::controls::Controls;
use crate::error::SharingError;
use crate::job::{Ending, Host, Summary, run_once};
use crate::live::LiveJob;
use crate::monitor::{Counted, Monitor, ReadingCell, RunReading};
use crate::options::RunOptions;
use crate::requests::{Order, Request};
use crate::run::SlotContext;
use crate::stored::{Newest, Restored};

const TICK: Span = Span::millis(100);
/// Other workers mean copying a slot's state, so that waits until the process has had the same slots for so many
/// checkpoint intervals.
const SETTLED_AFTER: i64 = 12;
/// Time for the group to take a slot away from a process that has lost it without knowing.
const PAUSE_BEFORE_CLAIMING_AGAIN: Span = Span::seconds(3);
/// Every claim is stored for good, so a slot that keeps failing to start tries ever less often: in the end, once
/// in so many checkpoint intervals.
const LONGEST_PAUSE: i64 = 60;
const KEEP_COPIES_FOR: Span = Span::hours(1);

pub(super) struct Supervisor<'a> {
    definition: &'a Definition<'a>,
    agreed: &'a Manifest,
    host: &'a Arc<dyn Host>,
    fleet: Arc<dyn Fleet>,
    monitor: Monitor,
    live: LiveJob,
    /// The one that is in force.
    request: &'a Cell<Option<Request>>,
    any_has_run: Arc<AtomicBool>,
    /// All that this process has ever had.
    slots: BTreeMap<u16, Holding>,
    assigned: BTreeSet<u16>,
    /// From when `assigned` counts as settled.
    settles_at: Timestamp,
    warnings: BTreeSet<String>,
    running: FuturesUnordered<LocalBoxFuture<'a, (Slot, Result<Reached>)>>,
}

/// How far a slot's start has got.
enum Reached {
    /// It may run, and its checkpoint is of so many workers. That is zero if it does not say.
    Ready {
        workers: usize,
    },
    /// The job has stopped at a savepoint.
    Barred,
    End(Summary),
}

#[derive(Default)]
enum Stage {
    #[default]
    Resting,
    Starting,
    Running {
        controls: Arc<Controls>,
        workers: usize,
    },
}

#[derive(Default)]
struct Holding {
    stage: Stage,
    /// The end of time once it has finished.
    rests_until: Timestamp,
    copies: Option<LocalCopies>,
    /// Since when its starts here have all failed before it ran.
    failing_since: Option<Timestamp>,
    /// While it is assigned here.
    outage: Option<ReadingCell<RunReading>>,
}

impl<'a> Supervisor<'a> {
    pub(super) fn new(
        definition: &'a Definition<'a>,
        agreed: &'a Manifest,
        host: &'a Arc<dyn Host>,
        fleet: Arc<dyn Fleet>,
        controls: &Controls,
        request: &'a Cell<Option<Request>>,
    ) -> Self {
        let (monitor, live) = (controls.monitor.clone(), controls.live.clone());
        let (any_has_run, slots, assigned, settles_at, warnings, running) = Default::default();
        Self {
            definition,
            agreed,
            host,
            fleet,
            monitor,
            live,
            request,
            any_has_run,
            slots,
            assigned,
            settles_at,
            warnings,
            running,
        }
    }

    pub(super) fn into_warnings(self) -> Vec<String> {
        self.warnings.into_iter().collect()
    }

    /// Returns when asked to stop, or once a slot finds that the job has stopped at a savepoint.
    pub(super) async fn follow(
        &mut self,
        membership: &mut dyn Membership,
        controls: &Controls,
        is_at_rest: &Cell<bool>,
    ) -> Result<Ending> {
        while !controls.is_asked_to_stop() {
            self.adjust(membership.assigned().map_err(unavailable)?);
            is_at_rest.set(self.running.is_empty());
            let tick =
                self.host.sleep_until(self.host.monotonic() + TICK.min(self.definition.options.interval));
            if self.running.is_empty() {
                tick.await;
            } else if let Either::Left((Some((slot, reached)), _)) = select(self.running.next(), tick).await {
                match reached {
                    Ok(Reached::Ready { workers }) if self.should_run(slot) => self.run(slot, workers)?,
                    Ok(Reached::Ready { .. }) => {
                        self.ended(slot.index(), Ok(Summary::empty(Ending::Stopped)))?
                    }
                    Ok(Reached::Barred) => break,
                    Ok(Reached::End(summary)) => self.ended(slot.index(), Ok(summary))?,
                    Err(error) => self.ended(slot.index(), Err(error))?,
                }
            }
        }
        Ok(Ending::Stopped)
    }

    fn should_run(&self, slot: Slot) -> bool {
        self.assigned.contains(&slot.index())
            && self.request.get().is_none_or(|request| request.order != Order::Stop)
    }

    /// A slot's share of the process's workers.
    fn fair_workers(&self) -> usize {
        let Definition { options, slots, .. } = self.definition;
        options
            .workers
            .div_ceil(self.assigned.len().max(1))
            .min(usize::from(options.key_groups / slots).max(1))
    }

    fn adjust(&mut self, assigned: BTreeSet<u16>) {
        let (now, &Definition { options, slots, .. }) = (self.host.monotonic(), self.definition);
        if assigned != self.assigned {
            self.monitor.counters().get(Counted::Rebalances, "").add(1);
            tracing::info!("holding {} of {} slots: {:?}", assigned.len(), slots, Vec::from_iter(&assigned));
            self.slots
                .iter_mut()
                .filter(|(slot, _)| !assigned.contains(slot))
                .for_each(|(_, lost)| lost.outage = None);
            self.assigned = assigned;
            self.settles_at = now + Span::millis(options.interval.as_millis().saturating_mul(SETTLED_AFTER));
        }
        let (fair, request) = (self.fair_workers(), self.request.get());
        let may_resize = self.settles_at <= now && request.is_none();
        for slot in Slot::all(slots) {
            match (self.should_run(slot), self.slots.get_mut(&slot.index())) {
                (true, None) => self.start(slot),
                (true, Some(Holding { stage: Stage::Resting, rests_until, .. })) if *rests_until <= now => {
                    self.start(slot)
                }
                (should_run, Some(Holding { stage: Stage::Running { controls, workers }, .. })) => {
                    obey(request, controls);
                    if !should_run || (may_resize && (fair >= 2 * *workers || *workers >= 2 * fair)) {
                        controls.stop();
                    }
                }
                (false, Some(lost)) if lost.rests_until + KEEP_COPIES_FOR <= now => lost.copies = None,
                _ => {}
            }
        }
    }

    fn start(&mut self, slot: Slot) {
        let (definition, agreed) = (self.definition, self.agreed);
        self.slots.entry(slot.index()).or_default().stage = Stage::Starting;
        self.outage_of(slot);
        self.monitor.counters().get(Counted::SlotStarts, "").add(1);
        let look = async move {
            if !definition.is_current(agreed).await? {
                return Ok(Reached::Barred);
            }
            let (_, manifest) = Newest::of_slot(definition.storage, agreed, slot.index()).await?;
            let workers = Restored::read(&manifest)?.pipeline.map_or(0, |pipeline| pipeline.workers as usize);
            Ok(Reached::Ready { workers })
        };
        self.running.push(look.map(move |reached| (slot, reached)).boxed_local());
    }

    fn outage_of(&mut self, slot: Slot) -> ReadingCell<RunReading> {
        let holding = self.slots.entry(slot.index()).or_default();
        holding.outage.get_or_insert_with(|| self.monitor.add_run(None)).clone()
    }

    /// A slot that has just moved keeps the `stored_workers` for now, since output is waiting for it.
    fn run(&mut self, slot: Slot, stored_workers: usize) -> Result<()> {
        let (&Definition { graph, options, storage, resources, .. }, host) = (self.definition, self.host);
        let keeps_workers = stored_workers > 0 && host.monotonic() < self.settles_at;
        let workers = if keeps_workers { stored_workers.min(options.workers) } else { self.fair_workers() };
        let (job, outage) = (shared_job(self.agreed), self.outage_of(slot));
        let holding = self.slots.entry(slot.index()).or_default();
        if holding.copies.is_none() && options.state != StateBackend::Memory {
            holding.copies = Some(LocalCopies::new(Arc::new(resources.new_folder()?)));
        }
        let graph =
            Arc::new(graph.for_slot(slot)?.with_shuffle_sink(self.fleet.sink(&job).map_err(unavailable)?));
        let saved =
            self.agreed.sharing.as_ref().map(|sharing| (sharing.saved_id.clone(), sharing.saved_checkpoint));
        let slot_context = Arc::new(SlotContext {
            slot,
            job,
            fleet: self.fleet.clone(),
            revision: options.revision,
            generation: self.agreed.generation,
            saved,
            copies: holding.copies.clone(),
            outage,
            any_has_run: self.any_has_run.clone(),
        });
        let checkpoints = Some(Location::from_storage(slot_storage(storage, slot.index())));
        // Starting over was settled for all slots at once, with the job's definition.
        let options = RunOptions { checkpoints, workers, fresh: false, ..options.clone() };
        let controls = Controls::new(self.monitor.clone(), self.live.clone(), &options);
        obey(self.request.get(), &controls);
        holding.stage = Stage::Running { controls: controls.clone(), workers };
        let run = async move { run_once(&graph, &options, host, &controls, Some(&slot_context)).await };
        let run = run.map(move |outcome| (slot, outcome.map(Reached::End)));
        self.running.push(run.instrument(tracing::info_span!("slot", n = slot.index())).boxed_local());
        Ok(())
    }

    fn ended(&mut self, slot: u16, outcome: Result<Summary>) -> Result<()> {
        let (holding, now) = (self.slots.entry(slot).or_default(), self.host.monotonic());
        let has_run = matches!(std::mem::take(&mut holding.stage), Stage::Running { controls, .. } if !controls.tasks().is_empty());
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

    pub(super) async fn stop_all(&mut self, reports_failures: bool) -> Result<()> {
        for holding in self.slots.values() {
            if let Stage::Running { controls, .. } = &holding.stage {
                controls.stop();
            }
        }
        let mut first_failure = Ok(());
        while let Some((_, outcome)) = self.running.next().await {
            first_failure = first_failure.and(outcome.map(drop).or_else(|error| {
                if error.kind() == ErrorKind::Replaced || !reports_failures { Ok(()) } else { Err(error) }
            }));
        }
        first_failure
    }
}

fn obey(request: Option<Request>, controls: &Controls) {
    let request = request.filter(|request| request.order != Order::Answer);
    controls.drain(request.is_some());
    request.inspect(|request| controls.checkpoint_for(request.id));
}

fn unavailable(error: flow_core::BoxError) -> Error {
    Error::from_boxed(error, ErrorKind::Unavailable)
}
