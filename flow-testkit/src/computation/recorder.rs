//! The production state backend, with a note of what is written through it.

use std::any::Any;
use std::collections::BTreeSet;

use flow_core::engine::{Backend, PageReader, TimerEntry};
use flow_core::{Key, Result, TimeDomain, Timestamp};
use flow_state::engine::KeyedState;

pub(super) struct Recorder {
    pub(super) state: KeyedState,
    pub(super) modified: BTreeSet<(usize, Key)>,
    /// The keys that have had a timer set.
    pub(super) timed: BTreeSet<Key>,
}

impl Backend for Recorder {
    fn select(&mut self, key: Key) -> Result<()> {
        self.state.select(key)
    }

    fn key(&self) -> &Key {
        self.state.key()
    }

    fn peek(&self, state: usize) -> Option<&dyn Any> {
        self.state.peek(state)
    }

    fn read(&mut self, state: usize) -> Option<(&mut dyn Any, &mut dyn PageReader)> {
        self.state.read(state)
    }

    fn write(&mut self, state: usize) -> (&mut dyn Any, &mut dyn PageReader) {
        self.modified.insert((state, self.key().clone()));
        self.state.write(state)
    }

    fn clear(&mut self, state: usize) {
        self.modified.insert((state, self.key().clone()));
        self.state.clear(state);
    }

    fn set_timer(&mut self, domain: TimeDomain, timer: TimerEntry) {
        self.timed.insert(self.key().clone());
        self.state.set_timer(domain, timer);
    }

    fn cancel_timer(&mut self, domain: TimeDomain, stream: u32, trigger: Timestamp) {
        self.state.cancel_timer(domain, stream, trigger);
    }

    fn first_timer(&self, domain: TimeDomain, stream: u32) -> Option<Timestamp> {
        self.state.first_timer(domain, stream)
    }

    fn pop_timer(&mut self, domain: TimeDomain, due: Timestamp) -> Result<Option<TimerEntry>> {
        self.state.pop_timer(domain, due)
    }

    fn pop_own_timer(&mut self, domain: TimeDomain, due: Timestamp) -> Option<TimerEntry> {
        self.state.pop_own_timer(domain, due)
    }

    fn earliest_hold(&self) -> Timestamp {
        self.state.earliest_hold()
    }
}
