//! A task is one worker's share of a source or a computation, with the stateless steps and sinks after it.

mod burst;
mod computation;
mod computation_node;
mod directory;
mod finish_line;
mod gate;
mod late;
mod meter;
mod outputs;
mod pace;
mod partitions;
mod reorder;
mod resting;
mod source;

pub(crate) use computation_node::ComputationNode;
pub(crate) use directory::Directory;
pub(crate) use finish_line::FinishLine;
pub(crate) use outputs::{SidePort, SidePorts};
pub(crate) use pace::Board;
pub(crate) use source::{SourceNode, SourceSettings};

use flow_core::{Result, Timestamp};

pub(crate) trait Task: Send {
    fn name(&self) -> &str;
    /// Restores state. All tasks have opened before any reads a row.
    fn open(&mut self, now: Timestamp) -> Result<()>;
    /// Does a bounded amount of work without waiting, and says when there will be more if nothing wakes the worker.
    /// Times are the monotonic clock's.
    fn step(&mut self, now: Timestamp) -> Result<Timestamp>;
}
