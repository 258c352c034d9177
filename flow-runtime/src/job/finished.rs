//! A job that has finished does nothing when it is started again. That is right only for the same pipeline on the same
//! input: anything else would be taken for done, and never be run.

use std::sync::Arc;

use flow_checkpoint::engine::{Executor, Manifest, blocking};
use flow_core::{BoxError, Error, Result};

use super::outline::fingerprint;
use super::review::Review;
use crate::graph::{Graph, SourceStep};
use crate::options::RunOptions;
use crate::stored::{Restored, StoredPartition};

#[derive(Debug, thiserror::Error)]
#[error(
    "the job in {location} has finished, but {difference}. To run this as a job of its own, give it another name or other \
     `--checkpoints`; to replace that one, add `--fresh`. Either way, a file sink needs a folder with no output in it"
)]
pub(crate) struct NotTheFinishedJob {
    pub(crate) location: String,
    pub(crate) difference: Difference,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Difference {
    #[error("with another pipeline or other input")]
    Pipeline,
    #[error("source `{name}` now has {partition}, which it never read")]
    Unread { name: String, partition: String },
    #[error("source `{name}` reads a pipe, which may now give other rows")]
    Piped { name: String },
    #[error("the input of source `{name}` is not as it was ({cause})")]
    Input { name: String, cause: BoxError },
}

pub(super) async fn check_is_the_same_job(
    manifest: &Manifest,
    location: String,
    graph: &Arc<Graph>,
    options: &RunOptions,
    executor: &dyn Executor,
) -> Result<()> {
    let restored = Restored::read(manifest)?;
    let mut review = Review::new(&[]);
    Restored::plan(manifest, graph, &mut review)?;
    let is_same =
        restored.pipeline.as_ref().map(|pipeline| pipeline.fingerprint == fingerprint(graph, options));
    // Output that could not be committed may need another option of its sink, so then only the steps must be the same.
    let is_same = is_same.filter(|is_same| *is_same || manifest.pending.is_empty());
    let has_same_steps = review.check().is_ok()
        && graph.computations.iter().all(|step| restored.steps.contains_key(step.name()));
    // A document says where its input is. If that is unchanged, the input may have been put away since.
    let may_be_gone = is_same == Some(true) && !options.fingerprint.is_empty();
    let graph = graph.clone();
    let compare = move || {
        let input =
            || graph.sources.iter().find_map(|source| difference_in(&**source, &restored, may_be_gone));
        let difference = input().or((!is_same.unwrap_or(has_same_steps)).then_some(Difference::Pipeline));
        difference
            .map_or(Ok(()), |difference| Err(Error::invalid(NotTheFinishedJob { location, difference })))
    };
    blocking(executor, compare).await
}

fn difference_in(source: &dyn SourceStep, restored: &Restored, may_be_gone: bool) -> Option<Difference> {
    let name = source.name().to_owned();
    let Some(stored) = restored.sources.get(&name) else { return Some(Difference::Pipeline) };
    let listed =
        source.resuming(Some(&StoredPartition::positions(stored))).and_then(|()| source.partitions());
    let listed = match listed {
        Ok(listed) => listed,
        Err(_) if may_be_gone => return None,
        Err(cause) => return Some(Difference::Input { name, cause }),
    };
    let positions: std::collections::BTreeMap<_, _> =
        stored.iter().map(|one| (&one.name, &one.position)).collect();
    listed.into_iter().find_map(|partition| {
        let name = name.clone();
        let Some(position) = positions.get(&partition) else {
            return Some(Difference::Unread { name, partition });
        };
        if source.is_piped(&partition) {
            return Some(Difference::Piped { name });
        }
        let checked = source.check_finished(&partition, position.as_deref().unwrap_or_default());
        checked.err().map(|cause| Difference::Input { name, cause })
    })
}
