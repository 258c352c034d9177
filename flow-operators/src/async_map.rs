//! Calls to outside services.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use flow_core::{BadRow, Computation, Context, Data, Fallible, Record, Setup, Span, Timestamp, WorkerState};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::runtime::Handle;
use tokio::task::JoinError;

/// How [`map_async`](crate::StreamOperators::map_async) makes its calls.
#[derive(Debug, Clone)]
#[must_use]
pub struct AsyncOptions {
    concurrency: usize,
    ordered: bool,
    time_limit: Span,
    retries: u32,
    first_pause: Span,
}

impl AsyncOptions {
    /// Up to `concurrency` calls at once on each worker, results in order, 30 seconds each, and no retries.
    pub fn new(concurrency: usize) -> Self {
        Self {
            concurrency,
            ordered: true,
            time_limit: Span::seconds(30),
            retries: 0,
            first_pause: Span::ZERO,
        }
    }

    /// Emits each result as soon as it is there.
    pub fn unordered(self) -> Self {
        Self { ordered: false, ..self }
    }

    /// How long one attempt may take.
    pub fn time_limit(self, time_limit: Span) -> Self {
        Self { time_limit, ..self }
    }

    /// Tries a failed call again so many times, after a pause that doubles from `first_pause`.
    pub fn retries(self, retries: u32, first_pause: Span) -> Self {
        Self { retries, first_pause, ..self }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the call took longer than {limit}")]
struct TimedOut {
    limit: Span,
}

type Call<T, U> = Arc<dyn Fn(T) -> BoxFuture<'static, Fallible<U>> + Send + Sync>;

type NumberedCall<U> = BoxFuture<'static, (u64, Result<Fallible<U>, JoinError>)>;

pub(crate) struct AsyncMap<T, U> {
    options: AsyncOptions,
    call: Call<T, U>,
    /// The records whose results have not been emitted.
    pending: WorkerState<(Timestamp, T)>,
    /// The number and the outcome of the call for each of the first pending records.
    started: VecDeque<(u64, Option<Fallible<U>>)>,
    under_way: FuturesUnordered<NumberedCall<U>>,
    calls: u64,
}

impl<T: Data, U: Record> AsyncMap<T, U> {
    pub(crate) fn new(setup: &mut Setup<Self>, options: AsyncOptions, call: Call<T, U>) -> Fallible<Self> {
        crate::require(options.concurrency > 0, "the concurrency", "at least 1")?;
        crate::require_positive(options.time_limit, "the time limit")?;
        let (pending, under_way) = (setup.worker_state("pending")?, FuturesUnordered::new());
        Ok(Self { options, call, pending, started: VecDeque::new(), under_way, calls: 0 })
    }

    fn start(&mut self, record: T) {
        let (number, runtime) = (self.calls, Handle::try_current().ok());
        let attempts = attempts(self.call.clone(), record, self.options.clone(), runtime.is_some());
        self.under_way.push(match runtime {
            Some(runtime) => runtime.spawn(attempts).map(move |outcome| (number, outcome)).boxed(),
            None => attempts.map(move |outcome| (number, Ok(outcome))).boxed(),
        });
        self.started.push_back((number, None));
        self.calls += 1;
    }

    fn emit_finished(&mut self, ctx: &mut Context<Self>) -> Fallible {
        let waker = ctx.waker().clone();
        while let Poll::Ready(Some((number, outcome))) =
            self.under_way.poll_next_unpin(&mut std::task::Context::from_waker(&waker))
        {
            let place = self.started.partition_point(|(earlier, _)| *earlier < number);
            self.started[place].1 = Some(outcome?);
            let place = if self.options.ordered { 0 } else { place };
            while self.started.get(place).is_some_and(|(_, outcome)| outcome.is_some()) {
                match self
                    .started
                    .remove(place)
                    .and_then(|(_, outcome)| outcome)
                    .zip(self.pending.items(ctx).remove(place))
                {
                    Some((Ok(result), (time, _))) => ctx.emit_at(time, result),
                    Some((Err(error), (time, record))) => {
                        ctx.reject(BadRow::of_record(format!("the record of {time}"), error, &record))?;
                    }
                    None => {}
                }
            }
        }
        Ok(())
    }
}

/// A harness has no runtime, and so no timers.
async fn attempts<T: Data, U>(
    call: Call<T, U>,
    record: T,
    options: AsyncOptions,
    has_timers: bool,
) -> Fallible<U> {
    let (mut retries, mut pause, limit) = (options.retries, options.first_pause, options.time_limit);
    loop {
        let attempt = call(record.clone());
        let outcome = match has_timers {
            true => tokio::time::timeout(limit.to_duration(), attempt)
                .await
                .unwrap_or_else(|_| Err(TimedOut { limit }.into())),
            false => attempt.await,
        };
        if outcome.is_ok() || retries == 0 {
            return outcome;
        }
        drop(outcome);
        if has_timers {
            tokio::time::sleep(pause.to_duration()).await;
        }
        (retries, pause) = (retries - 1, pause + pause);
    }
}

impl<T: Data, U: Record> Computation for AsyncMap<T, U> {
    type Key = ();
    type Input = T;
    type Output = U;

    fn open(&mut self, ctx: &mut Context<Self>) -> Fallible {
        self.on_wake(ctx)
    }

    fn on_message(&mut self, record: T, ctx: &mut Context<Self>) -> Fallible {
        let time = ctx.time();
        self.pending.items(ctx).push_back((time, record));
        self.on_wake(ctx)
    }

    fn on_wake(&mut self, ctx: &mut Context<Self>) -> Fallible {
        self.emit_finished(ctx)?;
        // After a rescale, more may be pending than may be under way.
        while self.is_ready()
            && let Some((_, record)) = self.pending.items(ctx).get(self.started.len())
        {
            self.start(record.clone());
            self.emit_finished(ctx)?;
        }
        let earliest = self.pending.items(ctx).iter().map(|(time, _)| *time).min();
        ctx.hold_watermark(earliest);
        Ok(())
    }

    fn is_ready(&self) -> bool {
        self.started.len() < self.options.concurrency
    }
}
