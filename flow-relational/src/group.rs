//! `GROUP BY` with no window.

use std::marker::PhantomData;

use flow_core::{
    Computation, Context, Fallible, KeyContext, KeyType, Record, Setup, Span, Timer, ValueState,
};
use serde_json::Value as Json;

use crate::change::replace;
use crate::expiry::Expiry;
use crate::mini_batch::MiniBatch;
use crate::{Change, RunningAggregate};

/// Keeps one result for each key that has records, and updates it whenever it changes.
pub struct GroupAggregate<K, T, A: RunningAggregate<T>> {
    aggregate: A,
    records: ValueState<u64>,
    expiry: Expiry,
    mini_batch: MiniBatch<A::Output>,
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
            mini_batch: MiniBatch::new(setup, false)?,
            show: Box::new(|(_, result)| Ok(serde_json::to_value(result)?)),
            types: PhantomData,
        })
    }

    /// Says how a live read shows a key and its result. Unless set, it shows the result as it serializes.
    #[must_use]
    #[doc(hidden)]
    pub fn shown_as(self, show: impl Fn((K, A::Output)) -> Fallible<Json> + Send + 'static) -> Self {
        Self { show: Box::new(show), ..self }
    }

    /// Lets a key's changes share one update while records [come quickly](KeyContext::flush_later). Results in between are
    /// then left out.
    #[must_use]
    pub fn in_mini_batches(mut self, is_on: bool) -> Self {
        self.mini_batch.is_on = is_on;
        self
    }

    fn result(&self, ctx: &mut KeyContext) -> Fallible<Option<A::Output>> {
        self.records.get(ctx).is_some().then(|| self.aggregate.result(ctx)).transpose()
    }

    fn update(&self, old: Option<A::Output>, ctx: &mut Context<Self>) -> Fallible {
        // The records are in the state by now, so none can be set aside as a bad row.
        let new = self.result(ctx).map_err(flow_core::Error::from)?;
        if old != new {
            let key = ctx.key()?;
            replace(old.map(|old| (key.clone(), old)), new.map(|new| (key, new)), ctx);
        }
        Ok(())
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
        let is_put_off = self
            .mini_batch
            .puts_off(ctx, |ctx| Ok(self.result(ctx)?.map_or_else(Vec::new, |old| vec![old])))?;
        let old = if is_put_off { None } else { self.result(ctx)? };
        self.aggregate.apply(&record, kind.adds(), ctx)?;
        if after == 0 {
            self.aggregate.clear(ctx);
            self.records.clear(ctx);
            self.expiry.forget(ctx);
        } else {
            self.records.set(ctx, after);
            self.expiry.touch(ctx);
        }
        if is_put_off { Ok(()) } else { self.update(old, ctx) }
    }

    fn on_flush(&mut self, ctx: &mut Context<Self>) -> Fallible {
        self.mini_batch.take(ctx).map_or(Ok(()), |mut old| self.update(old.pop(), ctx))
    }

    fn current(&mut self, key: K, ctx: &mut KeyContext) -> Fallible<Option<Json>> {
        self.result(ctx)?.map(|result| (self.show)((key, result))).transpose()
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        if self.expiry.has_come(timer, ctx) {
            self.on_flush(ctx)?;
            self.aggregate.clear(ctx);
            self.records.clear(ctx);
        }
        Ok(())
    }
}
