//! State that folds values in as they come.

use std::marker::PhantomData;

use super::{Merge, ValueState};
use crate::{Data, Fallible, KeyContext, Timestamp};

/// Summarises records one at a time, for a window or an [`AggregatingState`].
///
/// An error that is a [`BadRow`](crate::BadRow) goes to a window's `errors` stream; any other fails the job.
pub trait Aggregate<T>: Send + 'static {
    /// The summary so far. It is stored, so keep it small.
    type Accumulator: Data;
    /// The result.
    type Output;

    /// The summary of nothing.
    fn create(&self) -> Self::Accumulator;

    /// Adds a record that happened at `time`. On an error, leave the accumulator as it was.
    fn add(&self, accumulator: &mut Self::Accumulator, record: &T, time: Timestamp) -> Fallible;

    /// Adds the summary of other, later records.
    fn merge(&self, accumulator: &mut Self::Accumulator, later: &Self::Accumulator) -> Fallible;

    /// The result of a summary.
    fn finish(&self, accumulator: Self::Accumulator) -> Fallible<Self::Output>;

    /// What [`merge`](Self::merge) does, as a value of its own. With one that is exact, a tumbling or sliding window that has
    /// outgrown memory adds to a key without reading it first.
    fn merger(&self) -> Option<Merge<Self::Accumulator>> {
        None
    }
}

/// Several aggregates at once give a tuple of results.
macro_rules! aggregate_tuple {
    ($($name:ident $index:tt),*) => {
        impl<T, $($name: Aggregate<T>),*> Aggregate<T> for ($($name,)*) {
            type Accumulator = ($($name::Accumulator,)*);
            type Output = ($($name::Output,)*);

            fn create(&self) -> Self::Accumulator {
                ($(self.$index.create(),)*)
            }

            #[inline]
            fn add(&self, accumulator: &mut Self::Accumulator, record: &T, time: Timestamp) -> Fallible {
                // Earlier members have the record by now, so a later one cannot set it aside as a bad row.
                $(self.$index.add(&mut accumulator.$index, record, time).map_err(|error| match $index {
                    0 => error,
                    _ => crate::Error::from_boxed(error, crate::ErrorKind::Failed).into(),
                })?;)*
                Ok(())
            }

            fn merge(&self, accumulator: &mut Self::Accumulator, later: &Self::Accumulator) -> Fallible {
                $(self.$index.merge(&mut accumulator.$index, &later.$index)?;)*
                Ok(())
            }

            fn finish(&self, accumulator: Self::Accumulator) -> Fallible<Self::Output> {
                Ok(($(self.$index.finish(accumulator.$index)?,)*))
            }

            fn merger(&self) -> Option<Merge<Self::Accumulator>> {
                let each = ($(self.$index.merger()?,)*);
                let is_exact = $(each.$index.is_exact())&&*;
                let merge = move |earlier: &mut Self::Accumulator, later: &Self::Accumulator| {
                    $(each.$index.apply(&mut earlier.$index, &later.$index)?;)*
                    Ok(())
                };
                Some(Merge::new(merge).exact(is_exact))
            }
        }
    };
}

aggregate_tuple!(A 0, B 1);
aggregate_tuple!(A 0, B 1, C 2);
aggregate_tuple!(A 0, B 1, C 2, D 3);
aggregate_tuple!(A 0, B 1, C 2, D 3, E 4);

/// A running [`Aggregate`] for each key.
pub struct AggregatingState<T, A: Aggregate<T>> {
    accumulator: ValueState<A::Accumulator>,
    aggregate: A,
    record: PhantomData<fn(T)>,
}

crate::debug_by_name!(<T, A: Aggregate<T>> for AggregatingState<T, A>);

impl<T, A: Aggregate<T>> AggregatingState<T, A> {
    pub(crate) fn new(accumulator: ValueState<A::Accumulator>, aggregate: A) -> Self {
        Self { accumulator, aggregate, record: PhantomData }
    }

    /// Adds a record, at the current event time.
    pub fn add(&self, ctx: &mut KeyContext, record: &T) -> Fallible {
        let time = ctx.time();
        self.aggregate.add(self.accumulator.or_insert_with(ctx, || self.aggregate.create()), record, time)
    }

    /// The result so far, if anything was added.
    pub fn get(&self, ctx: &KeyContext) -> Fallible<Option<A::Output>> {
        self.accumulator.get(ctx).map(|accumulator| self.aggregate.finish(accumulator.clone())).transpose()
    }

    /// Forgets what was added.
    pub fn clear(&self, ctx: &mut KeyContext) {
        self.accumulator.clear(ctx);
    }
}

/// One value for each key, into which each new value is folded.
pub struct ReducingState<T> {
    value: ValueState<T>,
    reduce: Box<dyn Fn(T, T) -> T + Send>,
}

crate::debug_by_name!(<T> for ReducingState<T>);

impl<T: Data> ReducingState<T> {
    pub(crate) fn new(value: ValueState<T>, reduce: impl Fn(T, T) -> T + Send + 'static) -> Self {
        Self { value, reduce: Box::new(reduce) }
    }

    /// Folds `value` in.
    pub fn add(&self, ctx: &mut KeyContext, value: T) {
        let cell = self.value.cell(ctx);
        *cell = Some(match cell.take() {
            Some(so_far) => (self.reduce)(so_far, value),
            None => value,
        });
    }

    /// The result so far, if anything was added.
    pub fn get<'a>(&self, ctx: &'a KeyContext) -> Option<&'a T> {
        self.value.get(ctx)
    }

    /// Forgets what was added.
    pub fn clear(&self, ctx: &mut KeyContext) {
        self.value.clear(ctx);
    }
}
