//! Knows which keys may be in the store but not in the cache, so that a new key costs no read.

use fastbloom::BloomFilter;
use flow_core::Key;

/// The first keys go into a small filter, so that a step with little state does not pay for a large one.
const SMALL_BYTES: usize = 16 << 10;
const SMALL_KEYS: usize = 6000;
const MOST_BYTES: usize = 64 << 20;
const HASHES: u32 = 4;

/// A count of the evicted keys, and Bloom filters of them.
#[derive(Default)]
pub(super) struct Evicted {
    /// A record counts once for each of its parts.
    count: u64,
    /// How many keys the filters have been given.
    added: usize,
    filters: Vec<BloomFilter>,
}

impl Evicted {
    pub(super) fn count(&self) -> u64 {
        self.count
    }

    /// The large filter takes up to `bytes`. An overfull one is still right, and RocksDB has filters of its own.
    pub(super) fn add(&mut self, key: &Key, parts: u64, bytes: usize) {
        if self.added == 0 || self.added == SMALL_KEYS {
            let most = if self.added == 0 { SMALL_BYTES } else { MOST_BYTES };
            self.filters.push(BloomFilter::with_num_bits(8 * bytes.clamp(128, most)).hashes(HASHES));
        }
        if let Some(filter) = self.filters.last_mut() {
            filter.insert_hash(hash_of(key));
        }
        self.added += 1;
        self.count += parts;
    }

    #[inline]
    pub(super) fn may_contain(&self, key: &Key) -> bool {
        self.filters.iter().any(|filter| filter.contains_hash(hash_of(key)))
    }

    /// One of them has come back into the cache.
    pub(super) fn forget(&mut self, parts: u64) {
        self.count -= parts;
        if self.count == 0 {
            *self = Self::default();
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.filters.iter().map(|filter| filter.num_bits() / 8).sum()
    }
}

/// Some bits of a key's hash pick its worker, and so are nearly the same for all keys here. This spreads the others over them.
#[inline]
fn hash_of(key: &Key) -> u64 {
    key.stable_hash().wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
