//! A finished pipeline: its steps, each able to make its part of any worker of any run.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use flow_core::engine::{Declarations, Fleet, Frame};
use flow_core::{Error, Fallible, Positions, ReadFrom, Result, Sink, Slot, Span};

use crate::controls::Controls;
use crate::error::{GraphError, SharingError};
use crate::link::{Shuffle, SinkNode, SinkStep};
use crate::live::{LiveJob, TapPoint};
use crate::monitor::Monitor;
use crate::options::RunOptions;
use crate::run::Wiring;
use crate::stored::{Description, SHUFFLE, UNION};
use crate::topology::{StepKind, Topology};
use crate::worker::Task;

/// What a pipeline's builder has made. It can be run any number of times.
#[derive(Clone, Default)]
pub struct Graph {
    pub(crate) name: String,
    pub(crate) sources: Vec<Arc<dyn SourceStep>>,
    /// Each after those that it reads.
    pub(crate) computations: Vec<Arc<dyn ComputationStep>>,
    pub(crate) sinks: BTreeMap<String, Arc<dyn SinkStep>>,
    pub(crate) edges: usize,
    /// The most keyed steps that a row passes. Between slots, each is a shuffle.
    pub(crate) hops: usize,
    /// In the graph of a slot: the sources of the whole job.
    pub(crate) whole_sources: Vec<Arc<dyn SourceStep>>,
    pub(crate) topology: Topology,
    /// The keyed ones, in order.
    pub(crate) shuffles: Vec<Shuffle>,
    pub(crate) descriptions: Vec<Description>,
    /// By the name of their stream.
    pub(crate) tap_points: BTreeMap<String, Arc<TapPoint>>,
}

pub(crate) trait SourceStep: Send + Sync {
    fn name(&self) -> &str;
    fn has_event_time(&self) -> bool;
    /// Whether it has event time, and nobody has said how far out of order that may be.
    fn states_no_bound(&self) -> bool;
    fn is_bounded(&self) -> bool;
    fn is_table(&self) -> bool;
    fn partitions(&self) -> Fallible<Vec<String>>;
    fn start_position(&self, partition: &str) -> Option<Vec<u8>>;
    fn resuming(&self, positions: Option<&Positions<'_>>) -> Fallible;
    fn check_finished(&self, partition: &str, position: &[u8]) -> Fallible;
    fn seek(&self, partition: &str, current: Option<&[u8]>, place: &ReadFrom) -> Fallible<Option<Vec<u8>>>;
    fn max_ahead(&self) -> Span;
    fn memory(&self) -> Option<Arc<dyn crate::stored::SourceMemory>>;
    fn would_read(&self, file: &Path) -> bool;
    fn checkpointed(&self, positions: &Positions<'_>);
    fn is_piped(&self, partition: &str) -> bool;
    fn stirred(&self) -> Vec<String>;
    fn set_memory(&self, bytes: usize);
    fn warnings(&self) -> Vec<String>;
    fn for_slot(&self, slot: Slot) -> Option<Arc<dyn SourceStep>>;
    fn fleet(&self) -> Option<Arc<dyn Fleet>>;
    fn record_type(&self) -> String;
    /// Its `SourceSocket`, whose type of record only the caller can name.
    fn socket(&self) -> &dyn Any;
    fn task(&self, index: usize, graph: &Graph, wiring: &mut Wiring<'_>) -> Result<Box<dyn Task>>;
}

pub(crate) trait ComputationStep: Send + Sync {
    fn name(&self) -> &str;
    fn declared(&self) -> &Declarations;
    /// The indexes of the sources that its rows and its time come from.
    fn sources(&self) -> &BTreeSet<usize>;
    /// Those of the sources that it only looks things up in.
    fn tables(&self) -> &BTreeSet<usize>;
    /// Those of the sources of its broadcast states.
    fn broadcast_sources(&self) -> &BTreeSet<usize>;
    fn is_keyed(&self) -> bool;
    /// Whether it has a `late` output that nothing reads.
    fn drops_late_rows(&self) -> bool;
    fn task(&self, graph: &Graph, wiring: &mut Wiring<'_>) -> Result<Box<dyn Task>>;
}

impl Graph {
    pub(crate) fn validate(&self) -> Result<()> {
        let sources = self.sources.iter().map(|source| source.name());
        let computations = self.computations.iter().map(|step| step.name());
        let mut names = BTreeSet::from([SHUFFLE]);
        if self.sinks.contains_key(SHUFFLE) {
            return Err(GraphError::SameName { name: SHUFFLE.to_owned() }.into());
        }
        for name in sources.chain(computations) {
            if name.is_empty() {
                return Err(GraphError::NoName.into());
            }
            if !names.insert(name) {
                return Err(GraphError::SameName { name: name.to_owned() }.into());
            }
        }
        for step in &self.computations {
            self.check_event_time(&**step).map_err(|error| Error::from(error).in_step(step.name()))?;
        }
        for (sink, file) in self.sinks.iter().filter_map(|(name, sink)| Some((name, sink.local_file()?))) {
            if let Some(source) = self.sources.iter().find(|source| source.would_read(&file)) {
                let folder = file.parent().unwrap_or(&file).to_owned();
                let error = GraphError::ReadsOwnOutput { name: source.name().to_owned(), folder };
                return Err(Error::from(error).in_step(sink));
            }
        }
        if self.sources.is_empty() { Err(GraphError::NoSource.into()) } else { Ok(()) }
    }

    fn check_event_time(&self, step: &dyn ComputationStep) -> Result<(), GraphError> {
        if let Some(name) = self.source_without_time(&(step.sources() | step.broadcast_sources()))
            && step.declared().needs_event_time
        {
            return Err(GraphError::NoEventTime { name });
        }
        let Some(name) = self.source_without_time(step.sources()) else { return Ok(()) };
        step.declared().waits_for_watermark().map_or(Ok(()), |what| Err(GraphError::NeverDue { what, name }))
    }

    /// The controls for one run of it, with a new monitor.
    pub fn controls(&self, options: &RunOptions) -> Arc<Controls> {
        let names =
            self.topology.steps.iter().filter(|step| step.kind != StepKind::Sink).map(|step| &*step.name);
        let computations =
            self.computations.iter().map(|step| (step.name(), step.declared(), step.is_keyed()));
        let live = LiveJob::new(names, computations, self.tap_points.clone());
        Controls::new(Monitor::new(&self.name, self.topology.clone(), options), live, options)
    }

    /// The name of one of `sources` that has no event time.
    pub(crate) fn source_without_time(&self, sources: &BTreeSet<usize>) -> Option<String> {
        let mut sources = sources.iter().map(|&index| &self.sources[index]);
        sources.find(|source| !source.has_event_time()).map(|source| source.name().to_owned())
    }

    pub(crate) fn steps_that_drop_late_rows(&self) -> BTreeSet<String> {
        let dropping = self.computations.iter().filter(|step| step.drops_late_rows());
        dropping.map(|step| step.name().to_owned()).collect()
    }

    /// The same steps, with sources and sinks that serve one slot.
    pub(crate) fn for_slot(&self, slot: Slot) -> Result<Self> {
        let immobile = |kind, name: &str| Error::from(SharingError::Immobile { kind }).in_step(name);
        let sources = self
            .sources
            .iter()
            .map(|source| source.for_slot(slot).ok_or_else(|| immobile("source", source.name())));
        let sinks = self.sinks.iter().map(|(name, sink)| {
            Ok((name.clone(), sink.for_slot(slot).ok_or_else(|| immobile("sink", name))?))
        });
        Ok(Self {
            sources: sources.collect::<Result<_>>()?,
            sinks: sinks.collect::<Result<_>>()?,
            whole_sources: self.sources.clone(),
            ..self.clone()
        })
    }

    /// The same steps with no output, for a trial run.
    pub fn without_output(&self) -> Self {
        let sinks = self.sinks.iter().map(|(name, sink)| (name.clone(), sink.discarding()));
        Self { sinks: sinks.collect(), ..self.clone() }
    }

    /// The computations that rows of the source at `index` can reach.
    pub(crate) fn steps_after(&self, index: usize) -> impl Iterator<Item = &dyn ComputationStep> {
        self.computations.iter().map(|step| &**step).filter(move |step| step.sources().contains(&index))
    }

    pub(crate) fn with_shuffle_sink(mut self, sink: Arc<dyn Sink<Frame>>) -> Self {
        if !self.shuffles.is_empty() {
            self.sinks.insert(SHUFFLE.to_owned(), Arc::new(SinkNode::of_one_run(sink)));
        }
        self
    }

    /// The steps that have `source` behind a broadcast state, if no step goes by its time in any other way.
    pub(crate) fn only_broadcast_to(&self, source: usize) -> Vec<&dyn ComputationStep> {
        let is_only_merged =
            self.steps_after(source).all(|step| step.declared().settings.contains_key(UNION));
        let fed = self
            .computations
            .iter()
            .filter(|step| is_only_merged && step.broadcast_sources().contains(&source));
        fed.map(|step| &**step).collect()
    }

    /// Whether all that `source` has is read before the other sources of the steps that it feeds.
    pub(crate) fn is_loaded_first(&self, source: usize) -> bool {
        self.sources[source].is_table() || !self.only_broadcast_to(source).is_empty()
    }

    /// Whether `source` is a stream that feeds a step which such a source feeds too.
    pub(crate) fn waits_for_tables(&self, source: usize) -> bool {
        let sources_of =
            |step: &dyn ComputationStep| &(step.sources() | step.tables()) | step.broadcast_sources();
        let peers: BTreeSet<usize> = self.steps_after(source).flat_map(sources_of).collect();
        !self.is_loaded_first(source) && peers.into_iter().any(|peer| self.is_loaded_first(peer))
    }

    /// The cluster of the first source that has one, or else of such a sink.
    pub(crate) fn fleet(&self) -> Option<Arc<dyn Fleet>> {
        let of_sinks = self.sinks.values().filter_map(|sink| sink.fleet());
        self.sources.iter().filter_map(|source| source.fleet()).chain(of_sinks).next()
    }

    /// The sources that `source` should keep pace with: those that feed a step which it feeds too, itself included.
    pub(crate) fn peers_of(&self, source: usize) -> BTreeSet<usize> {
        let fed =
            self.computations.iter().map(|step| step.sources()).filter(|sources| sources.contains(&source));
        let timed =
            |index: &usize| self.sources[*index].has_event_time() && self.sources[source].has_event_time();
        fed.flatten().copied().filter(timed).collect()
    }
}
