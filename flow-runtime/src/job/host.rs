//! What a run needs from the world around it, so that a simulation can stand in for threads and clocks.

use flow_checkpoint::engine::Executor;
use flow_core::Result;

use crate::worker::Worker;

/// What a run needs from the world around it.
#[doc(hidden)]
pub trait Host: Executor {
    /// A number that no other run of the job gets.
    fn random(&self) -> u64;
    /// Keeps calling the worker's `step` until that says it is over.
    fn start(&self, worker: Worker) -> Result<()>;
}
