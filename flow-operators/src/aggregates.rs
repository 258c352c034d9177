//! Common aggregates for typed records. A tuple of aggregates is one too.

use std::sync::Arc;

use flow_core::{Aggregate, Data, Fallible, Merge, Timestamp};

#[derive(Debug, thiserror::Error)]
#[error("overflow: the sum does not fit in 64 bits")]
struct Overflow;

/// How many records there are.
#[derive(Debug, Clone, Copy, Default)]
pub struct Count;

impl<T> Aggregate<T> for Count {
    type Accumulator = u64;
    type Output = u64;

    fn create(&self) -> u64 {
        0
    }

    fn add(&self, count: &mut u64, _: &T, _: Timestamp) -> Fallible {
        Aggregate::<T>::merge(self, count, &1)
    }

    fn merge(&self, count: &mut u64, later: &u64) -> Fallible {
        *count += later;
        Ok(())
    }

    fn finish(&self, count: u64) -> Fallible<u64> {
        Ok(count)
    }

    fn merger(&self) -> Option<Merge<u64>> {
        Some(Merge::new(|count, later| Aggregate::<()>::merge(&Self, count, later)))
    }
}

macro_rules! of_a_field {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy)]
        pub struct $name<F>(F);

        impl<F> $name<F> {
            /// Of what `value` gives for each record.
            pub fn of<T, V>(value: F) -> Self where F: Fn(&T) -> V {
                Self(value)
            }
        }
    )*};
}

of_a_field! {
    /// The sum of `i64`s. Overflow is an error. For doubles use [`DoubleSum`].
Sum;
/// The sum of `f64`s. It is an error if finite ones add up to infinity.
DoubleSum;
    /// The mean of `f64`s.
    Mean;
    /// The least value; none of no records.
    Min;
    /// The greatest value; none of no records.
    Max;
}

impl<T, F: Fn(&T) -> i64 + Send + 'static> Aggregate<T> for Sum<F> {
    type Accumulator = i64;
    type Output = i64;

    fn create(&self) -> i64 {
        0
    }

    fn add(&self, sum: &mut i64, record: &T, _: Timestamp) -> Fallible {
        Aggregate::<T>::merge(self, sum, &self.0(record))
    }

    fn merge(&self, sum: &mut i64, later: &i64) -> Fallible {
        add_exactly(sum, later)
    }

    fn finish(&self, sum: i64) -> Fallible<i64> {
        Ok(sum)
    }

    fn merger(&self) -> Option<Merge<i64>> {
        Some(Merge::new(add_exactly))
    }
}

#[inline]
fn add_exactly(sum: &mut i64, later: &i64) -> Fallible {
    *sum = sum.checked_add(*later).ok_or(Overflow)?;
    Ok(())
}

impl<T, F: Fn(&T) -> f64 + Send + 'static> Aggregate<T> for DoubleSum<F> {
    type Accumulator = f64;
    type Output = f64;

    fn create(&self) -> f64 {
        0.0
    }

    fn add(&self, sum: &mut f64, record: &T, _: Timestamp) -> Fallible {
        Aggregate::<T>::merge(self, sum, &self.0(record))
    }

    fn merge(&self, sum: &mut f64, later: &f64) -> Fallible {
        if sum.is_finite() && later.is_finite() && (*sum + later).is_infinite() {
            return Err(Overflow.into());
        }
        *sum += later;
        Ok(())
    }

    fn finish(&self, sum: f64) -> Fallible<f64> {
        Ok(sum)
    }
}

impl<T, F: Fn(&T) -> f64 + Send + 'static> Aggregate<T> for Mean<F> {
    type Accumulator = (f64, u64);
    type Output = f64;

    fn create(&self) -> (f64, u64) {
        (0.0, 0)
    }

    fn add(&self, so_far: &mut (f64, u64), record: &T, _: Timestamp) -> Fallible {
        Aggregate::<T>::merge(self, so_far, &(self.0(record), 1))
    }

    fn merge(&self, so_far: &mut (f64, u64), (sum, count): &(f64, u64)) -> Fallible {
        *so_far = (so_far.0 + sum, so_far.1 + count);
        Ok(())
    }

    fn finish(&self, (sum, count): (f64, u64)) -> Fallible<f64> {
        Ok(sum / count as f64)
    }
}

/// Folds what one function gives for each record with another, which must not care about order.
#[derive(Debug, Clone, Copy)]
pub struct Reduce<F, R>(F, R);

impl<F, R> Reduce<F, R> {
    /// Folds what `value` gives with `reduce`.
    pub fn of<T, V>(value: F, reduce: R) -> Self
    where
        F: Fn(&T) -> V,
        R: Fn(V, V) -> V,
    {
        Self(value, reduce)
    }
}

macro_rules! folding {
    ($([$($generics:tt)*] $aggregate:ty: |$this:ident, $old:ident, $new:ident| $fold:expr;)*) => {$(
        impl<T, F: Fn(&T) -> V + Send + 'static, $($generics)*> Aggregate<T> for $aggregate {
            type Accumulator = Option<V>;
            type Output = Option<V>;

            fn create(&self) -> Option<V> {
                None
            }

            fn add(&$this, so_far: &mut Option<V>, record: &T, _: Timestamp) -> Fallible {
                *so_far = so_far.take().into_iter().chain([$this.0(record)]).reduce(|$old, $new| $fold);
                Ok(())
            }

            fn merge(&$this, so_far: &mut Option<V>, later: &Option<V>) -> Fallible {
                *so_far = so_far.take().into_iter().chain(later.clone()).reduce(|$old, $new| $fold);
                Ok(())
            }

            fn finish(&self, so_far: Option<V>) -> Fallible<Option<V>> {
                Ok(so_far)
            }
        }
    )*};
}

folding! {
    [V: Data + PartialOrd] Min<F>: |self, old, new| if new < old { new } else { old };
    [V: Data + PartialOrd] Max<F>: |self, old, new| if new > old { new } else { old };
    [V: Data, R: Fn(V, V) -> V + Send + 'static] Reduce<F, R>: |self, old, new| self.1(old, new);
}

/// All the records, in event-time order, ties in order of arrival. A window then holds them all in memory.
#[derive(Debug, Clone, Copy, Default)]
pub struct Collect;

impl<T: Data> Aggregate<T> for Collect {
    type Accumulator = Vec<(Timestamp, T)>;
    type Output = Vec<T>;

    fn create(&self) -> Self::Accumulator {
        Vec::new()
    }

    fn add(&self, all: &mut Self::Accumulator, record: &T, time: Timestamp) -> Fallible {
        all.push((time, record.clone()));
        Ok(())
    }

    fn merge(&self, all: &mut Self::Accumulator, later: &Self::Accumulator) -> Fallible {
        all.extend_from_slice(later);
        Ok(())
    }

    fn finish(&self, mut all: Self::Accumulator) -> Fallible<Vec<T>> {
        all.sort_by_key(|(time, _)| *time);
        Ok(all.into_iter().map(|(_, record)| record).collect())
    }
}

/// Any aggregate of `T`s with the accumulator `A` and the result `O`, under a type that a struct's field can name.
///
/// ```
/// use flow_core::AggregatingState;
/// use flow_operators::{BoxedAggregate, Sum};
///
/// type TotalLength = BoxedAggregate<String, i64, i64>;
///
/// struct Lengths {
///     total: AggregatingState<String, TotalLength>,
/// }
///
/// let aggregate: TotalLength = BoxedAggregate::new(Sum::of(|text: &String| text.len() as i64));
/// ```
pub struct BoxedAggregate<T, A, O>(Arc<dyn Aggregate<T, Accumulator = A, Output = O> + Sync>);

impl<T, A, O> BoxedAggregate<T, A, O> {
    /// Hides the type of `aggregate`. What is stored stays the same.
    pub fn new(aggregate: impl Aggregate<T, Accumulator = A, Output = O> + Sync) -> Self {
        Self(Arc::new(aggregate))
    }
}

impl<T, A, O> Clone for BoxedAggregate<T, A, O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T, A, O> std::fmt::Debug for BoxedAggregate<T, A, O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BoxedAggregate").finish_non_exhaustive()
    }
}

impl<T: 'static, A: Data, O: 'static> Aggregate<T> for BoxedAggregate<T, A, O> {
    type Accumulator = A;
    type Output = O;

    fn create(&self) -> A {
        self.0.create()
    }

    fn add(&self, accumulator: &mut A, record: &T, time: Timestamp) -> Fallible {
        self.0.add(accumulator, record, time)
    }

    fn merge(&self, accumulator: &mut A, later: &A) -> Fallible {
        self.0.merge(accumulator, later)
    }

    fn finish(&self, accumulator: A) -> Fallible<O> {
        self.0.finish(accumulator)
    }

    fn merger(&self) -> Option<Merge<A>> {
        self.0.merger()
    }
}
