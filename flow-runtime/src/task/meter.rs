//! How many rows a task gets through in a moment.

use flow_core::Span;

/// A barrier waits behind about three times this at each step: a batch that is being handled, one in the queue, and one
/// that waits for room.
const MOMENT: f64 = 200.0;
/// A task yields to its worker's others after this long.
pub(super) const LONGEST_TURN: Span = Span::millis(50);

/// Rows and the milliseconds that they took, with the older ones counting less and less.
pub(super) struct Meter {
    rows: f64,
    millis: f64,
}

impl Meter {
    /// It takes a task for slow until it has shown otherwise, which a quick one does within a few batches.
    pub(super) fn new() -> Self {
        Self { rows: 32.0, millis: 25.0 }
    }

    pub(super) fn add(&mut self, rows: usize, took: Span) {
        (self.rows, self.millis) = (self.rows + rows as f64, self.millis + took.as_millis().max(0) as f64);
        if self.millis > 2.0 * MOMENT {
            (self.rows, self.millis) = (self.rows * MOMENT / self.millis, MOMENT);
        }
    }

    pub(super) fn rows_per_moment(&self) -> usize {
        (self.rows * MOMENT / self.millis) as usize
    }
}
