//! Sends messages to the workers that own their keys, through one bounded queue for each sender and receiver.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use crossbeam_queue::ArrayQueue;
use flow_core::engine::{Keyed, catch_panic};
use flow_core::{Key, Message, Record, Result};

use super::{Barrier, Downstream, Link, Signal};
use crate::mark::Mark;
use crate::run::Wiring;

const PACKET_ROWS: usize = 512;

/// Messages, the marks between them, and perhaps a barrier after them.
pub(crate) struct Packet<T> {
    pub(crate) rows: VecDeque<Keyed<T>>,
    /// Each with the number of rows before it. Inside the packet, frequent marks do not make packets small.
    pub(crate) marks: VecDeque<(usize, Mark)>,
    pub(crate) barrier: Option<Barrier>,
}

impl<T> Default for Packet<T> {
    fn default() -> Self {
        Self { rows: VecDeque::new(), marks: VecDeque::new(), barrier: None }
    }
}

pub(crate) type Queue<T> = Arc<ArrayQueue<Packet<T>>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Routing {
    ByKey,
    /// To the same worker.
    Forward,
}

/// One input of a computation.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Edge {
    pub(crate) id: usize,
    pub(crate) routing: Routing,
    /// Whether its senders come after a keyed step, and so all hear the same watermarks in the end.
    pub(crate) senders_agree: bool,
}

impl Edge {
    /// The other ends, as seen from this worker.
    pub(crate) fn peers(self, wiring: &Wiring<'_>) -> std::ops::Range<usize> {
        match self.routing {
            Routing::ByKey => 0..wiring.run.workers,
            Routing::Forward => wiring.worker..wiring.worker + 1,
        }
    }

    pub(crate) fn queue<T: Record>(
        self,
        wiring: &mut Wiring<'_>,
        sender: usize,
        receiver: usize,
    ) -> Queue<T> {
        let (run, workers) = (wiring.run, wiring.run.workers);
        let create = || {
            // What rows own on the heap is not known, so take it to be as much again.
            let all_queues =
                2 * PACKET_ROWS * size_of::<Keyed<T>>() * run.graph.edges * workers * run.subtask(0).1;
            let capacity = (run.resources.budget().queue_bytes() / all_queues).clamp(1, 32);
            let queues: Vec<Queue<T>> =
                (0..workers * workers).map(|_| Arc::new(ArrayQueue::new(capacity))).collect();
            Arc::new(queues) as _
        };
        match wiring.edges.entry(self.id).or_insert_with(create).downcast_ref::<Vec<Queue<T>>>() {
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
}

struct Lane<T> {
    filling: Packet<T>,
    /// Packets that found the queue full: at most what one step of the task makes.
    waiting: VecDeque<Packet<T>>,
    queue: Queue<T>,
    receiver: Waker,
}

impl<F, T: Record> Exchange<F, T> {
    pub(crate) fn new(name: Arc<str>, split: Arc<F>, edge: Edge, wiring: &mut Wiring<'_>) -> Self {
        let (run, peers) = (wiring.run, edge.peers(wiring));
        let lane = |receiver| Lane {
            filling: Packet::default(),
            waiting: VecDeque::new(),
            queue: edge.queue(wiring, wiring.worker, receiver),
            receiver: run.controls.waker(receiver),
        };
        let lane_of = match edge.routing {
            Routing::ByKey => (0..run.workers)
                .flat_map(|worker| run.groups_of(worker).map(move |_| worker as u16))
                .collect(),
            Routing::Forward => vec![0],
        };
        Self { name, split, lane_of, lanes: peers.map(lane).collect() }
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
        while let Some(packet) = self.waiting.pop_front() {
            if let Err(packet) = self.queue.push(packet) {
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
        for lane in &mut self.lanes {
            let Packet { rows, marks, barrier } = &mut lane.filling;
            match signal {
                Signal::Mark(mark) => {
                    // Before the end of input, timers must see the last real watermark.
                    marks.pop_back_if(|(before, _)| *before == rows.len() && *mark != Mark::END);
                    marks.push_back((rows.len(), *mark));
                }
                Signal::Flush(_) if rows.is_empty() && marks.is_empty() => {}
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
}

impl<S, T: Record, F: Fn(S) -> Result<(Key, T)> + Send + Sync> Downstream<S> for Exchange<F, T> {
    fn push(&mut self, messages: &mut Vec<Message<S>>) -> Result<()> {
        let groups = self.lane_of.len() as u16;
        let route_all = || {
            for message in messages.drain(..) {
                let (key, value) = (self.split)(message.value)?;
                let lane = &mut self.lanes[usize::from(self.lane_of[usize::from(key.group(groups))])];
                lane.filling.rows.push_back(Keyed { key, message: Message::new(message.time, value) });
                if lane.filling.rows.len() >= PACKET_ROWS {
                    lane.seal();
                }
            }
            Ok(())
        };
        catch_panic(route_all).map_err(|error| error.in_step(&self.name))
    }
}
