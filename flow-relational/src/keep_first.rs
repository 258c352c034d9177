//! Only the first record of each key.

use std::marker::PhantomData;

use flow_core::{
    Computation, Context, Data, Fallible, KeyType, LATE, Output, Setup, Span, TimeDomain, Timer, TimerStream,
    Timestamp, ValueState,
};

use crate::expiry::Expiry;
use crate::opaque;

/// Passes each key's first record and drops the others. Of a key that has passed, it keeps no more than that fact.
pub struct KeepFirst<K, T> {
    domain: TimeDomain,
    has_passed: ValueState<bool>,
    earliest: ValueState<(Timestamp, T)>,
    timers: TimerStream,
    late: Output<T>,
    expiry: Expiry,
    key: PhantomData<fn(K)>,
}

opaque!(KeepFirst<K, T>);

impl<K: KeyType, T: Data> KeepFirst<K, T> {
    /// By event time, the earliest record waits for the watermark. By the wall clock, the first to arrive passes at once. With a
    /// `ttl`, a key is forgotten so long after its record has passed.
    pub fn new(setup: &mut Setup<Self>, domain: TimeDomain, ttl: Option<Span>) -> Fallible<Self> {
        if domain == TimeDomain::EventTime {
            setup.require_event_time()
        } else {
            setup.allow_no_event_time()
        }
        setup.setting("first by", format_args!("{domain:?}"));
        Ok(Self {
            domain,
            has_passed: setup.value("has passed")?,
            earliest: setup.value("earliest")?,
            timers: setup.timers("earliest", TimeDomain::EventTime)?,
            late: setup.output(LATE)?,
            expiry: Expiry::new(setup, ttl)?,
            key: PhantomData,
        })
    }

    fn pass(&self, time: Timestamp, record: T, ctx: &mut Context<Self>) {
        self.has_passed.set(ctx, true);
        self.expiry.touch(ctx);
        ctx.emit_at(time, record);
    }
}

impl<K: KeyType, T: Data> Computation for KeepFirst<K, T> {
    type Key = K;
    type Input = T;
    type Output = T;

    fn on_message(&mut self, record: T, ctx: &mut Context<Self>) -> Fallible {
        let time = ctx.time();
        if self.has_passed.get(ctx).is_some() {
        } else if self.domain == TimeDomain::WallClock {
            self.pass(time, record, ctx);
        } else if ctx.is_late() {
            self.late.emit(ctx, record);
        } else if self.earliest.get(ctx).is_none_or(|(earliest, _)| time < *earliest) {
            self.earliest.set(ctx, (time, record));
            self.timers.cancel_first(ctx);
            self.timers.set_with_event_time(ctx, time + Span::TICK, time);
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        if self.expiry.has_come(timer, ctx) {
            self.has_passed.clear(ctx);
        } else if timer.stream() == self.timers
            && let Some((time, record)) = self.earliest.take(ctx)
        {
            self.pass(time, record, ctx);
        }
        Ok(())
    }
}
