//! Wake-ups of keys that are in the cache.

use std::collections::{BTreeMap, VecDeque};

use flow_core::Timestamp;

/// Slots by time. Windows put many keys under one time, which then cost four bytes each.
#[derive(Default)]
pub(crate) struct HotWakeUps {
    slots: BTreeMap<Timestamp, VecDeque<u32>>,
    len: usize,
}

impl HotWakeUps {
    #[inline]
    pub(crate) fn push(&mut self, time: Timestamp, slot: u32) {
        self.slots.entry(time).or_default().push_back(slot);
        self.len += 1;
    }

    #[inline]
    pub(crate) fn earliest(&self) -> Option<Timestamp> {
        self.slots.first_key_value().map(|(time, _)| *time)
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<u32> {
        let mut earliest = self.slots.first_entry()?;
        let slot = earliest.get_mut().pop_front();
        if earliest.get().is_empty() {
            earliest.remove();
        }
        self.len -= 1;
        slot
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u32> {
        self.slots.values().flatten().copied()
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.slots.len() * 96 + self.len * 6
    }
}
