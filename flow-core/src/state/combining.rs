//! The table of accumulators behind a [`Combiner`].

use hashbrown::HashTable;

use crate::computation::Combine;
use crate::encoding::codec;
use crate::{Aggregate, Combined, Combiner, Key, Result, Timestamp};

/// Weighing costs about as much as encoding, so only one accumulator in so many is weighed.
const WEIGH_EVERY: u32 = 256;

impl<T: 'static> Combiner<T> {
    /// A key's messages share an accumulator if `group` gives the same for their times, such as the start of their window.
    /// One for which it gives none travels as it is. So does one that is late, or that `aggregate` does not take.
    ///
    /// None unless the aggregate has a [`merger`](Aggregate::merger) that is exact.
    pub fn new(
        aggregate: impl Aggregate<T>,
        group: impl Fn(Timestamp) -> Option<Timestamp> + Send + 'static,
    ) -> Option<Self> {
        aggregate.merger().filter(crate::Merge::is_exact)?;
        let (places, entries) = Default::default();
        Some(Self(Box::new(Table { aggregate, group, places, entries, heaviest: 0, until_weighing: 0 })))
    }
}

struct Table<A, G, S> {
    aggregate: A,
    group: G,
    /// Indexes into `entries`.
    places: HashTable<usize>,
    entries: Vec<Entry<S>>,
    /// The most that a key and its accumulator have been seen to own.
    heaviest: usize,
    until_weighing: u32,
}

struct Entry<S> {
    key: Key,
    group: Timestamp,
    earliest: Timestamp,
    messages: u64,
    accumulator: S,
}

fn hash_of(key: &Key, group: Timestamp) -> u64 {
    key.stable_hash() ^ (group.as_millis() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl<T, A: Aggregate<T>, G: Fn(Timestamp) -> Option<Timestamp> + Send> Combine<T>
    for Table<A, G, A::Accumulator>
{
    fn add(&mut self, key: &Key, message: &T, time: Timestamp) -> bool {
        let Some(group) = (self.group)(time) else { return false };
        let (hash, entries) = (hash_of(key, group), &mut self.entries);
        let known =
            self.places.find(hash, |&at| entries[at].group == group && entries[at].key == *key).copied();
        let at = known.unwrap_or(entries.len());
        if known.is_none() {
            entries.push(Entry {
                key: key.clone(),
                group,
                earliest: time,
                messages: 0,
                accumulator: self.aggregate.create(),
            });
        }
        if self.aggregate.add(&mut entries[at].accumulator, message, time).is_err() {
            entries.pop_if(|_| known.is_none());
            return false;
        }
        if known.is_none() {
            self.places.insert_unique(hash, at, |&at| hash_of(&entries[at].key, entries[at].group));
        }
        let entry = &mut entries[at];
        (entry.earliest, entry.messages) = (entry.earliest.min(time), entry.messages + 1);
        self.until_weighing = self.until_weighing.checked_sub(1).unwrap_or_else(|| {
            self.heaviest = self.heaviest.max(key.as_bytes().len() + codec::heap_size(&entry.accumulator));
            WEIGH_EVERY
        });
        true
    }

    fn bytes(&self) -> usize {
        self.entries.len() * (size_of::<Entry<A::Accumulator>>() + 2 * size_of::<usize>() + self.heaviest)
    }

    fn drain(&mut self, take: &mut dyn FnMut(&Combined) -> Result<()>) -> Result<()> {
        self.places.clear();
        (self.heaviest, self.until_weighing) = (0, 0);
        let mut encoded = Vec::new();
        for Entry { key, earliest, messages, accumulator, .. } in self.entries.drain(..) {
            encoded.clear();
            codec::encode(&accumulator, &mut encoded)?;
            let combined = Combined { key, time: earliest, messages, encoded };
            take(&combined)?;
            encoded = combined.encoded;
        }
        Ok(())
    }
}
