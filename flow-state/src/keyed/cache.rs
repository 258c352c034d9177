//! The keys that are in memory, and their slots.

use flow_core::engine::{Column, Slab, prefetch};
use flow_core::{Key, TimeDomain};
use hashbrown::HashTable;

use crate::timers::{Armed, DOMAINS, HotWakeUps, KeyTimers};

/// With fewer slots than this, prefetching only costs.
const FITS_PROCESSOR_CACHE: usize = 2048;
const WAKE_UPS_AHEAD: usize = 64;

/// One key. Its states are the cells at the same index in each column.
pub(super) struct Slot {
    pub(super) key: Key,
    event_timers: KeyTimers,
    clock_timers: Option<Box<KeyTimers>>,
    /// An estimate of the memory that it owns.
    weight: u32,
    pub(super) in_use: bool,
    /// Whether the store has a record of it.
    pub(super) stored: bool,
    /// Whether it is in the list of changed slots, where it stays even if it is freed.
    pub(super) dirty: bool,
}

impl Slot {
    #[inline]
    pub(super) fn timers(&self, domain: TimeDomain) -> Option<&KeyTimers> {
        match domain {
            TimeDomain::EventTime => Some(&self.event_timers),
            TimeDomain::WallClock => self.clock_timers.as_deref(),
        }
    }

    #[inline]
    pub(super) fn timers_mut(&mut self, domain: TimeDomain) -> &mut KeyTimers {
        match domain {
            TimeDomain::EventTime => &mut self.event_timers,
            TimeDomain::WallClock => self.clock_timers.get_or_insert_default(),
        }
    }

    #[inline]
    fn has_timers(&self) -> bool {
        DOMAINS.iter().any(|&domain| self.timers(domain).is_some_and(|timers| timers.first().is_some()))
    }
}

pub(super) struct Cache {
    /// Part of each key's hash beside its slot, so that growing does not have to visit the slots.
    table: HashTable<(u32, u32)>,
    pub(super) slots: Slab<Slot>,
    pub(super) columns: Vec<Box<dyn Column>>,
    pub(super) dirty: Vec<u32>,
    pub(super) wake_ups: [HotWakeUps; 2],
    free: Vec<u32>,
    total_weight: usize,
    /// What a slot is taken to weigh until it is weighed: a moving average of those that were.
    usual_weight: u32,
    until_weighing: usize,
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
            columns,
            dirty: Vec::new(),
            wake_ups: Default::default(),
            free: Vec::new(),
            total_weight: 0,
            usual_weight: 0,
            until_weighing: 0,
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

    /// Goes by the hash alone, so that no look-up waits for another.
    pub(super) fn prefetch_keys<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        if self.slots.len() > FITS_PROCESSOR_CACHE {
            let hashes = keys.map(|key| key.stable_hash() as u32);
            let found = hashes.filter_map(|hash| self.table.find(spread(hash), |entry| entry.0 == hash));
            self.prefetch(&found.map(|entry| entry.1).collect::<Vec<_>>());
        }
    }

    #[inline]
    pub(super) fn prefetch(&self, slots: &[u32]) {
        slots.iter().for_each(|&slot| prefetch(&self.slots[slot]));
        self.columns.iter().for_each(|column| column.prefetch(slots));
    }

    /// Takes the earliest wake-up, and gets those after it ready.
    #[inline]
    pub(super) fn pop_wake_up(&mut self, domain: TimeDomain) -> Option<u32> {
        self.until_prefetch = self.until_prefetch.checked_sub(1).unwrap_or_else(|| {
            if self.slots.len() > FITS_PROCESSOR_CACHE {
                let slots: Vec<u32> = self.wake_ups[domain as usize].iter().take(WAKE_UPS_AHEAD).collect();
                self.prefetch(&slots);
                // Firing often frees the slot, which looks its key up again.
                let hashes = slots.iter().map(|&slot| self.slots[slot].key.stable_hash() as u32);
                std::hint::black_box(
                    hashes
                        .filter(|&hash| self.table.find(spread(hash), |entry| entry.0 == hash).is_some())
                        .count(),
                );
            }
            WAKE_UPS_AHEAD - 1
        });
        self.wake_ups[domain as usize].pop()
    }

    #[inline]
    pub(super) fn insert(&mut self, key: Key) -> u32 {
        let hash = key.stable_hash() as u32;
        let weight = self.usual_weight;
        let event_timers = KeyTimers::default();
        let new =
            Slot { key, event_timers, clock_timers: None, weight, in_use: true, stored: false, dirty: false };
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
        !self.slots[slot].has_timers() && self.columns.iter().all(|column| column.is_empty(slot))
    }

    /// Frees a blank slot.
    pub(super) fn remove(&mut self, slot: u32) {
        let freed = &mut self.slots[slot];
        if let Ok(entry) =
            self.table.find_entry(spread(freed.key.stable_hash() as u32), |entry| entry.1 == slot)
        {
            entry.remove();
        }
        self.total_weight -= freed.weight as usize;
        (freed.in_use, freed.event_timers, freed.clock_timers) = (false, KeyTimers::default(), None);
        self.columns.iter_mut().for_each(|column| column.release(slot));
        self.free.push(slot);
    }

    /// Weighs one in every so many slots that were used. Busy keys, which grow fastest, are thus weighed most
    /// often, and the pause after each keeps the cost of weighing a small share of the work.
    #[inline]
    pub(super) fn sample(&mut self, slot: u32) {
        match self.until_weighing.checked_sub(1) {
            Some(left) => self.until_weighing = left,
            None => self.weigh(slot),
        }
    }

    #[cold]
    fn weigh(&mut self, slot: u32) {
        let cells: usize = self.columns.iter().map(|column| column.heap_size(slot)).sum();
        let weighed = &mut self.slots[slot];
        let timers: usize =
            DOMAINS.iter().filter_map(|&domain| weighed.timers(domain)).map(KeyTimers::heap_size).sum();
        let clock = weighed.clock_timers.as_ref().map_or(0, |_| size_of::<KeyTimers>());
        let key = Some(weighed.key.as_bytes().len()).filter(|&len| len > 22).map_or(0, |len| len + 8);
        let weight = u32::try_from(cells + timers + clock + key).unwrap_or(u32::MAX);
        self.total_weight = self.total_weight - weighed.weight as usize + weight as usize;
        weighed.weight = weight;
        self.until_weighing = (weight as usize / 256).clamp(61, 1 << 20);
        // A slot that has just been added tells what the next ones will weigh; an old one may have grown.
        if slot as usize + 1 == self.slots.len()
            || self.free.len() * 2 > self.slots.len()
            || weight < self.usual_weight
        {
            self.usual_weight = (self.usual_weight / 4 * 3).saturating_add(weight.div_ceil(4));
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let cells: usize = self.columns.iter().map(|column| column.cell_size()).sum();
        let lists = 4 * (self.dirty.capacity() + self.free.capacity());
        let wake_ups: usize = self.wake_ups.iter().map(HotWakeUps::heap_size).sum();
        self.slots.len() * (size_of::<Slot>() + cells)
            + self.table.allocation_size()
            + self.total_weight
            + lists
            + wake_ups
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
                for (index, slot) in self.slots.iter().enumerate() {
                    if let Some(Armed::Hot(time)) = slot.timers(domain).map(|timers| timers.armed) {
                        live.push(time, index as u32);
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
