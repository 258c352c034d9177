//! A long run of timers that are all due, as when a large window ends.

use flow_core::{Span, Timestamp};

const FIRST_SLICE: usize = 32;
const LARGEST_SLICE: usize = 2048;
const SLICE_TAKES: Span = Span::millis(20);
/// Timers fire in order, and before the rows that come after them. Once they have taken this long, a barrier and the rows
/// ahead of it may overtake them. Each key still sees its own timers and rows in the same order.
const PATIENCE: Span = Span::millis(250);

pub(super) struct Burst {
    /// When it was found to be more than one slice, and when the last slice ended.
    times: Option<(Timestamp, Timestamp)>,
    /// How many timers to fire at once.
    pub(super) slice: usize,
    is_impatient: bool,
    /// Off where a test stops the job, and expects all that was due.
    may_be_overtaken: bool,
}

impl Burst {
    pub(super) fn new(is_impatient: bool, may_be_overtaken: bool) -> Self {
        Self {
            times: None,
            slice: if is_impatient { 1 } else { FIRST_SLICE },
            is_impatient,
            may_be_overtaken,
        }
    }

    pub(super) fn end(&mut self) {
        *self = Self::new(self.is_impatient, self.may_be_overtaken);
    }

    /// A slice has been fired, and more are due.
    pub(super) fn goes_on(&mut self, now: Timestamp) {
        let (began, last) = self.times.unwrap_or((now, now));
        if !self.is_impatient {
            let slice = if now - last < SLICE_TAKES { 2 * self.slice } else { self.slice / 2 };
            self.slice = slice.clamp(1, LARGEST_SLICE);
        }
        self.times = Some((began, now));
    }

    pub(super) fn may_be_overtaken(&self) -> bool {
        self.may_be_overtaken
            && self.times.is_some_and(|(began, last)| self.is_impatient || began + PATIENCE <= last)
    }
}
