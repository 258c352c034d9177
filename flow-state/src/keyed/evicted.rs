//! Knows which keys may be in the store but not in the cache, so that a new key costs no read.

use flow_core::Key;

/// A count, and a Bloom filter whose probes share one line of the processor's cache.
#[derive(Default)]
pub(super) struct Evicted {
    /// A record counts once for each of its parts.
    count: u64,
    words: Vec<u64>,
}

/// Words in a line. A key has a bit in each.
const LINE: usize = 8;

impl Evicted {
    pub(super) fn count(&self) -> u64 {
        self.count
    }

    /// The filter takes up to `bytes`. An overfull one is still right, and RocksDB has filters of its own.
    pub(super) fn add(&mut self, key: &Key, parts: u64, bytes: usize) {
        if self.words.is_empty() {
            self.words = vec![0; (bytes / 8).clamp(2 * LINE, 8 << 20)];
        }
        let (first, bits) = self.probe(key);
        self.words[first..][..LINE].iter_mut().zip(bits).for_each(|(word, bit)| *word |= bit);
        self.count += parts;
    }

    #[inline]
    pub(super) fn may_contain(&self, key: &Key) -> bool {
        self.count > 0 && {
            let (first, bits) = self.probe(key);
            self.words[first..][..LINE].iter().zip(bits).fold(0, |missing, (word, bit)| missing | bit & !word)
                == 0
        }
    }

    /// One of them has come back into the cache.
    pub(super) fn forget(&mut self, parts: u64) {
        self.count -= parts;
        if self.count == 0 {
            self.words = Vec::new();
        }
    }

    /// Pages of the filter that no key has touched take no memory.
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.words[..]).min(self.count as usize * 4096)
    }

    #[inline]
    fn probe(&self, key: &Key) -> (usize, [u64; LINE]) {
        let (hash, lines) = (key.stable_hash(), self.words.len() / LINE - 1);
        let line = (u64::from(hash as u32) * lines as u64) >> 32;
        let mixed = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bits = std::array::from_fn(|word| 1 << (mixed >> (58 - 6 * word) & 63));
        (self.words.as_ptr().align_offset(8 * LINE) % LINE + LINE * line as usize, bits)
    }
}
