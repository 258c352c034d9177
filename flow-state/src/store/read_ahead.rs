//! When many timers fire at once their keys are read in the store's order, and one scan then beats many look-ups.

use super::{RunBuilder, SortedRun};

/// Reads in rising order that it takes to start scanning.
const STREAK: usize = 16;
const FEWEST: usize = 32;
const MOST: usize = 16_384;
const MOST_BYTES: usize = 1 << 20;
/// A scan pays if at least one in so many of its entries is then asked for.
const USEFUL_ONE_IN: usize = 6;

#[derive(Default)]
pub(super) struct ReadAhead {
    /// All that is stored from the first key to the last.
    scanned: Option<(Vec<u8>, Vec<u8>, SortedRun)>,
    len: usize,
    hits: usize,
    previous: Vec<u8>,
    /// Below zero after a scan that did not pay, to put off the next.
    streak: isize,
}

impl ReadAhead {
    /// Call this whenever the store changes.
    pub(super) fn forget(&mut self) {
        self.scanned = None;
    }

    /// What is stored under `key`, empty for nothing, if that is known.
    pub(super) fn get(&mut self, key: &[u8]) -> Option<&[u8]> {
        let (_, _, run) =
            self.scanned.as_ref().filter(|(first, last, _)| (&first[..]..=&last[..]).contains(&key))?;
        self.hits += 1;
        Some(run.get(key).unwrap_or_default())
    }

    /// Notes a read that `get` could not answer, and says whether to scan from there.
    pub(super) fn is_worth_scanning(&mut self, key: &[u8]) -> bool {
        self.streak = if *key > *self.previous { self.streak + 1 } else { self.streak.min(0) };
        key.clone_into(&mut self.previous);
        if self.scanned.take().is_some() && self.hits * USEFUL_ONE_IN < self.len {
            (self.streak, self.len) = (-1000, 0);
        }
        self.streak >= STREAK as isize
    }

    /// Takes entries from `next`, which starts at `from` and adds one each time until there is none.
    pub(super) fn scan(&mut self, from: &[u8], mut next: impl FnMut(&mut dyn FnMut(&[u8], &[u8])) -> bool) {
        let wanted = (2 * self.len).clamp(FEWEST, MOST);
        let (mut entries, mut last) = (RunBuilder::with_capacity(wanted), from.to_vec());
        (self.len, self.hits) = (0, 0);
        while self.len < wanted
            && entries.bytes() < MOST_BYTES
            && next(&mut |key, value| {
                entries.put(key, value);
                key.clone_into(&mut last);
            })
        {
            self.len += 1;
        }
        self.scanned = Some((from.to_vec(), last, entries.finish()));
    }
}
