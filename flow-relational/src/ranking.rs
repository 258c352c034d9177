//! A key's records in order, of which any can be found again.

use std::ops::{Bound, ControlFlow};

use flow_core::{Computation, Data, Fallible, KeyContext, MapState, Setup, ValueState};

use crate::change::{Digest, digest};

/// A sort key, and a number that orders ties.
pub(crate) type Place<S> = (S, i64);

pub(crate) struct Ranking<S, T> {
    pub(crate) records: MapState<Place<S>, T>,
    /// The number of each record, if records may be taken back.
    numbers: Option<MapState<(Digest, i64), ()>>,
    arrivals: ValueState<i64>,
    latest_first: bool,
}

impl<S: Data + Ord, T: Data> Ranking<S, T> {
    pub(crate) fn new<C: Computation>(
        setup: &mut Setup<C>,
        takes_back: bool,
        latest_first: bool,
    ) -> Fallible<Self> {
        let numbers = takes_back.then(|| setup.map("numbers")).transpose()?;
        Ok(Self { records: setup.map("ranking")?, numbers, arrivals: setup.value("arrivals")?, latest_first })
    }

    /// Where a record would go that arrives now.
    pub(crate) fn next_place(&self, sort_key: S, ctx: &KeyContext) -> Place<S> {
        let number = self.arrivals.get(ctx).copied().unwrap_or(0);
        (sort_key, if self.latest_first { -number } else { number })
    }

    pub(crate) fn insert(&self, place: Place<S>, record: T, ctx: &mut KeyContext) -> Fallible {
        self.arrivals.set(ctx, place.1.abs() + 1);
        if let Some(numbers) = &self.numbers {
            numbers.insert(ctx, (digest(&record)?, place.1), ())?;
        }
        self.records.insert(ctx, place, record)?;
        Ok(())
    }

    /// Removes the copy of `record` that came first, and says where it was.
    pub(crate) fn remove(&self, sort_key: S, record: &T, ctx: &mut KeyContext) -> Fallible<Option<Place<S>>> {
        let Some(numbers) = &self.numbers else {
            return Err(crate::BadSetting {
                what: "an input that takes records back",
                wanted: "declared with `retracting`",
            }
            .into());
        };
        let digest = digest(record)?;
        let oldest = if self.latest_first {
            numbers.floor(ctx, &(digest, i64::MAX))?
        } else {
            numbers.ceiling(ctx, &(digest, i64::MIN))?
        };
        let Some((&(_, number), ())) = oldest.filter(|(found, _)| found.0 == digest) else { return Ok(None) };
        numbers.remove(ctx, &(digest, number))?;
        let place = (sort_key, number);
        let found = self.records.remove(ctx, &place)?;
        if self.records.is_empty(ctx) {
            self.arrivals.clear(ctx);
        }
        Ok(found.map(|_| place))
    }

    pub(crate) fn last_place(&self, ctx: &mut KeyContext) -> Fallible<Option<Place<S>>> {
        Ok(self.records.last(ctx)?.map(|(place, _)| place.clone()))
    }

    pub(crate) fn first(&self, ctx: &mut KeyContext) -> Fallible<Option<T>> {
        Ok(self.records.first(ctx)?.map(|(_, record)| record.clone()))
    }

    /// The first `count` records.
    pub(crate) fn head(&self, count: u64, ctx: &mut KeyContext) -> Fallible<Vec<T>> {
        let mut head = Vec::with_capacity(self.records.len(ctx).min(count as usize));
        self.records.visit_from(ctx, Bound::Unbounded, |_, record| {
            head.push(record.clone());
            if (head.len() as u64) < count { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(head)
    }

    /// Among the first `count` records: how many come before `place`, and the others.
    pub(crate) fn split_at(
        &self,
        place: &Place<S>,
        count: u64,
        ctx: &mut KeyContext,
    ) -> Fallible<(u64, Vec<T>)> {
        let (mut before, mut others) = (0, Vec::new());
        self.records.visit_from(ctx, Bound::Unbounded, |own, record| {
            if own < place {
                before += 1
            } else {
                others.push(record.clone())
            }
            if before + (others.len() as u64) < count {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })?;
        Ok((before, others))
    }

    pub(crate) fn clear(&self, ctx: &mut KeyContext) {
        self.records.clear(ctx);
        self.numbers.iter().for_each(|numbers| numbers.clear(ctx));
        self.arrivals.clear(ctx);
    }
}
