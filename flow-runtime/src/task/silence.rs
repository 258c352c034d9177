//! For how long a source's task is known to have had nothing to read.
//!
//! That a partition gives no row proves little, since its broker may be gone. So time counts only up to the last listing
//! of the source, and only once every partition has said, after that listing, that it is caught up.

use flow_core::{Span, Timestamp};

use crate::run::{Directory, InReach};

/// A bounded source is listed only once. Its partitions alone are asked, so often.
const ASK_EVERY: Span = Span::millis(250);

pub(super) struct Silence {
    idle_after: Span,
    is_listed: bool,
    in_reach: InReach,
    caught_up_since: Option<Timestamp>,
    span: Span,
}

impl Silence {
    pub(super) fn new(idle_after: Span, is_listed: bool) -> Self {
        Self { idle_after, is_listed, in_reach: None, caught_up_since: None, span: Span::ZERO }
    }

    pub(super) fn span(&self) -> Span {
        self.span
    }

    /// Says whether there is news of the source, so that all partitions must be polled again.
    pub(super) fn look(&mut self, directory: &Directory, now: Timestamp) -> bool {
        let in_reach = match &self.in_reach {
            _ if self.is_listed => directory.in_reach(),
            Some(before) if now < *before.end() + ASK_EVERY => return false,
            _ => Some(Timestamp::MIN..=now),
        };
        std::mem::replace(&mut self.in_reach, in_reach) != self.in_reach
    }

    /// A partition has had a row, or cannot tell whether it has one.
    pub(super) fn end(&mut self) {
        (self.caught_up_since, self.span) = (None, Span::ZERO);
    }

    /// Every partition has been polled since the last news, and is caught up.
    pub(super) fn confirm(&mut self, now: Timestamp) {
        let began = *self.caught_up_since.get_or_insert(now) + self.idle_after;
        if began <= now {
            let known = self.in_reach.as_ref().map(|reach| *reach.end() - began.max(*reach.start()));
            // A receiver counts from the first span that is not zero.
            self.span = Span::TICK + known.unwrap_or_default().max(Span::ZERO);
        }
    }
}
