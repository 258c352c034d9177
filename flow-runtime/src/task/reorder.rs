//! Holds messages back until the watermark is about to pass them, and then hands them on in event-time order.
//!
//! A computation that goes by that order queues each key's messages in its state. This is a cache in front of that:
//! what it releases in order needs no queueing, and at a barrier or when full it releases all, to be queued as usual.

use std::collections::VecDeque;

use flow_core::Timestamp;
use flow_core::engine::{Keyed, prefetch};
use flow_state::engine::HotWakeUps;

pub(super) struct Reorder<T> {
    held: Vec<Option<Keyed<T>>>,
    free: Vec<u32>,
    by_time: HotWakeUps,
    /// An estimate of what is held, and the most that may be.
    bytes: usize,
    max_bytes: usize,
    /// Everything before this is to be released before anything else happens.
    releasing_before: Timestamp,
    pub(super) ready: VecDeque<Keyed<T>>,
}

/// So many are made ready at once, to stay in the processor's cache.
const SLICE: usize = 512;
/// Free places are scattered, so each is asked for so many messages before it is filled.
const PLACES_AHEAD: usize = 8;

impl<T> Reorder<T> {
    pub(super) fn new(max_bytes: usize) -> Self {
        let (held, free, by_time, ready) = Default::default();
        Self { held, free, by_time, bytes: 0, max_bytes, releasing_before: Timestamp::MIN, ready }
    }

    /// Each message has about `weight` bytes. A late one is ready at once.
    pub(super) fn hold(
        &mut self,
        messages: impl Iterator<Item = Keyed<T>>,
        weight: usize,
        watermark: Timestamp,
    ) {
        for keyed in messages {
            let time = keyed.message.time;
            if time < watermark || time == Timestamp::MAX {
                self.ready.push_back(keyed);
                continue;
            }
            let place = self.free.pop().unwrap_or_else(|| {
                self.held.push(None);
                self.held.len() as u32 - 1
            });
            if let Some(ahead) = self.free.len().checked_sub(PLACES_AHEAD) {
                prefetch(&self.held[self.free[ahead] as usize]);
            }
            self.held[place as usize] = Some(keyed);
            self.by_time.push(time, place);
            self.bytes += weight;
        }
        if self.bytes > self.max_bytes {
            self.release_before(Timestamp::MAX);
        }
    }

    pub(super) fn release_before(&mut self, time: Timestamp) {
        self.releasing_before = time;
    }

    /// Says whether any message is ready.
    pub(super) fn refill(&mut self) -> bool {
        if self.ready.is_empty() {
            let first = self.free.len();
            while self.free.len() < first + SLICE
                && self.by_time.earliest().is_some_and(|time| time < self.releasing_before)
                && let Some(place) = self.by_time.pop()
            {
                prefetch(&self.held[place as usize]);
                self.free.push(place);
            }
            self.ready
                .extend(self.free[first..].iter().filter_map(|&place| self.held[place as usize].take()));
            self.bytes = self.bytes * self.by_time.len() / (self.by_time.len() + self.ready.len()).max(1);
        }
        if self.ready.is_empty() {
            self.releasing_before = Timestamp::MIN;
        }
        !self.ready.is_empty()
    }
}
