//! Sends messages to the workers that own their keys, through one bounded queue for each sender and receiver.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use flow_core::engine::{EntryChange, Keyed, catch_panic};
use flow_core::{Key, Message, Record, Result};

use super::queue::{Packet, Queue};
use super::{BATCH_BYTES, Downstream, Link, Signal};
use crate::mark::Mark;
use crate::run::Wiring;

const PACKET_ROWS: usize = 512;

/// Weighing a row costs about as much as encoding it, so of light ones only one in so many is weighed.
const WEIGH_EVERY: usize = 128;
const LIGHT: usize = 2048;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Routing {
    ByKey,
    /// To the same worker.
    Forward,
    /// The changes of a broadcast state.
    ToAll,
    /// From every worker to this one.
    ToOne(usize),
}

/// One input of a computation.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Edge {
    pub(crate) id: usize,
    pub(crate) routing: Routing,
    /// Whether its senders come after a keyed step, and so all hear the same watermarks in the end.
    pub(crate) senders_agree: bool,
    /// Whether its step goes by no time of it, as with a table that it only looks things up in.
    pub(crate) is_table: bool,
}

impl Edge {
    /// The workers that this one sends to.
    fn receivers(self, wiring: &Wiring<'_>) -> std::ops::Range<usize> {
        match self.routing {
            Routing::ByKey | Routing::ToAll => 0..wiring.run.workers,
            Routing::Forward => wiring.worker..wiring.worker + 1,
            Routing::ToOne(worker) => worker..worker + 1,
        }
    }

    /// The workers that send to this one.
    pub(crate) fn senders(self, wiring: &Wiring<'_>) -> std::ops::Range<usize> {
        let run = wiring.run;
        match self.routing {
            Routing::ByKey | Routing::ToAll if run.slot_context.is_some() => {
                run.reader_of_log()..run.reader_of_log() + 1
            }
            Routing::ByKey | Routing::ToAll | Routing::ToOne(_) => 0..run.workers,
            Routing::Forward => wiring.worker..wiring.worker + 1,
        }
    }

    pub(crate) fn queue<T: Record>(
        self,
        wiring: &mut Wiring<'_>,
        sender: usize,
        receiver: usize,
    ) -> Arc<Queue<T>> {
        let (run, workers) = (wiring.run, wiring.run.workers);
        let create = || {
            // The other half is for putting rows in order.
            let bytes = run.resources.budget().queue_bytes() / 2 / (run.edges * workers * run.subtask(0).1);
            let queues: Vec<Arc<Queue<T>>> =
                (0..workers * workers).map(|_| Arc::new(Queue::new(bytes))).collect();
            Arc::new(queues) as _
        };
        match wiring.edges.entry(self.id).or_insert_with(create).downcast_ref::<Vec<Arc<Queue<T>>>>() {
            Some(queues) => queues[sender * workers + receiver].clone(),
            None => unreachable!("the builder gives both ends of an edge one type"),
        }
    }
}

pub(crate) struct Exchange<F, T> {
    name: Arc<str>,
    split: Arc<F>,
    /// The lane of each key group.
    lane_of: Vec<u16>,
    lanes: Vec<Lane<T>>,
    weigh: fn(&T) -> usize,
    until_weighing: usize,
    /// The bytes that a row owns, by the last that was weighed, and by what it was made from.
    weighed: usize,
    hinted: usize,
}

struct Lane<T> {
    filling: Packet<T>,
    /// Packets that found the queue full: at most what one step of the task makes.
    waiting: VecDeque<Packet<T>>,
    queue: Arc<Queue<T>>,
    /// A packet is sealed at either.
    packet_rows: usize,
    packet_bytes: usize,
    receiver: Waker,
}

impl<F, T: Record> Exchange<F, T> {
    pub(crate) fn new(
        name: Arc<str>,
        split: Arc<F>,
        weigh: fn(&T) -> usize,
        edge: Edge,
        wiring: &mut Wiring<'_>,
    ) -> Self {
        let (run, peers) = (wiring.run, edge.receivers(wiring));
        let lane = |receiver| {
            let queue = edge.queue(wiring, wiring.worker, receiver);
            Lane {
                filling: Packet::default(),
                waiting: VecDeque::new(),
                packet_rows: queue.credit(),
                packet_bytes: (queue.max_bytes / 4).max(16 << 10),
                queue,
                receiver: run.controls.waker(receiver),
            }
        };
        let mut lane_of = vec![0];
        if edge.routing == Routing::ByKey {
            lane_of.resize(run.key_groups.into(), 0);
            for worker in 0..run.workers {
                run.groups_of(worker).for_each(|group| lane_of[usize::from(group)] = worker as u16);
            }
        }
        Self {
            name,
            split,
            lane_of,
            lanes: peers.map(lane).collect(),
            weigh,
            until_weighing: 0,
            weighed: 0,
            hinted: 0,
        }
    }

    pub(super) fn send_to_all(&mut self, change: &Arc<Message<EntryChange>>) {
        for lane in &mut self.lanes {
            lane.filling.changes.push_back(change.clone());
            lane.filling.bytes += change.value.size();
            if lane.filling.len() >= lane.packet_rows || lane.filling.bytes >= lane.packet_bytes {
                lane.seal();
            }
        }
    }
}

impl<T> Lane<T> {
    fn seal(&mut self) {
        let packet = std::mem::take(&mut self.filling);
        self.filling.rows.reserve_exact(if packet.rows.len() >= PACKET_ROWS / 4 { PACKET_ROWS } else { 0 });
        self.waiting.push_back(packet);
        self.deliver();
    }

    fn deliver(&mut self) -> bool {
        self.packet_rows = self.queue.credit().min(PACKET_ROWS);
        while let Some(packet) = self.waiting.pop_front() {
            if let Some(packet) = self.queue.push(packet) {
                self.waiting.push_front(packet);
                return false;
            }
            self.receiver.wake_by_ref();
        }
        true
    }
}

impl<F: Send + Sync, T: Record> Link for Exchange<F, T> {
    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        if let Signal::Weight(bytes) = signal {
            self.hinted = *bytes;
            return Ok(());
        }
        for lane in &mut self.lanes {
            let is_empty = lane.filling.len() == 0;
            let Packet { rows, marks, barrier, .. } = &mut lane.filling;
            match signal {
                Signal::Weight(_) => {}
                Signal::Mark(mark) => {
                    // Before the end of input, timers must see the last real watermark.
                    marks.pop_back_if(|(before, _)| *before == rows.len() && *mark != Mark::END);
                    marks.push_back((rows.len(), *mark));
                }
                Signal::Flush(_) if is_empty && marks.is_empty() => {}
                Signal::Flush(_) => lane.seal(),
                Signal::Barrier(passing, _) => {
                    *barrier = Some(*passing);
                    lane.seal();
                }
            }
        }
        Ok(())
    }

    fn has_room(&mut self) -> bool {
        self.lanes.iter_mut().fold(true, |room, lane| lane.deliver() & room)
    }

    fn push_combined(&mut self, combined: flow_core::Combined) {
        let group = combined.key.group(self.lane_of.len() as u16);
        let lane = &mut self.lanes[usize::from(self.lane_of[usize::from(group)])];
        let Packet { rows, marks, bytes, .. } = &lane.filling;
        if !rows.is_empty()
            || !marks.is_empty()
            || lane.filling.len() >= lane.packet_rows
            || *bytes >= lane.packet_bytes
        {
            lane.seal();
        }
        lane.filling.bytes += size_of_val(&combined) + combined.encoded.len();
        lane.filling.combined.push_back(combined);
    }

    /// All rows may have one key.
    fn credit(&self) -> usize {
        self.lanes
            .iter()
            .map(|lane| lane.queue.credit())
            .fold((BATCH_BYTES / self.weighed.max(1)).max(1), usize::min)
    }
}

impl<S, T: Record, F: Fn(S) -> Result<(Key, T)> + Send + Sync> Downstream<S> for Exchange<F, T> {
    fn push(&mut self, messages: &mut Vec<Message<S>>) -> Result<()> {
        let groups = self.lane_of.len() as u16;
        let route_all = || {
            for message in messages.drain(..) {
                let (key, value) = (self.split)(message.value)?;
                self.until_weighing = self.until_weighing.checked_sub(1).unwrap_or_else(|| {
                    self.weighed = (self.weigh)(&value);
                    if self.weighed > LIGHT { 0 } else { WEIGH_EVERY }
                });
                let lane = &mut self.lanes[usize::from(self.lane_of[usize::from(key.group(groups))])];
                lane.filling.rows.push_back(Keyed { key, message: Message::new(message.time, value) });
                lane.filling.bytes += size_of::<Keyed<T>>() + self.weighed.max(self.hinted);
                if lane.filling.rows.len() >= lane.packet_rows || lane.filling.bytes >= lane.packet_bytes {
                    lane.seal();
                }
            }
            Ok(())
        };
        catch_panic(route_all).map_err(|error| error.in_step(&self.name))
    }
}
