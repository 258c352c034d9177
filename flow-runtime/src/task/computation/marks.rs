//! How watermarks and barriers pass through a computation's task.

use flow_checkpoint::engine::PendingPiece;
use flow_core::engine::Backend;
use flow_core::{Computation, Result, TimeDomain, Timestamp};
use flow_state::engine::StoredBroadcast;

use super::{ComputationTask, Phase, Timers};
use crate::live::Answer;
use crate::mark::{Barrier, Mark};
use crate::task::event_time::EventTime;

impl<C: Computation> ComputationTask<C> {
    pub(super) fn take_marks(&mut self) {
        let (watermark, event_time) = (self.gate.mark().watermark, self.gate.event_time());
        let by_silence = event_time.and_then(EventTime::by_silence).unwrap_or(Timestamp::MIN);
        for input in 0..self.entered.len() {
            self.driver.raise_input_watermark(input, self.gate.mark_of(input).watermark.max(by_silence));
        }
        if let Some((replication, event_time)) = self.replication.as_ref().zip(event_time) {
            // A broadcast may have held back the last real watermark until the end of input, and timers must see it.
            self.driver.raise_watermark(event_time.stood().min(watermark));
            replication.raise_watermark(self.driver.last_watermark());
        }
        self.driver.raise_watermark(watermark);
        self.timers = Timers::MayBeDue;
    }

    /// Call this only when no timer is due.
    pub(super) fn send_mark(&mut self) -> Result<()> {
        if self.outputs.frozen {
            return Ok(());
        }
        let mut watermark = self.driver.output_watermark(&self.state);
        if watermark == Timestamp::MAX && self.phase != Phase::Finished {
            if self.keyed
                && std::mem::replace(&mut self.phase, Phase::AtFinishLine) == Phase::Running
                && self.finish_line.arrive(self.worker.1)
            {
                self.controls.wake_all();
            }
            if self.keyed && !self.finish_line.may_finish(self.last_barrier) {
                return Ok(());
            }
            self.phase = Phase::Finished;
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
        let is_idle = self.gate.mark().idle && !is_holding && watermark != Timestamp::MAX;
        self.outputs.mark(if is_idle {
            Mark { watermark, ..self.gate.mark() }
        } else {
            Mark::active(watermark)
        })
    }

    pub(super) fn pass_barrier(&mut self, barrier: Barrier) -> Result<()> {
        if self.finish_line.comes_before(barrier.checkpoint) && self.phase != Phase::Finished {
            self.send_mark()?;
        }
        debug_assert_eq!(barrier.checkpoint, self.last_barrier + 1, "every barrier passes, in order");
        self.last_barrier = barrier.checkpoint;
        // A step that has yet to finish hears of the end again after a restore, and needs the last real watermark then.
        let is_ending =
            self.keyed && self.phase != Phase::Finished && self.driver.watermark() == Timestamp::MAX;
        let watermark = if is_ending { self.driver.last_watermark() } else { self.driver.watermark() };
        if let Some(replication) = &self.replication {
            let settled = replication.settle(self.worker, self.driver.settled_time());
            self.driver.broadcasts().for_each(|(_, replica)| replica.forget_before(settled));
        }
        self.outputs.barrier(barrier, || {
            if !self.snapshots_state {
                return Ok(None);
            }
            let started = self.clock.monotonic();
            // Encoding many keys takes far longer than a live read should.
            let files = Some(self.state.snapshot_pausing(&mut |state| {
                self.mailbox.answer_all(|key| Answer::of(key, &mut self.driver, state));
            })?);
            let mut stored = self.outline.clone();
            stored.watermark = watermark.as_millis();
            stored.finished = self.phase == Phase::Finished;
            stored.keys = self.state.key_count();
            stored.late_rows = self.late.count.value();
            if self.worker.0 == 0 {
                stored.broadcasts = StoredBroadcast::all_of(&mut self.driver)?;
            }
            for (name, list) in self.driver.worker_states() {
                stored.worker_states.extend(
                    Some(list.encode()?)
                        .filter(|bytes| !bytes.is_empty())
                        .map(|bytes| (name.to_owned(), bytes)),
                );
            }
            self.held_millis.raise_to((self.clock.monotonic() - started).as_millis().max(0) as u64);
            Ok(Some(PendingPiece { piece: stored.into_piece(&self.name, self.worker.0), files }))
        })
    }
}
