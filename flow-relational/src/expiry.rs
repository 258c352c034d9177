//! Forgets a key that has been left alone for a time to live.

use flow_core::{
    Computation, Fallible, KeyContext, Setup, Span, TimeDomain, Timer, TimerStream, Timestamp, ValueState,
};

/// All of a key's states must go at once, so their own times to live would not do. It is declared with or without one, so that a
/// job can resume with another.
pub(crate) struct Expiry {
    ttl: Option<Span>,
    touched: ValueState<Timestamp>,
    timers: TimerStream,
}

impl Expiry {
    pub(crate) fn new<C: Computation>(setup: &mut Setup<C>, ttl: Option<Span>) -> Fallible<Self> {
        crate::require(ttl.is_none_or(|ttl| ttl > Span::ZERO), "a time to live", "more than zero")?;
        Ok(Self {
            ttl,
            touched: setup.value("touched")?,
            timers: setup.timers("time to live", TimeDomain::WallClock)?,
        })
    }

    #[inline]
    pub(crate) fn touch(&self, ctx: &mut KeyContext) {
        if let Some(ttl) = self.ttl {
            let now = ctx.now();
            self.touched.set(ctx, now);
            self.timers.set_if_earlier(ctx, now + ttl);
        }
    }

    /// For a key that has nothing left.
    #[inline]
    pub(crate) fn forget(&self, ctx: &mut KeyContext) {
        if self.touched.get(ctx).is_some() {
            self.touched.clear(ctx);
            self.timers.cancel_first(ctx);
        }
    }

    /// Whether `timer` says that the key's state should go.
    pub(crate) fn has_come(&self, timer: Timer, ctx: &mut KeyContext) -> bool {
        if timer.stream() != self.timers {
            return false;
        }
        let deadline = self.touched.get(ctx).zip(self.ttl).map(|(touched, ttl)| *touched + ttl);
        match deadline {
            Some(deadline) if deadline > timer.trigger() => self.timers.set(ctx, deadline),
            _ => self.touched.clear(ctx),
        }
        deadline.is_some_and(|deadline| deadline <= timer.trigger())
    }
}
