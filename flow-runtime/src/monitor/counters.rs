//! What a job has counted since it started.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use flow_core::engine::Locking;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Counted {
    Read,
    /// Rows that came to a computation from other steps.
    Entered,
    /// Rows on the main output of the stage of this number.
    Emitted(usize),
    Written,
    Late,
    Bad,
    Dropped,
    BlockedMillis,
    Checkpoints,
    CheckpointFailures,
    CommitFailures,
    UploadedBytes,
    Rebalances,
    SlotStarts,
    /// The longest snapshot since this was last taken.
    HeldMillis,
}

/// Touched once a batch, not once a row.
#[derive(Clone, Default)]
pub(crate) struct Counter(Arc<AtomicU64>);

impl Counter {
    pub(crate) fn add(&self, count: usize) {
        if count > 0 {
            self.0.fetch_add(count as u64, Relaxed);
        }
    }

    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub(crate) fn value(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(crate) fn raise_to(&self, value: u64) {
        self.0.fetch_max(value, Relaxed);
    }

    pub(crate) fn take(&self) -> u64 {
        self.0.swap(0, Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Counters(Mutex<BTreeMap<(Counted, String), Shares>>);

/// The parts of one count, by worker or slot. Most counts have only one.
type Shares = BTreeMap<usize, Counter>;

fn total(shares: &Shares) -> u64 {
    shares.values().map(Counter::value).sum()
}

impl Counters {
    pub(crate) fn get(&self, counted: Counted, step: &str) -> Counter {
        self.share(counted, step, 0)
    }

    /// The part of a count that one worker or slot stores in its checkpoints, and sets again when it starts.
    pub(crate) fn share(&self, counted: Counted, step: &str, subtask: usize) -> Counter {
        self.0.locked().entry((counted, step.to_owned())).or_default().entry(subtask).or_default().clone()
    }

    /// A counter that nobody reads, unless `is_counted`.
    pub(crate) fn get_if(&self, is_counted: bool, counted: Counted, step: &str) -> Counter {
        if is_counted { self.get(counted, step) } else { Counter::default() }
    }

    pub(super) fn value(&self, counted: Counted, step: &str) -> u64 {
        self.0.locked().get(&(counted, step.to_owned())).map_or(0, total)
    }

    pub(crate) fn values(&self) -> BTreeMap<(Counted, String), u64> {
        let counters = self.0.locked();
        counters.iter().map(|(name, shares)| (name.clone(), total(shares))).collect()
    }
}
