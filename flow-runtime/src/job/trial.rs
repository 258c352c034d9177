//! Decodes a step's stored values with no run, to find those that changed code would refuse.

use std::cell::Cell;
use std::sync::Arc;

use flow_checkpoint::Storage;
use flow_checkpoint::engine::{Executor, blocking};
use flow_core::Result;
use flow_core::engine::{Declarations, StateDeclaration};
use flow_state::engine::{KeyedState, Resources, StoredPiece};

use super::review::Review;
use crate::error::Refusal;
use crate::graph::Graph;
use crate::stored::{Restored, RestoredStep};

pub(super) struct Trial<'a> {
    pub(super) storage: &'a dyn Storage,
    pub(super) executor: &'a dyn Executor,
    pub(super) resources: &'a Resources,
    pub(super) key_groups: u16,
}

impl Trial<'_> {
    /// Tries the states that `is_wanted` names, as a step and `STEP/STATE`, unless their shapes show that all is well.
    pub(super) async fn run(
        &self,
        restored: &mut Restored,
        graph: &Graph,
        review: &mut Review<'_>,
        is_wanted: impl Fn(&Review<'_>, &str, &str) -> bool,
    ) -> Result<()> {
        for computation in &graph.computations {
            let name = computation.name();
            let Some(step) = restored.steps.get_mut(name).filter(|step| step.keys() > 0) else { continue };
            let mut doubtful = computation.declared().states.iter().filter(|state| is_in_doubt(state, step));
            if !doubtful.any(|state| is_wanted(review, name, &format!("{name}/{}", state.name))) {
                continue;
            }
            while let Some((id, refusal)) = self.first_unreadable(step, computation.declared()).await? {
                review.drop_or_refuse(name, &refusal.name, refusal.change);
                Arc::make_mut(step).amendments.dropped.push(id);
            }
        }
        Ok(())
    }

    async fn first_unreadable(
        &self,
        step: &Arc<RestoredStep>,
        declared: &Declarations,
    ) -> Result<Option<(u32, Refusal)>> {
        let pieces = step.download(self.storage, self.executor, self.resources, None).await?;
        let (step, declared) = (step.clone(), declared.clone());
        let (resources, key_groups) = (self.resources.clone(), self.key_groups);
        let decode_all = move || {
            let failed = Cell::new(None);
            let mismatch = |state: usize, key: &_, error| {
                failed.set(Some(declared.states[state].id));
                step.mismatch(&declared.states[state], key, error)
            };
            let decode = |piece: &StoredPiece| {
                let mut state =
                    KeyedState::new(&resources, &declared, key_groups, piece.groups.clone(), "trial");
                state.restore(std::slice::from_ref(piece), &step.amendments, &mismatch)
            };
            match (pieces.iter().try_for_each(decode), failed.get()) {
                (Err(error), Some(id)) => {
                    Ok(error.into_cause().downcast().ok().map(|refusal| (id, *refusal)))
                }
                (outcome, _) => outcome.map(|()| None),
            }
        };
        blocking(self.executor, decode_all).await
    }
}

fn is_in_doubt(state: &StateDeclaration, step: &RestoredStep) -> bool {
    let stored = step
        .states()
        .iter()
        .find(|stored| stored.id == state.id && !step.amendments.dropped.contains(&state.id));
    stored.is_some_and(|stored| state.shape.hides_fields() || stored.shape() != state.shape)
}
