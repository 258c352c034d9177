//! A task is one worker's share of a source or a computation, with the stateless steps and sinks after it.
//!
//! Each turn of a task is bounded. A task passes every barrier once and in order, and its snapshot there holds the effect
//! of exactly the rows before that barrier.

mod burst;
mod computation;
mod computation_node;
mod event_time;
mod gate;
mod handling;
mod late;
mod meter;
mod mini_batch;
mod outputs;
mod pace;
mod partitions;
mod reorder;
mod replication;
mod resting;
mod silence;
mod source;
mod source_node;

pub(crate) use computation_node::ComputationNode;
pub(crate) use gate::{Arrival, Gate};
pub(crate) use outputs::{SidePort, SidePorts};
pub(crate) use replication::Replication;
pub(crate) use source_node::{SourceSettings, SourceSocket};
