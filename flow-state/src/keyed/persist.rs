//! Moves state between the cache and the store.

use flow_core::engine::PageWriter;
use flow_core::{Key, Result};

use super::KeyedState;
use super::slot::Stored;
use crate::layout::{self, Field};
use crate::store::{self, Churn, RunBuilder, Store};
use crate::timers::{Armed, DOMAINS, WakeUpBatch};
use flow_core::engine::{PendingSnapshot, Snapshot};

/// About half a millisecond of encoding.
const KEYS_BETWEEN_PAUSES: usize = 512;

impl KeyedState {
    /// Encodes what has changed. The rest of the work happens off this thread, while the state goes on changing.
    pub fn snapshot(&mut self) -> Result<PendingSnapshot> {
        self.snapshot_pausing(&mut |_| {})
    }

    /// The same, and calls `pause` now and then. That may select and read keys, but must change nothing.
    pub fn snapshot_pausing(&mut self, pause: &mut dyn FnMut(&mut Self)) -> Result<PendingSnapshot> {
        self.flush_pausing(pause)?;
        match &mut self.lookup.store {
            Some(store) => store.snapshot(),
            None => Ok(Box::new(|| Ok(Snapshot::default()))),
        }
    }

    /// Empties the cache into the store.
    pub fn evict(&mut self) -> Result<()> {
        // One cacheful of changes may be on its way to the store, not two.
        self.lookup.store.as_mut().map_or(Ok(()), |store| store.tidy(true))?;
        self.deselect();
        // Before the flush, so that the two do not take their memory at once.
        self.evict_wake_ups(0..self.cache.slots.len() as u32)?;
        self.write_changes(&mut |_| {})?;
        self.note_evicted(0..self.cache.slots.len() as u32);
        self.has_overflowed = true;
        self.cache.clear();
        self.share.report(self.cached_bytes());
        Ok(())
    }

    fn evict_wake_ups(&mut self, slots: impl Iterator<Item = u32> + Clone) -> Result<()> {
        for domain in DOMAINS {
            let at_most = self.cache.wake_ups[domain as usize].len().min(slots.size_hint().0);
            let mut batch = WakeUpBatch::with_capacity(at_most);
            for slot in slots.clone() {
                if let Some(timers) = self.cache.timers(slot, domain)
                    && let (Armed::Hot(_), Some(first)) = (timers.armed(), timers.first())
                {
                    batch.push(first.trigger, &self.cache.slots[slot].key, self.lookup.groups);
                }
            }
            self.cold[domain as usize].add(batch, &self.resources)?;
        }
        Ok(())
    }

    fn note_evicted(&mut self, slots: impl Iterator<Item = u32>) {
        let filter_bytes = self.filter_bytes();
        for slot in slots.map(|slot| &self.cache.slots[slot]).filter(|slot| slot.in_use) {
            self.evicted.add(&slot.key, 1, filter_bytes);
        }
    }

    /// Writes the changed keys to the store.
    pub(super) fn flush(&mut self) -> Result<()> {
        self.flush_pausing(&mut |_| {})
    }

    fn flush_pausing(&mut self, pause: &mut dyn FnMut(&mut Self)) -> Result<()> {
        // A part that stayed in the cache would be written again, and count twice.
        let parts = self.write_changes(pause)?;
        self.evict_wake_ups(parts.iter().copied())?;
        self.note_evicted(parts.iter().copied());
        self.cache.remove_all(&parts);
        Ok(())
    }

    /// Gives the slots that were written as parts.
    fn write_changes(&mut self, pause: &mut dyn FnMut(&mut Self)) -> Result<Vec<u32>> {
        self.deselect();
        self.flushes += 1;
        self.has_overflowed &= self.evicted.count() > 0;
        if self.evicted.count() == 0 && self.cache.is_all_blank() {
            self.cache.clear();
            self.stored_keys = 0;
        } else if self.cache.len() == 0 {
            self.cache.clear();
        }
        let replaced = self.start_over_if_cheaper()?;
        let mut dirty = std::mem::take(&mut self.cache.dirty);
        // In the order of the slots, which is that of their memory.
        dirty.sort_unstable();
        let mut flush = Flush::new(dirty.len());
        // Growing would copy it, and so hold it twice. What is reserved in vain is never touched.
        flush.changes.reserve(dirty.iter().map(|&slot| self.cache.slots[slot].weight as usize).sum());
        // Parts come after the last pause, in which a read could find one both in its slot and on its way to the store.
        let mut partial = Vec::new();
        for (done, slot) in dirty.into_iter().enumerate() {
            if done.is_multiple_of(KEYS_BETWEEN_PAUSES) {
                self.is_flushing = true;
                pause(self);
                self.deselect();
                self.is_flushing = false;
            }
            if self.is_partial(slot) { partial.push(slot) } else { self.write_slot(slot, &mut flush)? }
        }
        partial.iter().try_for_each(|&slot| self.write_slot(slot, &mut flush))?;
        self.cache.remove_all(&flush.blank);
        partial.retain(|&slot| self.cache.slots[slot].in_use && self.is_partial(slot));
        if self.stored_keys == 0 {
            // Only deletions are left in it.
            (self.lookup.store, self.cold, self.has_stored_pages) = Default::default();
            return Ok(partial);
        }
        self.has_stored_pages |= flush.changes.len() > flush.records;
        let churn = flush.churn();
        self.store_changes(flush.changes, churn, replaced).map(|()| partial)
    }

    fn write_slot(&mut self, slot: u32, flush: &mut Flush) -> Result<()> {
        self.cache.slots[slot].dirty = false;
        if !self.cache.slots[slot].in_use {
            return Ok(());
        }
        flush.record.clear();
        if !self.is_partial(slot) {
            self.encode(slot, &mut flush.record, &mut flush.changes)?;
        } else if !self.cache.is_blank(slot) {
            layout::put_field(&mut flush.record, Field::Part);
            self.encode_timers(slot, &mut flush.record);
            self.encode_part(slot, &mut flush.record)?;
        }
        let flushed = &mut self.cache.slots[slot];
        let (was_stored, is_blank) = (flushed.stored == Stored::Yes, flush.record.is_empty());
        if was_stored || !is_blank {
            flush.stored_key.clear();
            layout::put_record_key(&mut flush.stored_key, &flushed.key, self.lookup.groups);
            flush.changes.put(&flush.stored_key, &flush.record);
            self.stored_keys = self.stored_keys + u64::from(!is_blank) - u64::from(was_stored);
            flush.records += 1;
            flush.overwritten += usize::from(was_stored && !is_blank);
            flush.deleted += usize::from(is_blank);
        }
        if is_blank {
            flush.blank.push(slot);
        } else if flushed.stored == Stored::No {
            flushed.stored = Stored::Yes;
        }
        Ok(())
    }

    /// Where the cache holds all keys and nearly all have changed, as in a busy join, writing them to a new store costs
    /// no deletions and no compaction, and leaves nothing dead in the checkpoint. It gives the old store if so.
    fn start_over_if_cheaper(&mut self) -> Result<Option<Box<dyn Store>>> {
        let Some(store) =
            self.lookup.store.as_mut().filter(|_| self.evicted.count() == 0 && !self.has_stored_pages)
        else {
            return Ok(None);
        };
        let changed = self.cache.dirty.iter().filter(|&&slot| self.cache.slots[slot].in_use).count();
        if changed < store.changes_worth_a_new_store() || changed < self.cache.len() / 8 * 7 {
            return Ok(None);
        }
        store.tidy(true)?;
        self.stored_keys = 0;
        for slot in 0..self.cache.slots.len() as u32 {
            self.cache.slots[slot].stored = Stored::No;
            if self.cache.slots[slot].in_use {
                self.cache.mark_dirty(slot);
            }
        }
        Ok(self.lookup.store.take())
    }

    pub(super) fn store_changes(
        &mut self,
        changes: RunBuilder,
        churn: Churn,
        replaced: Option<Box<dyn Store>>,
    ) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let store = match &mut self.lookup.store {
            Some(store) => store,
            none => {
                self.lineage.1 += 1;
                let lineage = format!("{}-{}", self.lineage.0, self.lineage.1);
                none.insert(store::create(&self.resources, lineage, replaced)?)
            }
        };
        store.write(changes.finish(), churn)
    }

    fn encode_timers(&self, slot: u32, record: &mut Vec<u8>) {
        for domain in DOMAINS {
            let timers = self.cache.timers(slot, domain).into_iter().flat_map(|timers| timers.iter());
            timers.for_each(|timer| layout::put_timer(record, domain, timer));
        }
    }

    fn encode(&mut self, slot: u32, record: &mut Vec<u8>, changes: &mut RunBuilder) -> Result<()> {
        self.encode_timers(slot, record);
        let written = self.cache.slots[slot].written;
        for state in (0..self.states.len()).filter(|&state| written.has(state)) {
            let id = self.states[state].0;
            let mut pages =
                Pages { changes, key: &self.cache.slots[slot].key, groups: self.lookup.groups, state: id };
            layout::put_state(record, id, |out| self.cache.columns[state].encode(slot, out, &mut pages))
                .map_err(|source| self.codec_error(state, slot, source))?;
        }
        Ok(())
    }
}

/// What one flush has collected so far.
struct Flush {
    changes: RunBuilder,
    /// The slots that have nothing left.
    blank: Vec<u32>,
    records: usize,
    overwritten: usize,
    deleted: usize,
    stored_key: Vec<u8>,
    record: Vec<u8>,
}

impl Flush {
    fn new(slots: usize) -> Self {
        let (blank, records, overwritten, deleted, stored_key, record) = Default::default();
        Self {
            changes: RunBuilder::with_capacity(slots),
            blank,
            records,
            overwritten,
            deleted,
            stored_key,
            record,
        }
    }

    fn churn(&self) -> Churn {
        // Pages are not told apart, so one counts as overwritten.
        let (all, overwritten) = (self.changes.len(), self.overwritten + self.changes.len() - self.records);
        match (all - overwritten - self.deleted).max(self.deleted) {
            one_way if one_way > all / 10 * 9 => Churn::OneWay,
            _ if overwritten > all / 2 => Churn::Overwrites,
            _ => Churn::Mixed,
        }
    }
}

struct Pages<'a> {
    changes: &'a mut RunBuilder,
    key: &'a Key,
    groups: u16,
    state: u32,
}

impl Pages<'_> {
    fn change(&mut self, page: u64, value: &[u8]) {
        let mut stored_key = Vec::new();
        layout::put_page_key(&mut stored_key, self.key, self.groups, self.state, page);
        self.changes.put(&stored_key, value);
    }
}

impl PageWriter for Pages<'_> {
    fn put(&mut self, page: u64, bytes: &[u8]) {
        self.change(page, &[&[layout::PAGE], bytes].concat());
    }

    fn delete(&mut self, page: u64) {
        self.change(page, &[]);
    }
}
