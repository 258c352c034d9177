//! Windows by the wall clock.

use std::marker::PhantomData;
use std::sync::Arc;

use flow_core::{
    Aggregate, Computation, Context, Fallible, KeyType, MapState, Record, Setup, Span, TimeDomain, Timer,
    TimerStream, Timestamp,
};
use flow_operators::Window;

use crate::opaque;

type Assign = Arc<dyn Fn(Timestamp) -> Vec<Window> + Send + Sync>;

/// How records are divided into windows by the time at which they are handled.
#[derive(Clone)]
pub struct ClockWindows {
    name: String,
    assign: Assign,
    merges: bool,
}

opaque!(ClockWindows);

impl ClockWindows {
    /// The windows that `assign` gives for a time. A job refuses to resume under another `name`.
    pub fn assigned_by(
        name: &str,
        assign: impl Fn(Timestamp) -> Vec<Window> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.to_owned(), assign: Arc::new(assign), merges: false }
    }

    /// Runs of records that come less than `gap` apart.
    pub fn session(gap: Span) -> Self {
        Self {
            merges: true,
            ..Self::assigned_by(&format!("session {gap}"), move |now| vec![Window::new(now, now + gap)])
        }
    }
}

type Finish<K, V, U> = Box<dyn Fn(K, Window, V) -> Fallible<Vec<U>> + Send>;

/// Aggregates [`ClockWindows`]. Those that are open when input ends fire then.
pub struct ClockWindowOperator<K, T, A: Aggregate<T>, U> {
    windows: ClockWindows,
    aggregate: A,
    finish: Finish<K, A::Output, U>,
    /// By end, and then by start.
    open: MapState<(Timestamp, Timestamp), A::Accumulator>,
    timers: TimerStream,
    types: PhantomData<fn(K, T)>,
}

opaque!(ClockWindowOperator<K, T, A: Aggregate<T>, U>);

impl<K: KeyType, T: Record, A: Aggregate<T>, U: Record> ClockWindowOperator<K, T, A, U> {
    /// Emits what `finish` makes of each window that has records.
    pub fn new(
        setup: &mut Setup<Self>,
        windows: ClockWindows,
        aggregate: A,
        finish: impl Fn(K, Window, A::Output) -> Fallible<Vec<U>> + Send + 'static,
    ) -> Fallible<Self> {
        setup.drain_completely();
        setup.setting("window", format_args!("{} by the wall clock", windows.name));
        Ok(Self {
            windows,
            aggregate,
            finish: Box::new(finish),
            open: setup.map("windows")?,
            timers: setup.timers("ends", TimeDomain::WallClock)?,
            types: PhantomData,
        })
    }
}

impl<K: KeyType, T: Record, A: Aggregate<T>, U: Record> Computation for ClockWindowOperator<K, T, A, U> {
    type Key = K;
    type Input = T;
    type Output = U;

    fn on_message(&mut self, record: T, ctx: &mut Context<Self>) -> Fallible {
        let now = ctx.now();
        for window in (self.windows.assign)(now) {
            let (mut place, mut earlier) = ((window.end(), window.start()), None);
            if self.windows.merges
                && let Some((&(end, start), _)) = self.open.last(ctx)?.filter(|((end, _), _)| *end > now)
            {
                earlier = self.open.remove(ctx, &(end, start))?;
                place = (end.max(place.0), start);
            }
            self.timers.set_if_earlier(ctx, place.0);
            let accumulator = self
                .open
                .or_insert_with(ctx, place, || earlier.unwrap_or_else(|| self.aggregate.create()))?;
            self.aggregate.add(accumulator, &record, now)?;
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        let due = self.open.pop_first_if(ctx, |(end, _)| *end <= timer.trigger())?;
        if let Some((&(next, _), _)) = self.open.first(ctx)? {
            self.timers.set_if_earlier(ctx, next);
        }
        let Some(((end, start), accumulator)) = due else { return Ok(()) };
        let results =
            (self.finish)(ctx.key()?, Window::new(start, end), self.aggregate.finish(accumulator)?)?;
        results.into_iter().for_each(|result| ctx.emit(result));
        Ok(())
    }
}
