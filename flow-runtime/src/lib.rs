//! Builds a pipeline from typed streams, and runs it: worker threads, the exchange between them, watermarks,
//! and checkpoint barriers.
//!
//! Start at [`Pipeline`]. Windows and joins are in `flow-operators`, sources and sinks in the connector crates.

mod build;
mod controls;
mod error;
mod graph;
#[doc(hidden)]
mod inspect;
mod job;
mod launch;
mod link;
mod live;
mod mark;
mod monitor;
mod options;
mod requests;
mod run;
mod savepoint;
mod shuffle;
mod slots;
mod stored;
mod task;
mod topology;
mod tripwire;
#[doc(hidden)]
mod worker;

pub use build::{KeyedStream, OutOfOrder, Pipeline, SourceStream, StepStream, Stream, TryKeyedStream};
pub use controls::Stopper;
pub use flow_checkpoint::{Location, Savepoint, Spill, savepoint};
pub use flow_state::{MemoryBudget, StateBackend};
pub use job::{Ending, Finding, Summary, Verdict};
pub use launch::RunningJob;
pub use live::{LiveJob, Sample, SetAside, Tap};
pub use monitor::{
    CheckpointStats, CheckpointStatus, Monitor, PartitionStatus, Phase, SourceTime, Status, StepStatus,
};
pub use options::RunOptions;
pub use savepoint::SavepointRequest;
pub use stored::{KeyState, KeyTimer};
pub use topology::StepKind;

/// What the harnesses and the command need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use flow_checkpoint::Storage;

    pub use crate::controls::Controls;
    pub use crate::graph::Graph;
    pub use crate::inspect::{
        CheckpointOverview, Inspector, Overview, PartitionOverview, PendingOverview, StateReport,
        StepOverview, StepReader,
    };
    pub use crate::job::Host;
    pub use crate::launch::run_job;

    pub use crate::live::LiveStep;
    pub use crate::stored::SourceMemory;
    pub use crate::stored::{Aspect, Description};
    pub use crate::topology::Outlet;
    pub use crate::tripwire::Tripwire;
    pub use crate::worker::Worker;
}
