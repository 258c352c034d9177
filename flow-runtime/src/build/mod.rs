//! The typed builder.

mod broadcast;
mod keyed;
mod replace;
mod source;
mod step;
mod stream;

use std::sync::{Arc, Mutex, MutexGuard};

use flow_core::engine::Locking;
use flow_core::{Error, Result, Source};

use crate::graph::Graph;
use crate::job::{Finding, Summary};
use crate::launch::RunningJob;
use crate::options::RunOptions;
use crate::stored::Description;

pub use keyed::{KeyedStream, TryKeyedStream};
pub use source::{OutOfOrder, SourceStream};
pub use step::StepStream;
pub use stream::Stream;

/// A job's steps, from sources to sinks.
///
/// Steps that keep anything between runs have names, by which a changed pipeline finds it again. A mistake in
/// building, such as two steps of one name, is reported when the pipeline is run.
pub struct Pipeline(Builder);

flow_core::debug_by_name!(for Pipeline);

#[derive(Clone, Default)]
struct Builder(Arc<Mutex<Building>>);

#[derive(Default)]
struct Building {
    graph: Graph,
    first_error: Option<Error>,
}

impl Builder {
    fn lock(&self) -> MutexGuard<'_, Building> {
        self.0.locked()
    }

    fn refuse(&self, step: &str, error: impl Into<Error>) {
        self.lock().first_error.get_or_insert(error.into().in_step(step));
    }
}

impl Pipeline {
    /// An empty pipeline. Its checkpoints carry `name`, so that another job cannot resume from them by mistake.
    pub fn new(name: &str) -> Self {
        let builder = Builder::default();
        builder.lock().graph.name = name.to_owned();
        Self(builder)
    }

    /// Its name.
    pub fn name(&self) -> String {
        self.0.lock().graph.name.clone()
    }

    /// Reads `source`.
    pub fn source<S: Source>(&self, name: &str, source: S) -> SourceStream<S::Record> {
        SourceStream::new(&self.0, name, source)
    }

    /// Its named steps, and which reads which, as a Mermaid flowchart.
    pub fn to_mermaid(&self) -> String {
        self.0.lock().graph.topology.to_mermaid()
    }

    /// Runs the job until its input ends or it fails.
    pub fn run(self, options: RunOptions) -> Result<Summary> {
        self.start(options)?.wait()
    }

    /// Starts the job on threads of its own. The result can be stopped, waited for, or awaited in any runtime.
    pub fn start(self, options: RunOptions) -> Result<RunningJob> {
        RunningJob::start(self.into_graph()?, options)
    }

    /// Says what a start with `options` would keep, add, drop or refuse. It asks the checkpoints, the sources and the sinks,
    /// but claims and writes nothing, so it is safe beside the running job.
    pub fn dry_run(self, options: &RunOptions) -> Result<Vec<Finding>> {
        crate::launch::dry_run(&self.into_graph()?, options)
    }

    #[doc(hidden)]
    pub fn describe(&self, description: Description) {
        self.0.lock().graph.descriptions.push(description);
    }

    /// A hash of the names, settings and shuffle ids that its checkpoints are compared by. Tests hold it still.
    #[doc(hidden)]
    pub fn stored_identity(&self) -> u64 {
        crate::job::identity(&self.0.lock().graph)
    }

    /// For each sink, whether it is standard output.
    #[doc(hidden)]
    pub fn sinks_print(&self) -> Vec<bool> {
        self.0.lock().graph.sinks.values().map(|sink| sink.is_standard_output()).collect()
    }

    /// Reports the first mistake since the last call.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        let building = &mut *self.0.lock();
        building.first_error.take().map_or_else(|| building.graph.validate(), Err)
    }

    #[doc(hidden)]
    pub fn into_graph(self) -> Result<Arc<Graph>> {
        let Building { graph, first_error } = std::mem::take(&mut *self.0.lock());
        first_error.map_or_else(|| graph.validate(), Err)?;
        Ok(Arc::new(graph))
    }
}
