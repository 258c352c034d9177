//! Tells sources and keys what an earlier run knew of how its data is spelled.

use std::sync::Arc;

use flow_checkpoint::engine::{Executor, blocking};
use flow_core::{Key, Result};
use flow_state::engine::{Resources, SnapshotReader};

use crate::graph::Graph;
use crate::stored::Restored;

impl Restored {
    pub(super) fn remind_sources(&self, graph: &Graph) {
        for source in graph.sources.iter().filter(|source| self.sources.contains_key(source.name())) {
            source.memory().inspect(|memory| memory.resume(self.memories.get(source.name())));
        }
    }

    /// Call it once the files have been fetched.
    pub(super) async fn show_keys(
        &self,
        graph: &Graph,
        resources: &Resources,
        key_groups: u16,
        is_slot: bool,
        executor: &dyn Executor,
    ) -> Result<()> {
        for computation in &graph.computations {
            let spelling = computation.declared().key_spelling.clone();
            let Some((spelling, step)) = spelling.zip(self.steps.get(computation.name()).map(Arc::clone))
            else {
                continue;
            };
            if step.stored.iter().all(|(stored, _)| stored.has_uniform_keys) {
                continue;
            }
            let resources = resources.clone();
            let scan = move |visit: &mut dyn FnMut(Key)| {
                for piece in step.pieces.iter().filter(|piece| !piece.snapshot.files.is_empty()) {
                    SnapshotReader::open(&resources, &piece.snapshot, key_groups)?.for_each(
                        piece.groups.clone(),
                        |stored| {
                            visit(stored.key);
                            Ok(())
                        },
                    )?;
                }
                Ok(())
            };
            blocking(executor, move || spelling.resume(if is_slot { None } else { Some(&scan) })).await?;
        }
        Ok(())
    }
}
