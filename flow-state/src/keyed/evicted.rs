//! Knows which keys may be in the store but not in the cache, so that a new key costs no read.

use flow_core::Key;

/// A count, and a Bloom filter whose probes share one word.
#[derive(Default)]
pub(super) struct Evicted {
    count: u64,
    words: Vec<u64>,
}

impl Evicted {
    pub(super) fn count(&self) -> u64 {
        self.count
    }

    /// The filter takes up to `bytes`. An overfull one is still right, and RocksDB has filters of its own.
    pub(super) fn add(&mut self, key: &Key, bytes: impl FnOnce() -> usize) {
        if self.words.is_empty() {
            self.words = vec![0; (bytes() / 8).clamp(1, 8 << 20)];
        }
        let (word, bits) = self.probe(key);
        self.words[word] |= bits;
        self.count += 1;
    }

    #[inline]
    pub(super) fn may_contain(&self, key: &Key) -> bool {
        self.count > 0 && {
            let (word, bits) = self.probe(key);
            self.words[word] & bits == bits
        }
    }

    /// One of them has come back into the cache.
    pub(super) fn forget_one(&mut self) {
        self.count -= 1;
        if self.count == 0 {
            self.words = Vec::new();
        }
    }

    /// Pages of the filter that no key has touched take no memory.
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.words[..]).min(self.count as usize * 4096)
    }

    #[inline]
    fn probe(&self, key: &Key) -> (usize, u64) {
        let hash = key.stable_hash();
        let word = (u64::from(hash as u32) * self.words.len() as u64) >> 32;
        let mixed = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (word as usize, 1 << (mixed >> 58) | 1 << (mixed >> 52 & 63) | 1 << (mixed >> 46 & 63))
    }
}
