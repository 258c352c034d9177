//! The sending end of a shuffle: rows and watermarks go into a frame for each slot, and frames into the shuffle's sink.
//!
//! There is one such task for all of a slot's workers, so other slots hear one sender, however many workers it has.

use std::sync::Arc;

use flow_checkpoint::engine::{PendingPiece, Report};
use flow_core::engine::Frame;
use flow_core::{Message, Result, Span, Timestamp};

use super::frame::{self, Header};
use super::hurry::RESTART_LASTS;
use super::packer::{Pack, edge_of};
use crate::controls::Controls;
use crate::link::{Downstream, Link, Shuffle, Signal, SinkLink};
use crate::mark::{Barrier, Mark};
use crate::monitor::Counter;
use crate::run::{Neighbours, News, SlotContext, Tables, Wiring};
use crate::stored::{FrameId, SHUFFLE, StoredOutbound};
use crate::task::{Arrival, Gate};
use crate::worker::Task;

/// The most that a frame collects, and that all of them together do.
const FRAME_BYTES: usize = 128 << 10;
const ALL_FRAMES_BYTES: usize = 4 << 20;
const ARRIVALS_PER_STEP: usize = 1024;

pub(crate) struct Outbound {
    gate: Gate<Pack>,
    frames: Frames,
    mark: Option<Mark>,
    senders_agree: bool,
    /// Receivers need an idle mark again and again, and take each for proof that it has held for about an interval.
    repeats_idle: (Timestamp, Span),
    /// The last shuffle is committed last, so it carries the news: what that says of rows holds once it is read.
    carries_news: bool,
    neighbours: Arc<Neighbours>,
    tables: Arc<Tables>,
    started_at: Timestamp,
    controls: Arc<Controls>,
    index: usize,
    task: usize,
}

struct Frames {
    /// That of the next frame.
    header: Header,
    lanes: Vec<Lane>,
    full: usize,
    sink: SinkLink<Frame>,
}

#[derive(Clone, Default)]
struct Lane {
    entries: Vec<u8>,
    /// Of marks with no row between them, only the last is sent.
    unsent: Option<Mark>,
    /// Since the last barrier.
    has_rows: bool,
    last_with_entries: FrameId,
    told: Option<News>,
}

impl Outbound {
    /// The task of the shuffle at `index`, if that falls to this worker.
    pub(crate) fn new(
        (index, shuffle): (usize, &Shuffle),
        slot_context: &SlotContext,
        neighbours: &Arc<Neighbours>,
        wiring: &mut Wiring<'_>,
    ) -> Result<Option<Self>> {
        let (run, slots) = (wiring.run, usize::from(slot_context.slot.count()));
        if index % run.workers != wiring.worker {
            return Ok(None);
        }
        let header = Header {
            shuffle: shuffle.id,
            sender: slot_context.slot.index().into(),
            revision: slot_context.revision,
            checkpoint: run.resumed_from + 1,
            ..Header::default()
        };
        let frames = Frames {
            header,
            lanes: vec![Lane::default(); slots],
            full: FRAME_BYTES.min(ALL_FRAMES_BYTES / slots),
            sink: SinkLink::new(SHUFFLE, index, Counter::default(), run)?,
        };
        let gate = Gate::of_one(edge_of(index, shuffle.senders_agree, run), wiring);
        // Packs differ too much in size to be counted, so only their bytes are.
        gate.grant(0, 1 << 20);
        Ok(Some(Self {
            gate,
            frames,
            mark: None,
            senders_agree: shuffle.senders_agree,
            repeats_idle: (Timestamp::MIN, Span::millis(run.policy.interval.as_millis() / 2)),
            carries_news: index + 1 == run.keyed_edges.len(),
            neighbours: neighbours.clone(),
            tables: run.tables.clone(),
            started_at: Timestamp::MIN,
            controls: run.controls.clone(),
            index,
            task: run.controls.add_task(),
        }))
    }

    fn take_mark(&mut self) {
        let mark = self.gate.mark();
        let before = self.mark.replace(mark);
        let stays_idle = mark.idle && before.is_some_and(|before| before.idle) && !self.senders_agree;
        if before == Some(mark) || stays_idle {
            return;
        }
        if mark == Mark::END {
            // Timers must see the last real watermark, and the next step should not wait a whole interval.
            self.frames.lanes.iter_mut().for_each(|lane| _ = lane.entries());
            self.controls.report(Report::CheckpointWanted);
            self.controls.task_ended();
        }
        self.repeats_idle.0 = Timestamp::MIN;
        self.frames.lanes.iter_mut().for_each(|lane| lane.unsent = Some(mark));
    }

    fn pass(&mut self, barrier: Barrier, now: Timestamp) -> Result<()> {
        // Paused sources wait for commits to catch up, which they never would if each checkpoint added one.
        let is_quiet = self.controls.sources_are_paused() || self.controls.is_draining();
        let idle = self.mark.filter(|mark| mark.idle && !is_quiet && self.repeats_idle.0 <= now);
        if idle.is_some() {
            self.repeats_idle.0 = now + self.repeats_idle.1;
        }
        let mut news = Vec::new().into_iter();
        if self.carries_news && (!self.controls.sources_are_paused() || barrier.last) {
            let has_read_tables = self.tables.are_loaded_by(barrier.checkpoint);
            let is_restarting = now < self.started_at + RESTART_LASTS;
            news = self.neighbours.news(barrier.checkpoint, has_read_tables, is_restarting).into_iter();
        }
        for slot in 0..self.frames.lanes.len() {
            let lane = &mut self.frames.lanes[slot];
            lane.unsent = idle.or(lane.unsent);
            if std::mem::take(&mut lane.has_rows) {
                self.neighbours.sent_rows(slot, barrier.checkpoint, now);
            }
            let news = news.next().filter(|news| lane.told.replace(news.clone()).as_ref() != Some(news));
            if news.is_some() || !lane.entries().is_empty() {
                self.frames.seal(slot, news)?;
            }
        }
        let Frames { header, lanes, sink, .. } = &mut self.frames;
        (header.checkpoint, header.index) = (barrier.checkpoint + 1, 0);
        let mut work = Vec::new();
        sink.signal(&mut Signal::Barrier(barrier, &mut work))?;
        let last_frames = lanes.iter().map(|lane| lane.last_with_entries).collect();
        let piece = StoredOutbound { shuffle: header.shuffle, last_frames }.into_piece(self.index);
        let (checkpoint, piece) = (barrier.checkpoint, Some(PendingPiece { piece, files: None }));
        self.controls.report(Report::Acknowledged { checkpoint, task: self.task, piece, work });
        Ok(())
    }
}

impl Task for Outbound {
    fn name(&self) -> &str {
        SHUFFLE
    }

    fn open(&mut self, now: Timestamp) -> Result<()> {
        self.started_at = now;
        Ok(())
    }

    fn step(&mut self, now: Timestamp) -> Result<Timestamp> {
        if !self.gate.is_greeted() {
            return Ok(Timestamp::MAX);
        }
        self.take_mark();
        let mut again = now;
        for _ in 0..ARRIVALS_PER_STEP {
            match self.gate.next(true) {
                Some(Arrival::Rows { rows, count, .. }) => {
                    rows.drain(..count).try_for_each(|pack| self.frames.add(&pack.message.value))?
                }
                Some(Arrival::Mark) => self.take_mark(),
                Some(Arrival::Barrier(barrier)) => self.pass(barrier, now)?,
                Some(Arrival::Change(..) | Arrival::Combined(..)) => unreachable!("all is packed"),
                None => {
                    again = Timestamp::MAX;
                    break;
                }
            }
        }
        self.frames.sink.signal(&mut Signal::Flush(now)).map(|()| again)
    }
}

impl Lane {
    fn entries(&mut self) -> &mut Vec<u8> {
        if let Some(mark) = self.unsent.take() {
            frame::put_mark(&mut self.entries, mark);
        }
        &mut self.entries
    }
}

impl Frames {
    fn add(&mut self, pack: &Pack) -> Result<()> {
        for (owner, row) in pack.rows() {
            for slot in owner.map_or(0..self.lanes.len(), |slot| slot.into()..usize::from(slot) + 1) {
                let lane = &mut self.lanes[slot];
                lane.entries().extend_from_slice(row);
                lane.has_rows = true;
                if lane.entries.len() > self.full {
                    self.seal(slot, None)?;
                }
            }
        }
        Ok(())
    }

    fn seal(&mut self, slot: usize, news: Option<News>) -> Result<()> {
        let (lane, header) = (&mut self.lanes[slot], Header { news, ..self.header.clone() });
        let frame = Frame { slot: slot as u16, bytes: frame::whole(&header, lane.entries()) };
        if !lane.entries.is_empty() {
            lane.last_with_entries = FrameId { checkpoint: header.checkpoint, index: header.index };
        }
        lane.entries.clear();
        lane.entries.shrink_to(2 * FRAME_BYTES);
        self.header.index += 1;
        self.sink.push(&mut vec![Message::new(Timestamp::default(), frame)])
    }
}
