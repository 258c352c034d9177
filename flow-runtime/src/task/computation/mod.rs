//! Runs a computation on one worker.

mod marks;
mod wiring;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flow_core::engine::Driver;
use flow_core::{Computation, Error, ErrorKind, Result, TimeDomain, Timestamp};
use flow_state::engine::KeyedState;

use super::burst::Burst;
use super::gate::{Arrival, Gate};
use super::handling::{HEAVY_ROW, Handling};
use super::late::{LateBatch, LateRows};
use super::meter::{LONGEST_TURN, Meter};
use super::mini_batch::MiniBatch;
use super::outputs::Outputs;
use super::reorder::Reorder;
use super::replication::Replication;
use crate::controls::Controls;
use crate::error::GraphError;
use crate::link::BATCH_BYTES;
use crate::live::{Answer, Mailbox};
use crate::mark::{Barrier, Mark};
use crate::monitor::{ComputationReading, Counter, Publisher, Work};
use crate::run::FinishLine;
use crate::stored::{RestoredStep, StoredStep};
use crate::worker::Task;

/// Rows handled before the worker turns to its other tasks; anything else counts as a few rows.
const ROWS_PER_STEP: usize = 8192;
/// Keys whose state is prefetched together, to be flushed.
const FLUSH_SLICE: usize = 64;
/// A computation that looks at whole batches may pay much for each, so its senders are not told to make them small.
const WHOLE_BATCH: usize = 256;

pub(super) struct ComputationTask<C: Computation> {
    name: String,
    driver: Driver<C>,
    state: KeyedState,
    gate: Gate<C::Input>,
    reorder: Option<Reorder<C::Input>>,
    /// What waits until `reorder` has released what must come before it.
    after_release: Option<Deferred>,
    late: LateRows,
    drops_late_rows: bool,
    mailbox: Arc<Mailbox>,
    /// If it has broadcast states.
    replication: Option<Arc<Replication>>,
    /// The input that the last rows came through, unless they were reordered.
    last_input: Option<usize>,
    source_without_time: Option<String>,
    /// One for each input.
    entered: Vec<Counter>,
    publisher: Publisher,
    keyed: bool,
    outputs: Outputs<C::Output>,
    woken: Arc<AtomicBool>,
    timers: Timers,
    burst: Burst,
    mini_batch: MiniBatch,
    meter: Meter,
    /// From the gate, in this turn.
    rows_taken: usize,
    /// When its last turn ended, if it had more to do then.
    backlogged_since: Option<Timestamp>,
    /// The bytes of each of the latest rows.
    weight: usize,
    has_begun: bool,
    last_barrier: u64,
    finish_line: Arc<FinishLine>,
    phase: Phase,
    controls: Arc<Controls>,
    restored: Option<Arc<RestoredStep>>,
    outline: StoredStep,
    /// This worker's index, and how many there are.
    worker: (usize, usize),
    snapshots_state: bool,
    held_millis: Counter,
    clock: Arc<dyn flow_core::Clock>,
    /// It stands still while a slot drains, so that no timer keeps rows flowing.
    wall_clock: Timestamp,
}

/// How near the task is to the end of its input. It only moves down this list.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    /// Its input has ended and its timers have fired. It waits for the step's other workers.
    AtFinishLine,
    /// The computation's `finish` has run.
    Finished,
}

/// Timers come before rows, so the task looks for due ones after anything that could have made one due.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Timers {
    NoneDue,
    MayBeDue,
}

enum Deferred {
    Marks,
    Barrier(Barrier),
}

impl<C: Computation> Task for ComputationTask<C> {
    fn name(&self) -> &str {
        &self.name
    }

    fn open(&mut self, _: Timestamp) -> Result<()> {
        self.late.count.set(self.restored.as_ref().map_or(0, |restored| restored.late_rows(self.worker)));
        if let Some(restored) = self.restored.take() {
            let mismatch = |state: usize, key: &_, error| {
                restored.mismatch(&self.driver.declared().states[state], key, error)
            };
            self.state.restore(&restored.pieces, &restored.amendments, &mismatch)?;
            for (name, list) in self.driver.worker_states() {
                for bytes in restored.worker_state(name, self.worker) {
                    list.append(bytes).map_err(|error| Error::new(ErrorKind::Invalid, error))?;
                }
            }
            // Without a key, workers differ in their watermarks, and hear them again from their inputs.
            self.driver.raise_watermark(if self.keyed { restored.watermark() } else { Timestamp::MIN });
            self.phase = if restored.has_finished() { Phase::Finished } else { Phase::Running };
        }
        self.replication
            .iter()
            .for_each(|replication| replication.raise_watermark(self.driver.last_watermark()));
        self.wall_clock = self.clock.now();
        self.driver.set_clock(self.wall_clock);
        self.driver.open(&mut self.state)
    }

    fn answer(&mut self) {
        // A key that is read comes into the cache, which the task's next turn tidies.
        self.mailbox.answer_all(|key| Answer::of(key, &mut self.driver, &mut self.state));
    }

    fn step(&mut self, now: Timestamp) -> Result<Timestamp> {
        if !self.controls.is_draining() {
            self.wall_clock = self.clock.now();
        }
        let wall_clock = self.wall_clock;
        self.driver.set_clock(wall_clock);
        self.publisher.publish(&self.name, now, || {
            let reading = ComputationReading {
                needs_event_time: self.driver.declared().needs_event_time,
                waits_for: self.driver.declared().waits_for.clone(),
                drops_late_rows: self.drops_late_rows,
                rules: self.driver.rules(&mut self.state).map(Arc::from),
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
        if !std::mem::replace(&mut self.has_begun, true) {
            self.take_marks();
        }
        let may_finish = self.phase == Phase::AtFinishLine && self.finish_line.may_finish(self.last_barrier);
        if may_finish || self.next_clock_timer() <= wall_clock {
            self.timers = Timers::MayBeDue;
        }
        self.mini_batch.set_clock(now);
        self.driver.allow_flushing_later(self.mini_batch.add(0));
        let has_worked = self.take_turn()?;
        if !self.keyed {
            self.driver.check_keyless("a step without `key_by`")?;
        }
        if let Some(name) = self.source_without_time.take_if(|_| self.driver.awaits_watermark()) {
            return Err(GraphError::NeverDue { what: "timer".to_owned(), name }.into());
        }
        self.state.tidy()?;
        if self.outputs.sent().is_none() && !self.outputs.frozen {
            // Receivers read nothing until each sender has sent something. Timers that were due at the start may fill
            // one queue before there is a real watermark, and two such tasks would wait for each other for ever.
            self.outputs.mark(Mark::START)?;
        }
        self.outputs.flush(now)?;
        Ok(match has_worked {
            false if !self.outputs.has_room() => Timestamp::MAX,
            false if self.timers == Timers::NoneDue => {
                let next_flush =
                    if self.driver.unflushed().len() > 0 { self.mini_batch.ends() } else { Timestamp::MAX };
                match self.next_clock_timer() {
                    Timestamp::MAX => next_flush,
                    due => next_flush.min(now + (due - wall_clock)),
                }
            }
            _ => now,
        })
    }
}

impl<C: Computation> ComputationTask<C> {
    /// Works for a bounded number of rows and a bounded time, and says whether there was anything to do.
    fn take_turn(&mut self) -> Result<bool> {
        self.driver.limit_outputs(self.outputs.credit().min(BATCH_BYTES / self.weight.max(1)));
        let began = self.clock.monotonic();
        let (mut left, mut unclocked, mut has_more) = (ROWS_PER_STEP, 0, true);
        while left > 0 && self.outputs.has_room() {
            let Some(done) = self.work(left)? else {
                has_more = false;
                break;
            };
            (left, unclocked) = (left.saturating_sub(done.max(16)), unclocked + done);
            self.send_output()?;
            self.state.tidy()?;
            if unclocked >= 32
                && std::mem::take(&mut unclocked) > 0
                && (self.controls.is_asked(self.worker.0) || self.clock.monotonic() >= began + LONGEST_TURN)
            {
                break;
            }
        }
        if left < ROWS_PER_STEP || self.backlogged_since.is_some() {
            // Waiting for room, or for the worker's other tasks, holds the queued rows up just as work does.
            let ended = self.clock.monotonic();
            self.meter
                .add(std::mem::take(&mut self.rows_taken), ended - self.backlogged_since.unwrap_or(began));
            self.backlogged_since = has_more.then_some(ended);
            let is_batched = self.driver.may_take_whole_batches() && self.last_input.is_some();
            self.gate.grant(self.meter.rows_per_moment(), if is_batched { WHOLE_BATCH } else { 0 });
        }
        Ok(left < ROWS_PER_STEP)
    }

    /// Does the next thing, if there is one, and says how many rows it was worth.
    fn work(&mut self, at_most: usize) -> Result<Option<usize>> {
        let cannot_wait = matches!(self.after_release, Some(Deferred::Barrier(_)))
            || self.driver.watermark() == Timestamp::MAX;
        if self.mini_batch.is_due(self.driver.unflushed().len(), cannot_wait) {
            return self.flush_some().map(Some);
        }
        if self.timers == Timers::NoneDue {
            return self.take_input(at_most, false);
        }
        let may_overtake =
            self.burst.may_be_overtaken() && self.controls.barrier_after(self.last_barrier).is_some();
        if may_overtake && let Some(done) = self.take_input(at_most, true)? {
            return Ok(Some(done));
        }
        // Each timer may bring a key into the cache.
        let slice = self.burst.slice.min(self.state.rows_between_tidying());
        if !self.outputs.frozen && !self.driver.fire_due(&mut self.state, slice)? {
            self.burst.goes_on(self.clock.monotonic());
            return Ok(Some(if self.burst.slice == 1 { at_most } else { slice.max(32) }));
        }
        self.burst.end();
        self.timers = Timers::NoneDue;
        self.send_mark().map(|()| Some(0))
    }

    fn flush_some(&mut self) -> Result<usize> {
        let (waiting, slice) =
            (self.driver.unflushed().len(), self.state.rows_between_tidying().min(FLUSH_SLICE));
        self.state.prefetch(self.driver.unflushed().take(slice))?;
        self.driver.flush(&mut self.state, slice)?;
        // The watermark has waited for them.
        self.timers = Timers::MayBeDue;
        Ok(waiting - self.driver.unflushed().len())
    }

    /// With `is_overtaking`, timers of other keys may still be due.
    fn take_input(&mut self, at_most: usize, is_overtaking: bool) -> Result<Option<usize>> {
        if !self.outputs.frozen
            && self.woken.load(Ordering::Relaxed)
            && self.woken.swap(false, Ordering::AcqRel)
        {
            self.timers = Timers::MayBeDue;
            return self.driver.on_wake(&mut self.state).map(|()| Some(256));
        }
        if let Some(reorder) = &mut self.reorder {
            let is_new_slice = reorder.ready.is_empty();
            if reorder.refill() {
                if is_new_slice {
                    self.state.prefetch(reorder.ready.iter().map(|row| &row.key))?;
                }
                let count = reorder.ready.len().min(at_most).min(self.meter.rows_per_moment().max(32));
                let handling = Handling { input: 0, count, weight: self.weight, is_overtaking };
                self.timers = Timers::MayBeDue;
                return handling.run(&mut self.driver, &mut self.state, &mut reorder.ready).map(Some);
            }
        }
        match self.after_release.take() {
            Some(Deferred::Marks) => self.take_marks(),
            Some(Deferred::Barrier(barrier)) => self.pass_barrier(barrier)?,
            None => return self.take_arrival(at_most, is_overtaking),
        }
        Ok(Some(0))
    }

    fn take_arrival(&mut self, at_most: usize, is_overtaking: bool) -> Result<Option<usize>> {
        let (deferred, release_before) = match self.gate.next(self.driver.is_ready() && !self.outputs.frozen)
        {
            None => return Ok(None),
            Some(Arrival::Rows { input, rows, count, weight, .. })
                if let Some(reorder) = &mut self.reorder =>
            {
                self.entered[input].add(count);
                reorder.hold(rows.drain(..count), weight, self.driver.watermark());
                return self.took(count, weight).map(|()| Some(count / 8));
            }
            Some(Arrival::Rows { input, rows, count, untouched, weight }) => {
                if untouched {
                    self.state.prefetch(rows.iter().map(|row| &row.key))?;
                }
                let handling = Handling { input, count: count.min(at_most), weight, is_overtaking };
                let handled = handling.run(&mut self.driver, &mut self.state, rows)?;
                self.entered[input].add(handled);
                self.last_input = Some(input);
                self.timers = Timers::MayBeDue;
                return self.took(handled, weight).map(|()| Some(handled));
            }
            Some(Arrival::Combined(input, combined)) => {
                return self.take_combined(input, &combined, is_overtaking).map(|()| Some(1));
            }
            Some(Arrival::Change(input, change)) => {
                let state = input - self.entered.len();
                return self
                    .driver
                    .on_broadcast(&mut self.state, state, change.time, &change.value)
                    .map(|()| Some(32));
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

    fn take_combined(
        &mut self,
        input: usize,
        combined: &flow_core::Combined,
        is_overtaking: bool,
    ) -> Result<()> {
        if is_overtaking {
            self.driver.fire_due_of(&mut self.state, &combined.key)?;
        }
        let count = combined.messages as usize;
        self.entered[input].add(count);
        self.rows_taken += 1;
        if self.driver.on_combined(&mut self.state, combined)? {
            return Ok(());
        }
        let late = LateBatch { count, earliest_dropped: Some(combined.time) };
        self.late.add(late, Some(input), self.driver.watermark(), self.clock.monotonic())
    }

    fn took(&mut self, rows: usize, weight: usize) -> Result<()> {
        self.rows_taken += rows;
        self.driver.allow_flushing_later(self.mini_batch.add(rows));
        if std::mem::replace(&mut self.weight, weight).max(weight) > HEAVY_ROW {
            self.outputs.weight(if weight > HEAVY_ROW { weight } else { 0 })?;
        }
        Ok(())
    }

    /// By the wall clock.
    fn next_clock_timer(&self) -> Timestamp {
        self.state
            .next_wake_up(TimeDomain::WallClock)
            .filter(|_| !self.outputs.frozen)
            .unwrap_or(Timestamp::MAX)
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
                self.late.add(late, self.last_input, self.driver.watermark(), self.clock.monotonic())?;
            }
        }
        Ok(())
    }
}
