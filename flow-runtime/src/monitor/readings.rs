//! What tasks and coordinators last said of themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use flow_core::engine::Locking;
use flow_core::{RuleStatus, Source, Span, Timestamp};

use crate::mark::Mark;

const PUBLISH_EVERY: Span = Span::millis(250);

/// Where its owner leaves a reading.
pub(crate) type ReadingCell<T> = Arc<Mutex<Option<T>>>;

/// A reading goes when its owner does, as when a slot moves to another process.
pub(super) struct Readings<T>(Mutex<Vec<Weak<Mutex<Option<T>>>>>);

impl<T> Default for Readings<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Readings<T> {
    pub(super) fn add(&self, first: Option<T>) -> ReadingCell<T> {
        let (reading, mut all) = (Arc::new(Mutex::new(first)), self.0.locked());
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&reading));
        reading
    }

    pub(super) fn all(&self) -> Vec<T> {
        self.0.locked().iter().filter_map(|reading| reading.upgrade()?.locked().clone()).collect()
    }
}

#[derive(Clone, Default)]
pub(crate) struct RunReading {
    pub(crate) workers: usize,
    pub(crate) slot: Option<u16>,
    /// The slots that its sources wait for.
    pub(crate) slow_slots: Vec<u16>,
    /// When the last checkpoint became durable or, before that, when the workers started.
    pub(crate) checkpointed_at: Timestamp,
    /// The size of each step's state in that checkpoint.
    pub(crate) stored_bytes: BTreeMap<String, u64>,
    pub(crate) pending_commits: BTreeMap<String, u64>,
    /// Those that had output at the last checkpoint which they were not ready to commit.
    pub(crate) sinks_with_open_work: BTreeSet<String>,
    /// By sink: how many in a row.
    pub(crate) failed_commits: BTreeMap<String, u32>,
    /// Since when the oldest output that is not committed has been the oldest, and its checkpoint.
    pub(crate) waits_for_commit_since: Option<Timestamp>,
    pub(crate) oldest_pending: Option<u64>,
    pub(crate) sources_are_paused: bool,
    /// Why the last attempt failed: under a sink's name its commit, and under none the checkpoint.
    pub(crate) troubles: BTreeMap<Option<String>, String>,
}

#[derive(Clone)]
pub(crate) struct TaskReading {
    pub(crate) step: String,
    pub(crate) at: Timestamp,
    /// That of a source's output, and of a computation's input.
    pub(crate) mark: Mark,
    pub(crate) work: Work,
}

/// How a source's watermark follows its event time.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct SourceTime {
    /// How far out of order its records may be, if that is stated.
    pub out_of_order: Option<Span>,
    /// After how long a quiet partition is not waited for. It is zero for a source that only feeds broadcast states.
    pub idle_after: Option<Span>,
    /// Whether event time goes on by the clock while all its partitions are idle and caught up.
    pub advances_when_idle: bool,
}

type LagOf = Arc<dyn Fn(&PartitionReading) -> Option<flow_core::Lag> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Work {
    Source { time: Option<SourceTime>, is_bounded: bool, unfinished: Arc<[PartitionReading]>, lag_of: LagOf },
    Computation(ComputationReading),
}

impl Work {
    pub(crate) fn of_source(
        source: &Arc<impl Source>,
        time: Option<SourceTime>,
        unfinished: Vec<PartitionReading>,
    ) -> Self {
        // Weak, so that a source is not dropped on an observer's thread for having been looked at.
        let (is_bounded, source) = (source.is_bounded(), Arc::downgrade(source));
        let lag_of = move |partition: &PartitionReading| {
            source.upgrade()?.lag(&partition.name, partition.position.as_deref())
        };
        Self::Source { time, is_bounded, unfinished: unfinished.into(), lag_of: Arc::new(lag_of) }
    }
}

#[derive(Clone)]
pub(crate) struct ComputationReading {
    pub(crate) needs_event_time: bool,
    pub(crate) waits_for: Option<String>,
    pub(crate) drops_late_rows: bool,
    pub(crate) rules: Option<Arc<[RuleStatus]>>,
    pub(crate) keys: u64,
    pub(crate) cached_bytes: usize,
    pub(crate) next_timer: Option<Timestamp>,
}

pub(crate) struct PartitionReading {
    pub(crate) name: String,
    pub(crate) position: Option<Vec<u8>>,
    pub(crate) mark: Mark,
    /// Unless it has more to read: since when it has had no row.
    pub(crate) quiet_since: Option<Timestamp>,
    pub(crate) in_doubt_since: Option<Timestamp>,
}

/// A task's end of its reading.
pub(crate) struct Publisher {
    reading: ReadingCell<TaskReading>,
    is_watched: Arc<AtomicBool>,
    due: Timestamp,
}

impl Publisher {
    pub(super) fn new(reading: ReadingCell<TaskReading>, is_watched: Arc<AtomicBool>) -> Self {
        Self { reading, is_watched, due: Timestamp::MIN }
    }

    /// Calls `read` if it is time for a new reading.
    pub(crate) fn publish(&mut self, step: &str, now: Timestamp, read: impl FnOnce() -> (Mark, Work)) {
        if now < self.due || !self.is_watched.load(Relaxed) {
            return;
        }
        let (mark, work) = read();
        // Listing very many partitions must stay a small share of the worker's time.
        let partitions =
            if let Work::Source { unfinished, .. } = &work { unfinished.len() as i64 } else { 0 };
        self.due = now + PUBLISH_EVERY.max(Span::millis((partitions / 50).min(5000)));
        *self.reading.locked() = Some(TaskReading { step: step.to_owned(), at: now, mark, work });
    }
}
