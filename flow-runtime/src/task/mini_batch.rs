//! When a computation may put its results off, and when it must flush them.

use flow_core::{Span, Timestamp};

const PERIOD: Span = Span::millis(50);
/// With fewer rows than this in a period there is little to save, so each row has its result at once.
const BUSY_ROWS: usize = 2048;
const MAX_KEYS: usize = 32_768;

pub(super) struct MiniBatch {
    /// By the monotonic clock.
    ends: Timestamp,
    rows: usize,
    was_busy: bool,
    is_flushing: bool,
    /// For simulations, which have few rows.
    is_always_busy: bool,
}

impl MiniBatch {
    pub(super) fn new(is_always_busy: bool) -> Self {
        Self { ends: Timestamp::MIN, rows: 0, was_busy: false, is_flushing: false, is_always_busy }
    }

    pub(super) fn ends(&self) -> Timestamp {
        self.ends
    }

    pub(super) fn set_clock(&mut self, now: Timestamp) {
        if now >= self.ends {
            self.was_busy = std::mem::take(&mut self.rows) > BUSY_ROWS && now < self.ends + PERIOD;
            (self.ends, self.is_flushing) = (now + PERIOD, true);
        }
    }

    /// Counts rows that were handled, and says whether the results of the next ones may be put off.
    pub(super) fn add(&mut self, rows: usize) -> bool {
        self.rows += rows;
        self.was_busy || self.rows > BUSY_ROWS || self.is_always_busy
    }

    /// Whether to flush, with so many keys waiting. Once it has begun, that goes on until there are none.
    pub(super) fn is_due(&mut self, keys: usize, cannot_wait: bool) -> bool {
        self.is_flushing = keys > 0 && (self.is_flushing || cannot_wait || keys >= MAX_KEYS);
        self.is_flushing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_put_off_only_while_rows_come_quickly() {
        let (mut batch, at) = (MiniBatch::new(false), Timestamp::from_millis);
        batch.set_clock(at(0));
        assert!(!batch.is_due(0, false));
        assert!(!batch.add(BUSY_ROWS));
        assert!(batch.add(1));
        assert!(!batch.is_due(5, false));

        batch.set_clock(at(50));
        assert_eq!([5, 1, 0, 5].map(|keys| batch.is_due(keys, false)), [true, true, false, false]);
        assert!(batch.add(1));
        batch.set_clock(at(100));
        assert!(!batch.add(1));
    }
}
