//! Keeps what is read ahead within a bound, however many partitions there are.
//!
//! librdkafka bounds each partition's queue by itself, and never below one of the producer's batches. So only a few
//! partitions with a backlog may fetch at once. They hold tickets, which go to those that are furthest behind in event time.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::task::Waker;
use std::time::Duration;

use flow_core::Timestamp;
use flow_core::engine::Locking;

use super::feed::Feed;
use crate::prefetch::Prefetch;

/// A partition may get a backlog while its worker is busy and does not poll it.
const PATROL_EVERY: Duration = Duration::from_millis(50);

pub(super) struct Rations {
    memory: usize,
    tickets: usize,
    partitions: AtomicUsize,
    line: Mutex<Line>,
    /// None until a thread looks after them.
    feeds: Mutex<Option<Vec<Weak<Mutex<Feed>>>>>,
}

#[derive(Default)]
struct Line {
    holders: usize,
    /// By the event time that each has reached, and its name.
    waiting: BTreeMap<(Timestamp, String), Waker>,
}

impl Rations {
    pub(super) fn new(memory: usize) -> Self {
        let tickets = (memory / Prefetch::within(memory).bytes).max(2);
        Self {
            memory,
            tickets,
            partitions: AtomicUsize::new(0),
            line: Mutex::default(),
            feeds: Mutex::default(),
        }
    }

    pub(super) fn set_partitions(&self, count: usize) {
        self.partitions.store(count, Relaxed);
    }

    pub(super) fn partitions_per_ticket(&self) -> i64 {
        self.partitions.load(Relaxed).div_ceil(self.tickets) as i64
    }

    /// Whether a partition with so many bytes left to read may fetch only with a ticket.
    pub(super) fn needs_ticket(&self, backlog: usize) -> bool {
        let partitions = self.partitions.load(Relaxed);
        partitions > self.tickets && backlog > (self.memory / 2 / partitions).max(32 << 10)
    }

    /// Takes a ticket, or else stands in line for one.
    pub(super) fn take(&self, place: &(Timestamp, String), waker: &Waker) -> bool {
        let line = &mut *self.line.locked();
        let free = self.tickets - line.holders;
        if line.waiting.range(..place).take(free).count() < free {
            line.waiting.remove(place);
            line.holders += 1;
            return true;
        }
        if !line.waiting.contains_key(place) {
            line.waiting.insert(place.clone(), waker.clone());
        }
        false
    }

    pub(super) fn give_back(&self) {
        let line = &mut *self.line.locked();
        line.holders -= 1;
        line.waiting.values().take(self.tickets - line.holders).for_each(Waker::wake_by_ref);
    }

    pub(super) fn leave_line(&self, place: &(Timestamp, String)) {
        self.line.locked().waiting.remove(place);
    }

    pub(super) fn has_waiter_behind(&self, time: Timestamp) -> bool {
        self.line.locked().waiting.keys().next().is_some_and(|(first, _)| *first <= time)
    }

    /// Starts looking after a feed. Call it once the partitions have been counted.
    pub(super) fn watch(self: &Arc<Self>, feed: &Arc<Mutex<Feed>>) -> std::io::Result<()> {
        let mut feeds = self.feeds.locked();
        if feeds.is_none() && !self.needs_ticket(usize::MAX) {
            return Ok(());
        }
        if feeds.is_none() {
            let rations = Arc::downgrade(self);
            std::thread::Builder::new().name("flow-kafka-rations".to_owned()).spawn(move || {
                while let Some(feeds) = rations.upgrade().map(|rations| rations.feeds.locked().clone()) {
                    for feed in feeds.iter().flatten().filter_map(Weak::upgrade) {
                        // One that is locked is being polled. A failure shows again at its next poll.
                        drop(feed.try_lock().map(|mut feed| feed.ration()));
                    }
                    std::thread::sleep(PATROL_EVERY);
                }
            })?;
        }
        feeds.get_or_insert_default().push(Arc::downgrade(feed));
        Ok(())
    }
}
