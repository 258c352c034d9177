//! All that a start works out from a checkpoint before it reads a row. Nothing here writes anything, so it serves a dry
//! run, and a start goes through it once before it takes the job over.

use std::sync::Arc;

use flow_checkpoint::engine::{Executor, Manifest, blocking};
use flow_core::engine::sink_start;
use flow_core::{Error, ErrorKind, JobOrigin, Result};

use super::partitions::first_directory;
use super::review::{Review, Verdict};
use crate::graph::Graph;
use crate::options::RunOptions;
use crate::run::Directory;
use crate::stored::Restored;

pub(crate) struct Prepared {
    pub(super) restored: Restored,
    /// One for each source, unless `review` has a refusal.
    pub(super) directories: Vec<Arc<Directory>>,
    /// Whether a position has been chosen that a crash would lose or move until it is stored.
    pub(super) wants_checkpoint: bool,
}

pub(crate) async fn prepare(
    manifest: &Manifest,
    graph: &Graph,
    options: &RunOptions,
    executor: &dyn Executor,
    review: &mut Review<'_>,
) -> Result<Prepared> {
    let mut restored = Restored::plan(manifest, graph, review)?;
    for source in restored.compare_descriptions(graph, review) {
        restored.reset_time(graph, source, options.revision);
    }
    restored.rewind(graph, options, review);
    restored.check_watermarks(graph, options, executor.now(), review);
    let mut directories = Vec::new();
    let mut wants_checkpoint = false;
    for source in &graph.sources {
        source.set_memory(
            options.memory.bytes() / 4 / graph.sources.len() / usize::from(options.slots.unwrap_or(1)),
        );
        let stored = restored.sources.get(source.name()).cloned();
        let read_from = restored.read_from(source.name(), options).cloned();
        match first_directory(source, stored, read_from, options.workers, executor).await {
            Ok((directory, has_new_starts)) => {
                directories.push(Arc::new(directory));
                wants_checkpoint |= has_new_starts;
            }
            Err(error) => review.refuse(error),
        }
    }
    if directories.len() == graph.sources.len() {
        let has_more =
            |source: usize| !graph.sources[source].is_bounded() || directories[source].has_unfinished();
        restored.check_time_has_not_ended(graph, has_more, review);
    }
    Ok(Prepared { restored, directories, wants_checkpoint })
}

/// Notes the parts that no check has objected to.
pub(super) fn list_the_rest(restored: &Restored, graph: &Graph, review: &mut Review<'_>) {
    let mut list = |name: &str, kept: Option<String>, new: &str| match kept {
        _ if review.has_judged(name) => {}
        Some(detail) => review.note(Verdict::Kept, name, detail),
        None => review.note(Verdict::New, name, new),
    };
    for name in graph.sources.iter().map(|source| source.name()) {
        let kept = restored.sources.get(name).map(|partitions| format!("partitions: {}", partitions.len()));
        list(name, kept, "a source that is read from its start");
    }
    for step in
        graph.computations.iter().filter(|step| !step.declared().settings.contains_key(crate::stored::UNION))
    {
        let kept =
            restored.steps.get(step.name()).map(|stored| format!("keys with state: {}", stored.keys()));
        list(step.name(), kept, "a step that starts with no state");
    }
    for name in graph.sinks.keys() {
        let is_known =
            restored.pipeline.as_ref().map_or(!restored.sources.is_empty(), |old| old.sinks.contains(name));
        list(
            name,
            is_known.then(|| "a sink that goes on".to_owned()),
            "a sink that gets only what comes from now on",
        );
    }
}

/// `resumed` is the manifest that the job resumes from, if sinks are to look for a job that has taken over from it.
pub(crate) async fn check_sinks(
    graph: &Graph,
    origin: &JobOrigin,
    resumed: Option<&Manifest>,
    is_fresh: bool,
    executor: &dyn Executor,
    review: &mut Review<'_>,
) {
    for (name, sink) in &graph.sinks {
        let sink = sink.clone();
        let start = sink_start(name, origin.clone(), is_fresh);
        let start = resumed.iter().fold(start, |start, own| start.resuming_job(&own.job_id, own.checkpoint));
        let check =
            move || sink.check_start(&start).map_err(|error| Error::from_boxed(error, ErrorKind::Invalid));
        if let Err(error) = blocking(executor, check).await {
            review.refuse(error.in_step(name));
        }
    }
}
