//! What the processes that share a job need between them. The runtime uses it, and the Kafka connector provides it.
//!
//! It is a part of `sink` because a fleet gives a sink for its logs, and a sink may offer its cluster as a fleet.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Waker;

use crate::{Fallible, Partition, Sink};

#[derive(Debug, Clone)]
pub struct SharedJob {
    pub name: String,
    pub id: String,
    pub slots: u16,
    /// The ids of the jobs that it takes over from, whose logs may still be there under the same name.
    pub predecessors: Vec<String>,
}

/// Rows and watermarks on their way to a slot.
#[derive(Debug, Clone)]
pub struct Frame {
    pub slot: u16,
    pub bytes: Vec<u8>,
}

/// A log for each slot, and a way to hand slots out. Calls may block.
pub trait Fleet: std::fmt::Debug + Send + Sync + 'static {
    /// Fails if another job of this name has logs.
    fn check_name(&self, _job: &SharedJob) -> Fallible {
        Ok(())
    }

    /// Makes the logs if `is_new`, and otherwise checks that they are there.
    fn join(&self, job: &SharedJob, is_new: bool) -> Fallible<Box<dyn Membership>>;

    /// Appends frames to their slots' logs, in order, once their checkpoint is durable. It may repeat some.
    fn sink(&self, job: &SharedJob) -> Fallible<Arc<dyn Sink<Frame>>>;

    fn read(
        &self,
        job: &SharedJob,
        slot: u16,
        position: Option<&[u8]>,
        waker: &Waker,
    ) -> Fallible<Box<dyn Partition<Vec<u8>>>>;

    /// Deletes what a slot's log has before `position`.
    fn trim(&self, job: &SharedJob, slot: u16, position: &[u8]) -> Fallible;

    /// Deletes all that `join` made, once the job has finished.
    fn remove(&self, job: &SharedJob) -> Fallible;
}

/// Dropping it leaves the group, which may block.
pub trait Membership: Send {
    /// The slots that this process should run. Two may be told the same one for a while; claims keep that safe.
    fn assigned(&mut self) -> Fallible<BTreeSet<u16>>;
}

/// What hands slots out to processes, and carries rows between them: a `flow_connector_kafka::Cluster`. Only Flow's own
/// crates implement it.
pub trait SlotCluster: Fleet {}

impl<F: Fleet> SlotCluster for F {}
