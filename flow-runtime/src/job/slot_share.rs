//! Finds which of a savepoint's partitions fall to one slot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flow_checkpoint::engine::{Executor, Manifest, blocking};
use flow_core::{Error, ErrorKind, Result, Slot};

use crate::error::SharingError;
use crate::graph::{Graph, SourceStep};
use crate::stored::{Restored, StoredPartition, share_of};

/// The part of `savepoint` for the slot that `graph` is of.
pub(super) async fn slot_share(
    savepoint: Manifest,
    graph: &Arc<Graph>,
    slot: Slot,
    executor: &dyn Executor,
) -> Result<Manifest> {
    let graph = graph.clone();
    let divide = move || {
        let mut own = BTreeMap::new();
        for (name, stored) in Restored::read(&savepoint)?.sources {
            let Some(index) = graph.sources.iter().position(|source| source.name() == name) else { continue };
            let mut partitions = listed(&*graph.sources[index], &stored)?;
            // Some slot must take a partition that is no longer listed, since its source knows whether that is a loss.
            if slot.owns(0) {
                let all = listed(&*graph.whole_sources[index], &stored)?;
                partitions.extend(stored.into_iter().map(|one| one.name).filter(|name| !all.contains(name)));
            }
            own.insert(name, partitions);
        }
        share_of(savepoint, slot, |source, partition| {
            own.get(source).is_some_and(|own| own.contains(partition))
        })
    };
    blocking(executor, divide).await
}

/// Refuses a source that numbers each slot's partitions anew. Two slots are enough to show that.
pub(crate) async fn check_partitions_can_be_shared(
    savepoint: &Manifest,
    graph: &Graph,
    slots: u16,
    executor: &dyn Executor,
) -> Result<()> {
    let graphs: Vec<_> = Slot::all(slots).take(2).map(|slot| graph.for_slot(slot)).collect::<Result<_>>()?;
    let stored = Restored::read(savepoint)?.sources;
    let compare = move || {
        let [first, second] = &graphs[..] else { return Ok(()) };
        for (one, other) in first.sources.iter().zip(&second.sources) {
            let Some(stored) = stored.get(one.name()) else { continue };
            if let Some(partition) = (&listed(&**one, stored)? & &listed(&**other, stored)?).pop_first() {
                return Err(Error::from(SharingError::SamePartition { partition }).in_step(one.name()));
            }
        }
        Ok(())
    };
    blocking(executor, compare).await
}

fn listed(source: &dyn SourceStep, stored: &[StoredPartition]) -> Result<BTreeSet<String>> {
    let listed =
        source.resuming(Some(&StoredPartition::positions(stored))).and_then(|()| source.partitions());
    Ok(listed
        .map_err(|error| Error::from_boxed(error, ErrorKind::Input).in_step(source.name()))?
        .into_iter()
        .collect())
}
