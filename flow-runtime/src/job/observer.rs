//! Passes the coordinator's orders and news on to a run.

use std::collections::BTreeMap;
use std::sync::Mutex;

use flow_checkpoint::engine::{Attempt, Manifest, Participants, Piece, Settled, Status, Work};
use flow_core::engine::Locking;
use flow_core::{Error, Span};

use crate::graph::Graph;
use crate::monitor::{CheckpointStats, Counted, ReadingCell, RunReading};
use crate::run::RunContext;
use crate::shuffle::Trimming;
use crate::stored::{SHUFFLE, Stored, StoredInbound, StoredPartition, StoredPipeline};

pub(super) struct Observer<'a> {
    graph: &'a Graph,
    run: &'a RunContext,
    pipeline: Mutex<StoredPipeline>,
    reading: ReadingCell<RunReading>,
    trimming: Option<Mutex<Trimming>>,
}

impl<'a> Observer<'a> {
    pub(super) fn new(
        graph: &'a Graph,
        run: &'a RunContext,
        resumed: &Manifest,
        pipeline: StoredPipeline,
        trimming: Option<Trimming>,
    ) -> Self {
        let reading = run.controls.monitor.add_run(Some(RunReading {
            workers: run.workers,
            slot: run.slot_context.as_ref().map(|own| own.slot.index()),
            checkpointed_at: run.clock.monotonic(),
            stored_bytes: stored_bytes(resumed),
            ..RunReading::default()
        }));
        run.controls.monitor.job_started();
        Self { graph, run, pipeline: Mutex::new(pipeline), reading, trimming: trimming.map(Mutex::new) }
    }

    fn note(&self, change: impl FnOnce(&mut RunReading)) {
        self.reading.locked().as_mut().map(change);
    }
}

fn stored_bytes(manifest: &Manifest) -> BTreeMap<String, u64> {
    let mut sizes = BTreeMap::new();
    manifest.pieces.iter().for_each(|piece| *sizes.entry(piece.step.clone()).or_default() += piece.bytes());
    sizes
}

impl Participants for Observer<'_> {
    fn trigger(&self, checkpoint: u64, last: bool) {
        self.pipeline.locked().request = self.run.controls.request();
        self.run.controls.trigger(checkpoint, last);
    }

    fn own_piece(&self) -> Piece {
        self.pipeline.locked().to_piece()
    }

    fn backlog(&self, pending: &[Work], pauses_sources: bool) {
        self.run.controls.pause_sources(pauses_sources);
        let mut by_sink = BTreeMap::new();
        for work in pending.iter().filter(|work| !work.still_open) {
            *by_sink.entry(work.sink.clone()).or_default() += 1;
        }
        let open = pending.iter().filter(|work| work.still_open).map(|work| work.sink.clone()).collect();
        let oldest = pending.iter().find(|work| !work.still_open).map(|work| work.checkpoint);
        self.note(|reading| {
            if std::mem::replace(&mut reading.oldest_pending, oldest) != oldest {
                reading.waits_for_commit_since = oldest.map(|_| self.run.clock.monotonic());
            }
            reading.sinks_with_open_work = open;
            reading.slow_slots = self.run.neighbours.as_ref().map(|all| all.slow_slots()).unwrap_or_default();
            (reading.pending_commits, reading.sources_are_paused) = (by_sink, pauses_sources)
        });
    }

    fn attempted(&self, attempt: Attempt<'_>, outage: Option<&Error>) {
        let (failures, sink) = match attempt {
            Attempt::Commit { sink } => (Counted::CommitFailures, Some(sink.to_owned())),
            Attempt::Collect | Attempt::Store => (Counted::CheckpointFailures, None),
        };
        self.run.counters.get(failures, "").add(outage.iter().len());
        if let Some(sink) = &sink {
            self.note(|reading| {
                let failures = reading.failed_commits.entry(sink.clone()).or_default();
                *failures = if outage.is_some() { *failures + 1 } else { 0 };
            });
        }
        self.note(|reading| match outage {
            Some(error) => drop(reading.troubles.insert(sink, format!("{attempt}: {error}"))),
            None => drop(reading.troubles.remove(&sink)),
        });
    }

    fn settled(&self, Settled { manifest, uploaded_bytes, took }: Settled<'_>) {
        let graph = self.graph;
        let RunContext { counters, controls, clock, .. } = self.run;
        let held =
            graph.computations.iter().map(|step| counters.get(Counted::HeldMillis, step.name()).take());
        let held_workers = Span::millis(held.max().unwrap_or(0) as i64);
        let (checkpoint, bytes) = (manifest.checkpoint, manifest.bytes());
        tracing::debug!(checkpoint, bytes, uploaded_bytes, %took, %held_workers, "checkpoint stored");
        self.run.slot_context.iter().for_each(|slot_context| *slot_context.outage.locked() = None);
        controls.checkpoint_is_durable(checkpoint, manifest.status() == Status::Finished);
        let durable_at = clock.now();
        controls.monitor.add_checkpoint(CheckpointStats {
            checkpoint,
            durable_at,
            bytes,
            uploaded_bytes,
            took,
            held_workers,
        });
        self.note(|reading| {
            (reading.checkpointed_at, reading.stored_bytes) = (clock.monotonic(), stored_bytes(manifest))
        });

        for piece in &manifest.pieces {
            if let Some(source) = graph.sources.iter().find(|source| source.name() == piece.step)
                && let Ok(Stored::Source(stored)) = Stored::from_piece(piece)
            {
                source.checkpointed(&StoredPartition::positions(&stored.partitions));
            } else if let Some(trimming) = self.trimming.as_ref().filter(|_| piece.step == SHUFFLE)
                && let Ok(Stored::Inbound(StoredInbound { position: Some(position), .. })) =
                    Stored::from_piece(piece)
            {
                trimming.locked().settled(position);
            }
        }
    }
}
