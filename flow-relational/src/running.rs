//! Aggregates from which a record can be taken back.

use flow_core::{Computation, Data, Fallible, KeyContext, MapState, Setup, ValueState};

use crate::opaque;

/// An aggregate that keeps its own state for each key, so that it can be larger than memory. A pair of them is one too.
pub trait RunningAggregate<T>: Send + 'static {
    /// Its result.
    type Output: Data + PartialEq;

    /// Adds `record`, or takes back one that was added.
    fn apply(&self, record: &T, adds: bool, ctx: &mut KeyContext) -> Fallible;

    /// The result for the records that it has now.
    fn result(&self, ctx: &mut KeyContext) -> Fallible<Self::Output>;

    /// Forgets all records of the key.
    fn clear(&self, ctx: &mut KeyContext);
}

impl<T, A: RunningAggregate<T>, B: RunningAggregate<T>> RunningAggregate<T> for (A, B) {
    type Output = (A::Output, B::Output);

    fn apply(&self, record: &T, adds: bool, ctx: &mut KeyContext) -> Fallible {
        self.0.apply(record, adds, ctx)?;
        self.1.apply(record, adds, ctx)
    }

    fn result(&self, ctx: &mut KeyContext) -> Fallible<Self::Output> {
        Ok((self.0.result(ctx)?, self.1.result(ctx)?))
    }

    fn clear(&self, ctx: &mut KeyContext) {
        self.0.clear(ctx);
        self.1.clear(ctx);
    }
}

type Fold<T, S> = Box<dyn Fn(&mut S, &T, i64) + Send>;

/// A count, a sum, or any other value from which a record can be subtracted.
pub struct Reversible<T, S> {
    value: ValueState<S>,
    fold: Fold<T, S>,
}

opaque!(Reversible<T, S>);

impl<T, S: Data> Reversible<T, S> {
    /// Declares the state `name`. `fold` gets a sign: 1 for a record that is added, and -1 for one that is taken back.
    pub fn new<C: Computation>(
        setup: &mut Setup<C>,
        name: &str,
        fold: impl Fn(&mut S, &T, i64) + Send + 'static,
    ) -> Fallible<Self> {
        Ok(Self { value: setup.value(name)?, fold: Box::new(fold) })
    }
}

impl<T: 'static, S: Data + Default + PartialEq> RunningAggregate<T> for Reversible<T, S> {
    type Output = S;

    fn apply(&self, record: &T, adds: bool, ctx: &mut KeyContext) -> Fallible {
        (self.fold)(self.value.or_default(ctx), record, if adds { 1 } else { -1 });
        Ok(())
    }

    fn result(&self, ctx: &mut KeyContext) -> Fallible<S> {
        Ok(self.value.get(ctx).cloned().unwrap_or_default())
    }

    fn clear(&self, ctx: &mut KeyContext) {
        self.value.clear(ctx);
    }
}

type Summarize<V, R> = fn(&MapState<V, u64>, &mut KeyContext) -> Fallible<R>;

/// Counts each value, for the least, the greatest or the number of distinct ones.
pub struct Multiset<T, V, R> {
    counts: MapState<V, u64>,
    value_of: fn(&T) -> V,
    summarize: Summarize<V, R>,
}

opaque!(Multiset<T, V, R>);

impl<T, V: Data + Ord> Multiset<T, V, Option<V>> {
    /// The least value, kept in the state `name`.
    pub fn min<C: Computation>(setup: &mut Setup<C>, name: &str, value_of: fn(&T) -> V) -> Fallible<Self> {
        Ok(Self {
            counts: setup.map(name)?,
            value_of,
            summarize: |counts, ctx| Ok(counts.first(ctx)?.map(|(value, _)| value.clone())),
        })
    }

    /// The greatest value.
    pub fn max<C: Computation>(setup: &mut Setup<C>, name: &str, value_of: fn(&T) -> V) -> Fallible<Self> {
        Ok(Self {
            counts: setup.map(name)?,
            value_of,
            summarize: |counts, ctx| Ok(counts.last(ctx)?.map(|(value, _)| value.clone())),
        })
    }
}

impl<T, V: Data + Ord> Multiset<T, V, u64> {
    /// How many values differ.
    pub fn count_distinct<C: Computation>(
        setup: &mut Setup<C>,
        name: &str,
        value_of: fn(&T) -> V,
    ) -> Fallible<Self> {
        Ok(Self { counts: setup.map(name)?, value_of, summarize: |counts, ctx| Ok(counts.len(ctx) as u64) })
    }
}

impl<T: 'static, V: Data + Ord, R: Data + PartialEq> RunningAggregate<T> for Multiset<T, V, R> {
    type Output = R;

    fn apply(&self, record: &T, adds: bool, ctx: &mut KeyContext) -> Fallible {
        let value = (self.value_of)(record);
        match self.counts.get(ctx, &value)?.copied().unwrap_or(0) {
            count if adds => self.counts.insert(ctx, value, count + 1)?,
            0 | 1 => self.counts.remove(ctx, &value)?,
            count => self.counts.insert(ctx, value, count - 1)?,
        };
        Ok(())
    }

    fn result(&self, ctx: &mut KeyContext) -> Fallible<R> {
        (self.summarize)(&self.counts, ctx)
    }

    fn clear(&self, ctx: &mut KeyContext) {
        self.counts.clear(ctx);
    }
}
