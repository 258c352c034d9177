//! Matches a checkpoint to a pipeline that may have changed since, and fetches what is to be kept.

use std::sync::Arc;

use flow_checkpoint::Storage;
use flow_checkpoint::engine::{Executor, LocalCopies, Manifest, download};

use flow_core::engine::{Declarations, Folder};
use flow_core::{Result, Timestamp};
use flow_state::engine::{Resources, StoredPiece, StoredState, needs_folder, upgrades_from};

use super::review::{Review, Verdict};
use crate::error::Change;
use crate::graph::Graph;
use crate::stored::{Aspect, Description, Restored, RestoredStep, SHUFFLE};

impl Restored {
    /// Leaves out what `graph` would misread or has no place for, and tells `review` of it.
    pub(crate) fn plan(manifest: &Manifest, graph: &Graph, review: &mut Review<'_>) -> Result<Self> {
        let mut restored = Self::read(manifest)?;
        let unclaimed = |review: &mut Review<'_>, what: &str, name: &str| {
            review.drop_or_refuse(
                name,
                name,
                Change::Unclaimed { what: what.to_owned(), name: name.to_owned() },
            )
        };
        for name in
            restored.sources.keys().filter(|name| !graph.sources.iter().any(|source| source.name() == *name))
        {
            unclaimed(review, "the source positions", name);
        }
        for work in manifest
            .pending
            .iter()
            .filter(|work| work.sink != SHUFFLE && !graph.sinks.contains_key(&work.sink))
        {
            unclaimed(review, "uncommitted output", &work.sink);
        }
        for (step, broadcasts) in &mut restored.broadcasts {
            let now = graph.computations.iter().find(|now| now.name() == step);
            broadcasts.retain(|stored| {
                let conflict =
                    stored.conflict_with(now.map_or(&Declarations::default(), |now| now.declared()));
                let Some((now, detail)) = conflict else { return true };
                let (state, stored) = (stored.state.name.clone(), stored.state.describe());
                review.drop_or_refuse(
                    step,
                    &format!("{step}/{state}"),
                    Change::Type { state, stored, now, detail },
                );
                false
            });
        }
        restored.steps.retain(|name, step| match graph.computations.iter().find(|now| now.name() == name) {
            Some(now) => Arc::make_mut(step).reconcile(now.declared(), review),
            None if step.is_empty() => false,
            None => {
                unclaimed(review, "the state", name);
                false
            }
        });
        Ok(restored)
    }

    /// Compares what the two pipelines say of themselves. Returns the indexes of the sources whose event time has changed.
    pub(super) fn compare_descriptions(&mut self, graph: &Graph, review: &mut Review<'_>) -> Vec<usize> {
        let Some(before) = self.pipeline.as_ref().map(|pipeline| pipeline.descriptions.clone()) else {
            return Vec::new();
        };
        let mut retimed = Vec::new();
        for now in &graph.descriptions {
            let is_known =
                self.sources.contains_key(&now.step) || before.iter().any(|old| old.step == now.step);
            let meaning = |what: String, old: &Description| Change::Meaning {
                what,
                stored: old.text.clone(),
                now: now.text.clone(),
            };
            match (now.aspect(), now.among(&before)) {
                (_, Some(old)) if old.hash == now.hash => {}
                (Aspect::Rule, Some(old)) => review.note(
                    Verdict::Changed,
                    &now.step,
                    format!("`{}` was {} and is {}", now.name, old.text, now.text),
                ),
                (Aspect::Rule, None) if is_known => {
                    review.note(Verdict::Changed, &now.step, format!("`{}` is new: {}", now.name, now.text))
                }
                (Aspect::Column, Some(old)) => {
                    self.give_up(&now.step, meaning(format!("its `{}`", now.name), old), review)
                }
                (Aspect::EventTime, Some(old)) => {
                    let Some(source) = graph.sources.iter().position(|source| source.name() == now.step)
                    else {
                        continue;
                    };
                    for step in
                        graph.steps_after(source).filter(|step| !step.declared().works_without_event_time)
                    {
                        self.give_up(
                            step.name(),
                            meaning(format!("the event time of `{}`", now.step), old),
                            review,
                        );
                    }
                    retimed.push(source);
                }
                (_, None) => {}
            }
        }
        for old in before
            .iter()
            .filter(|old| old.aspect() == Aspect::Rule && old.among(&graph.descriptions).is_none())
        {
            if graph.descriptions.iter().any(|now| now.step == old.step) {
                review.note(
                    Verdict::Changed,
                    &old.step,
                    format!("`{}` is gone, and was {}", old.name, old.text),
                );
            }
        }
        retimed
    }

    /// Leaves out a step's state, if it has any.
    pub(super) fn give_up(&mut self, step: &str, change: Change, review: &mut Review<'_>) {
        if self.steps.get(step).is_some_and(|stored| !stored.is_empty()) {
            review.drop_or_refuse(step, step, change);
            self.steps.remove(step);
        }
    }

    /// A step whose input has ended stands at the end of time, where any further row would be late.
    pub(super) fn check_time_has_not_ended(
        &mut self,
        graph: &Graph,
        has_more: impl Fn(usize) -> bool,
        review: &mut Review<'_>,
    ) {
        for step in graph.computations.iter().filter(|step| step.declared().needs_event_time) {
            if self.steps.get(step.name()).is_some_and(|stored| stored.watermark() == Timestamp::MAX)
                && let Some(&source) = step.sources().iter().find(|&&source| has_more(source))
            {
                let change = Change::MoreInput { name: graph.sources[source].name().to_owned() };
                review.drop_or_refuse(step.name(), step.name(), change);
                self.steps.remove(step.name());
            }
        }
    }

    pub(crate) async fn download(
        &mut self,
        storage: &dyn Storage,
        executor: &dyn Executor,
        resources: &Resources,
        copies: Option<&LocalCopies>,
    ) -> Result<()> {
        for step in self.steps.values_mut().map(Arc::make_mut) {
            step.pieces = step.download(storage, executor, resources, copies).await?;
        }
        Ok(())
    }
}

impl RestoredStep {
    pub(super) async fn download(
        &self,
        storage: &dyn Storage,
        executor: &dyn Executor,
        resources: &Resources,
        copies: Option<&LocalCopies>,
    ) -> Result<Vec<StoredPiece>> {
        let mut pieces = Vec::new();
        for (stored, piece) in &self.stored {
            let folder = needs_folder(&piece.files_format).then(|| resources.new_folder()).transpose()?;
            let folder = folder.map(|folder| Arc::new(folder) as Folder);
            let snapshot = download(storage, executor, piece, folder, copies).await?;
            pieces.push(StoredPiece { groups: stored.first_group as u16..stored.end_group as u16, snapshot });
        }
        Ok(pieces)
    }

    /// Says whether the step keeps its state, and notes the parts that it does not.
    fn reconcile(&mut self, declared: &Declarations, review: &mut Review<'_>) -> bool {
        let Some((before, _)) = self.stored.first().filter(|_| !self.is_empty()).cloned() else {
            return true;
        };
        let states = StoredState::all_of(declared);
        // Who asks to drop a step that has changed wants it to start afresh.
        let upgrades =
            match upgrades_from(&before.settings, declared, !review.may_drop(&self.name, &self.name)) {
                Ok(upgrades) => upgrades,
                Err([setting, stored, now]) => {
                    review.drop_or_refuse(&self.name, &self.name, Change::Setting { setting, stored, now });
                    return false;
                }
            };
        upgrades.iter().for_each(|upgrade| review.note(Verdict::Changed, &self.name, upgrade.note()));
        self.amendments.upgrades.clone_from(&upgrades);
        for old in before.states.iter().filter(|old| !old.is_rewritten_by(&upgrades)) {
            let name = format!("{}/{}", self.name, old.name);
            let new = old.among(&states);
            let Some(change) = change_between(old, new, review.may_drop(&self.name, &name)) else { continue };
            review.drop_or_refuse(&self.name, &name, change);
            if old.is_of_worker() {
                self.stored.iter_mut().for_each(|(step, _)| drop(step.worker_states.remove(&old.name)));
            } else {
                self.amendments.dropped.push(old.id);
            }
        }
        true
    }
}

fn change_between(old: &StoredState, new: Option<&StoredState>, any_change_counts: bool) -> Option<Change> {
    let Some(new) = new else {
        return Some(Change::Unclaimed { what: format!("the {}", old.describe()), name: old.name.clone() });
    };
    let detail = old.conflict_with(new, any_change_counts)?;
    Some(Change::Type { state: old.name.clone(), stored: old.describe(), now: new.describe(), detail })
}
