//! What the workers of one run share, and what each of their tasks is made from.
//!
//! A run lasts from a claim of the job to its end, stop or failure. Nothing here knows the graph, so that the graph's steps
//! can be made from it.

mod directory;
mod finish_line;
mod neighbours;
mod source_watermarks;
mod tables;

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use flow_checkpoint::engine::{LocalCopies, Policy};
use flow_core::engine::{Fleet, SharedJob};
use flow_core::{SinkContext, Slot};

use crate::controls::Controls;
use crate::monitor::{Counters, ReadingCell, RunReading};
use crate::stored::Restored;
pub(crate) use directory::{Directory, InReach};
pub(crate) use finish_line::FinishLine;
pub(crate) use neighbours::{Neighbours, News, PERIODS_AHEAD};
pub(crate) use source_watermarks::SourceWatermarks;
pub(crate) use tables::Tables;

/// What all workers of one run share.
pub(crate) struct RunContext {
    /// How many inputs of computations there are. They share the memory for queues.
    pub(crate) edges: usize,
    /// The numbers of the keyed edges, in order. Between slots, each is a shuffle.
    pub(crate) keyed_edges: Vec<usize>,
    pub(crate) policy: Policy,
    /// By name. Only the link to a sink knows its type of record.
    pub(crate) sinks: BTreeMap<String, Arc<dyn Any + Send + Sync>>,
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
    /// For tests: event time stands still at the end of input, and the job stops.
    pub(crate) stops_at_end: bool,
    /// By computation.
    pub(crate) shared_values: BTreeMap<String, flow_core::engine::SharedValues>,
    pub(crate) finish_lines: BTreeMap<String, Arc<FinishLine>>,
    pub(crate) resources: flow_state::engine::Resources,
    pub(crate) directories: Vec<Arc<Directory>>,
    pub(crate) source_watermarks: Arc<SourceWatermarks>,
    pub(crate) tables: Arc<Tables>,
    pub(crate) counters: Arc<Counters>,
    /// If it is the run of one slot.
    pub(crate) slot_context: Option<Arc<SlotContext>>,
    /// If that has shuffles.
    pub(crate) neighbours: Option<Arc<Neighbours>>,
}

impl RunContext {
    pub(crate) fn groups_of(&self, worker: usize) -> Range<u16> {
        let all =
            self.slot_context.as_ref().map_or(0..self.key_groups, |own| own.slot.key_groups(self.key_groups));
        let first = |worker: usize| all.start + (worker * all.len()).div_ceil(self.workers) as u16;
        first(worker)..first(worker + 1)
    }

    /// A worker's place among all of the job's, and how many there are if every slot has as many as this one.
    pub(crate) fn subtask(&self, worker: usize) -> (usize, usize) {
        self.slot_context.as_ref().map_or((worker, self.workers), |slot_context| {
            let (slot, slots) =
                (usize::from(slot_context.slot.index()), usize::from(slot_context.slot.count()));
            (worker * slots + slot, self.workers * slots)
        })
    }

    /// The worker that reads a slot's shuffles. Partitions are dealt from the first, so the last has the fewest.
    pub(crate) fn reader_of_log(&self) -> usize {
        self.workers - 1
    }

    pub(crate) fn sink_context(&self, sink: &str, worker: usize) -> SinkContext {
        flow_core::engine::sink_context(&self.job_id, sink, self.claim, self.resumed_from, worker)
    }
}

/// Makes the tasks of one worker.
pub(crate) struct Wiring<'a> {
    pub(crate) run: &'a RunContext,
    pub(crate) restored: &'a Restored,
    pub(crate) worker: usize,
    /// The queues of each edge, made by whichever end asks first.
    pub(crate) edges: &'a mut BTreeMap<usize, Arc<dyn Any + Send + Sync>>,
}

/// What one run of a slot has that a whole job does not.
pub(crate) struct SlotContext {
    pub(crate) slot: Slot,
    pub(crate) job: SharedJob,
    pub(crate) fleet: Arc<dyn Fleet>,
    pub(crate) revision: u32,
    pub(crate) generation: u32,
    /// The job and the checkpoint of the savepoint that all slots start from, if any.
    pub(crate) saved: Option<(String, u64)>,
    pub(crate) copies: Option<LocalCopies>,
    /// Stands in for the slot in metrics, from when it fails until its next checkpoint.
    pub(crate) outage: ReadingCell<RunReading>,
    /// Whether any slot of the process has got as far as running.
    pub(crate) any_has_run: Arc<AtomicBool>,
}
