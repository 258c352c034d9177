//! Sums a pipeline up for its checkpoints, in hashes that tell it from other pipelines and from other builds.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use flow_core::engine::stable_hash;

use crate::graph::Graph;
use crate::options::RunOptions;
use crate::stored::{Description, StoredPipeline, StoredStep};

impl StoredPipeline {
    pub(super) fn of(graph: &Graph, options: &RunOptions) -> Self {
        Self {
            fingerprint: fingerprint(graph, options),
            build: build(graph),
            request: 0,
            workers: options.workers as u32,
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
    fingerprint_with(graph, options.fingerprint.clone())
}

/// A hash of all that a checkpoint compares: the fingerprint, and the descriptions.
pub(crate) fn identity(graph: &Graph) -> u64 {
    let described = |one: &Description| format!("{} {} {} {}", one.step, one.aspect, one.name, one.hash);
    let descriptions: BTreeSet<_> = graph.descriptions.iter().map(described).collect();
    fingerprint_with(graph, Vec::from_iter(descriptions).join("\n"))
}

fn fingerprint_with(graph: &Graph, more: String) -> u64 {
    let Graph { sources, computations, sinks, shuffles, .. } = graph;
    let mut parts = vec![more];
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
