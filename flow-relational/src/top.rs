//! The first records of each key, in some order.

use std::marker::PhantomData;
use std::sync::Arc;

use flow_core::{
    Computation, Context, Data, Fallible, KeyContext, KeyType, LATE, Output, Setup, Span, Timer, ValueState,
};

use crate::change::replace;
use crate::expiry::Expiry;
use crate::mini_batch::MiniBatch;
use crate::ranking::{Place, Ranking};
use crate::{Change, opaque, require};

/// Which records of a key are wanted.
#[derive(Clone)]
#[must_use]
pub struct Top<T, S> {
    count: u64,
    skipped: u64,
    sort_key: Arc<dyn Fn(&T) -> S + Send + Sync>,
    is_numbered: bool,
    takes_back: bool,
    latest_first: bool,
    has_mini_batches: bool,
    ttl: Option<Span>,
}

opaque!(Top<T, S>);

impl<T, S> Top<T, S> {
    /// The `count` records with the least sort keys, of an input that only adds records. Of ties, the one that came first wins.
    pub fn least(count: u64, sort_key: impl Fn(&T) -> S + Send + Sync + 'static) -> Self {
        Self {
            count,
            skipped: 0,
            sort_key: Arc::new(sort_key),
            is_numbered: false,
            takes_back: false,
            latest_first: false,
            has_mini_batches: false,
            ttl: None,
        }
    }

    /// Leaves out the first `skipped` of those.
    pub fn skipping(self, skipped: u64) -> Self {
        Self { skipped, ..self }
    }

    /// Gives each record its rank, from 1, in place of 0. A new first record then updates all the others.
    pub fn numbered(self, is_numbered: bool) -> Self {
        Self { is_numbered, ..self }
    }

    /// Lets the input take records back. All records are then kept, since any may move up.
    pub fn retracting(self, takes_back: bool) -> Self {
        Self { takes_back, ..self }
    }

    /// Lets the latest of ties win. With a count of one, that keeps each key's last record.
    pub fn latest_first(self, latest_first: bool) -> Self {
        Self { latest_first, ..self }
    }

    /// Lets a key's changes share one update while records [come quickly](KeyContext::flush_later). Results in between are
    /// then left out.
    pub fn in_mini_batches(self, has_mini_batches: bool) -> Self {
        Self { has_mini_batches, ..self }
    }

    /// Whether a record can come or go without changing the result for those that stay.
    fn has_plain_members(&self) -> bool {
        self.skipped == 0 && (!self.is_numbered || self.count == 1)
    }

    /// Forgets a key that has had no change for so long, by the wall clock.
    pub fn ttl(self, ttl: Option<Span>) -> Self {
        Self { ttl, ..self }
    }

    fn declare<C: Computation>(&self, setup: &mut Setup<C>) -> Fallible<Ranking<S, T>>
    where
        T: Data,
        S: Data + Ord,
    {
        require(self.count > 0, "the count of a Top-N", "at least 1")?;
        let Self { count, skipped, is_numbered, takes_back, latest_first, .. } = self;
        setup.setting("top", format_args!("{count}, skipping {skipped}, numbered {is_numbered}, retracting {takes_back}, latest first {latest_first}"));
        Ranking::new(setup, *takes_back, *latest_first)
    }
}

/// Keeps the [`Top`] records of each key up to date, each with its rank.
pub struct TopN<K, T, S> {
    top: Top<T, S>,
    ranking: Ranking<S, T>,
    /// The place of the last wanted record, if others come after it.
    edge: ValueState<Place<S>>,
    mini_batch: MiniBatch<T>,
    expiry: Expiry,
    key: PhantomData<fn(K)>,
}

opaque!(TopN<K, T, S>);

impl<K: KeyType, T: Data + PartialEq, S: Data + Ord> TopN<K, T, S> {
    /// The operator.
    pub fn new(setup: &mut Setup<Self>, top: Top<T, S>) -> Fallible<Self> {
        // A flush looks at all wanted records, which pays only where one change can move them all.
        let is_worth_it = top.count == 1 || !top.has_plain_members();
        Ok(Self {
            ranking: top.declare(setup)?,
            edge: setup.value("edge")?,
            mini_batch: MiniBatch::new(setup, top.has_mini_batches && is_worth_it)?,
            expiry: Expiry::new(setup, top.ttl)?,
            top,
            key: PhantomData,
        })
    }

    /// The place of the last wanted record, if there are as many as are wanted.
    fn edge(&self, ctx: &mut KeyContext) -> Fallible<Option<Place<S>>> {
        match self.edge.get(ctx) {
            Some(edge) => Ok(Some(edge.clone())),
            None if self.ranking.records.len(ctx) as u64 == self.top.count => self.ranking.last_place(ctx),
            None => Ok(None),
        }
    }

    fn set_edge(&self, edge: Option<Place<S>>, ctx: &mut KeyContext) {
        match edge.filter(|_| self.ranking.records.len(ctx) as u64 > self.top.count) {
            Some(edge) => self.edge.set(ctx, edge),
            None if self.edge.get(ctx).is_some() => self.edge.clear(ctx),
            None => {}
        }
    }

    fn add(&self, record: T, ctx: &mut Context<Self>) -> Fallible {
        let (place, edge) = (self.ranking.next_place((self.top.sort_key)(&record), ctx), self.edge(ctx)?);
        if edge.as_ref().is_some_and(|edge| place > *edge) {
            if self.top.takes_back {
                self.ranking.insert(place, record, ctx)?;
                self.set_edge(edge, ctx);
            }
            return Ok(());
        }
        let is_put_off = self.puts_off(ctx)?;
        if !self.top.takes_back {
            // Making room first keeps a full ranking from growing.
            let pushed_out = edge.map(|edge| self.ranking.records.remove(ctx, &edge)).transpose()?.flatten();
            return self.enter(place, record, pushed_out, is_put_off, ctx);
        }
        let Some(edge) = edge else { return self.enter(place, record, None, is_put_off, ctx) };
        let pushed_out = self.ranking.records.get(ctx, &edge)?.cloned();
        self.enter(place, record, pushed_out, is_put_off, ctx)?;
        let before = self.ranking.records.lower(ctx, &edge)?.map(|(place, _)| place.clone());
        self.set_edge(before, ctx);
        Ok(())
    }

    fn enter(
        &self,
        place: Place<S>,
        record: T,
        pushed_out: Option<T>,
        is_put_off: bool,
        ctx: &mut Context<Self>,
    ) -> Fallible {
        if is_put_off {
            return self.ranking.insert(place, record, ctx);
        }
        self.ranking.insert(place.clone(), record.clone(), ctx)?;
        if self.top.has_plain_members() {
            self.swap(pushed_out, Some(record), ctx);
            return Ok(());
        }
        let (before, now) = self.ranking.split_at(&place, self.top.count, ctx)?;
        self.shift(before, now[1..].iter().cloned().chain(pushed_out).collect(), now, ctx);
        Ok(())
    }

    fn take_back(&self, record: T, ctx: &mut Context<Self>) -> Fallible {
        let (edge, is_put_off) = (self.edge(ctx)?, self.puts_off(ctx)?);
        let Some(place) = self.ranking.remove((self.top.sort_key)(&record), &record, ctx)? else {
            return Ok(());
        };
        if edge.as_ref().is_some_and(|edge| place > *edge) {
            self.set_edge(edge, ctx);
            return Ok(());
        }
        let next = match edge {
            Some((sort_key, number)) => self.ranking.records.ceiling(ctx, &(sort_key, number + 1))?,
            None => None,
        };
        let (edge, moved_up) = next.map(|(place, record)| (place.clone(), record.clone())).unzip();
        self.set_edge(edge, ctx);
        if is_put_off {
            return Ok(());
        }
        if self.top.has_plain_members() {
            self.swap(Some(record), moved_up, ctx);
            return Ok(());
        }
        let (before, now) = self.ranking.split_at(&place, self.top.count, ctx)?;
        let stayed = now.len() - usize::from(moved_up.is_some());
        self.shift(before, [record].into_iter().chain(now[..stayed].iter().cloned()).collect(), now, ctx);
        Ok(())
    }

    fn puts_off(&self, ctx: &mut KeyContext) -> Fallible<bool> {
        self.mini_batch.puts_off(ctx, |ctx| self.ranking.head(self.top.count, ctx))
    }

    fn swap(&self, old: Option<T>, new: Option<T>, ctx: &mut Context<Self>) {
        let rank = self.top.is_numbered.into();
        let (old, new) = (old.map(|old| (old, rank)), new.map(|new| (new, rank)));
        if old == new {
        } else if self.top.count == 1 {
            replace(old, new, ctx);
        } else {
            replace(old, None, ctx);
            replace(None, new, ctx);
        }
    }

    /// The records that came after the first `before` were `old`, and are `new`.
    fn shift(&self, before: u64, old: Vec<T>, new: Vec<T>, ctx: &mut Context<Self>) {
        let (mut old, mut new) = (old.into_iter(), new.into_iter());
        for rank in before + 1..=before + old.len().max(new.len()) as u64 {
            let shown = if self.top.is_numbered { rank } else { 0 };
            let [old, new] = [old.next(), new.next()].map(|record| record.map(|record| (record, shown)));
            if rank > self.top.skipped && old != new {
                replace(old, new, ctx);
            }
        }
    }
}

impl<K: KeyType, T: Data + PartialEq, S: Data + Ord> Computation for TopN<K, T, S> {
    type Key = K;
    type Input = Change<T>;
    type Output = Change<(T, u64)>;

    fn on_message(&mut self, Change { kind, record }: Change<T>, ctx: &mut Context<Self>) -> Fallible {
        if kind.adds() {
            self.add(record, ctx)?
        } else {
            self.take_back(record, ctx)?
        }
        if self.ranking.records.is_empty(ctx) {
            self.expiry.forget(ctx)
        } else {
            self.expiry.touch(ctx)
        }
        Ok(())
    }

    fn on_flush(&mut self, ctx: &mut Context<Self>) -> Fallible {
        if let Some(old) = self.mini_batch.take(ctx) {
            let new = self.ranking.head(self.top.count, ctx)?;
            self.shift(0, old, new, ctx);
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        if self.expiry.has_come(timer, ctx) {
            self.on_flush(ctx)?;
            self.ranking.clear(ctx);
            self.edge.clear(ctx);
        }
        Ok(())
    }
}

/// Gives the [`Top`] records of each key once, with their ranks, when the watermark has passed them.
///
/// It is for the results of windows, which all have their window's last instant as their time. The key must include the window.
pub struct WindowTopN<K, T, S> {
    top: Top<T, S>,
    ranking: Ranking<S, T>,
    late: Output<T>,
    key: PhantomData<fn(K)>,
}

opaque!(WindowTopN<K, T, S>);

impl<K: KeyType, T: Data, S: Data + Ord> WindowTopN<K, T, S> {
    /// The operator.
    pub fn new(setup: &mut Setup<Self>, top: Top<T, S>) -> Fallible<Self> {
        require(!top.takes_back, "the input of a Top-N by window", "one that only adds records")?;
        setup.require_event_time();
        Ok(Self { ranking: top.declare(setup)?, late: setup.output(LATE)?, top, key: PhantomData })
    }
}

impl<K: KeyType, T: Data, S: Data + Ord> Computation for WindowTopN<K, T, S> {
    type Key = K;
    type Input = T;
    type Output = (T, u64);

    fn on_message(&mut self, record: T, ctx: &mut Context<Self>) -> Fallible {
        if ctx.is_late() {
            self.late.emit(ctx, record);
            return Ok(());
        }
        let (place, count) = (
            self.ranking.next_place((self.top.sort_key)(&record), ctx),
            self.ranking.records.len(ctx) as u64,
        );
        if count == 0 {
            ctx.set_timer(ctx.time() + Span::TICK);
        }
        match self.ranking.last_place(ctx)?.filter(|_| count == self.top.count) {
            Some(last) if last < place => return Ok(()),
            Some(last) => drop(self.ranking.records.remove(ctx, &last)?),
            None => {}
        }
        self.ranking.insert(place, record, ctx)
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        for (rank, (_, record)) in
            (1..).zip(self.ranking.records.to_vec(ctx)?).skip(self.top.skipped as usize)
        {
            ctx.emit_at(timer.trigger() - Span::TICK, (record, rank));
        }
        self.ranking.clear(ctx);
        Ok(())
    }
}
