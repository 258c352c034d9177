//! Merges a task's input queues into one sequence of messages, watermarks and aligned barriers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use flow_core::engine::{EntryChange, Keyed};
use flow_core::{Message, Record, Timestamp};

use super::event_time::EventTime;
use crate::link::{Edge, Packet, Queue, Routing};
use crate::mark::{Barrier, Mark};
use crate::run::Wiring;

pub(crate) struct Gate<T> {
    /// As many for each input as for the others, input by input.
    channels: Vec<Channel<T>>,
    inputs: Vec<Edge>,
    /// The channel whose packet is being read.
    turn: usize,
    greeted: bool,
    /// Without a key, a task only passes marks on.
    event_time: Option<EventTime>,
    mark: Mark,
}

struct Channel<T> {
    queue: Arc<Queue<T>>,
    sender: Waker,
    input: usize,
    mark: Mark,
    packet: Option<Packet<T>>,
    /// How many rows the packet had when it came.
    packet_len: usize,
    /// It has delivered a barrier that others have not. Alignment is no more than leaving its queue alone.
    at_barrier: bool,
}

pub(crate) enum Arrival<'a, T> {
    /// The first `count` of `rows`. Take as many as you like.
    Rows {
        input: usize,
        rows: &'a mut VecDeque<Keyed<T>>,
        count: usize,
        /// Whether none of `rows` has been taken yet.
        untouched: bool,
        /// About how many bytes each has.
        weight: usize,
    },
    /// For the broadcast state of this input.
    Change(usize, Arc<Message<EntryChange>>),
    /// Rows of this input that another slot has combined.
    Combined(usize, flow_core::Combined),
    Mark,
    Barrier(Barrier),
}

impl<T> Channel<T> {
    fn fill(&mut self) -> bool {
        if self.packet.is_none()
            && !self.at_barrier
            && let Some(packet) = self.queue.pop()
        {
            self.sender.wake_by_ref();
            self.packet_len = packet.rows.len();
            self.packet = Some(packet);
        }
        self.packet.is_some()
    }

    /// Takes the next mark if no row comes before it.
    fn take_mark(&mut self) -> bool {
        let Some(packet) =
            self.packet.as_mut().filter(|packet| packet.changes.is_empty() && packet.combined.is_empty())
        else {
            return false;
        };
        let taken = self.packet_len - packet.rows.len();
        packet.marks.pop_front_if(|(before, _)| *before == taken).map(|(_, mark)| self.mark = mark).is_some()
    }
}

impl<T: Record> Gate<T> {
    /// For a task without keys that has one input.
    pub(crate) fn of_one(edge: Edge, wiring: &mut Wiring<'_>) -> Self {
        Self::new([edge].into_iter(), None, wiring)
    }

    pub(super) fn new(
        edges: impl Iterator<Item = Edge>,
        event_time: Option<EventTime>,
        wiring: &mut Wiring<'_>,
    ) -> Self {
        let inputs: Vec<Edge> = edges.collect();
        let mut channels = Vec::new();
        for (input, edge) in inputs.iter().enumerate() {
            for sender in edge.senders(wiring) {
                let (queue, sender) =
                    (edge.queue(wiring, sender, wiring.worker), wiring.run.controls.waker(sender));
                channels.push(Channel {
                    queue,
                    sender,
                    input,
                    mark: Mark::START,
                    packet: None,
                    packet_len: 0,
                    at_barrier: false,
                });
            }
        }
        Self { channels, inputs, turn: 0, greeted: false, event_time, mark: Mark::START }
    }

    /// Whether every sender has said where it stands. Until then nothing is read, or whether a row is late would
    /// depend on how soon a worker without any partition got round to saying so.
    pub(crate) fn is_greeted(&mut self) -> bool {
        if !self.greeted && self.channels.iter_mut().all(Channel::fill) {
            self.greeted = true;
            self.channels.iter_mut().for_each(|channel| _ = channel.take_mark());
            self.follow_marks();
        }
        self.greeted
    }

    /// Lets the senders queue so many rows between them, and each of them at least `least`.
    pub(crate) fn grant(&self, rows: usize, least: usize) {
        self.channels.iter().for_each(|channel| channel.queue.grant((rows / self.channels.len()).max(least)));
    }

    pub(crate) fn mark(&self) -> Mark {
        self.mark
    }

    pub(super) fn event_time(&self) -> Option<&EventTime> {
        self.event_time.as_ref()
    }

    fn follow_marks(&mut self) {
        let (mut streams, mut broadcasts) = (Mark::END, Timestamp::MAX);
        for (input, edge) in self.inputs.iter().enumerate().filter(|(_, edge)| !edge.is_table) {
            match self.mark_of(input) {
                mark if edge.routing != Routing::ToAll => streams = streams.meet(mark),
                mark if !mark.idle => broadcasts = broadcasts.min(mark.watermark),
                _ => {}
            }
        }
        self.mark = self.event_time.as_mut().map_or(streams, |time| time.follow(streams, broadcasts));
    }

    pub(super) fn mark_of(&self, input: usize) -> Mark {
        let senders = self.channels.len() / self.inputs.len();
        let marks = self.channels[input * senders..][..senders].iter().map(|channel| channel.mark);
        if self.inputs[input].senders_agree { Mark::of_agreeing(marks) } else { Mark::of_all(marks) }
    }

    /// What comes next, taking the channels a packet each in turn. Without `wants_rows` it stops at rows.
    pub(crate) fn next(&mut self, wants_rows: bool) -> Option<Arrival<'_, T>> {
        let mut passed_over = 0;
        while passed_over < self.channels.len() {
            let channel = &mut self.channels[self.turn];
            if channel.fill() && channel.take_mark() {
                self.follow_marks();
                return Some(Arrival::Mark);
            }
            if let Some(change) = channel.packet.as_mut().and_then(|packet| packet.changes.pop_front()) {
                return Some(Arrival::Change(channel.input, change));
            }
            if wants_rows
                && let Some(combined) = channel.packet.as_mut().and_then(|packet| packet.combined.pop_front())
            {
                return Some(Arrival::Combined(channel.input, combined));
            }
            match channel.packet.take_if(|packet| packet.rows.is_empty() && packet.combined.is_empty()) {
                None if channel.packet.is_some() && wants_rows => return self.rows(),
                None => passed_over += 1,
                Some(Packet { barrier: None, .. }) => passed_over = 0,
                Some(Packet { barrier: Some(barrier), .. }) => {
                    channel.at_barrier = true;
                    if self.channels.iter().all(|channel| channel.at_barrier) {
                        self.channels.iter_mut().for_each(|channel| channel.at_barrier = false);
                        return Some(Arrival::Barrier(barrier));
                    }
                }
            }
            self.turn = (self.turn + 1) % self.channels.len();
        }
        None
    }

    fn rows(&mut self) -> Option<Arrival<'_, T>> {
        let channel = &mut self.channels[self.turn];
        let Packet { rows, marks, bytes, .. } = channel.packet.as_mut()?;
        let weight = *bytes / channel.packet_len.max(1);
        let count =
            marks.front().map_or(rows.len(), |(before, _)| before - (channel.packet_len - rows.len()));
        Some(Arrival::Rows {
            input: channel.input,
            untouched: rows.len() == channel.packet_len,
            rows,
            count,
            weight,
        })
    }
}
