//! Windows.

mod kinds;
mod overflow;
mod panes;
mod sessions;
mod trigger;
mod triggered;

use std::cell::Cell;
use std::collections::BTreeSet;

use flow_core::{
    Aggregate, Combined, Combiner, Computation, Context, Data, Fallible, KeyType, LATE, Output, Record,
    Setup, Span, TimeDomain, Timer, TimerStream, Timestamp, Upgrade,
};
use serde::{Deserialize, Serialize};

use kinds::Kind;
pub use kinds::Windows;
pub use overflow::Overflow;
pub use trigger::{Fire, Firing, Trigger, TriggerContext};

/// The event times from a start up to, and not including, an end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Window {
    start: Timestamp,
    end: Timestamp,
}

impl Window {
    /// All of time.
    pub const GLOBAL: Self = Self::new(Timestamp::MIN, Timestamp::MAX);

    /// From `start` up to `end`.
    pub const fn new(start: Timestamp, end: Timestamp) -> Self {
        Self { start, end }
    }

    /// Its first instant.
    pub fn start(self) -> Timestamp {
        self.start
    }

    /// The first instant after it.
    pub fn end(self) -> Timestamp {
        self.end
    }
}

/// One firing of one key's window. Its event time is the window's last instant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WindowResult<K, V> {
    /// The key.
    pub key: K,
    /// The window.
    pub window: Window,
    /// The aggregate's result.
    pub value: V,
}

impl<T> Windows<T> {
    /// Adds to `upgrade` that the stored accumulators are converted.
    pub fn upgrade_accumulators<Old: Data, New: Data>(
        upgrade: Upgrade,
        convert: impl Fn(Old) -> New + Clone + Send + Sync + 'static,
    ) -> Upgrade {
        let [of_pane, of_session, of_window] = [convert.clone(), convert.clone(), convert];
        upgrade
            .map::<Timestamp, _, _>("panes", of_pane)
            .map::<Timestamp, (Timestamp, Old), _>("sessions", move |(end, session)| {
                (end, of_session(session))
            })
            .map::<Window, triggered::Open<Old>, _>("windows", move |open| open.map(&of_window))
    }
}

/// The computation behind [`KeyedOperators::window`](crate::KeyedOperators::window).
pub struct WindowOperator<K: KeyType, T: Data, A: Aggregate<T>, U: Record> {
    logic: WindowLogic<K, T, A, U>,
    strategy: Strategy<T, A::Accumulator>,
}

impl<K: KeyType, T: Data, A: Aggregate<T>, U: Record> std::fmt::Debug for WindowOperator<K, T, A, U> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WindowOperator").finish_non_exhaustive()
    }
}

type Finish<K, V, U> = Box<dyn Fn(WindowResult<K, V>, &mut dyn FnMut(U)) -> Fallible + Send>;
type WindowContext<'a, K, T, A, U> = Context<'a, WindowOperator<K, T, A, U>>;

/// What every way of keeping windows needs.
struct WindowLogic<K, T, A: Aggregate<T>, U> {
    aggregate: A,
    finish: Finish<K, A::Output, U>,
    lateness: Span,
    late: Output<T>,
    expiry: TimerStream,
    overflow: Option<Box<dyn Overflow<A::Accumulator>>>,
    /// Whether a window has fired for the current record, which may have been the end of its parts.
    has_fired: Cell<bool>,
}

enum Strategy<T, S> {
    Panes(panes::Panes<S>),
    Sessions(sessions::Sessions<S>),
    Triggered(triggered::Triggered<T, S>),
}

impl<K: KeyType, T: Data, A: Aggregate<T>, U: Record> WindowOperator<K, T, A, U> {
    /// Emits whatever `finish` makes of `aggregate`'s result for each of `windows`.
    pub fn new<I: IntoIterator<Item = U>>(
        setup: &mut Setup<Self>,
        windows: Windows<T>,
        aggregate: A,
        finish: impl Fn(WindowResult<K, A::Output>) -> Fallible<I> + Send + 'static,
    ) -> Fallible<Self> {
        windows.validate()?;
        if matches!(windows.kind, Kind::Global) {
            setup.allow_no_event_time();
            setup.waits_for(match (windows.count, &windows.trigger) {
                (Some(count), _) => format!("a key to have {count} rows"),
                (None, Some(_)) => "its trigger".to_owned(),
                (None, None) => "the end of input, as its window is global".to_owned(),
            });
        } else {
            setup.require_event_time();
        }
        setup.drain_completely();
        setup.setting("window", &windows);
        let windows = windows.in_its_zone();
        let logic = WindowLogic {
            aggregate,
            finish: Box::new(move |result, emit| {
                finish(result).map(|outputs| outputs.into_iter().for_each(emit))
            }),
            lateness: windows.lateness,
            late: setup.output(LATE)?,
            expiry: setup.timers("expiry", TimeDomain::EventTime)?,
            overflow: None,
            has_fired: Cell::new(false),
        };
        let strategy = match (&windows.kind, &windows.trigger) {
            (Kind::Sliding(grid), None) => Strategy::Panes(panes::Panes {
                grid: *grid,
                // A record that comes within the allowed lateness fires its window again, and so must see all of it.
                panes: match logic.aggregate.merger().filter(|_| logic.lateness == Span::ZERO) {
                    Some(merge) => setup.merging_map("panes", merge)?,
                    None => setup.map("panes")?,
                },
                firings: setup.timers("timer", TimeDomain::EventTime)?,
            }),
            (Kind::Sessions(gap), None) => {
                Strategy::Sessions(sessions::Sessions { gap: *gap, by_start: setup.map("sessions")? })
            }
            _ => Strategy::Triggered(triggered::Triggered::new(setup, windows)?),
        };
        Ok(Self { logic, strategy })
    }

    /// Keeps the bulk of large accumulators in `overflow`.
    #[doc(hidden)]
    #[must_use]
    pub fn overflowing(mut self, overflow: Option<Box<dyn Overflow<A::Accumulator>>>) -> Self {
        self.logic.overflow = overflow;
        self
    }

    /// Removes the parts of the current key that no accumulator refers to any more.
    fn drop_spent_parts(&self, ctx: &mut Context<Self>) -> Fallible {
        let Some(overflow) = self.logic.overflow.as_ref().filter(|overflow| overflow.has_parts(ctx)) else {
            return Ok(());
        };
        let mut parts = BTreeSet::new();
        let mut list = |accumulator: &A::Accumulator| overflow.list_parts(accumulator, &mut parts);
        match &self.strategy {
            Strategy::Panes(panes) => panes.panes.for_each(ctx, .., |_, pane| list(pane))?,
            Strategy::Sessions(sessions) => {
                sessions.by_start.for_each(ctx, .., |_, (_, session)| list(session))?
            }
            Strategy::Triggered(triggered) => triggered.for_each_accumulator(ctx, list)?,
        }
        Ok(overflow.keep_only(&parts, ctx)?)
    }
}

impl<K: KeyType, T: Data, A: Aggregate<T>, U: Record> WindowLogic<K, T, A, U> {
    #[inline]
    fn fire(
        &self,
        window: Window,
        mut accumulator: A::Accumulator,
        ctx: &mut WindowContext<K, T, A, U>,
    ) -> Fallible {
        if let Some(overflow) = &self.overflow {
            overflow.gather(&mut accumulator, ctx)?;
            self.has_fired.set(true);
        }
        let time = if window.end == Timestamp::MAX { ctx.time() } else { window.end - Span::TICK };
        let fired = self.aggregate.finish(accumulator).and_then(|value| {
            (self.finish)(WindowResult { key: ctx.key()?, window, value }, &mut |output| {
                ctx.emit_at(time, output)
            })
        });
        fired.or_else(|error| ctx.reject_if_bad_row(error))
    }

    #[inline]
    fn is_large(&self, accumulator: &A::Accumulator) -> bool {
        self.overflow.as_ref().is_some_and(|overflow| overflow.is_large(accumulator))
    }

    /// For an accumulator that is about to be put into state.
    fn shed_if_large(&self, accumulator: &mut A::Accumulator, ctx: &mut flow_core::KeyContext) -> Fallible {
        let overflow = self.overflow.as_ref().filter(|overflow| overflow.is_large(accumulator));
        Ok(overflow.map_or(Ok(()), |overflow| overflow.shed(accumulator, ctx))?)
    }

    /// Whether a window that ends at `end` is no longer kept.
    #[inline]
    fn has_expired(&self, end: Timestamp, watermark: Timestamp) -> bool {
        end + self.lateness <= watermark
    }

    /// For a record that belongs to no window.
    fn pass_over(&self, record: T, ctx: &mut WindowContext<K, T, A, U>) {
        if ctx.time() + self.lateness < ctx.watermark() {
            self.late.emit(ctx, record);
        }
    }

    fn merged(&self, earlier: Option<A::Accumulator>, later: A::Accumulator) -> Fallible<A::Accumulator> {
        let Some(mut earlier) = earlier else { return Ok(later) };
        self.aggregate.merge(&mut earlier, &later).map(|()| earlier)
    }
}

impl<K: KeyType, T: Data, A: Aggregate<T>, U: Record> Computation for WindowOperator<K, T, A, U> {
    type Key = K;
    type Input = T;
    type Output = U;

    #[inline]
    fn on_message(&mut self, record: T, ctx: &mut Context<Self>) -> Fallible {
        match &self.strategy {
            Strategy::Panes(panes) => panes.add(&self.logic, record, ctx),
            Strategy::Sessions(sessions) => sessions.add(&self.logic, record, ctx),
            Strategy::Triggered(triggered) => {
                triggered.add(&self.logic, record, ctx).map_err(fatal)?;
                if self.logic.has_fired.take() { self.drop_spent_parts(ctx) } else { Ok(()) }
            }
        }
        .map_err(fatal)
    }

    #[inline]
    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        match &self.strategy {
            Strategy::Panes(panes) => panes.on_timer(&self.logic, timer, ctx),
            Strategy::Sessions(sessions) => sessions.on_timer(&self.logic, timer, ctx),
            Strategy::Triggered(triggered) => triggered.on_timer(&self.logic, timer, ctx),
        }
        .map_err(fatal)?;
        self.drop_spent_parts(ctx)
    }

    fn into_combiner(self) -> Option<Combiner<T>> {
        // With a lateness, each record may fire its window again.
        let is_plain = self.logic.lateness == Span::ZERO && self.logic.overflow.is_none();
        let Strategy::Panes(panes::Panes { grid, .. }) = self.strategy else { return None };
        Combiner::new(self.logic.aggregate, move |time| grid.pane(time)).filter(|_| is_plain)
    }

    fn on_combined(&mut self, combined: &Combined, ctx: &mut Context<Self>) -> Fallible<bool> {
        let Strategy::Panes(panes) = &self.strategy else { return Err("only panes are combined".into()) };
        panes.add_combined(&self.logic, combined.accumulator()?, ctx).map_err(fatal)
    }
}

/// A bad row is set aside where it arises. One that gets this far, as from a merge, has left a key's windows half changed.
#[cold]
fn fatal(error: flow_core::BoxError) -> flow_core::BoxError {
    flow_core::Error::from(error).into()
}
