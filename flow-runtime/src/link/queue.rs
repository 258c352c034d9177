//! The queue between one sender and one receiver, bounded in bytes and in the time that its rows will take.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_queue::ArrayQueue;
use flow_core::Message;
use flow_core::engine::{EntryChange, Keyed};

use crate::mark::{Barrier, Mark};

const MAX_PACKETS: usize = 32;
/// A queue always takes so many rows, however slow its receiver is.
pub(crate) const LEAST_CREDIT: usize = 32;

/// Messages, the marks between them, and perhaps a barrier after them.
pub(crate) struct Packet<T> {
    pub(crate) rows: VecDeque<Keyed<T>>,
    /// In place of rows, on the edge of a broadcast state. They are all taken before the packet's marks.
    pub(crate) changes: VecDeque<Arc<Message<EntryChange>>>,
    /// They are all taken before the packet's rows and marks too.
    pub(crate) combined: VecDeque<flow_core::Combined>,
    /// An estimate of the memory that the rows took when it was sealed.
    pub(crate) bytes: usize,
    /// Each with the number of rows before it. Inside the packet, frequent marks do not make packets small.
    pub(crate) marks: VecDeque<(usize, Mark)>,
    pub(crate) barrier: Option<Barrier>,
}

impl<T> Default for Packet<T> {
    fn default() -> Self {
        Self {
            rows: VecDeque::new(),
            changes: VecDeque::new(),
            combined: VecDeque::new(),
            bytes: 0,
            marks: VecDeque::new(),
            barrier: None,
        }
    }
}

impl<T> Packet<T> {
    pub(super) fn len(&self) -> usize {
        self.rows.len() + self.changes.len() + self.combined.len()
    }
}

pub(crate) struct Queue<T> {
    packets: ArrayQueue<Packet<T>>,
    rows: AtomicUsize,
    bytes: AtomicUsize,
    /// The rows that the receiver gets through in a moment. A barrier waits behind all that is queued.
    credit: AtomicUsize,
    pub(super) max_bytes: usize,
}

impl<T> Queue<T> {
    pub(super) fn new(max_bytes: usize) -> Self {
        let (rows, bytes, credit) =
            (AtomicUsize::new(0), AtomicUsize::new(0), AtomicUsize::new(LEAST_CREDIT));
        Self { packets: ArrayQueue::new(MAX_PACKETS), rows, bytes, credit, max_bytes }
    }

    /// Gives the packet back if there is no room. An empty queue takes any.
    pub(super) fn push(&self, packet: Packet<T>) -> Option<Packet<T>> {
        let (rows, bytes) = (self.rows.load(SeqCst), self.bytes.load(SeqCst));
        let is_over = rows + packet.len() > self.credit() || bytes + packet.bytes > self.max_bytes;
        if self.packets.is_full() || (is_over && rows > 0 && packet.len() > 0) {
            return Some(packet);
        }
        self.rows.fetch_add(packet.len(), SeqCst);
        self.bytes.fetch_add(packet.bytes, SeqCst);
        // There is one sender, so the place that was free still is.
        self.packets.push(packet).err()
    }

    pub(crate) fn pop(&self) -> Option<Packet<T>> {
        let packet = self.packets.pop()?;
        self.rows.fetch_sub(packet.len(), SeqCst);
        self.bytes.fetch_sub(packet.bytes, SeqCst);
        Some(packet)
    }

    pub(super) fn credit(&self) -> usize {
        self.credit.load(Relaxed)
    }

    pub(crate) fn grant(&self, rows: usize) {
        self.credit.store(rows.max(LEAST_CREDIT), Relaxed);
    }
}
