//! The keys that are in memory, and their slots.

use flow_core::engine::{Column, Slab, prefetch};
use flow_core::{Key, TimeDomain};
use hashbrown::HashTable;

use super::slot::{Columns, Slot, Stored};
use super::weighing::Weighing;
use crate::timers::{Armed, DOMAINS, HotWakeUps, KeyTimers};

/// With fewer slots than this, prefetching only costs.
const FITS_PROCESSOR_CACHE: usize = 2048;
const WAKE_UPS_AHEAD: usize = 64;

pub(super) struct Cache {
    /// Part of each key's hash beside its slot, so that growing does not have to visit the slots.
    table: HashTable<(u32, u32)>,
    pub(super) slots: Slab<Slot>,
    /// Like a column, it grows only as far as the slots that have any.
    clock_timers: Slab<KeyTimers>,
    pub(super) columns: Vec<Box<dyn Column>>,
    pub(super) dirty: Vec<u32>,
    pub(super) wake_ups: [HotWakeUps; 2],
    free: Vec<u32>,
    total_weight: usize,
    /// What a slot is taken to weigh until it is weighed: a moving average of those that were.
    usual_weight: u32,
    pub(super) weighing: Weighing,
    until_prefetch: usize,
}

#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Cache {
    pub(super) fn new(columns: Vec<Box<dyn Column>>) -> Self {
        Self {
            table: HashTable::new(),
            slots: Slab::default(),
            clock_timers: Slab::default(),
            columns,
            dirty: Vec::new(),
            wake_ups: Default::default(),
            free: Vec::new(),
            total_weight: 0,
            usual_weight: 0,
            weighing: Weighing::default(),
            until_prefetch: 0,
        }
    }

    #[inline]
    pub(super) fn find(&self, key: &Key) -> Option<u32> {
        let hash = key.stable_hash() as u32;
        let found =
            self.table.find(spread(hash), |&(other, slot)| other == hash && self.slots[slot].key == *key);
        found.map(|&(_, slot)| slot)
    }

    #[inline]
    pub(super) fn timers(&self, slot: u32, domain: TimeDomain) -> Option<&KeyTimers> {
        match domain {
            TimeDomain::EventTime => Some(&self.slots[slot].event_timers),
            TimeDomain::WallClock => self.clock_timers.get(slot),
        }
    }

    #[inline]
    pub(super) fn timers_mut(&mut self, slot: u32, domain: TimeDomain) -> &mut KeyTimers {
        match domain {
            TimeDomain::EventTime => &mut self.slots[slot].event_timers,
            TimeDomain::WallClock => self.clock_timers.get_or_default(slot),
        }
    }

    /// Goes by the hash alone, so that no look-up waits for another.
    #[inline]
    pub(super) fn probable_slot(&self, key: &Key) -> Option<u32> {
        let hash = key.stable_hash() as u32;
        self.table.find(spread(hash), |entry| entry.0 == hash).map(|entry| entry.1)
    }

    pub(super) fn prefetch_keys<'a>(&self, keys: impl ExactSizeIterator<Item = &'a Key>) {
        if self.slots.len() > FITS_PROCESSOR_CACHE {
            let (count, mut found) = (keys.len(), Vec::with_capacity(keys.len()));
            found.extend(keys.filter_map(|key| self.probable_slot(key)));
            // The other keys will take the slots that were freed last.
            found.extend(self.free.iter().rev().take(count - found.len()));
            self.prefetch(&found);
        }
    }

    fn prefetch(&self, slots: &[u32]) {
        slots.iter().for_each(|&slot| prefetch(&self.slots[slot].key));
        let mut having = Vec::with_capacity(slots.len());
        for (index, column) in self.columns.iter().enumerate() {
            having.clear();
            having.extend(slots.iter().filter(|&&slot| self.slots[slot].written.has(index)));
            column.prefetch(&having);
        }
    }

    /// Takes the earliest wake-up, and gets those after it ready.
    #[inline]
    pub(super) fn pop_wake_up(&mut self, domain: TimeDomain) -> Option<u32> {
        let slot = self.wake_ups[domain as usize].pop();
        self.until_prefetch =
            self.until_prefetch.checked_sub(1).unwrap_or_else(|| self.prefetch_wake_ups(domain));
        slot
    }

    /// Returns how many are ready.
    fn prefetch_wake_ups(&self, domain: TimeDomain) -> usize {
        if self.slots.len() <= FITS_PROCESSOR_CACHE {
            return WAKE_UPS_AHEAD;
        }
        let slots: Vec<u32> = self.wake_ups[domain as usize].upcoming().take(WAKE_UPS_AHEAD).collect();
        // Firing often frees the slot.
        self.prefetch_for_removal(&slots);
        slots.len()
    }

    fn prefetch_for_removal(&self, slots: &[u32]) {
        self.prefetch(slots);
        std::hint::black_box(
            slots.iter().filter_map(|&slot| self.probable_slot(&self.slots[slot].key)).count(),
        );
    }

    #[inline]
    pub(super) fn insert(&mut self, key: Key) -> u32 {
        let (hash, weight) = (key.stable_hash() as u32, self.usual_weight);
        let (event_timers, written) = (KeyTimers::default(), Columns::default());
        let new = Slot { key, event_timers, weight, written, in_use: true, stored: Stored::No, dirty: false };
        let slot = if let Some(slot) = self.free.pop() {
            self.slots[slot] = Slot { dirty: self.slots[slot].dirty, ..new };
            slot
        } else {
            self.slots.push(new);
            self.slots.len() as u32 - 1
        };
        self.total_weight += weight as usize;
        self.table.insert_unique(spread(hash), (hash, slot), |&(hash, _)| spread(hash));
        slot
    }

    #[inline]
    pub(super) fn mark_dirty(&mut self, slot: u32) {
        if !std::mem::replace(&mut self.slots[slot].dirty, true) {
            self.dirty.push(slot);
        }
    }

    #[inline]
    pub(super) fn is_blank(&self, slot: u32) -> bool {
        let mut columns = self.columns.iter().enumerate();
        DOMAINS.iter().all(|&domain| self.timers(slot, domain).is_none_or(|timers| timers.first().is_none()))
            && columns.all(|(index, column)| !self.slots[slot].written.has(index) || column.is_empty(slot))
    }

    pub(super) fn is_all_blank(&self) -> bool {
        (0..self.slots.len() as u32).rev().all(|slot| !self.slots[slot].in_use || self.is_blank(slot))
    }

    /// Frees slots that are blank, or whose contents are in the store.
    pub(super) fn remove_all(&mut self, slots: &[u32]) {
        for some in slots.chunks(WAKE_UPS_AHEAD) {
            self.prefetch_for_removal(some);
            some.iter().for_each(|&slot| self.remove(slot));
        }
    }

    pub(super) fn remove(&mut self, slot: u32) {
        let freed = &mut self.slots[slot];
        if let Ok(entry) =
            self.table.find_entry(spread(freed.key.stable_hash() as u32), |entry| entry.1 == slot)
        {
            entry.remove();
        }
        self.total_weight -= freed.weight as usize;
        (freed.in_use, freed.event_timers) = (false, KeyTimers::default());
        self.clock_timers.get_mut(slot).map(std::mem::take);
        let written = self.columns.iter_mut().enumerate().filter(|(index, _)| freed.written.has(*index));
        written.for_each(|(_, column)| column.release(slot));
        self.free.push(slot);
    }

    /// Weighs one in every so many slots that were used. Busy keys, which grow fastest, are thus weighed most
    /// often, and the pause after each keeps the cost of weighing a small share of the work.
    #[inline]
    pub(super) fn sample(&mut self, slot: u32) {
        if self.weighing.is_due() {
            self.weigh(slot);
        }
    }

    /// A slot may have gained so many bytes. Weighing a large key at each small gain would cost by the square of its size, so
    /// then they are only added, and it is weighed each time that it has doubled.
    #[cold]
    pub(super) fn add_weight(&mut self, slot: u32, bytes: usize) {
        let weight = &mut self.slots[slot].weight;
        if *weight as usize <= 4 * bytes {
            return self.weigh(slot);
        }
        let before =
            std::mem::replace(weight, weight.saturating_add(u32::try_from(bytes).unwrap_or(u32::MAX)));
        self.total_weight += (*weight - before) as usize;
        if weight.leading_zeros() < before.leading_zeros() { self.weigh(slot) } else { self.sample(slot) }
    }

    #[cold]
    fn weigh(&mut self, slot: u32) {
        let cells: usize = self.columns.iter().map(|column| column.heap_size(slot)).sum();
        let timers: usize =
            DOMAINS.iter().filter_map(|&domain| self.timers(slot, domain)).map(KeyTimers::heap_size).sum();
        let weighed = &mut self.slots[slot];
        let weight = u32::try_from(cells + timers + weighed.key.heap_size()).unwrap_or(u32::MAX);
        self.total_weight = self.total_weight - weighed.weight as usize + weight as usize;
        let before = std::mem::replace(&mut weighed.weight, weight);
        self.weighing.weighed(before as usize, weight as usize, self.total_weight);
        // A slot that has just been added tells what the next ones will weigh; an old one may have grown.
        if slot as usize + 1 == self.slots.len()
            || self.free.len() * 2 > self.slots.len()
            || weight < self.usual_weight
        {
            self.usual_weight = (self.usual_weight / 4 * 3).saturating_add(weight.div_ceil(4));
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let cells: usize = self.columns.iter().map(|column| column.bytes()).sum();
        let lists = 4 * (self.dirty.capacity() + self.free.capacity());
        let wake_ups: usize = self.wake_ups.iter().map(HotWakeUps::heap_size).sum();
        self.slots.len() * size_of::<Slot>()
            + cells
            + self.clock_timers.len() * size_of::<KeyTimers>()
            + self.table.allocation_size()
            + self.total_weight
            + lists
            + wake_ups
    }

    /// What the keys own.
    #[inline]
    pub(super) fn total_weight(&self) -> usize {
        self.total_weight
    }

    pub(super) fn usual_weight(&self) -> usize {
        self.usual_weight as usize
    }

    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    /// Drops the wake-ups that cancelled timers left behind, once they outnumber the keys.
    pub(super) fn prune_wake_ups(&mut self) {
        for domain in DOMAINS {
            if self.wake_ups[domain as usize].len() > 4 * self.slots.len() + 1024 {
                let mut live = HotWakeUps::default();
                for slot in 0..self.slots.len() as u32 {
                    if let Some(Armed::Hot(time)) = self.timers(slot, domain).map(KeyTimers::armed) {
                        live.push(time, slot);
                    }
                }
                self.wake_ups[domain as usize] = live;
            }
        }
    }

    /// Forgets every key and gives the memory back.
    pub(super) fn clear(&mut self) {
        self.columns.iter_mut().for_each(|column| column.release_all());
        *self = Self { usual_weight: self.usual_weight, ..Self::new(std::mem::take(&mut self.columns)) };
    }
}
