//! What a running job shows of itself.
//!
//! Workers never wait for an observer. They add to counters once a batch and, once somebody is watching,
//! leave a reading a few times a second. A status is put together from those when asked for.

mod counters;
mod health;
mod merging;
mod metrics;
mod readings;
mod status;

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use flow_core::Span;
use flow_core::engine::Locking;
use flow_state::MemoryBudget;

use crate::options::RunOptions;
use crate::topology::Topology;
use readings::Readings;

pub(crate) use counters::{Counted, Counter, Counters};
pub(crate) use health::Heartbeat;
pub use readings::SourceTime;
pub(crate) use readings::{
    ComputationReading, PartitionReading, Publisher, ReadingCell, RunReading, TaskReading, Work,
};
pub use status::{CheckpointStats, CheckpointStatus, PartitionStatus, Phase, Status, StepStatus};

const RECENT_CHECKPOINTS: usize = 100;

/// The metrics and the health of a job, from [`RunningJob::monitor`](crate::RunningJob::monitor). Clones are the same
/// monitor. Its calls may look at the sizes of a source's files, but never wait for the job or a network.
#[derive(Clone)]
pub struct Monitor(Arc<MonitorState>);

flow_core::debug_by_name!(for Monitor);

struct MonitorState {
    pipeline: String,
    topology: Topology,
    budget: MemoryBudget,
    /// The longest that a healthy job goes without a durable checkpoint.
    patience: Span,
    interval: Span,
    counters: Arc<Counters>,
    is_watched: Arc<AtomicBool>,
    has_started: AtomicBool,
    is_stopping: AtomicBool,
    has_ended: AtomicBool,
    heartbeats: Mutex<Vec<Weak<Heartbeat>>>,
    tasks: Readings<TaskReading>,
    /// One for the job, or for each slot that this process runs.
    runs: Readings<RunReading>,
    recent: Mutex<VecDeque<CheckpointStats>>,
}

impl Monitor {
    /// The `Content-Type` of [`Self::metrics`].
    pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    /// All metrics, in Prometheus's text format.
    pub fn metrics(&self) -> String {
        metrics::to_text(self.status())
    }

    /// What the metrics and the status page show, as values.
    pub fn status(&self) -> Status {
        Status::of(&self.0, true)
    }

    /// It leaves partitions out, and so touches no file.
    #[doc(hidden)]
    pub fn quick_status(&self) -> Status {
        Status::of(&self.0, false)
    }

    pub(crate) fn new(pipeline: &str, topology: Topology, options: &RunOptions) -> Self {
        Self(Arc::new(MonitorState {
            pipeline: pipeline.to_owned(),
            topology,
            budget: options.memory.clone(),
            patience: options.interval + options.time_limit,
            interval: options.interval,
            counters: Arc::default(),
            is_watched: Arc::default(),
            has_started: AtomicBool::new(false),
            is_stopping: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
            heartbeats: Mutex::default(),
            tasks: Readings::default(),
            runs: Readings::default(),
            recent: Mutex::default(),
        }))
    }

    pub(crate) fn watched(&self) -> Self {
        self.0.is_watched.store(true, Relaxed);
        self.clone()
    }

    pub(crate) fn job_started(&self) {
        self.0.has_started.store(true, Relaxed);
    }

    pub(crate) fn add_worker(&self) -> Arc<Heartbeat> {
        let (heartbeat, mut all) = (Arc::new(Heartbeat::new()), self.0.heartbeats.locked());
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&heartbeat));
        heartbeat
    }

    pub(crate) fn job_is_stopping(&self) {
        self.0.is_stopping.store(true, Relaxed);
    }

    pub(crate) fn job_ended(&self) {
        self.0.has_ended.store(true, Relaxed);
    }

    pub(crate) fn counters(&self) -> &Arc<Counters> {
        &self.0.counters
    }

    pub(crate) fn add_task(&self) -> Publisher {
        Publisher::new(self.0.tasks.add(None), self.0.is_watched.clone())
    }

    pub(crate) fn add_run(&self, reading: Option<RunReading>) -> ReadingCell<RunReading> {
        self.0.runs.add(reading)
    }

    pub(crate) fn add_checkpoint(&self, stats: CheckpointStats) {
        self.0.counters.get(Counted::Checkpoints, "").add(1);
        self.0.counters.get(Counted::UploadedBytes, "").add(stats.uploaded_bytes as usize);
        let mut recent = self.0.recent.locked();
        if recent.len() == RECENT_CHECKPOINTS {
            recent.pop_front();
        }
        recent.push_back(stats);
    }

    pub(crate) fn recent_checkpoints(&self) -> Vec<CheckpointStats> {
        self.0.recent.locked().iter().cloned().collect()
    }
}
