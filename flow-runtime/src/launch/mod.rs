//! Starts a graph: as one job or as slots, on real threads or in a simulation, or only as a dry run.

mod dry_run;
mod threads;

use std::sync::Arc;

use flow_core::Result;

use crate::controls::Controls;
use crate::graph::Graph;
use crate::job::{Host, Summary, run_once};
use crate::options::RunOptions;
use crate::slots::run_slots;

pub use threads::RunningJob;
pub(crate) use threads::{Threads, dry_run, on_own_thread};

#[doc(hidden)]
pub async fn run_job(
    graph: Arc<Graph>,
    options: RunOptions,
    host: Arc<dyn Host>,
    controls: Arc<Controls>,
) -> Result<Summary> {
    options.validate()?;
    match options.slots {
        Some(slots) => run_slots(&graph, &options, slots, &host, &controls).await,
        None => run_once(&graph, &options, &host, &controls, None).await,
    }
}
