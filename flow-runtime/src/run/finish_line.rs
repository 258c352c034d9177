//! A keyed step's workers all finish between the same two checkpoints.
//!
//! Barriers may pass while the last timers fire, and one worker has more of those than another. A checkpoint in which only
//! some had called `finish` could not be divided among other workers.

use std::sync::Mutex;

use flow_core::engine::Locking;

#[derive(Default)]
pub(crate) struct FinishLine(Mutex<Line>);

#[derive(Default)]
struct Line {
    arrived: usize,
    newest_barrier: u64,
    /// Once all have arrived: the last barrier that comes before their finish.
    after: Option<u64>,
}

impl FinishLine {
    /// One of the `workers` has nothing left to do but finish. Says whether it was the last.
    pub(crate) fn arrive(&self, workers: usize) -> bool {
        let line = &mut *self.0.locked();
        line.arrived += 1;
        line.after = (line.arrived == workers).then_some(line.newest_barrier);
        line.after.is_some()
    }

    pub(crate) fn may_finish(&self, last_barrier: u64) -> bool {
        self.0.locked().after.is_some_and(|after| after <= last_barrier)
    }

    /// A worker is about to pass a barrier. Says whether it must finish first.
    pub(crate) fn comes_before(&self, barrier: u64) -> bool {
        let line = &mut *self.0.locked();
        line.newest_barrier = line.newest_barrier.max(barrier);
        line.after.is_some_and(|after| after < barrier)
    }
}
