//! Where a keyed step stands in event time, given what its inputs say.

use flow_core::{Span, Timestamp};

use crate::mark::Mark;

pub(super) struct EventTime {
    /// The highest that its streams have reached, short of their end.
    stood: Timestamp,
    silence: Option<Silence>,
}

/// A stretch in which event time goes on by the clock.
///
/// The clock is that of the sources, and comes in their marks. So it cannot overtake a row that is on its way, and it
/// stops when a source or its slot is out of reach.
struct Silence {
    began_at: Timestamp,
    /// What the marks said of it then, and what they said last.
    first: Span,
    last: Span,
}

impl EventTime {
    pub(super) fn new(stood: Timestamp) -> Self {
        Self { stood, silence: None }
    }

    pub(super) fn stood(&self) -> Timestamp {
        self.stood
    }

    /// How far silence has brought it, if its streams are silent.
    pub(super) fn by_silence(&self) -> Option<Timestamp> {
        self.silence.as_ref().map(|_| self.stood)
    }

    /// The step's mark. `broadcasts` is the least watermark of those that are not idle. They can hold event time back,
    /// and never move it on.
    #[inline]
    pub(super) fn follow(&mut self, streams: Mark, broadcasts: Timestamp) -> Mark {
        if streams != Mark::END {
            self.stood = self.stood.max(streams.watermark);
        }
        self.silence.take_if(|silence| streams.silence < silence.last);
        if streams.silence > Span::ZERO && self.stood != Timestamp::MIN {
            let new = Silence { began_at: self.stood, first: streams.silence, last: streams.silence };
            let silence = self.silence.get_or_insert(new);
            silence.last = streams.silence;
            self.stood = self.stood.max(silence.began_at + silence.last - silence.first);
        }
        match broadcasts {
            Timestamp::MAX => Mark { watermark: self.stood.max(streams.watermark), ..streams },
            held => Mark::active(self.stood.min(held)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millis(millis)
    }

    #[test]
    fn only_silence_that_it_has_heard_grow_moves_it_on() {
        let mut time = EventTime::new(at(100));
        let silent = |millis| Mark { watermark: at(50), idle: true, silence: Span::millis(millis) };
        let heard =
            [3000, 3010, 0, 1, 21, 5, 6].map(|millis| time.follow(silent(millis), Timestamp::MAX).watermark);
        assert_eq!(heard, [100, 110, 110, 110, 130, 130, 131].map(at));
    }

    #[test]
    fn a_broadcast_holds_it_back_and_never_moves_it_on() {
        let mut time = EventTime::new(Timestamp::MIN);
        assert_eq!(time.follow(Mark::active(at(50)), at(20)), Mark::active(at(20)));
        assert_eq!(time.follow(Mark::new(at(50), true), at(90)), Mark::active(at(50)));
        assert_eq!(time.follow(Mark::END, at(90)), Mark::active(at(50)));
        assert_eq!(time.follow(Mark::END, Timestamp::MAX), Mark::END);
    }
}
