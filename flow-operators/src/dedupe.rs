//! Drops repeats.

use std::marker::PhantomData;

use flow_core::{
    Computation, Context, Data, EventQueue, Fallible, KeyType, LATE, Output, Setup, Span, Timer, Timestamp,
    ValueState,
};

/// The computation behind [`KeyedOperators::dedupe`](crate::KeyedOperators::dedupe).
pub struct Dedupe<K, T> {
    within: Span,
    waiting: EventQueue<T>,
    last_passed: ValueState<Timestamp>,
    late: Output<T>,
    key: PhantomData<fn(K)>,
}

impl<K, T> std::fmt::Debug for Dedupe<K, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Dedupe").finish_non_exhaustive()
    }
}

impl<K: KeyType, T: Data> Dedupe<K, T> {
    /// Drops a key's records that are less than `within` after the last one passed.
    pub fn new(setup: &mut Setup<Self>, within: Span) -> Fallible<Self> {
        crate::require_positive(within, "`within`")?;
        setup.require_event_time();
        setup.drain_completely();
        setup.setting("dedupe within", within);
        let (waiting, last_passed) = (setup.event_queue("waiting")?, setup.value("last passed")?);
        Ok(Self { within, waiting, last_passed, late: setup.output(LATE)?, key: PhantomData })
    }

    /// By then every record that it could drop has left the queue.
    fn expiry(&self, passed: Timestamp) -> Timestamp {
        passed + self.within + Span::TICK
    }
}

impl<K: KeyType, T: Data> Computation for Dedupe<K, T> {
    type Key = K;
    type Input = T;
    type Output = T;

    fn on_message(&mut self, record: T, ctx: &mut Context<Self>) -> Fallible {
        if ctx.is_late() {
            self.late.emit(ctx, record);
        } else if self.last_passed.get(ctx).is_none_or(|&passed| ctx.time() - passed >= self.within) {
            self.waiting.push(ctx, record)?;
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        while let Some(next) = self.waiting.pop(ctx, timer)? {
            if self.last_passed.get(ctx).is_none_or(|&passed| next.time - passed >= self.within) {
                self.last_passed.set(ctx, next.time);
                ctx.set_timer(self.expiry(next.time));
                ctx.emit_at(next.time, next.value);
            }
        }
        if self.last_passed.get(ctx).is_some_and(|&passed| self.expiry(passed) <= timer.trigger()) {
            self.last_passed.clear(ctx);
        }
        Ok(())
    }
}
