//! Timers, and the named streams that they belong to.

use crate::backend::TimerEntry;
use crate::time::TimeDomain;
use crate::{KeyContext, Timestamp};

/// A timer that has come due.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timer {
    pub(crate) stream: TimerStream,
    pub(crate) trigger: Timestamp,
}

impl Timer {
    /// The time that it was set for.
    pub fn trigger(&self) -> Timestamp {
        self.trigger
    }

    /// The stream that it was set on.
    pub fn stream(&self) -> TimerStream {
        self.stream
    }
}

/// A named set of timers, from [`Setup::timers`](crate::Setup::timers). A key has at most one timer for each
/// stream and trigger time. Timers fire in trigger order, and all fire when input ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimerStream {
    pub(crate) id: u32,
    pub(crate) domain: TimeDomain,
}

impl TimerStream {
    /// Sets a timer for the current key.
    ///
    /// What it emits has the trigger as its event time or, for a wall-clock timer, the watermark when it fires.
    #[inline]
    pub fn set(self, ctx: &mut KeyContext, trigger: Timestamp) {
        let event_time = match self.domain {
            TimeDomain::EventTime => trigger,
            TimeDomain::WallClock => Timestamp::MAX,
        };
        self.set_with_event_time(ctx, trigger, event_time);
    }

    /// Sets a timer whose output has `event_time`. The step's watermark waits there until it has fired.
    #[inline]
    pub fn set_with_event_time(self, ctx: &mut KeyContext, trigger: Timestamp, event_time: Timestamp) {
        if ctx.frame.drops_new_timers {
            return;
        }
        ctx.frame.used_key = true;
        ctx.frame.awaits_watermark |= self.domain == TimeDomain::EventTime && trigger != Timestamp::MAX;
        ctx.frame.timer_is_due |= self.domain == TimeDomain::EventTime && trigger <= ctx.frame.watermark;
        // The watermark cannot go back, so this is the earliest time that is not late.
        let event_time = event_time.max(ctx.frame.output_watermark);
        ctx.backend.set_timer(self.domain, TimerEntry { trigger, stream: self.id, event_time });
    }

    /// Keeps a single timer for the current key: the one that it has, or one at `trigger` if that is earlier.
    #[inline]
    pub fn set_if_earlier(self, ctx: &mut KeyContext, trigger: Timestamp) {
        match ctx.backend.first_timer(self.domain, self.id) {
            Some(first) if first <= trigger => return,
            Some(first) => self.cancel(ctx, first),
            None => {}
        }
        self.set(ctx, trigger);
    }

    /// Cancels the current key's timer at `trigger`, if there is one.
    #[inline]
    pub fn cancel(self, ctx: &mut KeyContext, trigger: Timestamp) {
        ctx.backend.cancel_timer(self.domain, self.id, trigger);
    }

    /// Cancels the earliest of the current key's timers, if it has any.
    #[inline]
    pub fn cancel_first(self, ctx: &mut KeyContext) {
        if let Some(first) = ctx.backend.first_timer(self.domain, self.id) {
            self.cancel(ctx, first);
        }
    }

    /// Which clock it goes by.
    pub fn domain(self) -> TimeDomain {
        self.domain
    }
}
