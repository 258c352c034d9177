//! Decides which rows are combined before a shuffle, and for how long.
//!
//! Marks wait behind the rows that it holds. That changes no result, since a row that is late by the last mark is never
//! combined, and is sent only after all that was held, and after that mark.

use flow_core::{Combined, Combiner, Key, Result, Timestamp};

use crate::mark::Mark;

const MAX_BYTES: usize = 4 << 20;
/// How well it does is judged after so many rows. If they have not shrunk to a half, it rests for more.
const JUDGED_AFTER: usize = 1 << 14;
const RESTS_FOR: usize = 1 << 20;

pub(super) struct Combining<T> {
    combiner: Combiner<T>,
    watermark: Timestamp,
    held_mark: Option<Mark>,
    /// Since it was last judged: the rows that it has taken, and the entries that they became.
    rows: usize,
    entries: usize,
    resting_for: usize,
}

impl<T> Combining<T> {
    pub(super) fn new(combiner: Combiner<T>) -> Self {
        Self { combiner, watermark: Timestamp::MIN, held_mark: None, rows: 0, entries: 0, resting_for: 0 }
    }

    /// Says whether it has taken the row. If not, release what it holds before the row is sent.
    #[inline]
    pub(super) fn take(&mut self, key: &Key, row: &T, time: Timestamp) -> bool {
        self.resting_for = self.resting_for.saturating_sub(1);
        let is_taken = self.resting_for == 0 && time >= self.watermark && self.combiner.add(key, row, time);
        self.rows += usize::from(is_taken);
        is_taken
    }

    /// Says whether it has taken the mark. If not, release what it holds before the mark is sent.
    pub(super) fn hold(&mut self, mark: Mark) -> bool {
        self.watermark = self.watermark.max(mark.watermark);
        let is_held = !mark.idle && mark != Mark::END && !self.is_empty();
        if is_held {
            self.held_mark = Some(mark);
        }
        is_held
    }

    pub(super) fn is_empty(&self) -> bool {
        self.combiner.bytes() == 0
    }

    pub(super) fn is_full(&self) -> bool {
        self.combiner.bytes() >= MAX_BYTES
    }

    /// Returns the mark that is to follow what it gives to `send`.
    pub(super) fn release(&mut self, mut send: impl FnMut(&Combined) -> Result<()>) -> Result<Option<Mark>> {
        self.combiner.drain(&mut |combined| {
            self.entries += 1;
            send(combined)
        })?;
        if self.rows >= JUDGED_AFTER {
            self.resting_for = if self.entries > self.rows / 2 { RESTS_FOR } else { 0 };
            (self.rows, self.entries) = (0, 0);
        }
        Ok(self.held_mark.take())
    }
}
