//! Drops repeats.

use std::marker::PhantomData;

use flow_core::{
    Computation, Context, Data, EventQueue, Fallible, KeyType, LATE, Output, Setup, Span, Timer, Timestamp,
    Upgrade, ValueState,
};

type NanosOf<T> = Box<dyn Fn(&T) -> u32 + Send>;

const WITHIN: &str = "dedupe within";
const WAITING: &str = "waiting";

/// The computation behind [`KeyedOperators::dedupe`](crate::KeyedOperators::dedupe).
pub struct Dedupe<K, T> {
    within: Span,
    waiting: EventQueue<T>,
    nanos_of: Option<NanosOf<T>>,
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
        setup.setting(WITHIN, within);
        setup.upgrade(WITHIN, move |stored| Upgrade::if_longer(stored, &within.to_string(), ""));
        let (waiting, last_passed) = (setup.event_queue(WAITING)?, setup.value("last passed")?);
        Ok(Self { within, waiting, nanos_of: None, last_passed, late: setup.output(LATE)?, key: PhantomData })
    }

    /// Of records in one millisecond, passes the earliest and not the first to arrive. `nanos_of` says by how many nanoseconds
    /// a record is past its event time.
    #[must_use]
    pub fn ordered_by_nanos(self, nanos_of: impl Fn(&T) -> u32 + Send + 'static) -> Self {
        Self { nanos_of: Some(Box::new(nanos_of)), ..self }
    }

    /// Adds to `upgrade` that the stored records are converted.
    pub fn upgrade_records(upgrade: Upgrade, convert: impl Fn(T) -> T + Send + Sync + 'static) -> Upgrade {
        upgrade.map::<(Timestamp, u32), _, _>(WAITING, convert)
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
            match &self.nanos_of {
                Some(nanos_of) => self.waiting.push_at_nanos(ctx, nanos_of(&record), record)?,
                None => self.waiting.push(ctx, record)?,
            }
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        let mut is_expiry = true;
        while let Some(next) = self.waiting.pop(ctx, timer)? {
            is_expiry = false;
            if self.last_passed.get(ctx).is_none_or(|&passed| next.time - passed >= self.within) {
                self.last_passed.set(ctx, next.time);
                ctx.set_timer(self.expiry(next.time));
                ctx.emit_at(next.time, next.value);
            }
        }
        match self.last_passed.get(ctx).map(|&passed| self.expiry(passed)) {
            Some(expiry) if expiry <= timer.trigger() => self.last_passed.clear(ctx),
            // The timer may have been set when `within` was shorter.
            Some(expiry) if is_expiry => ctx.set_timer(expiry),
            _ => {}
        }
        Ok(())
    }
}
