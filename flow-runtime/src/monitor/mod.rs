//! What a running job shows of itself.
//!
//! Workers never wait for an observer. They add to counters once a batch and, once somebody is watching,
//! leave a reading a few times a second. A status is put together from those when asked for.

mod counters;
mod metrics;
mod readings;
#[doc(hidden)]
mod status;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub(crate) use counters::{Counted, Counter, Counters};
use flow_core::engine::Locking;
use flow_core::{Clock, Error, ErrorKind, Result, Span, SystemClock};
use flow_state::MemoryBudget;
use readings::Readings;
pub(crate) use readings::{
    ComputationReading, PartitionReading, Publisher, RunReading, Shelf, TaskReading, Work,
};
pub use status::{CheckpointStatus, PartitionStatus, Phase, Status, StepStatus};

use crate::graph::Graph;
use crate::topology::Topology;
use crate::{CheckpointStats, RunOptions};

const RECENT_CHECKPOINTS: usize = 100;

#[derive(Debug, thiserror::Error)]
enum Unhealthy {
    #[error("the job has ended")]
    Ended,
    #[error(
        "no checkpoint has become durable for {age}: a step is stuck, or the checkpoints' storage is out of reach"
    )]
    NoCheckpoint { age: Span },
}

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
    has_ended: AtomicBool,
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

    /// Fails once the job has ended, or has gone for longer without a durable checkpoint than its interval and its
    /// time limit together. A job that is still restoring its state is healthy.
    pub fn health(&self) -> Result<()> {
        let oldest = self.0.runs.all().iter().map(|run| run.checkpointed_at).min();
        let fault = match oldest.map(|time| SystemClock.now() - time) {
            _ if self.0.has_ended.load(Relaxed) => Unhealthy::Ended,
            Some(age) if age > self.0.patience => Unhealthy::NoCheckpoint { age },
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Unavailable, fault))
    }

    #[doc(hidden)]
    pub fn status(&self) -> Status {
        Status::of(&self.0, SystemClock.now(), true)
    }

    /// It leaves partitions out, and so touches no file.
    #[doc(hidden)]
    pub fn quick_status(&self) -> Status {
        Status::of(&self.0, SystemClock.now(), false)
    }

    pub(crate) fn new(graph: &Graph, options: &RunOptions) -> Self {
        Self(Arc::new(Shared {
            pipeline: graph.name.clone(),
            topology: graph.topology.clone(),
            budget: options.memory.clone(),
            patience: options.interval + options.time_limit,
            counters: Arc::default(),
            is_watched: Arc::default(),
            has_ended: AtomicBool::new(false),
            tasks: Readings::default(),
            runs: Readings::default(),
            recent: Mutex::default(),
        }))
    }

    pub(crate) fn watched(&self) -> Self {
        self.0.is_watched.store(true, Relaxed);
        self.clone()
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
