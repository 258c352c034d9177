//! When to weigh a cached key. Weighing costs as much as encoding, so only a sample of the keys that are used is weighed.

/// Rows between two weighings of small keys.
const SHORTEST_PAUSE: usize = 61;

pub(super) struct Weighing {
    /// Uses of keys until the next.
    left: usize,
    pause: usize,
    /// What the keys that were weighed since the last pause had gained.
    gained: usize,
    /// So many more bytes are weighed with no pause.
    credit: usize,
}

impl Default for Weighing {
    fn default() -> Self {
        Self { left: 0, pause: SHORTEST_PAUSE, gained: 0, credit: 0 }
    }
}

impl Weighing {
    /// Counts one use of a key, and says whether to weigh it.
    #[inline]
    pub(super) fn is_due(&mut self) -> bool {
        self.left.checked_sub(1).map(|left| self.left = left).is_none()
    }

    /// A key that was taken to weigh `before` weighs `now`, and all keys together `total`.
    pub(super) fn weighed(&mut self, before: usize, now: usize, total: usize) {
        let gain = now.saturating_sub(before);
        self.gained += gain;
        // Where one key has grown unnoticed, others have too. The cost of looking stays in proportion to what is found.
        let is_surprise = gain > 4096 && gain > before / 8;
        self.credit = self.credit.saturating_sub(now + 256) + if is_surprise { 16 * gain } else { 0 };
        if self.credit == 0 {
            let by_growth = self.pause * (total / 8).max(1 << 20) / std::mem::take(&mut self.gained).max(1);
            self.pause = (now / 256).min(2 * self.pause).min(by_growth).clamp(SHORTEST_PAUSE, 1 << 20);
        }
        self.left = if self.credit == 0 { self.pause } else { 0 };
    }
}
