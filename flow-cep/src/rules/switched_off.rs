//! The rules that have gone past a limit.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use flow_core::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Overrun {
    pub(super) id: String,
    /// That of the rule's version.
    pub(super) number: u64,
    /// The time of the event that did it.
    pub(super) at: Timestamp,
    pub(super) cause: String,
}

/// All workers of a step share it. Each stores the overruns that it has found, and adds them again when it starts.
#[derive(Default)]
pub(super) struct SwitchedOff {
    by_number: Mutex<BTreeMap<u64, Overrun>>,
    /// Lets a worker see, without the lock, that there is nothing new.
    additions: AtomicUsize,
}

impl SwitchedOff {
    pub(super) fn add(&self, overrun: Overrun) {
        self.all().entry(overrun.number).or_insert(overrun);
        self.additions.fetch_add(1, SeqCst);
    }

    #[inline]
    pub(super) fn additions(&self) -> usize {
        self.additions.load(SeqCst)
    }

    pub(super) fn of(&self, id: &str, number: u64) -> Option<Overrun> {
        self.all().get(&number).filter(|overrun| overrun.id == id).cloned()
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<u64, Overrun>> {
        self.by_number.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
