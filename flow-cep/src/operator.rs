//! A pattern as a keyed computation.

use std::marker::PhantomData;

use flow_core::{
    BoxError, Computation, Context, DROPPED, Data, Fallible, Key, KeyType, LATE, Output, Setup, TimeDomain,
    Timer, Timestamp, Upgrade, ValueState,
};

use crate::run::{Matching, PartialMatches};
use crate::stored::Stored;
use crate::waiting::{Turn, Waiting};
use crate::{Match, Outcome, Pattern, PatternError};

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
    waiting: Waiting<T>,
    run: ValueState<PartialMatches<T, S>>,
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
        let mut operator = Self::declare(setup, pattern, TimeDomain::EventTime)?;
        operator.waiting.nanos_of = Some(Box::new(nanos_of));
        Ok(operator)
    }

    /// Adds to `upgrade` that the stored events are converted.
    pub fn upgrade_records(
        upgrade: Upgrade,
        convert: impl Fn(T) -> T + Clone + Send + Sync + 'static,
    ) -> Upgrade {
        Waiting::upgrade(upgrade, convert.clone())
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
            waiting: Waiting::declare(setup, domain)?,
            run: setup.value("matches")?,
            timeouts: setup.output("timeouts")?,
            dropped: setup.output(DROPPED)?,
            late: setup.output(LATE)?,
            outcomes: Vec::new(),
            key: PhantomData,
        })
    }

    fn by_event_time(&self) -> bool {
        self.waiting.wake_ups.domain() == TimeDomain::EventTime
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
        if by_event_time {
            self.waiting.move_hold(ctx, held, run.earliest_queued());
        }
        self.waiting.wake_by(ctx, (run.len() > 0).then(|| run.next_deadline(&self.pattern.0)));
        if run.len() > 0 {
            self.run.set(ctx, run);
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
        let may_fit = !self.pattern.0.is_inert(&event);
        if !may_fit && !self.pattern.0.minds_neighbours {
            return Ok(());
        }
        if self.by_event_time() && !self.waiting.is_in_turn(ctx) {
            return Ok(self.waiting.push(ctx, event, may_fit)?);
        }
        if may_fit || self.run.get(ctx).is_some_and(PartialMatches::minds_any_event) {
            let time = if self.by_event_time() { ctx.time() } else { ctx.now() };
            let mut run = self.run.take(ctx).unwrap_or_default();
            let held = run.earliest_queued();
            self.push(&mut run, time, may_fit.then_some(event), ctx)?;
            self.settle(run, time, held, ctx);
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        if timer.stream() != self.waiting.wake_ups {
            return Ok(());
        }
        let mut run = self.run.take(ctx).unwrap_or_default();
        let held = run.earliest_queued();
        let mut turn = Turn::until(if self.by_event_time() { ctx.watermark() } else { timer.trigger() });
        while let Some((time, event)) = self.waiting.pop(ctx, &mut turn)? {
            self.push(&mut run, time, event, ctx)?;
        }
        self.settle(run, turn.now, held, ctx);
        Ok(())
    }
}
