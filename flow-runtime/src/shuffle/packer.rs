//! A worker's end of a shuffle. It encodes rows, and passes them to the one task of its slot that makes frames of them.

use std::sync::Arc;

use flow_core::engine::catch_panic;
use flow_core::{Combiner, Key, Message, Record, Result, Timestamp};

use super::combining::Combining;
use super::frame;
use crate::link::{Downstream, Edge, Exchange, Link, Routing, Signal, Wire};
use crate::run::{RunContext, Wiring};

const PACK_BYTES: usize = 64 << 10;

/// Encoded rows, one after the other.
#[derive(Clone, Default)]
pub(super) struct Pack {
    entries: Vec<u8>,
    /// For each row: its slot, or none if it is for all, and where it ends.
    rows: Vec<(Option<u16>, u32)>,
}

impl Pack {
    pub(super) fn rows(&self) -> impl Iterator<Item = (Option<u16>, &[u8])> {
        self.rows.iter().scan(0, |start, &(slot, end)| {
            Some((slot, &self.entries[std::mem::replace(start, end) as usize..end as usize]))
        })
    }
}

/// The edge on which the workers' packs reach the task of the shuffle at `index`.
pub(super) fn edge_of(index: usize, senders_agree: bool, run: &RunContext) -> Edge {
    Edge {
        id: run.edges + index,
        routing: Routing::ToOne(index % run.workers),
        senders_agree,
        is_table: false,
    }
}

type Unkeyed = fn(Pack) -> Result<(Key, Pack)>;

pub(crate) struct Packer<F, T> {
    name: Arc<str>,
    split: Arc<F>,
    wire: Arc<Wire<T>>,
    combining: Option<Combining<T>>,
    value: Vec<u8>,
    packs: Packs,
}

struct Packs {
    /// How many slots there are. None if each row goes to all of them.
    slots: Option<u16>,
    filling: Pack,
    onward: Exchange<Unkeyed, Pack>,
}

impl<F, T> Packer<F, T> {
    pub(crate) fn new(
        name: Arc<str>,
        split: Arc<F>,
        wire: Arc<Wire<T>>,
        edge: Edge,
        wiring: &mut Wiring<'_>,
    ) -> Self {
        let run = wiring.run;
        let to_task = edge_of(run.keyed_edges.partition_point(|&id| id < edge.id), edge.senders_agree, run);
        let unkeyed: Unkeyed = |pack| Ok((Key::default(), pack));
        let onward = Exchange::new(name.clone(), Arc::new(unkeyed), |_| 0, to_task, wiring);
        let slots =
            run.slot_context.as_ref().filter(|_| edge.routing != Routing::ToAll).map(|own| own.slot.count());
        let packs = Packs { slots, filling: Pack::default(), onward };
        Self { name, split, wire, combining: None, value: Vec::new(), packs }
    }

    pub(crate) fn combining(self, combiner: Option<Combiner<T>>) -> Self {
        Self { combining: combiner.map(Combining::new), ..self }
    }

    fn release_combined(&mut self) -> Result<()> {
        let Some(combining) = self.combining.as_mut().filter(|combining| !combining.is_empty()) else {
            return Ok(());
        };
        let mark =
            combining.release(|one| self.packs.add(&one.key, |entries| frame::put_combined(entries, one)))?;
        mark.map_or(Ok(()), |mark| self.packs.signal(&mut Signal::Mark(mark)))
    }
}

impl Packs {
    #[inline]
    fn add(&mut self, key: &Key, put: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let Pack { entries, rows } = &mut self.filling;
        put(entries);
        rows.push((self.slots.map(|slots| key.group(slots)), entries.len() as u32));
        if entries.len() >= PACK_BYTES { self.send() } else { Ok(()) }
    }

    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        self.send()?;
        self.onward.signal(signal)
    }

    fn send(&mut self) -> Result<()> {
        if self.filling.rows.is_empty() {
            return Ok(());
        }
        // A copy is no larger than it need be, however few rows there are between two marks.
        let pack = self.filling.clone();
        self.filling.rows.clear();
        self.filling.entries.clear();
        self.filling.entries.shrink_to(2 * PACK_BYTES);
        self.onward.signal(&mut Signal::Weight(pack.entries.len() + size_of_val(&pack.rows[..])))?;
        self.onward.push(&mut vec![Message::new(Timestamp::default(), pack)])
    }
}

impl<F: Send + Sync, T> Link for Packer<F, T> {
    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        match signal {
            Signal::Weight(_) => return Ok(()),
            Signal::Mark(mark) if self.combining.as_mut().is_some_and(|combining| combining.hold(*mark)) => {
                return Ok(());
            }
            Signal::Mark(_) | Signal::Barrier(..) => self.release_combined()?,
            Signal::Flush(_) => {}
        }
        self.packs.signal(signal)
    }

    fn has_room(&mut self) -> bool {
        self.packs.onward.has_room()
    }
}

impl<S, T: Record, F: Fn(S) -> Result<(Key, T)> + Send + Sync> Downstream<S> for Packer<F, T> {
    fn push(&mut self, messages: &mut Vec<Message<S>>) -> Result<()> {
        let pack_all = || {
            for message in messages.drain(..) {
                let (key, value) = (self.split)(message.value)?;
                if self.combining.as_mut().is_some_and(|combining| combining.take(&key, &value, message.time))
                {
                    continue;
                }
                self.release_combined()?;
                self.value.clear();
                (self.wire.encode)(&value, &mut self.value)?;
                self.packs.add(&key, |entries| frame::put_row(entries, message.time, &key, &self.value))?;
            }
            if self.combining.as_ref().is_some_and(Combining::is_full) {
                self.release_combined()
            } else {
                Ok(())
            }
        };
        catch_panic(pack_all).map_err(|error| error.in_step(&self.name))
    }
}
