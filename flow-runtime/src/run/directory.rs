//! Deals a source's partitions to workers, at the start and as new ones appear.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use flow_core::engine::Locking;
use flow_core::{Span, Timestamp};

use crate::stored::StoredPartition;

/// Gives the position at which a new partition starts, unless that is its beginning.
type StartOf<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

pub(crate) struct Directory {
    entries: Mutex<Entries>,
    /// Rises with each listing that differs from the last, so that tasks need not lock to find out.
    version: AtomicU64,
    in_reach: Mutex<InReach>,
}

/// A stretch of the monotonic clock in which every listing of a source has come in time.
pub(crate) type InReach = Option<RangeInclusive<Timestamp>>;

#[derive(Default)]
struct Entries {
    /// Each with its worker.
    known: BTreeMap<String, usize>,
    /// By worker: those that have changed, and that it has not been told of.
    stirred: BTreeMap<usize, BTreeSet<String>>,
    listed: BTreeSet<String>,
    /// Dealt, and not yet picked up.
    hands: Vec<Vec<StoredPartition>>,
    dealt: usize,
}

impl Directory {
    /// A stored partition that is no longer listed is dealt all the same: its source knows whether that is a loss.
    pub(crate) fn new(
        workers: usize,
        stored: Vec<StoredPartition>,
        listed: Vec<String>,
        start_of: StartOf<'_>,
    ) -> Self {
        let mut all: BTreeMap<_, _> =
            listed.iter().map(|name| (name.clone(), StoredPartition::unread(name, start_of(name)))).collect();
        all.extend(stored.into_iter().map(|partition| (partition.name.clone(), partition)));
        let mut entries = Entries {
            hands: vec![Vec::new(); workers],
            listed: listed.into_iter().collect(),
            ..Entries::default()
        };
        let (finished, unfinished): (Vec<_>, Vec<_>) =
            all.into_values().partition(|partition| partition.finished);
        unfinished.into_iter().chain(finished).for_each(|partition| entries.deal(partition));
        Self { entries: Mutex::new(entries), version: AtomicU64::new(1), in_reach: Mutex::default() }
    }

    /// Takes a new listing, and the names of the partitions that it has found changed.
    pub(crate) fn update(&self, listed: Vec<String>, stirred: Vec<String>, start_of: StartOf<'_>) {
        let (mut entries, listed) = (self.lock(), listed.into_iter().collect::<BTreeSet<_>>());
        let new: Vec<_> = listed
            .iter()
            .filter(|name| !entries.known.contains_key(*name))
            .map(|name| StoredPartition::unread(name, start_of(name)))
            .collect();
        for name in stirred {
            if let Some(&worker) = entries.known.get(&name) {
                entries.stirred.entry(worker).or_default().insert(name);
            }
        }
        if listed != entries.listed || !new.is_empty() || !entries.stirred.is_empty() {
            new.into_iter().for_each(|partition| entries.deal(partition));
            entries.listed = listed;
            self.version.fetch_add(1, Ordering::Release);
        }
    }

    /// Call it after the update from a listing that `began` then. A longer gap than `usual` starts a new stretch.
    pub(crate) fn was_listed(&self, began: Timestamp, usual: Span) {
        let mut in_reach = self.in_reach.locked();
        let unbroken = in_reach.take().filter(|before| began <= *before.end() + usual);
        *in_reach = Some(unbroken.map_or(began, |before| *before.start())..=began);
    }

    pub(crate) fn in_reach(&self) -> InReach {
        self.in_reach.locked().clone()
    }

    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub(crate) fn pick_up(&self, worker: usize) -> Vec<StoredPartition> {
        std::mem::take(&mut self.lock().hands[worker])
    }

    pub(crate) fn take_stirred(&self, worker: usize) -> BTreeSet<String> {
        self.lock().stirred.remove(&worker).unwrap_or_default()
    }

    pub(crate) fn len(&self) -> usize {
        self.lock().listed.len()
    }

    /// Drops the finished partitions that are gone, so that their names can come again as new ones.
    pub(crate) fn forget_unlisted(&self, finished: &mut Vec<StoredPartition>) {
        let Entries { known, listed, .. } = &mut *self.lock();
        finished
            .retain(|partition| listed.contains(&partition.name) || known.remove(&partition.name).is_none());
    }

    pub(crate) fn forget(&self, name: &str) {
        self.lock().known.remove(name);
    }

    /// Whether any partition has yet to be read to its end. Ask before the workers start.
    pub(crate) fn has_unfinished(&self) -> bool {
        self.lock().hands.iter().flatten().any(|partition| !partition.finished)
    }

    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.entries.locked()
    }
}

impl Entries {
    fn deal(&mut self, partition: StoredPartition) {
        let worker = self.dealt % self.hands.len();
        self.known.insert(partition.name.clone(), worker);
        self.hands[worker].push(partition);
        self.dealt += 1;
    }
}
