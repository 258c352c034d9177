//! A worker: its share of every step, advanced by a call that never waits for another worker.

use std::sync::Arc;

use flow_core::engine::catch_panic;
use flow_core::{Result, Span, Timestamp};

use crate::controls::Controls;

/// Even an idle worker turns this often, for sinks that go by age and caches that others need room from.
const LONGEST_REST: Span = Span::millis(100);

/// For so long after a live read, the worker offers its core between tasks. Each read passes through several threads, and
/// while workers keep all cores busy, each of those would wait for the end of a time slice.
const GIVES_WAY_FOR: Span = Span::seconds(1);

pub struct Worker {
    pub(crate) index: usize,
    /// Each after those that it reads.
    pub(crate) tasks: Vec<Box<dyn Task>>,
    pub(crate) controls: Arc<Controls>,
    pub(crate) gives_way_until: Timestamp,
}

impl Worker {
    pub(crate) fn open(&mut self, now: Timestamp) -> Result<()> {
        self.tasks
            .iter_mut()
            .try_for_each(|task| catch_panic(|| task.open(now)).map_err(|e| e.in_step(task.name())))
    }

    /// For a host without threads: whether it has been woken since this was last asked.
    pub fn take_wake_up(&self) -> bool {
        self.controls.take_wake_up(self.index)
    }

    /// Gives each task a bounded turn. Returns when to call again unless woken sooner, or none once the job is over.
    /// Both times are the monotonic clock's.
    pub fn step(&mut self, now: Timestamp) -> Option<Timestamp> {
        self.controls.heartbeat(self.index).beat(now);
        let mut next = now + LONGEST_REST;
        for index in 0..self.tasks.len() {
            if self.controls.is_shut_down() {
                return None;
            }
            if self.controls.take_asked(self.index) {
                self.tasks.iter_mut().for_each(|task| task.answer());
                self.gives_way_until = now + GIVES_WAY_FOR;
            }
            if now < self.gives_way_until {
                std::thread::yield_now();
            }
            let task = &mut self.tasks[index];
            match catch_panic(|| task.step(now)) {
                Ok(again) => next = next.min(again),
                Err(error) => {
                    self.controls.fail(error.in_step(task.name()));
                    return None;
                }
            }
        }
        Some(next)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.controls.heartbeat(self.index).beat(Timestamp::MAX);
    }
}

pub(crate) trait Task: Send {
    fn name(&self) -> &str;
    /// Restores state. All tasks have opened before any reads a row.
    fn open(&mut self, now: Timestamp) -> Result<()>;
    /// Does a bounded amount of work without waiting, and says when there will be more if nothing wakes the worker.
    /// Times are the monotonic clock's.
    fn step(&mut self, now: Timestamp) -> Result<Timestamp>;

    /// Answers the live reads that wait for it.
    fn answer(&mut self) {}
}
