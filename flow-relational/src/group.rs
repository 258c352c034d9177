//! `GROUP BY` with no window.

use std::marker::PhantomData;

use flow_core::{
    Computation, Context, Fallible, KeyContext, KeyType, Record, Setup, Span, Timer, ValueState,
};
use serde_json::Value as Json;

use crate::change::replace;
use crate::expiry::Expiry;
use crate::{Change, RunningAggregate};

/// Keeps one result for each key that has records, and updates it whenever it changes.
pub struct GroupAggregate<K, T, A: RunningAggregate<T>> {
    aggregate: A,
    records: ValueState<u64>,
    expiry: Expiry,
    show: Show<K, A::Output>,
    types: PhantomData<fn(K, T)>,
}

type Show<K, V> = Box<dyn Fn((K, V)) -> Fallible<Json> + Send>;

impl<K, T, A: RunningAggregate<T>> std::fmt::Debug for GroupAggregate<K, T, A> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("GroupAggregate").finish_non_exhaustive()
    }
}

impl<K: KeyType, T: Record, A: RunningAggregate<T>> GroupAggregate<K, T, A> {
    /// With a `ttl`, a key that has had no change for so long by the wall clock is forgotten. Its result is not taken back.
    pub fn new(setup: &mut Setup<Self>, aggregate: A, ttl: Option<Span>) -> Fallible<Self> {
        Ok(Self {
            aggregate,
            records: setup.value("records")?,
            expiry: Expiry::new(setup, ttl)?,
            show: Box::new(|(_, result)| Ok(serde_json::to_value(result)?)),
            types: PhantomData,
        })
    }

    /// Says how a live read shows a key and its result. Unless set, it shows the result as it serializes.
    #[must_use]
    pub fn shown_as(self, show: impl Fn((K, A::Output)) -> Fallible<Json> + Send + 'static) -> Self {
        Self { show: Box::new(show), ..self }
    }
}

impl<K: KeyType, T: Record, A: RunningAggregate<T>> Computation for GroupAggregate<K, T, A> {
    type Key = K;
    type Input = Change<T>;
    type Output = Change<(K, A::Output)>;

    fn on_message(&mut self, Change { kind, record }: Change<T>, ctx: &mut Context<Self>) -> Fallible {
        let before = self.records.get(ctx).copied().unwrap_or(0);
        // What is taken back may have expired, or be older than the first record that the job read.
        let Some(after) = before.checked_add_signed(if kind.adds() { 1 } else { -1 }) else { return Ok(()) };
        let old = (before > 0).then(|| self.aggregate.result(ctx)).transpose()?;
        self.aggregate.apply(&record, kind.adds(), ctx)?;
        let new = if after == 0 {
            self.aggregate.clear(ctx);
            self.records.clear(ctx);
            self.expiry.forget(ctx);
            None
        } else {
            self.records.set(ctx, after);
            self.expiry.touch(ctx);
            // The record is in the state by now, so it can no longer be set aside as a bad row.
            Some(self.aggregate.result(ctx).map_err(flow_core::Error::from)?)
        };
        if old != new {
            let key = ctx.key()?;
            replace(old.map(|old| (key.clone(), old)), new.map(|new| (key, new)), ctx);
        }
        Ok(())
    }

    fn current(&mut self, key: K, ctx: &mut KeyContext) -> Fallible<Option<Json>> {
        if self.records.get(ctx).is_none() {
            return Ok(None);
        }
        (self.show)((key, self.aggregate.result(ctx)?)).map(Some)
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        if self.expiry.has_come(timer, ctx) {
            self.aggregate.clear(ctx);
            self.records.clear(ctx);
        }
        Ok(())
    }
}
