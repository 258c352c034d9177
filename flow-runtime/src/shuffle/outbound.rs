//! The sending end of a shuffle: rows and watermarks go into a frame for each slot, and frames into the shuffle's sink.

use std::sync::Arc;

use flow_checkpoint::engine::Report;
use flow_core::engine::{Frame, catch_panic};
use flow_core::{Key, Message, Record, Result, Timestamp};

use super::frame;
use super::frame::Header;
use crate::controls::Controls;
use crate::link::{Downstream, Edge, Link, Routing, Signal, SinkLink, Wire};
use crate::mark::Mark;
use crate::monitor::Counter;
use crate::run::{SlotContext, Wiring};
use crate::stored::SHUFFLE;

/// The most that a frame collects, and that all of them together do.
const FRAME_BYTES: usize = 128 << 10;
const ALL_FRAMES_BYTES: usize = 4 << 20;

pub(crate) struct Outbound<F, T> {
    name: Arc<str>,
    split: Arc<F>,
    wire: Arc<Wire<T>>,
    routing: Routing,
    frames: Frames,
    value: Vec<u8>,
    controls: Arc<Controls>,
}

struct Frames {
    /// That of the next frame.
    header: Header,
    lanes: Vec<Lane>,
    /// The last mark, if it was an idle one. Receivers need it again at every checkpoint.
    idle: Option<Mark>,
    sink: SinkLink<Frame>,
}

#[derive(Clone, Default)]
struct Lane {
    entries: Vec<u8>,
    /// Of marks with no row between them, only the last is sent.
    unsent: Option<Mark>,
}

impl<F, T> Outbound<F, T> {
    pub(crate) fn new(
        name: Arc<str>,
        split: Arc<F>,
        wire: Arc<Wire<T>>,
        edge: Edge,
        slot_context: &SlotContext,
        wiring: &Wiring<'_>,
    ) -> Result<Self> {
        let run = wiring.run;
        let index = run.shuffle_ids.partition_point(|&(number, _)| number < edge.id);
        let (number, shuffle) = run.shuffle_ids[index];
        debug_assert_eq!(number, edge.id, "each keyed edge has a shuffle");
        let header = Header {
            shuffle,
            sender: slot_context.slot.index().into(),
            revision: slot_context.revision,
            checkpoint: run.resumed_from + 1,
            index: 0,
        };
        // To the sink, each shuffle is one of its workers.
        let sink = SinkLink::new(SHUFFLE, index, Counter::default(), run)?;
        let frames = Frames {
            header,
            lanes: vec![Lane::default(); slot_context.slot.count().into()],
            idle: None,
            sink,
        };
        Ok(Self {
            name,
            split,
            wire,
            routing: edge.routing,
            frames,
            value: Vec::new(),
            controls: run.controls.clone(),
        })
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
    fn seal_if_above(&mut self, size: usize, slot: usize) -> Result<()> {
        let entries = self.lanes[slot].entries();
        if entries.len() <= size {
            return Ok(());
        }
        let frame = Frame { slot: slot as u16, bytes: frame::whole(&self.header, entries) };
        entries.clear();
        entries.shrink_to(2 * FRAME_BYTES);
        self.header.index += 1;
        self.sink.push(&mut vec![Message::new(Timestamp::default(), frame)])
    }
}

impl<F: Send + Sync, T> Link for Outbound<F, T> {
    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        let frames = &mut self.frames;
        match signal {
            Signal::Mark(mark) => {
                if *mark == Mark::END {
                    // Timers must see the last real watermark, and the next step should not wait a whole interval.
                    frames.lanes.iter_mut().for_each(|lane| _ = lane.entries());
                    self.controls.report(Report::CheckpointWanted);
                }
                frames.lanes.iter_mut().for_each(|lane| lane.unsent = Some(*mark));
                frames.idle = Some(*mark).filter(|mark| mark.idle);
            }
            Signal::Flush(_) | Signal::Weight(_) => {}
            Signal::Barrier(barrier, _) => {
                // Paused sources wait for commits to catch up, which they never would if each checkpoint added one.
                let idle = frames.idle.filter(|_| !self.controls.sources_are_paused());
                frames.lanes.iter_mut().for_each(|lane| lane.unsent = lane.unsent.or(idle));
                (0..frames.lanes.len()).try_for_each(|slot| frames.seal_if_above(0, slot))?;
                (frames.header.checkpoint, frames.header.index) = (barrier.checkpoint + 1, 0);
            }
        }
        frames.sink.signal(signal)
    }

    fn has_room(&mut self) -> bool {
        true
    }
}

impl<S, T: Record, F: Fn(S) -> Result<(Key, T)> + Send + Sync> Downstream<S> for Outbound<F, T> {
    fn push(&mut self, messages: &mut Vec<Message<S>>) -> Result<()> {
        let slots = self.frames.lanes.len();
        let full = FRAME_BYTES.min(ALL_FRAMES_BYTES / slots);
        let route_all = || {
            for message in messages.drain(..) {
                let (key, value) = (self.split)(message.value)?;
                let owner = usize::from(key.group(slots as u16));
                self.value.clear();
                (self.wire.encode)(&value, &mut self.value)?;
                for slot in if self.routing == Routing::ToAll { 0..slots } else { owner..owner + 1 } {
                    frame::put_row(self.frames.lanes[slot].entries(), message.time, &key, &self.value);
                    self.frames.seal_if_above(full, slot)?;
                }
            }
            Ok(())
        };
        catch_panic(route_all).map_err(|error| error.in_step(&self.name))
    }
}
