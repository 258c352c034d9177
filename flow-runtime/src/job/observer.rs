//! Passes the coordinator's orders and news on to a run.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use flow_checkpoint::engine::{Participants, Settled};
use flow_core::Span;

use super::stored::Stored;
use super::{CheckpointStats, Counted};
use crate::graph::Run;
use crate::slots::{SHUFFLE, StoredInbound, Trimming};

pub(super) struct Observer<'a> {
    pub(super) run: &'a Run,
    pub(super) recent: Mutex<VecDeque<CheckpointStats>>,
    pub(super) trimming: Option<Mutex<Trimming>>,
}

impl Participants for Observer<'_> {
    fn trigger(&self, checkpoint: u64, last: bool) {
        self.run.controls.trigger(checkpoint, last);
    }

    fn pause_sources(&self, paused: bool) {
        self.run.controls.pause_sources(paused);
    }

    fn settled(&self, Settled { manifest, uploaded_bytes, took }: Settled<'_>) {
        let held = self
            .run
            .graph
            .computations
            .iter()
            .map(|step| self.run.counters.get(Counted::HeldMillis, step.name()).take());
        let held_workers = Span::millis(held.max().unwrap_or(0) as i64);
        let (checkpoint, bytes) = (manifest.checkpoint, manifest.files().map(|file| file.size).sum());
        tracing::debug!(checkpoint, bytes, uploaded_bytes, %took, %held_workers, "checkpoint stored");
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if recent.len() == 100 {
            recent.pop_front();
        }
        recent.push_back(CheckpointStats { checkpoint, bytes, uploaded_bytes, took, held_workers });

        for piece in &manifest.pieces {
            if let Some(source) = self.run.graph.sources.iter().find(|source| source.name() == piece.step)
                && let Ok(Stored::Source(stored)) = Stored::from_piece(piece)
            {
                let positions = stored
                    .partitions
                    .iter()
                    .filter_map(|one| Some((one.name.as_str(), one.position.as_deref()?)));
                source.checkpointed(&positions.collect::<Vec<_>>());
            } else if let Some(trimming) = self.trimming.as_ref().filter(|_| piece.step == SHUFFLE)
                && let Ok(Stored::Inbound(StoredInbound { position: Some(position), .. })) =
                    Stored::from_piece(piece)
            {
                trimming.lock().unwrap_or_else(PoisonError::into_inner).settled(position);
            }
        }
    }
}
