//! Builds a pipeline from typed streams, and runs it: worker threads, the exchange between them, watermarks,
//! and checkpoint barriers.
//!
//! Start at [`Pipeline`]. Windows and joins are in `flow-operators`, sources and sinks in the connector crates.

mod build;
mod graph;
#[doc(hidden)]
mod inspect;
mod job;
mod link;
mod mark;
mod monitor;
mod run;
mod slots;
mod task;
#[doc(hidden)]
mod topology;
#[doc(hidden)]
mod worker;

pub use build::{KeyedStream, OutOfOrder, Pipeline, SourceStream, StepStream, Stream};
pub use flow_checkpoint::{Location, Savepoint, Spill, savepoint};
pub use flow_state::{MemoryBudget, StateBackend};
pub use job::{CheckpointStats, Ending, Finding, RunOptions, RunningJob, Stopper, Summary, Verdict};
pub use monitor::Monitor;

/// What the harnesses and the command need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::graph::Graph;
    pub use crate::inspect::{
        CheckpointOverview, Inspector, KeyReport, Overview, PartitionOverview, PendingOverview, StateReport,
        StepOverview, StepReader, TimerReport,
    };
    pub use crate::job::{Aspect, Controls, Description, Host, Tripwire, run_job};
    pub use crate::monitor::{CheckpointStatus, PartitionStatus, Phase, Status, StepStatus};
    pub use crate::topology::{Outlet, StepKind};
    pub use crate::worker::Worker;
}
