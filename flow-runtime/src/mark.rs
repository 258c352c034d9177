//! What travels between the rows of a stream: watermarks, and the barriers of checkpoints.

use flow_core::{Span, Timestamp};

/// A watermark, and whether its sender has nothing to send for now. The end of time marks the end of input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) watermark: Timestamp,
    pub(crate) idle: bool,
    /// For how long all sources behind an idle sender are known to have had nothing to read. It is zero unless all of them
    /// let event time go on by the clock.
    pub(crate) silence: Span,
}

impl Mark {
    pub(crate) const START: Self = Self::active(Timestamp::MIN);
    pub(crate) const END: Self = Self::active(Timestamp::MAX);

    pub(crate) const fn active(watermark: Timestamp) -> Self {
        Self::new(watermark, false)
    }

    pub(crate) const fn new(watermark: Timestamp, idle: bool) -> Self {
        Self { watermark, idle, silence: Span::ZERO }
    }

    /// The mark of two streams together: the lesser of those that are neither idle nor ended. If both are idle,
    /// neither holds the other back.
    #[inline]
    pub(crate) fn meet(self, other: Self) -> Self {
        match (self.idle, other.idle) {
            _ if self == Self::END => other,
            _ if other == Self::END => self,
            (false, false) => Self::active(self.watermark.min(other.watermark)),
            (true, true) => Self {
                watermark: self.watermark.max(other.watermark),
                idle: true,
                silence: self.silence.min(other.silence),
            },
            (true, false) => other,
            (false, true) => self,
        }
    }

    /// The mark of senders that all hear the same watermarks. Once one of them is busy, an idle one has only not caught
    /// up, and may be about to send earlier rows. So none is passed over.
    #[inline]
    pub(crate) fn of_agreeing(marks: impl IntoIterator<Item = Self>) -> Self {
        let unended = marks.into_iter().filter(|mark| *mark != Self::END);
        let least = |a: Self, b: Self| Self {
            watermark: a.watermark.min(b.watermark),
            idle: a.idle && b.idle,
            silence: a.silence.min(b.silence),
        };
        unended.reduce(least).unwrap_or(Self::END)
    }

    #[inline]
    pub(crate) fn of_all(marks: impl IntoIterator<Item = Self>) -> Self {
        marks.into_iter().fold(Self::END, Self::meet)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Barrier {
    pub(crate) checkpoint: u64,
    pub(crate) last: bool,
}
