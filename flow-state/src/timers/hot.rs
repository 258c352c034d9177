//! Wake-ups of keys that are in the cache.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use flow_core::Timestamp;

/// A bucket spans 2^this milliseconds.
const BUCKET_BITS: u32 = 9;

/// Slots by time, and those of one time in the order in which they came.
///
/// Adding one appends to a bucket, which is sorted when its turn comes. That is far cheaper than keeping all in order.
#[derive(Default)]
pub struct HotWakeUps {
    later: BTreeMap<i64, Bucket>,
    /// The number of the bucket that is being emptied, which is before all of `later`.
    open: Option<i64>,
    /// What is left of that, the earliest last.
    sorted: Vec<Entry>,
    /// Those that came for the open bucket or an earlier one, each with the count that orders it among its ties.
    stragglers: BinaryHeap<Reverse<(Timestamp, u64, u32)>>,
    arrivals: u64,
    earliest: Option<Timestamp>,
    len: usize,
}

struct Bucket {
    earliest: Timestamp,
    entries: Vec<Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    offset: u16,
    slot: u32,
}

impl HotWakeUps {
    #[inline]
    pub fn push(&mut self, time: Timestamp, slot: u32) {
        let number = time.as_millis() >> BUCKET_BITS;
        if self.open.is_some_and(|open| number <= open) {
            self.arrivals += 1;
            self.stragglers.push(Reverse((time, self.arrivals, slot)));
        } else {
            let bucket = self.later.entry(number).or_insert(Bucket { earliest: time, entries: Vec::new() });
            bucket.earliest = bucket.earliest.min(time);
            bucket.entries.push(Entry { offset: (time.as_millis() - (number << BUCKET_BITS)) as u16, slot });
        }
        self.earliest = Some(self.earliest.map_or(time, |earliest| earliest.min(time)));
        self.len += 1;
    }

    #[inline]
    pub fn earliest(&self) -> Option<Timestamp> {
        self.earliest
    }

    #[inline]
    pub fn pop(&mut self) -> Option<u32> {
        if self.sorted.is_empty() && self.stragglers.is_empty() {
            self.open_next()?;
        }
        let slot = if self.next_sorted() == self.earliest {
            self.sorted.pop()?.slot
        } else {
            self.stragglers.pop()?.0.2
        };
        self.earliest = match (self.next_sorted(), self.stragglers.peek().map(|Reverse(first)| first.0)) {
            (Some(sorted), Some(straggler)) => Some(sorted.min(straggler)),
            (None, None) => self.close(),
            (sorted, straggler) => sorted.or(straggler),
        };
        self.len -= 1;
        Some(slot)
    }

    /// Slots that will soon be popped.
    pub(crate) fn upcoming(&self) -> impl Iterator<Item = u32> {
        self.sorted.iter().rev().map(|entry| entry.slot)
    }

    #[expect(clippy::len_without_is_empty, reason = "`earliest` tells")]
    pub fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.later.len() * 96 + self.len * size_of::<Entry>() * 3 / 2 + self.stragglers.capacity() * 24
    }

    #[inline]
    fn next_sorted(&self) -> Option<Timestamp> {
        Some(Timestamp::from_millis((self.open? << BUCKET_BITS) + i64::from(self.sorted.last()?.offset)))
    }

    fn open_next(&mut self) -> Option<()> {
        let (number, Bucket { mut entries, .. }) = self.later.pop_first()?;
        entries.sort_by_key(|entry| entry.offset);
        entries.reverse();
        (self.open, self.sorted) = (Some(number), entries);
        Some(())
    }

    /// Lets go of the emptied bucket, and returns the earliest time after it.
    fn close(&mut self) -> Option<Timestamp> {
        (self.open, self.sorted, self.stragglers) = Default::default();
        self.later.first_key_value().map(|(_, bucket)| bucket.earliest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_come_by_time_and_then_by_arrival() {
        flow_testkit::for_seeds(50, |random| {
            let (mut wake_ups, mut model) = (HotWakeUps::default(), std::collections::BTreeSet::new());
            for slot in 0..500 {
                let near = random.number(-20..=20) * random.pick(&[1, 100]);
                let time = Timestamp::from_millis(random.pick(&[near, near, near, i64::MIN, i64::MAX]));
                wake_ups.push(time, slot);
                model.insert((time, slot));
                while random.chance(0.45) {
                    assert_eq!(wake_ups.earliest().zip(wake_ups.pop()), model.pop_first());
                }
                assert_eq!(wake_ups.len(), model.len());
            }
            Ok(())
        });
    }
}
