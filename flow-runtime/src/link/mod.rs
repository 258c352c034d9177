//! What a task pushes its output into: a chain of stateless steps that ends in exchanges and sinks.
//!
//! Rows and signals leave a link in the order in which they came. No link waits for another worker: what a full queue
//! turns away is kept, and the task does no more until that has been delivered.

mod broadcast;
mod exchange;
mod port;
mod queue;
mod sink;
mod sink_step;
mod transform;
mod wire;

use flow_checkpoint::engine::Attached;
use flow_core::{Message, Result, Timestamp};

use crate::mark::{Barrier, Mark};

pub(crate) use broadcast::{Broadcasting, KeyedChange};
pub(crate) use exchange::{Edge, Exchange, Routing};
pub(crate) use port::Port;
pub(crate) use queue::{LEAST_CREDIT, Packet, Queue};
pub(crate) use sink::SinkLink;
pub(crate) use sink_step::{SinkNode, SinkStep};
pub(crate) use transform::{Emitter, Transform};
pub(crate) use wire::{Delivery, Shuffle, Wire};

/// What travels in order with the messages.
pub(crate) enum Signal<'a> {
    Mark(Mark),
    /// The messages that follow were made from ones of about so many bytes each.
    Weight(usize),
    /// The task is about to yield, at this time of the monotonic clock: send on what has collected.
    Flush(Timestamp),
    /// Sinks add what they have prepared.
    Barrier(Barrier, &'a mut Vec<Attached>),
}

pub(crate) trait Link: Send {
    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()>;
    /// Tries to deliver what a full queue turned away, and says whether nothing is left. A push never blocks
    /// or fails for want of room; instead a task does no more work until there is.
    fn has_room(&mut self) -> bool;

    /// Only the exchange after a shuffle is given any.
    fn push_combined(&mut self, _combined: flow_core::Combined) {
        unreachable!("only keyed rows are combined")
    }

    /// How many messages to push at most before asking for room again.
    fn credit(&self) -> usize {
        usize::MAX
    }
}

pub(crate) trait Downstream<T>: Link {
    /// Takes the messages, leaving the vector empty.
    fn push(&mut self, messages: &mut Vec<Message<T>>) -> Result<()>;
}

/// About the most that a task makes before it looks for room, and so the most that waits outside the queues.
pub(crate) const BATCH_BYTES: usize = 512 << 10;

pub(crate) type Next<T> = Box<dyn Downstream<T>>;
