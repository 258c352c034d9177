//! The operators as methods of streams.

use std::sync::Arc;

use flow_core::{Aggregate, Data, Fallible, KeyType, Record, Span, Timestamp};
use flow_runtime::{KeyedStream, StepStream, Stream};

use crate::async_map::AsyncMap;
use crate::closure::Closure;
use crate::lookup::{LookupJoin, LookupOperator};
use crate::{
    AsyncOptions, Dedupe, Join, JoinKind, JoinOperator, Side, WindowOperator, WindowResult, Windows,
};

mod sealed {
    pub trait Sealed {}
    impl<K, T> Sealed for flow_runtime::KeyedStream<K, T> {}
    impl<T> Sealed for flow_runtime::Stream<T> {}
}

/// Operators on a keyed stream. Records that come too late go to the step's side output `late`.
pub trait KeyedOperators<K: KeyType, T: Data>: sealed::Sealed {
    /// Emits `aggregate`'s result for each window of each key.
    fn window<A>(
        &self,
        name: &str,
        windows: Windows<T>,
        aggregate: A,
    ) -> StepStream<WindowResult<K, A::Output>>
    where
        A: Aggregate<T, Output: Record> + Clone + Sync,
    {
        self.window_flat_map(name, windows, aggregate, |result| Ok([result]))
    }

    /// Emits whatever `finish` makes of each window's result. With [`Collect`](crate::Collect) as the aggregate,
    /// that is a function of the whole window.
    fn window_flat_map<A, I>(
        &self,
        name: &str,
        windows: Windows<T>,
        aggregate: A,
        finish: impl Fn(WindowResult<K, A::Output>) -> Fallible<I> + Send + Sync + 'static,
    ) -> StepStream<I::Item>
    where
        A: Aggregate<T> + Clone + Sync,
        I: IntoIterator<Item: Record>;

    /// Emits what `combine` makes of each pair, and of each unmatched record of an outer join. Late records go to
    /// the side outputs `late.left` and `late.right`.
    fn join<R: Data, U: Record>(
        &self,
        name: &str,
        right: &KeyedStream<K, R>,
        join: Join<T, R>,
        combine: impl Fn(Option<&T>, Option<&R>) -> Fallible<U> + Send + Sync + 'static,
    ) -> StepStream<U>;

    /// Emits what `combine` makes of each pair. It refuses a `join` of another [kind](Join::kind).
    fn inner_join<R: Data, U: Record>(
        &self,
        name: &str,
        right: &KeyedStream<K, R>,
        join: Join<T, R>,
        combine: impl Fn(&T, &R) -> Fallible<U> + Send + Sync + 'static,
    ) -> StepStream<U>;

    /// The same, and also of each record of this stream that has no partner.
    fn left_join<R: Data, U: Record>(
        &self,
        name: &str,
        right: &KeyedStream<K, R>,
        join: Join<T, R>,
        combine: impl Fn(&T, Option<&R>) -> Fallible<U> + Send + Sync + 'static,
    ) -> StepStream<U>;

    /// Emits whatever `handle` makes of each record, its event time and its key's state, in order of arrival.
    ///
    /// The state starts as `None`, and stays until it is set to that again. For timers or a time to live, write a
    /// [`Computation`](flow_core::Computation).
    fn process_fn<S: Data, I: IntoIterator<Item: Record> + 'static>(
        &self,
        name: &str,
        handle: impl Fn(T, Timestamp, &mut Option<S>) -> Fallible<I> + Send + Sync + 'static,
    ) -> StepStream<I::Item>;

    /// Folds each record into its key's result so far, in order of arrival, and emits that result. It keeps every key for good.
    fn reduce(&self, name: &str, reduce: impl Fn(T, T) -> T + Send + Sync + 'static) -> StepStream<T> {
        self.process_fn(name, move |record, _, so_far: &mut Option<T>| {
            *so_far = so_far.take().into_iter().chain([record]).reduce(&reduce);
            Ok(so_far.clone())
        })
    }

    /// Passes, in event-time order, each record that is at least `within` after the last that its key passed.
    fn dedupe(&self, name: &str, within: Span) -> StepStream<T>;
}

impl<K: KeyType, T: Data> KeyedOperators<K, T> for KeyedStream<K, T> {
    fn window_flat_map<A, I>(
        &self,
        name: &str,
        windows: Windows<T>,
        aggregate: A,
        finish: impl Fn(WindowResult<K, A::Output>) -> Fallible<I> + Send + Sync + 'static,
    ) -> StepStream<I::Item>
    where
        A: Aggregate<T> + Clone + Sync,
        I: IntoIterator<Item: Record>,
    {
        let finish = Arc::new(finish);
        self.process(name, move |setup| {
            let finish = finish.clone();
            WindowOperator::new(setup, windows.clone(), aggregate.clone(), move |result| finish(result))
        })
    }

    fn join<R: Data, U: Record>(
        &self,
        name: &str,
        right: &KeyedStream<K, R>,
        join: Join<T, R>,
        combine: impl Fn(Option<&T>, Option<&R>) -> Fallible<U> + Send + Sync + 'static,
    ) -> StepStream<U> {
        join_as(None, name, self, right, join, move |left, right| combine(left, right).map(Some))
    }

    fn inner_join<R: Data, U: Record>(
        &self,
        name: &str,
        right: &KeyedStream<K, R>,
        join: Join<T, R>,
        combine: impl Fn(&T, &R) -> Fallible<U> + Send + Sync + 'static,
    ) -> StepStream<U> {
        join_as(Some(JoinKind::Inner), name, self, right, join, move |left, right| {
            left.zip(right).map(|(left, right)| combine(left, right)).transpose()
        })
    }

    fn left_join<R: Data, U: Record>(
        &self,
        name: &str,
        right: &KeyedStream<K, R>,
        join: Join<T, R>,
        combine: impl Fn(&T, Option<&R>) -> Fallible<U> + Send + Sync + 'static,
    ) -> StepStream<U> {
        join_as(Some(JoinKind::Left), name, self, right, join, move |left, right| {
            left.map(|left| combine(left, right)).transpose()
        })
    }

    fn process_fn<S: Data, I: IntoIterator<Item: Record> + 'static>(
        &self,
        name: &str,
        handle: impl Fn(T, Timestamp, &mut Option<S>) -> Fallible<I> + Send + Sync + 'static,
    ) -> StepStream<I::Item> {
        let handle = Arc::new(handle);
        self.process(name, move |setup| Closure::new(setup, handle.clone()))
    }

    fn dedupe(&self, name: &str, within: Span) -> StepStream<T> {
        self.process(name, move |setup| Dedupe::new(setup, within))
    }
}

/// `kind` is the one that the method's name promises, if any.
fn join_as<K: KeyType, L: Data, R: Data, U: Record>(
    kind: Option<JoinKind>,
    name: &str,
    left: &KeyedStream<K, L>,
    right: &KeyedStream<K, R>,
    join: Join<L, R>,
    combine: impl Fn(Option<&L>, Option<&R>) -> Fallible<Option<U>> + Send + Sync + 'static,
) -> StepStream<U> {
    let combine = Arc::new(combine);
    left.map(Side::Left).union(&right.map(Side::Right)).process(name, move |setup| {
        let join = kind.into_iter().try_fold(join.clone(), Join::only_as)?;
        let combine = combine.clone();
        JoinOperator::filtering(setup, join, move |left, right| combine(left, right))
    })
}

/// Operators on any stream.
pub trait StreamOperators<T: Data>: sealed::Sealed {
    /// Changes each record by a call that runs on the job's Tokio runtime.
    ///
    /// Calls that are under way at a checkpoint are made again after a crash, so each result comes exactly once
    /// but a call may be made twice. A result has its record's event time and is never made late. A record whose
    /// last attempt fails goes to the step's `errors` stream, or fails the job if nothing reads that.
    fn map_async<U: Record, F>(
        &self,
        name: &str,
        options: AsyncOptions,
        call: impl Fn(T) -> F + Send + Sync + 'static,
    ) -> StepStream<U>
    where
        F: Future<Output = Fallible<U>> + Send + 'static;

    /// Emits what `combine` appends for each record and the records that a table has for its key, of which there may be none.
    ///
    /// Results keep the order and the event time of their records. The table is read as it is then, so a record that comes again
    /// after a crash may find other partners.
    fn lookup_join<R: Record + Sync, U: Record>(
        &self,
        name: &str,
        join: LookupJoin<T, R>,
        combine: impl Fn(T, &[R], &mut Vec<U>) -> Fallible + Send + Sync + 'static,
    ) -> StepStream<U>;
}

impl<T: Data> StreamOperators<T> for Stream<T> {
    fn lookup_join<R: Record + Sync, U: Record>(
        &self,
        name: &str,
        join: LookupJoin<T, R>,
        combine: impl Fn(T, &[R], &mut Vec<U>) -> Fallible + Send + Sync + 'static,
    ) -> StepStream<U> {
        let combine = Arc::new(combine);
        self.process_unkeyed(name, move |setup| LookupOperator::new(setup, join.clone(), combine.clone()))
    }
    fn map_async<U: Record, F>(
        &self,
        name: &str,
        options: AsyncOptions,
        call: impl Fn(T) -> F + Send + Sync + 'static,
    ) -> StepStream<U>
    where
        F: Future<Output = Fallible<U>> + Send + 'static,
    {
        let call = Arc::new(move |record| Box::pin(call(record)) as _);
        self.process_unkeyed(name, move |setup| AsyncMap::new(setup, options.clone(), call.clone()))
    }
}
