//! Builds a pipeline from typed streams, and runs it: worker threads, the exchange between them, watermarks,
//! and checkpoint barriers.
//!
//! Start at [`Pipeline`]. Windows and joins are in `flow-operators`, sources and sinks in the connector crates.

mod build;
mod graph;
mod job;
mod link;
mod mark;
mod slots;
mod task;
#[doc(hidden)]
mod worker;

pub use build::{KeyedStream, OutOfOrder, Pipeline, SourceStream, StepStream, Stream};
pub use flow_checkpoint::Location;
pub use flow_state::{MemoryBudget, StateBackend};
pub use job::{CheckpointStats, Ending, RunOptions, RunningJob, Stopper, Summary};

/// What the harnesses need to run a job on one thread. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::graph::Graph;
    pub use crate::job::{Controls, Host, run_job};
    pub use crate::worker::Worker;
}
