//! Windows that share a start and grow in steps, as for "today so far".

use std::marker::PhantomData;

use flow_core::{
    Aggregate, Computation, Context, Data, Fallible, KeyType, LATE, MapState, Output, Record, Setup, Span,
    TimeDomain, Timer, TimerStream, Timestamp, ValueState,
};
use flow_operators::Window;

use crate::{opaque, require};

/// Windows that start every `size`, and end at each `step` from there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cumulate {
    step: Span,
    size: Span,
    offset: Span,
}

impl Cumulate {
    /// `size` is a whole number of steps. Starts count from 1970, shifted by `offset`.
    pub fn new(step: Span, size: Span, offset: Span) -> Self {
        Self { step, size, offset }
    }

    fn floor(self, time: Timestamp, length: Span) -> Timestamp {
        time - Span::millis((time - self.offset).as_millis().rem_euclid(length.as_millis()))
    }
}

type Finish<K, V, U> = Box<dyn Fn(K, Window, V) -> Fallible<Option<U>> + Send>;

/// Aggregates [`Cumulate`] windows by event time. A record is added once, however many windows it is in.
pub struct CumulateOperator<K, T, A: Aggregate<T>, U> {
    windows: Cumulate,
    aggregate: A,
    finish: Finish<K, A::Output, U>,
    /// The records of each step, by its end.
    steps: MapState<Timestamp, A::Accumulator>,
    so_far: ValueState<A::Accumulator>,
    timers: TimerStream,
    late: Output<T>,
    key: PhantomData<fn(K)>,
}

opaque!(CumulateOperator<K, T, A: Aggregate<T>, U>);

impl<K: KeyType, T: Data, A: Aggregate<T>, U: Record> CumulateOperator<K, T, A, U> {
    /// Emits what `finish` makes of each window that has records.
    pub fn new(
        setup: &mut Setup<Self>,
        windows: Cumulate,
        aggregate: A,
        finish: impl Fn(K, Window, A::Output) -> Fallible<Option<U>> + Send + 'static,
    ) -> Fallible<Self> {
        let Cumulate { step, size, offset } = windows;
        require(
            step > Span::ZERO && size >= step && size.as_millis() % step.as_millis() == 0,
            "the size of cumulating windows",
            "a whole number of steps",
        )?;
        setup.require_event_time();
        setup.drain_completely();
        setup.setting("window", format_args!("cumulating {size} by {step}, offset {offset}"));
        Ok(Self {
            windows,
            aggregate,
            finish: Box::new(finish),
            steps: setup.map("steps")?,
            so_far: setup.value("so far")?,
            timers: setup.timers("steps", TimeDomain::EventTime)?,
            late: setup.output(LATE)?,
            key: PhantomData,
        })
    }
}

impl<K: KeyType, T: Data, A: Aggregate<T>, U: Record> Computation for CumulateOperator<K, T, A, U> {
    type Key = K;
    type Input = T;
    type Output = U;

    fn on_message(&mut self, record: T, ctx: &mut Context<Self>) -> Fallible {
        let (windows, time) = (self.windows, ctx.time());
        if windows.floor(time, windows.size) + windows.size <= ctx.watermark() {
            self.late.emit(ctx, record);
            return Ok(());
        }
        // A record whose own step has ended still counts for the later ones.
        let end = windows.floor(time.max(ctx.watermark()), windows.step) + windows.step;
        self.timers.set_with_event_time(ctx, end, end - Span::TICK);
        self.aggregate.add(self.steps.or_insert_with(ctx, end, || self.aggregate.create())?, &record, time)
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        let (windows, end) = (self.windows, timer.trigger());
        let start = windows.floor(end - Span::TICK, windows.size);
        let mut total = self.so_far.take(ctx).unwrap_or_else(|| self.aggregate.create());
        if let Some(step) = self.steps.remove(ctx, &end)? {
            self.aggregate.merge(&mut total, &step)?;
        }
        if end < start + windows.size {
            self.so_far.set(ctx, total.clone());
            self.timers.set_with_event_time(ctx, end + windows.step, end + windows.step - Span::TICK);
        }
        let result = (self.finish)(ctx.key()?, Window::new(start, end), self.aggregate.finish(total)?)?;
        result.into_iter().for_each(|result| ctx.emit_at(end - Span::TICK, result));
        Ok(())
    }
}
