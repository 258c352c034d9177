//! The receiving end of a slot's shuffles. Like a source, it reads a log, and starts barriers on their way.

use std::sync::Arc;

use flow_checkpoint::engine::{PendingPiece, Report};
use flow_core::engine::{FetchLimits, fetch};
use flow_core::{Error, ErrorKind, Partition, Progress, Result, Span, Timestamp};

use super::frame;
use super::frame::{Entry, Header, Malformed};
use super::hurry::Hurry;
use super::progress::Senders;
use crate::controls::Controls;
use crate::error::SharingError;
use crate::graph::Graph;
use crate::link::{Delivery, Shuffle, Signal};
use crate::mark::{Barrier, Mark};
use crate::run::{Neighbours, News, SlotContext, Wiring};
use crate::stored::{SHUFFLE, Sender, StoredInbound, StoredShuffle};
use crate::worker::Task;

/// The log wakes the worker, so this is only a fallback.
const POLL_EVERY: Span = Span::millis(50);
const FETCH_BYTES: usize = 256 << 10;

pub(crate) struct Inbound {
    log: Box<dyn Partition<Vec<u8>>>,
    inlets: Vec<Inlet>,
    revision: u32,
    slots: usize,
    neighbours: Arc<Neighbours>,
    hurry: Hurry,
    controls: Arc<Controls>,
    task: usize,
    last_barrier: Barrier,
    has_ended: bool,
    fetch_frames: usize,
}

struct Inlet {
    shuffle: Shuffle,
    /// Its watermarks are brought up to date only at a barrier.
    stored: StoredShuffle,
    senders: Senders,
    sent: Option<Mark>,
    delivery: Box<dyn Delivery>,
}

impl Inbound {
    pub(crate) fn new(
        graph: &Graph,
        slot_context: &SlotContext,
        neighbours: &Arc<Neighbours>,
        wiring: &mut Wiring<'_>,
    ) -> Result<Self> {
        let (run, stored) = (wiring.run, &wiring.restored.inbound);
        let inlet = |shuffle: &Shuffle| {
            Inlet::new(shuffle, stored.shuffles.iter().find(|one| one.id == shuffle.id), slot_context, wiring)
        };
        let inlets = graph.shuffles.iter().map(inlet).collect();
        let slots = slot_context.slot.count();
        for (slot, sender) in
            stored.shuffles.iter().flat_map(|one| one.senders.iter().take(slots.into()).enumerate())
        {
            neighbours.took(slot, sender.checkpoint);
        }
        // Another revision may have other tables.
        let loaded = stored.loaded.iter().filter(|_| stored.revision == slot_context.revision);
        for (slot, &loaded) in loaded.take(slots.into()).enumerate() {
            neighbours.hear(slot, News { loaded, ..News::default() }, 0);
        }
        let log = slot_context.fleet.read(
            &slot_context.job,
            slot_context.slot.index(),
            stored.position.as_deref(),
            &run.controls.waker(run.reader_of_log()),
        );
        Ok(Self {
            log: log.map_err(|error| Error::from_boxed(error, ErrorKind::Unavailable))?,
            inlets,
            revision: slot_context.revision,
            slots: slots.into(),
            neighbours: neighbours.clone(),
            hurry: Hurry::new(run.policy, graph.hops, slots, run.clock.monotonic()),
            controls: run.controls.clone(),
            task: run.controls.add_task(),
            last_barrier: Barrier { checkpoint: run.resumed_from, last: false },
            has_ended: false,
            fetch_frames: run.fetch_rows,
        })
    }

    /// Passes a barrier or reads once, and says when to go on.
    fn work(&mut self, now: Timestamp) -> Result<Timestamp> {
        if let Some(barrier) = self.controls.barrier_after(self.last_barrier.checkpoint) {
            self.hurry.passed_barrier(now);
            return self.pass(barrier).map(|()| now);
        }
        // Even once all shuffles have ended, sources may be waiting for news.
        if self.last_barrier.last || self.controls.sources_are_paused() {
            return Ok(Timestamp::MAX);
        }
        let (mut frames, limits) = (
            Vec::new(),
            FetchLimits { rows: self.fetch_frames, bytes: FETCH_BYTES, latest_time: Timestamp::MAX },
        );
        let progress = self.log.poll(&mut fetch(&mut frames, None, &|_| Ok(now), limits));
        let progress = progress.map_err(|error| Error::from_boxed(error, ErrorKind::Input))?;
        frames.iter().try_for_each(|frame| self.receive(&frame.value, now))?;
        if progress == Progress::More {
            return Ok(now);
        }
        if self.hurry.is_due(self.controls.is_draining(), now) {
            self.controls.report(Report::CheckpointWanted);
        }
        Ok(now + POLL_EVERY)
    }

    fn receive(&mut self, mut bytes: &[u8], now: Timestamp) -> Result<()> {
        let mut header = frame::take_header(&mut bytes)?;
        if header.revision > self.revision {
            return Err(SharingError::Superseded { own: self.revision, newer: header.revision }.into());
        }
        let from = Some(header.sender as usize).filter(|&from| from < self.slots).ok_or(Malformed)?;
        // News alone is not answered, or two slots would never stop answering each other.
        let has_entries = !bytes.is_empty();
        if has_entries {
            self.neighbours.took(from, header.checkpoint);
        }
        let news = header.news.take().filter(|_| header.revision == self.revision);
        let Some(has_brought_work) = self.deliver(&header, bytes)? else { return Ok(()) };
        // A savepoint waits for a checkpoint that has every frame with entries behind it.
        self.hurry.hear(from, has_brought_work || (has_entries && self.controls.is_draining()), now);
        if let Some(news) = news {
            if news.restart > 0 {
                self.hurry.hear_of_restart();
            }
            if self.neighbours.hear(
                from,
                news,
                self.controls.newest_barrier().max(self.last_barrier.checkpoint) + 1,
            ) {
                self.controls.report(Report::CheckpointWanted);
            }
            self.controls.wake_all();
        }
        Ok(())
    }

    /// Says whether the frame had rows or has moved event time. None if it is passed over.
    fn deliver(&mut self, header: &Header, mut bytes: &[u8]) -> Result<Option<bool>> {
        // A shuffle of an earlier revision is gone only if the user agreed to lose its rows.
        let Some(inlet) = self.inlets.iter_mut().find(|inlet| inlet.shuffle.id == header.shuffle) else {
            return Ok(None);
        };
        let from = header.sender as usize;
        let sender = inlet.stored.senders.get_mut(from).ok_or(Malformed)?;
        if (header.checkpoint, header.index) <= (sender.checkpoint, sender.index) {
            return Ok(None);
        }
        (sender.checkpoint, sender.index) = (header.checkpoint, header.index);
        let (mut has_rows, mark_before) = (false, inlet.sent);
        while !bytes.is_empty() {
            match frame::take_entry(&mut bytes)? {
                Entry::Row { time, key, value } => {
                    has_rows = true;
                    inlet
                        .delivery
                        .add(time, key, value)
                        .map_err(|error| error.in_step(&inlet.shuffle.step))?
                }
                Entry::Combined(combined) => {
                    has_rows = true;
                    inlet.delivery.link()?.push_combined(combined);
                }
                Entry::Mark(_) if header.revision < inlet.stored.sources_since => {}
                Entry::Mark(mark) => {
                    inlet.senders.hear(from, mark);
                    inlet.send_mark()?;
                }
            }
        }
        Ok(Some(has_rows || inlet.sent != mark_before))
    }

    fn pass(&mut self, barrier: Barrier) -> Result<()> {
        self.last_barrier = barrier;
        self.signal(Signal::Barrier(barrier, &mut Vec::new()))?;
        let shuffles = self.inlets.iter_mut().map(Inlet::stored);
        let (position, loaded) = (Some(self.log.position()), self.neighbours.loaded());
        let piece = StoredInbound { position, shuffles: shuffles.collect(), loaded, revision: self.revision }
            .into_piece();
        let (checkpoint, piece) = (barrier.checkpoint, Some(PendingPiece { piece, files: None }));
        self.controls.report(Report::Acknowledged { checkpoint, task: self.task, piece, work: Vec::new() });
        Ok(())
    }

    fn signal(&mut self, mut signal: Signal<'_>) -> Result<()> {
        self.inlets.iter_mut().try_for_each(|inlet| inlet.delivery.link()?.signal(&mut signal))
    }
}

impl Inlet {
    fn new(
        shuffle: &Shuffle,
        stored: Option<&StoredShuffle>,
        slot_context: &SlotContext,
        wiring: &mut Wiring<'_>,
    ) -> Self {
        let mut stored = stored.cloned().unwrap_or_default();
        // What other sources have said, such as that they have ended, does not hold for these.
        if stored.senders.is_empty() || stored.sources != shuffle.sources {
            stored.senders.resize(slot_context.slot.count().into(), Sender::default());
            stored.senders.iter_mut().for_each(|sender| (sender.watermark, sender.idle) = (i64::MIN, false));
            (stored.id, stored.sources, stored.sources_since) =
                (shuffle.id, shuffle.sources, slot_context.revision);
        }
        let mark = |sender: &Sender| Mark::new(Timestamp::from_millis(sender.watermark), sender.idle);
        let senders = Senders::new(stored.senders.iter().map(mark), shuffle.senders_agree);
        Self { shuffle: shuffle.clone(), stored, senders, sent: None, delivery: (shuffle.delivery)(wiring) }
    }

    fn stored(&mut self) -> StoredShuffle {
        for (index, sender) in self.stored.senders.iter_mut().enumerate() {
            let mark = self.senders.last_of(index);
            (sender.watermark, sender.idle) = (mark.watermark.as_millis(), mark.idle);
        }
        self.stored.clone()
    }

    fn send_mark(&mut self) -> Result<()> {
        let mark = self.senders.mark();
        if self.sent.replace(mark) == Some(mark) {
            Ok(())
        } else {
            self.delivery.link()?.signal(&mut Signal::Mark(mark))
        }
    }
}

impl Task for Inbound {
    fn name(&self) -> &str {
        SHUFFLE
    }

    fn open(&mut self, _: Timestamp) -> Result<()> {
        self.inlets.iter_mut().try_for_each(Inlet::send_mark)
    }

    fn step(&mut self, now: Timestamp) -> Result<Timestamp> {
        let has_room = self
            .inlets
            .iter_mut()
            .try_fold(true, |room, inlet| inlet.delivery.link().map(|link| link.has_room() & room))?;
        let again = if has_room { self.work(now)? } else { Timestamp::MAX };
        self.signal(Signal::Flush(now))?;
        if self.inlets.iter().all(|inlet| inlet.sent == Some(Mark::END))
            && !std::mem::replace(&mut self.has_ended, true)
        {
            self.controls.task_ended();
        }
        Ok(again)
    }
}
