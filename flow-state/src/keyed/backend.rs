//! What a computation does with its state and timers.

use std::any::Any;

use flow_core::engine::{Backend, PageReader, TimerEntry};
use flow_core::{Key, Result, TimeDomain, Timestamp};

use super::KeyedState;
use super::slot::Stored;
use crate::timers::{Armed, KeyTimers};

impl Backend for KeyedState {
    #[inline]
    fn select(&mut self, key: Key) -> Result<()> {
        if self.look_up(key) || self.selected.is_some_and(|slot| self.is_partial(slot)) {
            self.load()?;
        }
        Ok(())
    }

    #[inline]
    fn select_for_message(&mut self, key: Key) -> Result<()> {
        if !self.look_up(key) {
            return Ok(());
        }
        if !self.writes_parts() || self.is_due_for_joining() {
            return self.load();
        }
        self.lookup.stored = Stored::Unknown;
        Ok(())
    }

    fn key(&self) -> &Key {
        &self.lookup.key
    }

    fn peek(&self, state: usize) -> Option<&dyn Any> {
        self.cache.columns[state].get(self.slot_with(state)?)
    }

    fn read(&mut self, state: usize) -> Option<(&mut dyn Any, &mut dyn PageReader)> {
        let slot = self.slot_with(state)?;
        self.lookup.state = self.states[state].0;
        Some((self.cache.columns[state].get_mut(slot), &mut self.lookup))
    }

    fn write(&mut self, state: usize) -> (&mut dyn Any, &mut dyn PageReader) {
        let slot = self.slot_to_change();
        self.cache.slots[slot].written.add(state);
        self.lookup.state = self.states[state].0;
        (self.cache.columns[state].get_mut(slot), &mut self.lookup)
    }

    fn clear(&mut self, state: usize) {
        if let Some(slot) = self.slot_with(state) {
            self.cache.mark_dirty(slot);
            self.cache.columns[state].clear(slot);
        }
    }

    fn set_timer(&mut self, domain: TimeDomain, timer: TimerEntry) {
        let slot = self.slot_to_change();
        let timers = self.cache.timers_mut(slot, domain);
        if let Some(same) = timers.insert(timer) {
            if same.event_time <= timer.event_time {
                return;
            }
            timers.remove(timer.stream, timer.trigger);
            timers.insert(timer);
            self.holds.remove(domain, same);
        }
        self.holds.add(domain, timer);
        if !timers.armed().covers(timer.trigger) {
            self.arm(domain, slot);
        }
    }

    fn cancel_timer(&mut self, domain: TimeDomain, stream: u32, trigger: Timestamp) {
        if let Some(slot) = self.selected
            && let Some(timer) = self.cache.timers_mut(slot, domain).remove(stream, trigger)
        {
            self.holds.remove(domain, timer);
            self.cache.mark_dirty(slot);
        }
    }

    fn first_timer(&self, domain: TimeDomain, stream: u32) -> Option<Timestamp> {
        self.cache.timers(self.selected?, domain)?.first_of(stream)
    }

    fn pop_timer(&mut self, domain: TimeDomain, due: Timestamp) -> Result<Option<TimerEntry>> {
        while let Some(time) = self.next_wake_up(domain).filter(|&time| time <= due) {
            let Some(slot) = self.wake(domain, time)? else { continue };
            let timers = self.cache.timers_mut(slot, domain);
            let fired = timers.first().filter(|first| first.trigger <= time);
            if let Some(timer) = fired {
                self.cancel_timer(domain, timer.stream, timer.trigger);
            }
            self.arm(domain, slot);
            if fired.is_some() {
                return Ok(fired);
            }
        }
        Ok(None)
    }

    /// Its wake-up stays, and finds nothing due.
    fn pop_own_timer(&mut self, domain: TimeDomain, due: Timestamp) -> Option<TimerEntry> {
        let timer =
            self.cache.timers(self.selected?, domain)?.first().filter(|first| first.trigger <= due)?;
        self.cancel_timer(domain, timer.stream, timer.trigger);
        Some(timer)
    }

    fn is_crowded(&self) -> bool {
        self.cache.total_weight() > self.crowded_at
    }

    fn earliest_hold(&self) -> Timestamp {
        self.holds.earliest()
    }
}

impl KeyedState {
    /// Selects `key` from the cache alone.
    #[inline(always)]
    fn find(&mut self, key: Key) {
        self.deselect();
        self.selected = self.cache.find(&key);
        (self.lookup.key, self.lookup.bytes_read, self.lookup.stored) = (key, 0, Stored::No);
    }

    /// The same, and says whether it is not there and may be in the store.
    #[inline(always)]
    fn look_up(&mut self, key: Key) -> bool {
        self.find(key);
        self.selected.is_none() && self.evicted.may_contain(&self.lookup.key)
    }

    /// Gives a slot a wake-up at its first timer, in place of whatever it had.
    #[inline]
    fn arm(&mut self, domain: TimeDomain, slot: u32) {
        let timers = self.cache.timers_mut(slot, domain);
        let armed = timers.first().map_or(Armed::No, |first| Armed::Hot(first.trigger));
        timers.set_armed(armed);
        if let Armed::Hot(time) = armed {
            self.cache.wake_ups[domain as usize].push(time, slot);
        }
    }

    /// Takes the earliest wake-up, which is at `time`, and selects its key unless another has replaced it.
    #[inline]
    fn wake(&mut self, domain: TimeDomain, time: Timestamp) -> Result<Option<u32>> {
        self.deselect();
        let armed = |state: &Self, slot: u32| state.cache.timers(slot, domain).map(KeyTimers::armed);
        if self.cold[domain as usize].earliest() == Some(time) {
            if let Some(key) = self.cold[domain as usize].pop(&self.resources)? {
                self.find(key);
                // It was evicted, so the filter would have nothing to say.
                if self.selected.is_none_or(|slot| self.is_partial(slot)) {
                    self.load()?;
                }
            }
            return Ok(self.selected.filter(|&slot| matches!(armed(self, slot), Some(Armed::Cold(_)))));
        }
        let slot = self.cache.pop_wake_up(domain);
        self.selected = slot.filter(|&slot| armed(self, slot) == Some(Armed::Hot(time)));
        if let Some(slot) = self.selected {
            self.lookup.key.clone_from(&self.cache.slots[slot].key);
            if self.is_partial(slot) {
                self.load()?;
            }
        }
        Ok(self.selected)
    }
}
