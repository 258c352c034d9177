//! A pattern as a keyed computation.

use std::marker::PhantomData;

use flow_core::{
    BoxError, Computation, Context, DROPPED, Data, Fallible, Key, KeyType, LATE, MapState, Output, Setup,
    Span, TimeDomain, Timer, TimerStream, Timestamp, Upgrade, ValueState,
};

use crate::run::{Matching, PartialMatches};
use crate::stored::Stored;
use crate::{Match, Outcome, Pattern, PatternError};

type NanosOf<T> = Box<dyn Fn(&T) -> u32 + Send>;

/// Events of one key matched for one timer, before the worker may send on what came of them.
const EVENTS_PER_TIMER: usize = 1024;

#[derive(Debug, thiserror::Error)]
#[error("key {key}: {fault}")]
struct InKey {
    key: Key,
    fault: PatternError,
}

/// Matches a pattern in each key's events. Its side outputs are `timeouts` and `dropped`, of partial matches, and
/// `late`, of events behind the watermark.
///
/// An event for which a condition fails with a [`BadRow`](flow_core::BadRow) goes to the step's errors.
pub struct PatternOperator<K, T, S = ()> {
    pattern: Pattern<T, S>,
    /// Events that the watermark has not passed, by time and arrival. One that fits nothing only keeps its place.
    waiting: MapState<(Timestamp, u32), Option<Box<T>>>,
    nanos_of: Option<NanosOf<T>>,
    run: ValueState<PartialMatches<T, S>>,
    /// One for the key, at its next event or deadline.
    wake_ups: TimerStream,
    /// One that fires only at the end, and until then holds the watermark for queued matches.
    hold: TimerStream,
    timeouts: Output<Match<T>>,
    dropped: Output<Match<T>>,
    late: Output<T>,
    outcomes: Vec<Outcome<T>>,
    key: PhantomData<fn(K)>,
}

impl<K, T, S> std::fmt::Debug for PatternOperator<K, T, S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PatternOperator").finish_non_exhaustive()
    }
}

impl<K: KeyType, T: Data + Sync, S: Data + Default> PatternOperator<K, T, S> {
    /// In event time, events are matched in time order once the watermark has passed them. By the wall clock, they
    /// are matched as they arrive.
    pub fn new(setup: &mut Setup<Self>, pattern: Pattern<T, S>, domain: TimeDomain) -> Fallible<Self> {
        if domain == TimeDomain::EventTime {
            setup.prefer_time_order();
        }
        Self::declare(setup, pattern, domain)
    }

    /// Matches in event time, and the events of one millisecond in the order of `nanos_of`, which says by how many nanoseconds
    /// an event is past its event time.
    pub fn ordered_by_nanos(
        setup: &mut Setup<Self>,
        pattern: Pattern<T, S>,
        nanos_of: impl Fn(&T) -> u32 + Send + 'static,
    ) -> Fallible<Self> {
        Ok(Self {
            nanos_of: Some(Box::new(nanos_of)),
            ..Self::declare(setup, pattern, TimeDomain::EventTime)?
        })
    }

    /// Adds to `upgrade` that the stored events are converted.
    pub fn upgrade_events(
        upgrade: Upgrade,
        convert: impl Fn(T) -> T + Clone + Send + Sync + 'static,
    ) -> Upgrade {
        let of_waiting = convert.clone();
        upgrade
            .map::<(Timestamp, u32), Option<T>, _>("waiting", move |event| event.map(&of_waiting))
            .value("matches", move |stored: Stored<T, S>| stored.map_events(&convert))
    }

    fn declare(setup: &mut Setup<Self>, pattern: Pattern<T, S>, domain: TimeDomain) -> Fallible<Self> {
        if domain == TimeDomain::EventTime {
            setup.require_event_time();
        } else {
            setup.allow_no_event_time();
        }
        setup.drain_completely();
        let outline = pattern.to_string();
        setup.setting("pattern", &outline);
        setup.upgrade("pattern", move |stored| Upgrade::if_longer(stored, &outline, "within"));
        Ok(Self {
            pattern,
            nanos_of: None,
            waiting: setup.map("waiting")?,
            run: setup.value("matches")?,
            wake_ups: setup.timers("wake-up", domain)?,
            hold: setup.timers("hold", TimeDomain::EventTime)?,
            timeouts: setup.output("timeouts")?,
            dropped: setup.output(DROPPED)?,
            late: setup.output(LATE)?,
            outcomes: Vec::new(),
            key: PhantomData,
        })
    }

    fn by_event_time(&self) -> bool {
        self.wake_ups.domain() == TimeDomain::EventTime
    }

    fn push(
        &mut self,
        run: &mut PartialMatches<T, S>,
        time: Timestamp,
        event: Option<T>,
        ctx: &mut Context<Self>,
    ) -> Fallible {
        if event.is_none() && run.len() == 0 {
            return Ok(());
        }
        let matching = &mut Matching { nfa: &self.pattern.0, outcomes: &mut self.outcomes };
        run.advance(time, matching);
        run.push(time, event, matching).or_else(|error: BoxError| match error.downcast::<PatternError>() {
            Ok(fault) => Err(InKey { key: ctx.raw_key().clone(), fault: *fault }.into()),
            Err(error) => ctx.reject_if_bad_row(error),
        })
    }

    /// Moves time on to `now`, emits what has come of it all, and puts the run back.
    fn settle(
        &mut self,
        mut run: PartialMatches<T, S>,
        now: Timestamp,
        held: Option<Timestamp>,
        ctx: &mut Context<Self>,
    ) {
        let by_event_time = self.by_event_time();
        let matching = &mut Matching { nfa: &self.pattern.0, outcomes: &mut self.outcomes };
        match now {
            Timestamp::MAX => run.finish(ctx.last_watermark(), matching),
            _ => run.advance(now, matching),
        }
        let current = ctx.time();
        let time_of = |found: &Match<T>| if by_event_time { found.time() } else { current };
        for outcome in self.outcomes.drain(..) {
            match outcome {
                Outcome::Matched(found) => ctx.emit_at(time_of(&found), found),
                Outcome::TimedOut(partial) => self.timeouts.emit_at(ctx, time_of(&partial), partial),
                Outcome::Dropped(partial) => self.dropped.emit_at(ctx, time_of(&partial), partial),
            }
        }
        if by_event_time && held != run.earliest_queued() {
            self.hold.cancel(ctx, Timestamp::MAX);
            run.earliest_queued()
                .into_iter()
                .for_each(|time| self.hold.set_with_event_time(ctx, Timestamp::MAX, time));
        }
        if run.len() > 0 {
            self.wake_ups.set_if_earlier(ctx, run.next_deadline(&self.pattern.0));
            self.run.set(ctx, run);
        } else if self.waiting.is_empty(ctx) {
            self.wake_ups.cancel_first(ctx);
        }
    }
}

impl<K: KeyType, T: Data + Sync, S: Data + Default> Computation for PatternOperator<K, T, S> {
    type Key = K;
    type Input = T;
    type Output = Match<T>;

    #[inline]
    fn on_message(&mut self, event: T, ctx: &mut Context<Self>) -> Fallible {
        if self.by_event_time() && ctx.is_late() {
            self.late.emit(ctx, event);
            return Ok(());
        }
        let nanos = self.nanos_of.as_ref().map(|nanos_of| nanos_of(&event));
        let event = Some(event).filter(|event| !self.pattern.0.is_inert(event));
        if event.is_none() && !self.pattern.0.minds_neighbours {
            return Ok(());
        }
        if self.by_event_time() {
            let time = ctx.time();
            if nanos.is_none() && ctx.is_in_time_order() && self.waiting.is_empty(ctx) {
                if event.is_some() || self.run.get(ctx).is_some_and(PartialMatches::minds_any_event) {
                    let mut run = self.run.take(ctx).unwrap_or_default();
                    let held = run.earliest_queued();
                    self.push(&mut run, time, event, ctx)?;
                    self.settle(run, time, held, ctx);
                }
                return Ok(());
            }
            let is_first = match nanos {
                Some(nanos) => self.waiting.push_at_nanos(ctx, time, nanos, event.map(Box::new))?,
                None => self.waiting.push_at(ctx, time, event.map(Box::new))?,
            };
            if is_first {
                // An event at the watermark is not late, so those of one time are complete a tick after it.
                self.wake_ups.set_if_earlier(ctx, time + Span::TICK);
            }
            return Ok(());
        }
        let mut run = self.run.take(ctx).unwrap_or_default();
        self.push(&mut run, ctx.now(), event, ctx)?;
        self.settle(run, ctx.now(), None, ctx);
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        if timer.stream() != self.wake_ups {
            return Ok(());
        }
        let mut run = self.run.take(ctx).unwrap_or_default();
        let (held, mut next) = (run.earliest_queued(), None);
        let mut now = if self.by_event_time() { ctx.watermark() } else { timer.trigger() };
        for matched in 0.. {
            let is_due =
                |&(time, _): &(Timestamp, u32)| *next.insert(time) < now && matched < EVENTS_PER_TIMER;
            let Some(((time, _), event)) = self.waiting.pop_first_if(ctx, is_due)? else { break };
            next = None;
            self.push(&mut run, time, event.map(|boxed| *boxed), ctx)?;
        }
        if let Some(next) = next {
            now = now.min(next);
            self.wake_ups.set_if_earlier(ctx, next + Span::TICK);
        }
        self.settle(run, now, held, ctx);
        Ok(())
    }
}
