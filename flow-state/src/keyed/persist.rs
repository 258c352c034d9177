//! Moves state between the cache and the store.

use flow_core::engine::PageWriter;
use flow_core::{Key, Result, TimeDomain};

use super::KeyedState;
use crate::layout::{self, Field};
use crate::store::{self, Churn, RunBuilder};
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
        DOMAINS.into_iter().try_for_each(|domain| self.evict_wake_ups(domain))?;
        self.flush()?;
        for slot in self.cache.slots.iter().filter(|slot| slot.in_use) {
            self.evicted.add(&slot.key, || self.share.even_share() * 2 / 5);
        }
        self.cache.clear();
        self.share.report(self.cached_bytes());
        Ok(())
    }

    fn evict_wake_ups(&mut self, domain: TimeDomain) -> Result<()> {
        let mut batch = WakeUpBatch::with_capacity(self.cache.wake_ups[domain as usize].len());
        for slot in 0..self.cache.slots.len() as u32 {
            if let Some(timers) = self.cache.timers(slot, domain)
                && let (Armed::Hot(_), Some(first)) = (timers.armed(), timers.first())
            {
                batch.push(first.trigger, &self.cache.slots[slot].key, self.lookup.groups);
            }
        }
        Ok(self.cold[domain as usize].add(batch, &self.resources)?)
    }

    /// Writes the changed keys to the store.
    pub(super) fn flush(&mut self) -> Result<()> {
        self.flush_pausing(&mut |_| {})
    }

    fn flush_pausing(&mut self, pause: &mut dyn FnMut(&mut Self)) -> Result<()> {
        self.deselect();
        if self.evicted.count() == 0 && self.cache.is_all_blank() {
            self.cache.clear();
            self.stored_keys = 0;
        } else if self.cache.len() == 0 {
            self.cache.clear();
        }
        self.start_over_if_cheaper()?;
        let mut dirty = std::mem::take(&mut self.cache.dirty);
        // In the order of the slots, which is that of their memory.
        dirty.sort_unstable();
        let mut changes = RunBuilder::with_capacity(dirty.len());
        // Growing would copy it, and so hold it twice. What is reserved in vain is never touched.
        changes.reserve(dirty.iter().map(|&slot| self.cache.slots[slot].weight as usize).sum());
        let (mut stored_key, mut record, mut blank) = (Vec::new(), Vec::new(), Vec::new());
        let (mut records, mut overwritten, mut deleted) = (0, 0, 0);
        for (done, slot) in dirty.into_iter().enumerate() {
            if done.is_multiple_of(KEYS_BETWEEN_PAUSES) {
                self.is_flushing = true;
                pause(self);
                self.deselect();
                self.is_flushing = false;
            }
            self.cache.slots[slot].dirty = false;
            if !self.cache.slots[slot].in_use {
                continue;
            }
            record.clear();
            self.encode(slot, &mut record, &mut changes)?;
            let flushed = &mut self.cache.slots[slot];
            if record.is_empty() && !flushed.stored {
                blank.push(slot);
                continue;
            }
            stored_key.clear();
            layout::put_record_key(&mut stored_key, &flushed.key, self.lookup.groups);
            changes.put(&stored_key, &record);
            let was_stored = std::mem::replace(&mut flushed.stored, !record.is_empty());
            self.stored_keys = self.stored_keys + u64::from(flushed.stored) - u64::from(was_stored);
            records += 1;
            overwritten += usize::from(was_stored && flushed.stored);
            if record.is_empty() {
                deleted += 1;
                blank.push(slot);
            }
        }
        self.cache.remove_all(&blank);
        if self.stored_keys == 0 {
            // Only deletions are left in it.
            (self.lookup.store, self.cold, self.has_stored_pages) = Default::default();
            return Ok(());
        }
        self.has_stored_pages |= changes.len() > records;
        // Pages are not told apart, so one counts as overwritten.
        let (all, overwritten) = (changes.len(), overwritten + changes.len() - records);
        let churn = match (all - overwritten - deleted).max(deleted) {
            one_way if one_way > all / 10 * 9 => Churn::OneWay,
            _ if overwritten > all / 2 => Churn::Overwrites,
            _ => Churn::Mixed,
        };
        self.store_changes(changes, churn)
    }

    /// Where the cache holds all keys and nearly all have changed, as in a busy join, writing them to a new store costs
    /// no deletions and no compaction, and leaves nothing dead in the checkpoint.
    fn start_over_if_cheaper(&mut self) -> Result<()> {
        let Some(store) =
            self.lookup.store.as_mut().filter(|_| self.evicted.count() == 0 && !self.has_stored_pages)
        else {
            return Ok(());
        };
        let changed = self.cache.dirty.iter().filter(|&&slot| self.cache.slots[slot].in_use).count();
        if changed < store.changes_worth_a_new_store() || changed < self.cache.len() / 8 * 7 {
            return Ok(());
        }
        store.tidy(true)?;
        (self.lookup.store, self.stored_keys) = (None, 0);
        for slot in 0..self.cache.slots.len() as u32 {
            if std::mem::take(&mut self.cache.slots[slot].stored) && self.cache.slots[slot].in_use {
                self.cache.mark_dirty(slot);
            }
        }
        Ok(())
    }

    pub(super) fn store_changes(&mut self, changes: RunBuilder, churn: Churn) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let store = match &mut self.lookup.store {
            Some(store) => store,
            none => {
                self.lineage.1 += 1;
                none.insert(store::create(&self.resources, format!("{}-{}", self.lineage.0, self.lineage.1))?)
            }
        };
        store.write(changes.finish(), churn)
    }

    fn encode(&mut self, slot: u32, record: &mut Vec<u8>, changes: &mut RunBuilder) -> Result<()> {
        for domain in DOMAINS {
            let timers = self.cache.timers(slot, domain).into_iter().flat_map(|timers| timers.iter());
            timers.for_each(|timer| layout::put_timer(record, domain, timer));
        }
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

    /// Brings the selected key into the cache, if the store has it.
    #[cold]
    pub(super) fn load(&mut self) -> Result<()> {
        let (lookup, mut record) = (&mut self.lookup, Vec::new());
        lookup.stored_key.clear();
        layout::put_record_key(&mut lookup.stored_key, &lookup.key, lookup.groups);
        if !lookup.get(&mut record)? {
            return Ok(());
        }
        let slot = self.cache.insert(lookup.key.clone());
        self.cache.slots[slot].stored = true;
        self.selected = Some(slot);
        self.evicted.forget_one();
        for field in layout::fields(&record) {
            match field? {
                Field::Timer(domain, timer) => {
                    let timers = self.cache.timers_mut(slot, domain);
                    timers.insert(timer);
                    if !timers.armed().covers(timer.trigger) {
                        timers.set_armed(Armed::Cold(timer.trigger));
                    }
                }
                Field::State { id, bytes } => {
                    if let Some(state) = self.states.iter().position(|(known, _)| *known == id) {
                        self.cache.slots[slot].written.add(state);
                        let decoded = self.cache.columns[state].decode(slot, bytes);
                        decoded.map_err(|source| self.codec_error(state, slot, source))?;
                    }
                }
            }
        }
        Ok(())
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
