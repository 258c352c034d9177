//! Runs a computation on one worker.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flow_checkpoint::engine::PendingPiece;
use flow_core::engine::{Backend, Declarations, Driver, Factory, Keyed, Placement};
use flow_core::{BadRow, Computation, Error, ErrorKind, Result, StepConfig, TimeDomain, Timestamp};
use flow_state::engine::KeyedState;

use super::gate::{Arrival, Gate};
use super::late::LateRows;
use super::outputs::Outputs;
use super::reorder::Reorder;
use super::{SidePorts, Task};
use crate::graph::{ComputationStep, GraphError};
use crate::job::{RestoredStep, StoredStep};
use crate::link::{Barrier, Edge, Port, Routing};
use crate::mark::Mark;
use crate::monitor::{ComputationReading, Counted, Counter, Publisher, Work};
use crate::run::Wiring;
use crate::topology::Stage;

/// Rows handled before the worker turns to its other tasks; anything else counts as a few rows.
const ROWS_PER_STEP: usize = 8192;

pub(crate) struct ComputationNode<C: Computation> {
    pub(crate) name: String,
    pub(crate) stage: Stage,
    pub(crate) config: StepConfig,
    pub(crate) factory: Factory<C>,
    pub(crate) declared: Declarations,
    pub(crate) inputs: Vec<(String, Edge)>,
    /// The indexes of the sources behind each input.
    pub(crate) input_sources: Vec<BTreeSet<usize>>,
    pub(crate) routing: Routing,
    pub(crate) sources: BTreeSet<usize>,
    pub(crate) main: Port<C::Output>,
    pub(crate) errors: Port<BadRow>,
    pub(crate) sides: SidePorts,
}

impl<C: Computation> ComputationStep for ComputationNode<C> {
    fn name(&self) -> &str {
        &self.name
    }

    fn declared(&self) -> &Declarations {
        &self.declared
    }

    fn sources(&self) -> &BTreeSet<usize> {
        &self.sources
    }

    fn drops_late_rows(&self) -> bool {
        self.declared.outputs.iter().any(|output| output.is_late() && self.sides.get(&output.name).is_none())
    }

    fn task(&self, wiring: &mut Wiring<'_>) -> Result<Box<dyn Task>> {
        let (run, worker) = (wiring.run, wiring.worker);
        let mut outputs = Outputs::new(&self.name, self.stage.number, &self.main, &self.errors, wiring)?;
        outputs.add_sides(&self.name, &self.declared.outputs, &self.sides, wiring)?;
        let woken = Arc::new(AtomicBool::new(false));
        let (subtask, parallelism) = run.subtask(worker);
        let placement = Placement {
            name: self.name.clone(),
            subtask,
            parallelism,
            inputs: self.inputs.iter().map(|(name, _)| name.clone()).collect(),
            errors_are_read: outputs.errors_are_read(),
            waker: run.controls.flagging_waker(worker, woken.clone()),
        };
        let (groups, lineage) = (run.groups_of(worker), format!("{}-{worker}-{}", run.claim, run.job_id));
        // What rows own on the heap is not known, so this takes a small part of the queues' share.
        let room = run.resources.budget().queue_bytes()
            / (8 * size_of::<Keyed<C::Input>>() * run.graph.edges * parallelism);
        let entered = |&is_entry: &bool| run.counters.get_if(is_entry, Counted::Entered, &self.name);
        let has_late = self.declared.outputs.iter().any(|output| output.is_late());
        let late = if has_late {
            run.counters.share(Counted::Late, &self.name, subtask)
        } else {
            Counter::default()
        };
        Ok(Box::new(ComputationTask {
            late: LateRows::new(&self.name, late, &self.input_sources, &run.graph),
            last_input: None,
            source_without_time: run.graph.source_without_time(&self.sources),
            reorder: self.declared.prefers_time_order.then(|| Reorder::new(room)),
            after_release: None,
            name: self.name.clone(),
            driver: Driver::new(&self.factory, &self.config, placement)?,
            state: KeyedState::new(&run.resources, &self.declared, run.key_groups, groups.clone(), &lineage),
            gate: Gate::new(self.inputs.iter().map(|(_, edge)| *edge), wiring),
            entered: self.stage.is_entry.iter().map(entered).collect(),
            publisher: run.controls.monitor.add_task(),
            keyed: self.routing == Routing::ByKey,
            outputs,
            woken,
            timers_may_be_due: true,
            finished: false,
            restored: wiring.restored.step(&self.name),
            outline: StoredStep::outline(&self.declared, groups),
            worker: (worker, run.workers),
            snapshots_state: run.snapshots_state,
            held_millis: run.counters.get(Counted::HeldMillis, &self.name),
            clock: run.clock.clone(),
        }))
    }
}

struct ComputationTask<C: Computation> {
    name: String,
    driver: Driver<C>,
    state: KeyedState,
    gate: Gate<C::Input>,
    reorder: Option<Reorder<C::Input>>,
    /// What waits until `reorder` has released what must come before it.
    after_release: Option<Deferred>,
    late: LateRows,
    /// The input that the last rows came through, unless they were reordered.
    last_input: Option<usize>,
    source_without_time: Option<String>,
    /// One for each input.
    entered: Vec<Counter>,
    publisher: Publisher,
    keyed: bool,
    outputs: Outputs<C::Output>,
    woken: Arc<AtomicBool>,
    timers_may_be_due: bool,
    finished: bool,
    restored: Option<Arc<RestoredStep>>,
    outline: StoredStep,
    /// This worker's index, and how many there are.
    worker: (usize, usize),
    snapshots_state: bool,
    held_millis: Counter,
    clock: Arc<dyn flow_core::Clock>,
}

enum Deferred {
    Marks,
    Barrier(Barrier),
}

impl<C: Computation> Task for ComputationTask<C> {
    fn name(&self) -> &str {
        &self.name
    }

    fn open(&mut self, now: Timestamp) -> Result<()> {
        self.late.count.set(self.restored.as_ref().map_or(0, |restored| restored.late_rows(self.worker)));
        if let Some(restored) = self.restored.take() {
            let mismatch = |state: usize, key: &_, error| {
                restored.mismatch(&self.driver.declared().states[state], key, error)
            };
            self.state.restore(&restored.pieces, &restored.dropped_ids, &mismatch)?;
            for (name, list) in self.driver.worker_states() {
                for bytes in restored.worker_state(name, self.worker) {
                    list.append(bytes).map_err(|error| Error::new(ErrorKind::Invalid, error))?;
                }
            }
            // Without a key, workers differ in their watermarks, and hear them again from their inputs.
            self.driver.raise_watermark(if self.keyed { restored.watermark() } else { Timestamp::MIN });
            self.finished = restored.has_finished();
        }
        self.driver.set_clock(now);
        self.driver.open(&mut self.state)
    }

    fn step(&mut self, now: Timestamp) -> Result<Timestamp> {
        self.driver.set_clock(now);
        self.publisher.publish(&self.name, now, || {
            let reading = ComputationReading {
                needs_event_time: self.driver.declared().needs_event_time,
                keys: self.state.key_count(),
                cached_bytes: self.state.cached_bytes(),
                next_timer: self
                    .state
                    .next_wake_up(TimeDomain::EventTime)
                    .filter(|&time| time != Timestamp::MAX),
            };
            (Mark::active(self.driver.watermark()), Work::Computation(reading))
        });
        if !self.gate.is_greeted() {
            return Ok(Timestamp::MAX);
        }
        if self.outputs.sent().is_none() {
            self.take_marks();
        }
        self.timers_may_be_due |= self.next_clock_timer() <= now;
        let mut left = ROWS_PER_STEP;
        while left > 0 && self.outputs.has_room() {
            let Some(done) = self.work(left)? else { break };
            left = left.saturating_sub(done.max(16));
            self.send_output()?;
            self.state.tidy()?;
        }
        if !self.keyed {
            self.driver.check_keyless("a step without `key_by`")?;
        }
        if let Some(name) = self.source_without_time.take_if(|_| self.driver.awaits_watermark()) {
            return Err(GraphError::NeverDue { what: "timer".to_owned(), name }.into());
        }
        self.state.tidy()?;
        self.outputs.flush(now)?;
        Ok(match left {
            ROWS_PER_STEP if !self.outputs.has_room() => Timestamp::MAX,
            ROWS_PER_STEP if !self.timers_may_be_due => self.next_clock_timer(),
            _ => now,
        })
    }
}

impl<C: Computation> ComputationTask<C> {
    /// Does the next thing, if there is one, and says how many rows it was worth.
    fn work(&mut self, at_most: usize) -> Result<Option<usize>> {
        if self.timers_may_be_due {
            if !self.outputs.frozen && !self.driver.fire_due(&mut self.state)? {
                return Ok(Some(2048));
            }
            self.timers_may_be_due = false;
            return self.send_mark().map(|()| Some(0));
        }
        if !self.outputs.frozen
            && self.woken.load(Ordering::Relaxed)
            && self.woken.swap(false, Ordering::AcqRel)
        {
            self.timers_may_be_due = true;
            return self.driver.on_wake(&mut self.state).map(|()| Some(256));
        }
        if let Some(reorder) = &mut self.reorder {
            let is_new_slice = reorder.ready.is_empty();
            if reorder.refill() {
                if is_new_slice {
                    self.state.prefetch(reorder.ready.iter().map(|row| &row.key))?;
                }
                let offered = reorder.ready.len().min(at_most).min(self.state.rows_between_tidying());
                let mut left = offered;
                self.driver.on_messages(&mut self.state, 0, &mut reorder.ready, &mut left)?;
                self.timers_may_be_due = true;
                return Ok(Some(offered - left));
            }
        }
        match self.after_release.take() {
            Some(Deferred::Marks) => self.take_marks(),
            Some(Deferred::Barrier(barrier)) => self.pass_barrier(barrier)?,
            None => return self.take_arrival(at_most),
        }
        Ok(Some(0))
    }

    fn take_arrival(&mut self, at_most: usize) -> Result<Option<usize>> {
        let (deferred, release_before) = match self.gate.next(self.driver.is_ready() && !self.outputs.frozen)
        {
            None => return Ok(None),
            Some(Arrival::Rows { input, rows, count, .. }) if let Some(reorder) = &mut self.reorder => {
                self.entered[input].add(count);
                reorder.hold(rows.drain(..count), self.driver.watermark());
                return Ok(Some(count / 8));
            }
            Some(Arrival::Rows { input, rows, count, untouched }) => {
                if untouched {
                    self.state.prefetch(rows.iter().map(|row| &row.key))?;
                }
                // While keys are heavy, small batches let the cache notice in time that it is full.
                let offered = count.min(at_most).min(self.state.rows_between_tidying());
                let mut left = offered;
                self.driver.on_messages(&mut self.state, input, rows, &mut left)?;
                self.entered[input].add(offered - left);
                self.last_input = Some(input);
                self.timers_may_be_due = true;
                return Ok(Some(offered - left));
            }
            Some(Arrival::Mark) => {
                let watermark = self.gate.mark().watermark;
                self.driver.set_in_order_before(watermark);
                (Deferred::Marks, watermark)
            }
            Some(Arrival::Barrier(barrier)) => (Deferred::Barrier(barrier), Timestamp::MAX),
        };
        self.reorder.iter_mut().for_each(|reorder| reorder.release_before(release_before));
        self.after_release = Some(deferred);
        Ok(Some(0))
    }

    fn next_clock_timer(&self) -> Timestamp {
        self.state
            .next_wake_up(TimeDomain::WallClock)
            .filter(|_| !self.outputs.frozen)
            .unwrap_or(Timestamp::MAX)
    }

    fn take_marks(&mut self) {
        for input in 0..self.entered.len() {
            self.driver.raise_input_watermark(input, self.gate.mark_of(input).watermark);
        }
        self.driver.raise_watermark(self.gate.mark().watermark);
        self.timers_may_be_due = true;
    }

    fn send_output(&mut self) -> Result<()> {
        let emitted = self.driver.outputs();
        if emitted.any {
            if !emitted.main.is_empty() {
                self.outputs.push(emitted.main)?;
            }
            let late = self.outputs.push_sides(emitted.sides)?;
            emitted.bad_rows.map_or(Ok(()), |rows| self.outputs.push_errors(rows))?;
            if late.count > 0 {
                self.late.add(late, self.last_input, self.driver.watermark(), self.clock.now())?;
            }
        }
        Ok(())
    }

    /// Call this only when no timer is due.
    fn send_mark(&mut self) -> Result<()> {
        if self.outputs.frozen {
            return Ok(());
        }
        let mut watermark = self.driver.output_watermark(&self.state);
        if watermark == Timestamp::MAX && !std::mem::replace(&mut self.finished, true) {
            self.driver.finish(&mut self.state)?;
            watermark = self.driver.output_watermark(&self.state);
        }
        self.send_output()?;
        // What a timer emits has the timer's time, so later steps must not move on without this worker.
        let has_timers =
            self.state.next_wake_up(TimeDomain::EventTime).is_some_and(|time| time != Timestamp::MAX);
        let is_holding = has_timers
            || self.after_release.is_some()
            || self.driver.is_holding()
            || self.state.earliest_hold() != Timestamp::MAX;
        self.outputs.mark(Mark {
            watermark,
            idle: self.gate.mark().idle && !is_holding && watermark != Timestamp::MAX,
        })
    }

    fn pass_barrier(&mut self, barrier: Barrier) -> Result<()> {
        self.outputs.barrier(barrier, || {
            if !self.snapshots_state {
                return Ok(None);
            }
            let started = self.clock.now();
            let files = Some(self.state.snapshot()?);
            let mut stored = self.outline.clone();
            (stored.watermark, stored.finished) = (self.driver.watermark().as_millis(), self.finished);
            stored.keys = self.state.key_count();
            stored.late_rows = self.late.count.value();
            for (name, list) in self.driver.worker_states() {
                stored.worker_states.extend(
                    Some(list.encode()?)
                        .filter(|bytes| !bytes.is_empty())
                        .map(|bytes| (name.to_owned(), bytes)),
                );
            }
            self.held_millis.raise_to((self.clock.now() - started).as_millis().max(0) as u64);
            Ok(Some(PendingPiece { piece: stored.into_piece(&self.name, self.worker.0), files }))
        })
    }
}
