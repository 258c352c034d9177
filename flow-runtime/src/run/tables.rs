//! Holds a job's streams back until its tables are loaded.
//!
//! That a table has been read does not mean that its rows have arrived, since they may still be in a queue. A barrier that
//! follows them settles it: no step sees what comes after a barrier before all that came before it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

pub(crate) struct Tables {
    /// How many tasks of tables have yet to catch up.
    loading: AtomicUsize,
    first_barrier_after: AtomicU64,
}

impl Tables {
    pub(crate) fn new(tasks: usize) -> Self {
        Self { loading: AtomicUsize::new(tasks), first_barrier_after: AtomicU64::new(u64::MAX) }
    }

    /// Says whether this was the last task. `next_barrier` names one that has not been started yet.
    pub(crate) fn one_has_caught_up(&self, next_barrier: impl FnOnce() -> u64) -> bool {
        let is_last = self.loading.fetch_sub(1, SeqCst) == 1;
        if is_last {
            self.first_barrier_after.store(next_barrier(), SeqCst);
        }
        is_last
    }

    pub(crate) fn are_loaded_by(&self, barrier: u64) -> bool {
        barrier >= self.first_barrier_after.load(SeqCst)
    }
}
