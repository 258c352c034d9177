//! A checkpoint sorted by step, in the form in which tasks take it up.
//!
//! By the time that a task sees it, the job has left out whatever the pipeline would misread, and has fetched the files.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_checkpoint::engine::{Manifest, Piece};
use flow_core::engine::StateDeclaration;
use flow_core::engine::codec::CodecError;
use flow_core::{Error, Key, Result, Timestamp};
use flow_state::engine::{Amendments, StoredBroadcast, StoredPiece, StoredState};

use super::Stored;
use super::pipeline::StoredPipeline;
use super::shuffles::{StoredInbound, StoredOutbound};
use super::source::StoredPartition;
use super::step::StoredStep;
use crate::error::{Change, Refusal};

/// What a run goes on from.
#[derive(Default)]
pub(crate) struct Restored {
    /// None in a checkpoint of the first release.
    pub(crate) pipeline: Option<StoredPipeline>,
    pub(crate) sources: BTreeMap<String, Vec<StoredPartition>>,
    /// By source. One of the first release has none.
    pub(crate) memories: BTreeMap<String, BTreeMap<String, bool>>,
    pub(crate) steps: BTreeMap<String, Arc<RestoredStep>>,
    /// By step. They are apart from its keyed state, since their sources would not fill them again if both were dropped.
    pub(crate) broadcasts: BTreeMap<String, Vec<StoredBroadcast>>,
    pub(crate) inbound: StoredInbound,
    pub(crate) outbound: Vec<StoredOutbound>,
}

#[derive(Clone, Default)]
pub(crate) struct RestoredStep {
    pub(crate) name: String,
    /// One for each worker of the run that stored it.
    pub(crate) stored: Vec<(StoredStep, Piece)>,
    pub(crate) pieces: Vec<StoredPiece>,
    pub(crate) amendments: Amendments,
}

impl Restored {
    /// Sorts a checkpoint's pieces by step.
    pub(crate) fn read(manifest: &Manifest) -> Result<Self> {
        let mut restored = Self::default();
        for piece in &manifest.pieces {
            match Stored::from_piece(piece)? {
                Stored::Pipeline(pipeline) => restored.pipeline = Some(pipeline),
                Stored::Source(source) => {
                    restored.sources.entry(piece.step.clone()).or_default().extend(source.partitions);
                    if let Some(memory) = source.memory {
                        restored.memories.entry(piece.step.clone()).or_default().extend(memory.flags);
                    }
                }
                Stored::Inbound(inbound) => restored.inbound = inbound,
                Stored::Outbound(outbound) => restored.outbound.push(outbound),
                Stored::Step(mut stored) => {
                    restored.broadcasts.entry(piece.step.clone()).or_default().append(&mut stored.broadcasts);
                    let step = Arc::make_mut(restored.steps.entry(piece.step.clone()).or_default());
                    step.name.clone_from(&piece.step);
                    step.stored.push((stored, piece.clone()));
                }
            }
        }
        Ok(restored)
    }

    /// Has a slot's steps leave out the keys that a savepoint has brought for other slots.
    pub(crate) fn keep_only_keys_of(&mut self, slot: flow_core::Slot) {
        let is_shared =
            |step: &&mut Arc<RestoredStep>| step.stored.iter().any(|(one, _)| one.has_other_slots_keys);
        for step in self.steps.values_mut().filter(is_shared) {
            Arc::make_mut(step).amendments.only_keys_of = Some(slot);
        }
    }

    pub(crate) fn step(&self, name: &str) -> Option<Arc<RestoredStep>> {
        self.steps.get(name).cloned()
    }
}

impl RestoredStep {
    /// Takes it back to the start of time, with its state as it is.
    pub(crate) fn reset_watermark(&mut self) {
        for (step, _) in &mut self.stored {
            (step.watermark, step.finished) = (i64::MIN, false);
        }
    }

    pub(crate) fn keys(&self) -> u64 {
        self.stored.iter().map(|(step, _)| step.keys).sum()
    }

    /// The states and timer streams that it was stored with.
    pub(crate) fn states(&self) -> &[StoredState] {
        self.stored.first().map_or(&[], |(step, _)| &step.states)
    }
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

    /// The error for a stored value that the code cannot read.
    pub(crate) fn mismatch(&self, state: &StateDeclaration, key: &Key, error: CodecError) -> Error {
        let stored = self.states().iter().find(|stored| stored.id == state.id);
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

    pub(crate) fn is_empty(&self) -> bool {
        self.stored.iter().all(|(step, _)| step.is_empty())
    }
}
