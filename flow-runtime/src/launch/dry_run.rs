//! What a start would do, found out with no claim and no write.

use std::sync::Arc;

use flow_checkpoint::engine::{Executor, newest, slot_storage};
use flow_checkpoint::{Location, Storage};
use flow_core::{ErrorKind, Result, Slot};
use flow_state::engine::Resources;

use crate::graph::Graph;
use crate::job::{Claimant, Finding, Review};
use crate::options::RunOptions;
use crate::slots::check_shuffles;
use crate::stored::Newest;

/// How often to start over when the running job cleans away the checkpoint that is being read.
const ATTEMPTS: usize = 5;

pub(super) async fn review_start(
    graph: &Arc<Graph>,
    options: &RunOptions,
    executor: &dyn Executor,
) -> Result<Vec<Finding>> {
    options.validate()?;
    let present = options.checkpoints.as_ref().map(Location::open_if_present).transpose()?.flatten();
    let storage = present.map_or_else(|| Location::in_memory().open(), Ok)?;
    let mut attempts = 1;
    loop {
        let mut review = Review::new(&options.may_drop);
        match review_job(graph, options, executor, &storage, &mut review).await {
            Err(error) if error.kind() == ErrorKind::Damaged && attempts < ATTEMPTS => attempts += 1,
            outcome => return outcome.map(|()| review.into_findings()),
        }
    }
}

async fn review_job(
    graph: &Arc<Graph>,
    options: &RunOptions,
    executor: &dyn Executor,
    storage: &Arc<dyn Storage>,
    review: &mut Review<'_>,
) -> Result<()> {
    let resources = &Resources::new(options.state, options.memory.clone(), options.state_dir.clone())?;
    let top = newest(&**storage).await?.map(|(_, manifest)| manifest);
    // Slots that start over are checked as one new job.
    let top = top.filter(|top| !options.fresh || top.sharing.is_none());
    let Some((definition, sharing)) = top.as_ref().and_then(|top| Some((top, top.sharing.as_ref()?))) else {
        return Claimant { graph, options, executor, storage: storage.clone(), resources, slot: None }
            .dry_run(top, review)
            .await;
    };
    if let Err(error) = check_shuffles(sharing, graph, options) {
        review.refuse(error);
    }
    let slots = sharing.slots as u16;
    let options =
        &RunOptions { slots: Some(slots), revision: sharing.revision + 1, workers: 1, ..options.clone() };
    for slot in Slot::all(slots) {
        let graph = &Arc::new(graph.for_slot(slot)?);
        let (number, manifest) = Newest::of_slot(storage, definition, slot.index()).await?;
        let (storage, newest) = (slot_storage(storage, slot.index()), Some(manifest).filter(|_| number > 0));
        Claimant { graph, options, executor, storage, resources, slot: None }.dry_run(newest, review).await?;
    }
    Ok(())
}
