//! Matches a checkpoint to a pipeline that may have changed since, and fetches what is to be kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_checkpoint::engine::{Executor, LocalCopies, Manifest, Piece, Storage, download};
use flow_core::engine::codec::CodecError;
use flow_core::engine::shape::Shape;
use flow_core::engine::{Declarations, Folder, StateDeclaration};
use flow_core::{Error, Key, Result, Timestamp};
use flow_state::engine::{Resources, StoredPiece, needs_folder};

use super::stored::{Stored, StoredPartition, StoredState, StoredStep, WORKER_STATE};
use crate::graph::Graph;
use crate::slots::{SHUFFLE, StoredInbound};

#[derive(Debug, thiserror::Error)]
#[error(
    "{change}. Undo the change, or lose what is stored with `--drop-state {name}` (`RunOptions::drop_state`)"
)]
struct Refusal {
    name: String,
    change: Change,
}

#[derive(Debug, thiserror::Error)]
enum Change {
    #[error(
        "its input had ended and all its timers have fired, so the new rows of source `{name}` would be late"
    )]
    MoreInput { name: String },
    #[error("the checkpoint has {what} of `{name}`, and the pipeline has nothing of that kind and name")]
    Unclaimed { what: String, name: String },
    #[error("its `{setting}` is {stored} in the checkpoint and {now} in the pipeline")]
    Setting { setting: String, stored: String, now: String },
    #[error("`{state}` is {stored} in the checkpoint and {now} in the pipeline{detail}")]
    Type { state: String, stored: String, now: String, detail: String },
}

/// What a run goes on from.
#[derive(Default)]
pub(crate) struct Restored {
    sources: BTreeMap<String, Vec<StoredPartition>>,
    steps: BTreeMap<String, Arc<RestoredStep>>,
    pub(crate) inbound: StoredInbound,
}

#[derive(Clone, Default)]
pub(crate) struct RestoredStep {
    name: String,
    /// One for each worker of the run that stored it.
    stored: Vec<(StoredStep, Piece)>,
    pub(crate) pieces: Vec<StoredPiece>,
    pub(crate) dropped_ids: Vec<u32>,
}

/// Lets a change pass if the user has agreed to lose what it affects.
pub(crate) struct Consent<'a> {
    may_drop: &'a [String],
    tells: bool,
}

impl<'a> Consent<'a> {
    pub(crate) fn silent(may_drop: &'a [String]) -> Self {
        Self { may_drop, tells: false }
    }

    pub(super) fn telling(may_drop: &'a [String]) -> Self {
        Self { may_drop, tells: true }
    }

    fn covers(&self, step: &str, name: &str) -> bool {
        self.may_drop.iter().any(|agreed| agreed == step || agreed == name)
    }

    fn ask(&self, step: &str, name: &str, change: Change) -> Result<()> {
        if !self.covers(step, name) {
            return Err(Error::invalid(Refusal { name: name.to_owned(), change }).in_step(step));
        }
        if self.tells {
            tracing::warn!("dropping what is stored for `{name}`, as asked: {change}");
        }
        Ok(())
    }
}

impl Restored {
    /// Refuses a checkpoint that `graph` would misread or silently lose a part of.
    pub(crate) fn plan(manifest: &Manifest, graph: &Graph, consent: Consent<'_>) -> Result<Self> {
        let (mut restored, mut steps) = (Self::default(), BTreeMap::new());
        for piece in &manifest.pieces {
            match Stored::from_piece(piece)? {
                Stored::Source(source) => {
                    restored.sources.entry(piece.step.clone()).or_default().extend(source.partitions)
                }
                Stored::Inbound(inbound) => restored.inbound = inbound,
                Stored::Step(step) => {
                    steps.entry(&piece.step).or_insert_with(Vec::new).push((step, piece.clone()))
                }
            }
        }
        let unclaimed = |what: &str, name: &str| {
            consent.ask(name, name, Change::Unclaimed { what: what.to_owned(), name: name.to_owned() })
        };
        for name in
            restored.sources.keys().filter(|name| !graph.sources.iter().any(|source| source.name() == *name))
        {
            unclaimed("the source positions", name)?;
        }
        for work in manifest
            .pending
            .iter()
            .filter(|work| work.sink != SHUFFLE && !graph.sinks.contains_key(&work.sink))
        {
            unclaimed("uncommitted output", &work.sink)?;
        }
        for (name, stored) in steps {
            let mut step = RestoredStep { name: name.clone(), stored, ..RestoredStep::default() };
            let kept = match graph.computations.iter().find(|computation| computation.name() == name) {
                Some(computation) => step.reconcile(computation.declared(), &consent)?,
                None if step.is_empty() => false,
                None => unclaimed("the state", name).map(|()| false)?,
            };
            restored.steps.extend(kept.then(|| (name.clone(), Arc::new(step))));
        }
        Ok(restored)
    }

    /// A step whose input has ended stands at the end of time, where any further row would be late.
    pub(super) fn check_time_has_not_ended(
        &mut self,
        graph: &Graph,
        has_more: impl Fn(usize) -> bool,
        may_drop: &[String],
    ) -> Result<()> {
        for step in graph.computations.iter().filter(|step| step.declared().needs_event_time) {
            if self.steps.get(step.name()).is_some_and(|stored| stored.watermark() == Timestamp::MAX)
                && let Some(&source) = step.sources().iter().find(|&&source| has_more(source))
            {
                let change = Change::MoreInput { name: graph.sources[source].name().to_owned() };
                Consent::telling(may_drop).ask(step.name(), step.name(), change)?;
                self.steps.remove(step.name());
            }
        }
        Ok(())
    }

    pub(crate) async fn download(
        &mut self,
        storage: &dyn Storage,
        executor: &dyn Executor,
        resources: &Resources,
        copies: Option<&LocalCopies>,
    ) -> Result<()> {
        for step in self.steps.values_mut().map(Arc::make_mut) {
            for (stored, piece) in &step.stored {
                let folder = needs_folder(&piece.files_format).then(|| resources.new_folder()).transpose()?;
                let snapshot = download(
                    storage,
                    executor,
                    piece,
                    folder.map(|folder| Arc::new(folder) as Folder),
                    copies,
                )
                .await?;
                step.pieces.push(StoredPiece {
                    groups: stored.first_group as u16..stored.end_group as u16,
                    snapshot,
                });
            }
        }
        Ok(())
    }

    pub(crate) fn take_partitions(&mut self, source: &str) -> Option<Vec<StoredPartition>> {
        self.sources.remove(source)
    }

    pub(crate) fn step(&self, name: &str) -> Option<Arc<RestoredStep>> {
        self.steps.get(name).cloned()
    }
}

impl RestoredStep {
    /// Workers that have passed one barrier have heard the same watermarks, but for the timing of idleness.
    /// The highest is safe: no window that has fired can open again.
    pub(crate) fn watermark(&self) -> Timestamp {
        self.stored
            .iter()
            .map(|(step, _)| Timestamp::from_millis(step.watermark))
            .max()
            .unwrap_or(Timestamp::MIN)
    }

    pub(crate) fn has_finished(&self) -> bool {
        self.stored.iter().all(|(step, _)| step.finished)
    }

    /// What falls to worker `index` of `count`, of all that belongs to no key.
    fn share(&self, (index, count): (usize, usize)) -> impl Iterator<Item = &StoredStep> {
        let own = self.stored.iter().filter(move |(_, piece)| piece.worker as usize % count == index);
        own.map(|(step, _)| step)
    }

    pub(crate) fn worker_state(&self, name: &str, worker: (usize, usize)) -> impl Iterator<Item = &[u8]> {
        self.share(worker).filter_map(move |step| Some(&step.worker_states.get(name)?[..]))
    }

    pub(crate) fn late_rows(&self, worker: (usize, usize)) -> u64 {
        self.share(worker).map(|step| step.late_rows).sum()
    }

    pub(crate) fn mismatch(&self, state: &StateDeclaration, key: &Key, error: CodecError) -> Error {
        let stored =
            self.stored.iter().flat_map(|(step, _)| &step.states).find(|stored| stored.id == state.id);
        // serde tells this case only by its words.
        let lacks_field = error.to_string().contains("missing field `");
        let hint =
            if lacks_field { " (a new field must be an `Option`, or have `#[serde(default)]`)" } else { "" };
        let change = Change::Type {
            state: state.name.clone(),
            stored: stored.map(|stored| stored.shape()).unwrap_or_default().to_string(),
            now: state.shape.to_string(),
            detail: format!(", and for key {key} {error}{hint}"),
        };
        Error::invalid(Refusal { name: format!("{}/{}", self.name, state.name), change })
    }

    fn is_empty(&self) -> bool {
        self.stored.iter().all(|(step, _)| step.is_empty())
    }

    /// Says whether the step keeps its state, and notes the parts that it does not.
    fn reconcile(&mut self, declared: &Declarations, consent: &Consent<'_>) -> Result<bool> {
        let Some((before, _)) = self.stored.first().filter(|_| !self.is_empty()).cloned() else {
            return Ok(true);
        };
        let now = StoredStep::outline(declared, 0..0);
        let differs = |setting: &&String| before.settings.get(*setting) != now.settings.get(*setting);
        if let Some(setting) = before.settings.keys().chain(now.settings.keys()).find(differs) {
            let value = |step: &StoredStep| {
                step.settings.get(setting).map_or("not set".to_owned(), |value| format!("`{value}`"))
            };
            let change =
                Change::Setting { setting: setting.clone(), stored: value(&before), now: value(&now) };
            return consent.ask(&self.name, &self.name, change).map(|()| false);
        }
        for old in &before.states {
            let name = format!("{}/{}", self.name, old.name);
            let new = now.states.iter().find(|new| (new.id, &new.name) == (old.id, &old.name));
            let Some(change) = change_between(old, new, consent.covers(&self.name, &name)) else { continue };
            consent.ask(&self.name, &name, change)?;
            if old.kind == WORKER_STATE {
                self.stored.iter_mut().for_each(|(step, _)| drop(step.worker_states.remove(&old.name)));
            } else {
                self.dropped_ids.push(old.id);
            }
        }
        Ok(true)
    }
}

/// A changed type is otherwise left to the restore, which decodes every value. With `any_change_counts` the user
/// has chosen to drop it, and that must not depend on which values a worker happens to have.
fn change_between(old: &StoredState, new: Option<&StoredState>, any_change_counts: bool) -> Option<Change> {
    let Some(new) = new else {
        return Some(Change::Unclaimed { what: format!("the {}", old.describe()), name: old.name.clone() });
    };
    let (old_shape, new_shape) = (old.shape(), new.shape());
    // Rows carry their own schema and so always decode, whatever has become of their columns.
    let column_changed = match (&old_shape, &new_shape) {
        (Shape::Struct(old_columns), Shape::Struct(columns)) if old.kind == "external" => {
            old_columns.iter().any(|column| !columns.contains(column))
        }
        _ => false,
    };
    let detail = match old_shape.field_lost_in(&new_shape) {
        Some(field) => format!(", which would lose the field `{field}`"),
        None if (&old.kind, old.version) != (&new.kind, new.version) || column_changed => String::new(),
        None if any_change_counts && old_shape != new_shape => String::new(),
        None => return None,
    };
    Some(Change::Type { state: old.name.clone(), stored: old.describe(), now: new.describe(), detail })
}
