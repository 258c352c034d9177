//! Brings a key from the store into the cache, and joins its parts.

use flow_core::engine::TimerEntry;
use flow_core::{Error, ErrorKind, Result, TimeDomain};

use super::KeyedState;
use super::slot::Stored;
use crate::layout::{self, Field};
use crate::timers::Armed;

/// A key that is always added to and never read is read all the same once in so many flushes, which bounds its parts.
const JOIN_EVERY: u64 = 64;
const LARGEST_KEPT_BUFFER: usize = 64 << 10;

impl KeyedState {
    /// The hash spreads the keys evenly over the flushes.
    #[inline]
    pub(super) fn is_due_for_joining(&self) -> bool {
        (self.lookup.key.stable_hash() >> 48).wrapping_add(self.flushes).is_multiple_of(JOIN_EVERY)
    }

    /// Loads the selected key, if the store has it. A slot that it has already holds its latest part.
    #[inline(never)]
    pub(super) fn load(&mut self) -> Result<()> {
        let (mut record, lookup) = (std::mem::take(&mut self.lookup.record), &mut self.lookup);
        lookup.stored_key.clear();
        layout::put_record_key(&mut lookup.stored_key, &lookup.key, lookup.groups);
        record.clear();
        if self.evicted.count() > 0 && lookup.get(&mut record)? {
            self.load_record(&mut record)?;
        } else if let Some(slot) = self.selected {
            self.cache.slots[slot].stored = Stored::No;
        }
        if record.capacity() <= LARGEST_KEPT_BUFFER {
            self.lookup.record = record;
        }
        Ok(())
    }

    fn load_record(&mut self, record: &mut Vec<u8>) -> Result<()> {
        let parts = layout::count_parts(record);
        if let Some(slot) = self.selected {
            self.encode_part(slot, record)?;
            self.cache.columns.iter_mut().for_each(|column| column.release(slot));
        }
        let slot = *self.selected.get_or_insert_with(|| self.cache.insert(self.lookup.key.clone()));
        self.cache.slots[slot].stored = Stored::Yes;
        self.evicted.forget(parts);
        if parts > 1 {
            // The next flush writes it as one.
            self.stored_keys -= parts - 1;
            self.cache.mark_dirty(slot);
        }
        for field in layout::fields(record) {
            match field? {
                Field::Part => {}
                Field::Timer(domain, timer) => self.load_timer(slot, domain, timer),
                Field::State { id, bytes } => self.load_state(slot, id, bytes)?,
            }
        }
        Ok(())
    }

    /// Several parts may have set the same timer, and each has counted it as a hold.
    fn load_timer(&mut self, slot: u32, domain: TimeDomain, timer: TimerEntry) {
        let timers = self.cache.timers_mut(slot, domain);
        if let Some(same) = timers.insert(timer) {
            if timer < same {
                timers.remove(timer.stream, timer.trigger);
                timers.insert(timer);
            }
            self.holds.remove(domain, same.max(timer));
        }
        if !timers.armed().covers(timer.trigger) {
            timers.set_armed(Armed::Cold(timer.trigger));
        }
    }

    fn load_state(&mut self, slot: u32, id: u32, bytes: &[u8]) -> Result<()> {
        let Some(state) = self.states.iter().position(|(known, _)| *known == id) else { return Ok(()) };
        self.cache.slots[slot].written.add(state);
        let column = &mut self.cache.columns[state];
        if column.is_empty(slot) {
            return Ok(column.decode(slot, bytes).map_err(|source| self.codec_error(state, slot, source))?);
        }
        self.lookup.state = id;
        column
            .absorb(slot, bytes, &mut self.lookup)
            .map_err(|error| Error::from_boxed(error, ErrorKind::Failed))
    }

    /// Appends the states of a slot that has only a part of its key.
    pub(super) fn encode_part(&self, slot: u32, record: &mut Vec<u8>) -> Result<()> {
        for (state, column) in self.cache.columns.iter().enumerate() {
            layout::put_state(record, self.states[state].0, |out| column.encode_part(slot, out))
                .map_err(|source| self.codec_error(state, slot, source))?;
        }
        Ok(())
    }
}
