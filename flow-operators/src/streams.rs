//! The operators as methods of streams.

use std::sync::Arc;

use flow_core::{Aggregate, Data, Fallible, KeyType, Record, Span};
use flow_runtime::{KeyedStream, StepStream, Stream};

use crate::async_map::AsyncMap;
use crate::{AsyncOptions, Dedupe, Join, JoinOperator, Side, WindowOperator, WindowResult, Windows};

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
        let combine = Arc::new(combine);
        self.map(Side::Left).union(&right.map(Side::Right)).process(name, move |setup| {
            let combine = combine.clone();
            JoinOperator::new(setup, join.clone(), move |left, right| combine(left, right))
        })
    }

    fn dedupe(&self, name: &str, within: Span) -> StepStream<T> {
        self.process(name, move |setup| Dedupe::new(setup, within))
    }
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
}

impl<T: Data> StreamOperators<T> for Stream<T> {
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
