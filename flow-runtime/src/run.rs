//! What the tasks of one run are made from.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use flow_core::SinkContext;

use crate::graph::Graph;
use crate::job::{Controls, Restored};
use crate::monitor::Counters;
use crate::slots::Seat;
use crate::task::{Board, Directory, FinishLine};

/// What all workers of one run share.
pub(crate) struct Run {
    pub(crate) graph: Arc<Graph>,
    pub(crate) controls: Arc<Controls>,
    pub(crate) clock: Arc<dyn flow_core::Clock>,
    pub(crate) workers: usize,
    pub(crate) key_groups: u16,
    pub(crate) job_id: String,
    pub(crate) claim: u64,
    pub(crate) resumed_from: u64,
    /// Off for a job that cannot be resumed anyway.
    pub(crate) snapshots_state: bool,
    pub(crate) fetch_rows: usize,
    /// For simulations: barriers overtake any timers.
    pub(crate) is_impatient: bool,
    /// By computation.
    pub(crate) finish_lines: BTreeMap<String, Arc<FinishLine>>,
    pub(crate) resources: flow_state::engine::Resources,
    pub(crate) directories: Vec<Arc<Directory>>,
    pub(crate) board: Arc<Board>,
    pub(crate) counters: Arc<Counters>,
    /// If it is the run of one slot.
    pub(crate) seat: Option<Arc<Seat>>,
}

impl Run {
    pub(crate) fn groups_of(&self, worker: usize) -> Range<u16> {
        let first = |worker: usize| (worker * usize::from(self.key_groups)).div_ceil(self.workers) as u16;
        first(worker)..first(worker + 1)
    }

    /// A worker's place among all of the job's, and how many there are.
    pub(crate) fn subtask(&self, worker: usize) -> (usize, usize) {
        self.seat
            .as_ref()
            .map_or((worker, self.workers), |seat| (seat.slot.index().into(), seat.slot.count().into()))
    }

    pub(crate) fn sink_context(&self, sink: &str, worker: usize) -> SinkContext {
        flow_core::engine::sink_context(&self.job_id, sink, self.claim, self.resumed_from, worker)
    }
}

/// Makes the tasks of one worker.
pub(crate) struct Wiring<'a> {
    pub(crate) run: &'a Run,
    pub(crate) restored: &'a Restored,
    pub(crate) worker: usize,
    /// The queues of each edge, made by whichever end asks first.
    pub(crate) edges: &'a mut BTreeMap<usize, Arc<dyn Any + Send + Sync>>,
}
