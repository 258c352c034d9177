//! What a running job shows of itself.
//!
//! Workers never wait for an observer. They add to counters once a batch and, once somebody is watching,
//! leave a reading a few times a second. A status is put together from those when asked for.

mod counters;
mod health;
mod metrics;
mod readings;
#[doc(hidden)]
mod status;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

pub(crate) use counters::{Counted, Counter, Counters};
use flow_core::Span;
use flow_core::engine::Locking;
use flow_state::MemoryBudget;
pub(crate) use health::Pulse;
use readings::Readings;
pub(crate) use readings::{
    ComputationReading, PartitionReading, Publisher, RunReading, Shelf, TaskReading, Work,
};
pub use status::{CheckpointStatus, PartitionStatus, Phase, Status, StepStatus};

use crate::graph::Graph;
use crate::topology::Topology;
use crate::{CheckpointStats, RunOptions};

const RECENT_CHECKPOINTS: usize = 100;

/// The metrics and the health of a job, from [`RunningJob::monitor`](crate::RunningJob::monitor). Clones are the same
/// monitor. Its calls may look at the sizes of a source's files, but never wait for the job or a network.
#[derive(Clone)]
pub struct Monitor(Arc<Shared>);

flow_core::debug_by_name!(for Monitor);

struct Shared {
    pipeline: String,
    topology: Topology,
    budget: MemoryBudget,
    /// The longest that a healthy job goes without a durable checkpoint.
    patience: Span,
    counters: Arc<Counters>,
    is_watched: Arc<AtomicBool>,
    has_started: AtomicBool,
    has_ended: AtomicBool,
    pulses: Mutex<Vec<Weak<Pulse>>>,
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

    #[doc(hidden)]
    pub fn status(&self) -> Status {
        Status::of(&self.0, true)
    }

    /// It leaves partitions out, and so touches no file.
    #[doc(hidden)]
    pub fn quick_status(&self) -> Status {
        Status::of(&self.0, false)
    }

    pub(crate) fn new(graph: &Graph, options: &RunOptions) -> Self {
        Self(Arc::new(Shared {
            pipeline: graph.name.clone(),
            topology: graph.topology.clone(),
            budget: options.memory.clone(),
            patience: options.interval + options.time_limit,
            counters: Arc::default(),
            is_watched: Arc::default(),
            has_started: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
            pulses: Mutex::default(),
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

    pub(crate) fn add_worker(&self) -> Arc<Pulse> {
        let (pulse, mut all) = (Arc::new(Pulse::new()), self.0.pulses.locked());
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&pulse));
        pulse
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

    pub(crate) fn add_run(&self, reading: Option<RunReading>) -> Shelf<RunReading> {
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
