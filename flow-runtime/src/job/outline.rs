//! What a checkpoint records of the pipeline that wrote it, so that a later start can tell what has changed.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use flow_core::engine::stable_hash;

use super::{RunOptions, StoredStep};
use crate::graph::Graph;

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct StoredPipeline {
    #[prost(fixed64, tag = "1")]
    pub(super) fingerprint: u64,
    /// Tells one build of the program from another. It only ever saves a check that is made again later.
    #[prost(fixed64, tag = "2")]
    pub(super) build: u64,
    #[prost(message, repeated, tag = "3")]
    pub(super) descriptions: Vec<Description>,
    #[prost(string, repeated, tag = "4")]
    pub(super) sinks: Vec<String>,
    /// By source, the `read_from` that the run was given. A restart with the same one does not go back again.
    #[prost(btree_map = "string, string", tag = "5")]
    pub(super) read_from: BTreeMap<String, String>,
}

/// What a change of a [`Description`] means for stored state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
pub enum Aspect {
    /// Nothing: it holds from now on, as a condition does.
    Rule = 0,
    /// The step keeps values of this column, so its state would mix two meanings.
    Column = 1,
    /// The same for every step that keeps the source's event times.
    EventTime = 2,
}

/// Something about a step that its code does not show to the runtime.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Description {
    #[prost(string, tag = "1")]
    pub(super) step: String,
    #[prost(enumeration = "Aspect", tag = "2")]
    pub(super) aspect: i32,
    #[prost(string, tag = "3")]
    pub(super) name: String,
    /// For people, and so without secrets.
    #[prost(string, tag = "4")]
    pub(super) text: String,
    /// What is compared.
    #[prost(fixed64, tag = "5")]
    pub(super) hash: u64,
}

impl Description {
    /// Describes `name` in `step`. Only `hash` is compared.
    pub fn new(step: &str, aspect: Aspect, name: &str, text: String, hash: u64) -> Self {
        // Every manifest holds it, and a condition may list thousands of values.
        let text = format!("{text:.200}");
        Self { step: step.to_owned(), aspect: aspect.into(), name: name.to_owned(), text, hash }
    }

    /// The one among `all` that is about the same thing.
    pub(super) fn among<'a>(&self, all: &'a [Self]) -> Option<&'a Self> {
        all.iter()
            .find(|other| (&other.step, other.aspect, &other.name) == (&self.step, self.aspect, &self.name))
    }
}

impl StoredPipeline {
    pub(super) fn of(graph: &Graph, options: &RunOptions) -> Self {
        Self {
            fingerprint: fingerprint(graph, options),
            build: build(graph),
            descriptions: graph.descriptions.clone(),
            sinks: graph.sinks.keys().cloned().collect(),
            read_from: options
                .read_from
                .iter()
                .map(|(name, place)| (name.clone(), place.to_string()))
                .collect(),
        }
    }
}

/// A hash of all that tells one pipeline from another. Jobs with slots have stored it, so its recipe is fixed.
pub(crate) fn fingerprint(graph: &Graph, options: &RunOptions) -> u64 {
    let Graph { sources, computations, sinks, shuffles, .. } = graph;
    let mut parts = vec![options.fingerprint.clone()];
    parts.extend(sources.iter().map(|source| format!("source {}", source.name())));
    parts.extend(
        computations
            .iter()
            .map(|step| format!("step {} {}", step.name(), StoredStep::summary(step.declared()))),
    );
    parts.extend(sinks.keys().map(|sink| format!("sink {sink}")));
    parts.extend(shuffles.iter().map(|shuffle| shuffle.id.to_string()));
    parts.sort();
    stable_hash(&parts.join("\n"))
}

pub(super) fn build(graph: &Graph) -> u64 {
    let mut hasher = DefaultHasher::new();
    let program = std::env::current_exe().and_then(|path| path.metadata());
    program.ok().map(|file| (file.len(), file.modified().ok())).hash(&mut hasher);
    let states = graph.computations.iter().flat_map(|step| &step.declared().states);
    states.for_each(|state| state.cell.hash(&mut hasher));
    hasher.finish()
}
