//! Common aggregates for typed records. A tuple of aggregates is one too.

use flow_core::{Aggregate, Data, Fallible, Timestamp};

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
    /// The sum of `i64`s. Overflow is an error. For doubles use [`Reduce`].
    Sum;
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
        *sum = sum.checked_add(*later).ok_or(Overflow)?;
        Ok(())
    }

    fn finish(&self, sum: i64) -> Fallible<i64> {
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
