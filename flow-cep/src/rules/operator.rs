//! Rules as a keyed computation.

use std::marker::PhantomData;
use std::sync::Arc;

use flow_core::{
    BadRow, BoxError, BroadcastChange, Computation, Context, DROPPED, Data, Fallible, KeyContext, KeyType,
    LATE, Output, Record, RuleStatus, Setup, Span, TimeDomain, Timer, Timestamp, Upgrade, ValueState,
};
use serde::Serialize;

use super::groups::{Group, Groups, Stored};
use super::numbers::Numbers;
use super::shelf::{Shelf, blame};
use super::switched_off::Overrun;
use super::{Rule, RuleMatch};
use crate::buffer::Event;
use crate::run::{Matching, PartialMatches};
use crate::waiting::{Turn, Waiting};
use crate::{Outcome, Pattern, PatternError};

/// A complete match that waits behind a partial one holds the watermark back. Nothing wakes its key when its rule is
/// removed, so the key looks this often, in event time.
const LOOK_EVERY: Span = Span::minutes(1);

/// Matches, in each key's events, the rules that its broadcast state [`STATE`](Self::STATE) has by their ids. They are sent
/// as values of type `R`. Its side outputs are those of [`PatternOperator`](crate::PatternOperator).
///
/// Whatever goes wrong with one rule goes to the step's errors, and never fails the job.
pub struct RulesOperator<K, T, R, O, S = ()> {
    shelf: Shelf<R, T, O, S>,
    waiting: Waiting<T>,
    groups: ValueState<Groups<T, S>>,
    timeouts: Output<RuleMatch<O>>,
    dropped: Output<RuleMatch<O>>,
    late: Output<T>,
    outcomes: Vec<Outcome<T>>,
    key: PhantomData<fn(K)>,
}

impl<K, T, R, O, S> std::fmt::Debug for RulesOperator<K, T, R, O, S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RulesOperator").finish_non_exhaustive()
    }
}

impl<K: KeyType, T: Data + Sync, R: Data, O: Record + Serialize, S: Data + Default>
    RulesOperator<K, T, R, O, S>
{
    /// The name of its broadcast state, which has the type `BroadcastState<String, R>`.
    pub const STATE: &str = "rules";

    /// `compile` makes a rule of what was sent, or says why it is refused. It must give the same on every worker.
    pub fn new(
        setup: &mut Setup<Self>,
        compile: impl Fn(&R) -> Fallible<Rule<T, O, S>> + Send + 'static,
    ) -> Fallible<Self> {
        setup.prefer_time_order();
        Self::declare(setup, compile)
    }

    /// The same with the order of [`PatternOperator::ordered_by_nanos`](crate::PatternOperator::ordered_by_nanos).
    pub fn ordered_by_nanos(
        setup: &mut Setup<Self>,
        compile: impl Fn(&R) -> Fallible<Rule<T, O, S>> + Send + 'static,
        nanos_of: impl Fn(&T) -> u32 + Send + 'static,
    ) -> Fallible<Self> {
        let mut operator = Self::declare(setup, compile)?;
        operator.waiting.nanos_of = Some(Box::new(nanos_of));
        Ok(operator)
    }

    /// Adds to `upgrade` that the stored events are converted.
    pub fn upgrade_records(
        upgrade: Upgrade,
        convert: impl Fn(T) -> T + Clone + Send + Sync + 'static,
    ) -> Upgrade {
        Waiting::upgrade(upgrade, convert.clone())
            .value("groups", move |stored: Stored<T, S>| stored.map_events(&convert))
    }

    fn declare(
        setup: &mut Setup<Self>,
        compile: impl Fn(&R) -> Fallible<Rule<T, O, S>> + Send + 'static,
    ) -> Fallible<Self> {
        setup.require_event_time();
        setup.drain_completely();
        setup.tolerate_bad_rows();
        Ok(Self {
            shelf: Shelf::declare(setup, Self::STATE, Box::new(compile))?,
            waiting: Waiting::declare(setup, TimeDomain::EventTime)?,
            groups: setup.value("groups")?,
            timeouts: setup.output("timeouts")?,
            dropped: setup.output(DROPPED)?,
            late: setup.output(LATE)?,
            outcomes: Vec::new(),
            key: PhantomData,
        })
    }

    /// Most events matter to no rule, and this finds that out without touching the key's state.
    #[inline]
    fn may_matter(&mut self, groups: Option<&Groups<T, S>>, time: Timestamp, event: &T) -> bool {
        self.shelf.book.tests.next_event();
        let epoch = self.shelf.book.turn_to(time);
        let (book, tests) = (&self.shelf.book, &self.shelf.book.tests);
        let matters_to = |group: &Group<T, S>| {
            book.family(group.shape).is_none_or(|family| family.may_change(&group.run, event, tests))
                || !group.rules.without(&book.epoch(epoch).unended).is_empty()
        };
        book.epoch(epoch).in_force.iter().any(|(family, _)| book.families[*family].may_start(event, tests))
            || groups.is_some_and(|groups| groups.all.iter().any(matters_to))
    }

    /// Matches an event that [may matter](Self::may_matter).
    fn push(
        &mut self,
        groups: &mut Groups<T, S>,
        time: Timestamp,
        value: T,
        ctx: &mut Context<Self>,
    ) -> Fallible {
        self.advance(groups, time, ctx)?;
        groups.moment += 1;
        let event = Arc::new(Event { value, time, number: groups.moment });
        let epoch = self.shelf.book.turn_to(time);
        let (book, running) = (&self.shelf.book, Numbers::union(groups.all.iter().map(|group| &group.rules)));
        for (family, in_force) in &book.epoch(epoch).in_force {
            let (family, rules) = (&book.families[*family], in_force.without(&running));
            if !rules.is_empty() && family.may_start(&event.value, &book.tests) {
                groups.all.push(Group { shape: family.shape, rules, run: PartialMatches::default() });
            }
        }
        for place in 0..groups.all.len() {
            let (book, Group { shape, rules, run }) = (&self.shelf.book, &groups.all[place]);
            let Some(family) = book.family(*shape) else { continue };
            if !family.may_start(&event.value, &book.tests)
                && !family.may_change(run, &event.value, &book.tests)
            {
                continue;
            }
            let mut parts = book.divide(family, rules, run, (time, &event.value)).unwrap_or_default();
            if let Some(last) = parts.pop() {
                groups.all[place].rules = last;
            }
            for rules in parts {
                let mut part = Group { rules, run: groups.all[place].run.clone(), ..groups.all[place] };
                self.offer(&mut part, &event, ctx)?;
                groups.all.push(part);
            }
            self.offer(&mut groups.all[place], &event, ctx)?;
        }
        groups.all.retain(|group| group.run.len() > 0);
        Ok(())
    }

    /// All rules of `group` say the same of `event`, so the first stands for them.
    fn offer(&mut self, group: &mut Group<T, S>, event: &Arc<Event<T>>, ctx: &mut Context<Self>) -> Fallible {
        let Some(first) = group.rules.iter().find_map(|number| self.shelf.book.versions.get(&number)) else {
            return Ok(());
        };
        let matching = &mut Matching { nfa: &first.rule.pattern.0, outcomes: &mut self.outcomes };
        let failure = group.run.push_shared(event.time, event.number, Some(event), matching).err();
        if failure.as_ref().is_some_and(is_overrun) {
            std::mem::take(&mut group.run).abandon(matching);
        }
        self.emit(&group.rules, ctx)?;
        failure.map_or(Ok(()), |error| self.report(&group.rules, &error, event, ctx))
    }

    #[cold]
    fn report(
        &mut self,
        rules: &Numbers,
        error: &BoxError,
        event: &Event<T>,
        ctx: &mut Context<Self>,
    ) -> Fallible {
        for number in rules.iter() {
            let id = self.shelf.book.versions[&number].id.clone();
            if !is_overrun(error) {
                self.shelf.count_failure(number);
                ctx.reject(blame(&id, &**error, &event.value))?;
                continue;
            }
            let cause = format!("it is switched off from {} on, until it is replaced: {error}", event.time);
            // The key is private, so only the errors have it, in the row that did it.
            ctx.reject(BadRow::of_record(format!("rule `{id}`"), &cause, &event.value))?;
            self.shelf.switch_off(Overrun { id, number, at: event.time, cause }, ctx);
        }
        Ok(())
    }

    /// Lets the deadlines up to `time` pass, each for the rules that last until then, and takes out those that have ended.
    fn advance(&mut self, groups: &mut Groups<T, S>, time: Timestamp, ctx: &mut Context<Self>) -> Fallible {
        let timeouts_are_read = self.timeouts.is_read(ctx);
        for place in 0..groups.all.len() {
            let Group { shape, rules, run } = &groups.all[place];
            let family = self.shelf.book.family(*shape);
            let parts =
                family.and_then(|family| family.time_limits.divide(rules, run, time, timeouts_are_read));
            if let Some((first, others)) = parts.as_deref().and_then(<[_]>::split_first) {
                groups.all[place].rules = first.clone();
                for rules in others.iter().cloned() {
                    groups.all.push(Group { rules, run: groups.all[place].run.clone(), ..groups.all[place] });
                }
            }
        }
        for group in &mut groups.all {
            let Some(pattern) = self.deciding_pattern(group, ctx).cloned() else {
                group.rules = Numbers::default();
                continue;
            };
            loop {
                let deadline =
                    Some(group.run.next_deadline(&pattern.0)).filter(|&at| at <= time && at < Timestamp::MAX);
                let epoch = self.shelf.book.turn_to(deadline.map_or(time, |deadline| deadline - Span::TICK));
                let ended = group.rules.without(&self.shelf.book.epoch(epoch).unended);
                if !ended.is_empty() {
                    group
                        .run
                        .clone()
                        .abandon(&mut Matching { nfa: &pattern.0, outcomes: &mut self.outcomes });
                    self.emit(&ended, ctx)?;
                    group.rules = group.rules.without(&ended);
                }
                let matching = &mut Matching { nfa: &pattern.0, outcomes: &mut self.outcomes };
                match deadline {
                    _ if group.rules.is_empty() => break,
                    Some(deadline) => group.run.advance(deadline, matching),
                    None if time == Timestamp::MAX && group.run.len() > 0 => {
                        group.run.finish(ctx.last_watermark(), matching)
                    }
                    None => break,
                }
                self.emit(&group.rules, ctx)?;
            }
            groups.moment = groups.moment.max(group.run.moment);
        }
        groups.all.retain(|group| !group.rules.is_empty() && group.run.len() > 0);
        Ok(())
    }

    #[inline]
    fn deciding_pattern(&self, group: &Group<T, S>, ctx: &KeyContext) -> Option<&Pattern<T, S>> {
        let family = self.shelf.book.family(group.shape)?;
        Some(family.time_limits.deciding(&group.rules, &group.run, self.timeouts.is_read(ctx)))
    }

    /// Emits the outcomes that have collected, for each of `rules`.
    fn emit(&mut self, rules: &Numbers, ctx: &mut Context<Self>) -> Fallible {
        for outcome in self.outcomes.drain(..) {
            let (found, side) = match &outcome {
                Outcome::Matched(found) => (found, None),
                Outcome::TimedOut(_) if !self.timeouts.is_read(ctx) => continue,
                Outcome::TimedOut(partial) => (partial, Some(&self.timeouts)),
                Outcome::Dropped(partial) => (partial, Some(&self.dropped)),
            };
            for number in rules.iter() {
                let Some(version) = self.shelf.book.versions.get(&number) else { continue };
                let selected =
                    (version.rule.select)(found).map(|value| RuleMatch { rule: version.id.clone(), value });
                match (selected, side) {
                    (Err(error), _) => {
                        ctx.reject(blame(&version.id, &*error, found))?;
                        self.shelf.count_failure(number);
                    }
                    (Ok(selected), Some(side)) => side.emit_at(ctx, found.time(), selected),
                    (Ok(selected), None) => {
                        self.shelf.count_match(&selected.rule);
                        ctx.emit_at(found.time(), selected);
                    }
                }
            }
        }
        Ok(())
    }

    /// Puts the key's state back, with the timers that it needs at `now`.
    fn settle(
        &mut self,
        groups: Groups<T, S>,
        now: Timestamp,
        held: Option<Timestamp>,
        ctx: &mut KeyContext,
    ) {
        let queued = groups.earliest_queued();
        self.waiting.move_hold(ctx, held, queued);
        let deadline =
            |group: &Group<T, S>| Some(group.run.next_deadline(&self.deciding_pattern(group, ctx)?.0));
        let deadlines = groups.all.iter().filter_map(deadline).chain(queued.map(|_| now + LOOK_EVERY));
        let earliest = deadlines.min();
        self.waiting.wake_by(ctx, earliest);
        if !groups.all.is_empty() {
            self.groups.set(ctx, groups);
        }
    }
}

fn is_overrun(error: &BoxError) -> bool {
    matches!(
        error.downcast_ref(),
        Some(PatternError::TooManyPartialMatches { .. } | PatternError::TooManyWays { .. })
    )
}

impl<K: KeyType, T: Data + Sync, R: Data, O: Record + Serialize, S: Data + Default> Computation
    for RulesOperator<K, T, R, O, S>
{
    type Key = K;
    type Input = T;
    type Output = RuleMatch<O>;

    #[inline]
    fn on_message(&mut self, event: T, ctx: &mut Context<Self>) -> Fallible {
        if ctx.is_late() {
            self.late.emit(ctx, event);
            return Ok(());
        }
        if !self.waiting.is_in_turn(ctx) {
            // A rule that wants it may still come before its turn does.
            return Ok(self.waiting.push(ctx, event, true)?);
        }
        self.shelf.refresh(ctx);
        let time = ctx.time();
        if self.may_matter(self.groups.get(ctx), time, &event) {
            let mut groups = self.groups.take(ctx).unwrap_or_default();
            let held = groups.earliest_queued();
            self.push(&mut groups, time, event, ctx)?;
            self.settle(groups, time, held, ctx);
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        if timer.stream() != self.waiting.wake_ups {
            return Ok(());
        }
        let mut groups = self.groups.take(ctx).unwrap_or_default();
        let (held, mut turn) = (groups.earliest_queued(), Turn::until(ctx.watermark()));
        while let Some((time, event)) = self.waiting.pop(ctx, &mut turn)? {
            self.shelf.refresh(ctx);
            if let Some(event) = event.filter(|event| self.may_matter(Some(&groups), time, event)) {
                self.push(&mut groups, time, event, ctx)?;
            }
        }
        self.shelf.refresh(ctx);
        self.advance(&mut groups, turn.now, ctx)?;
        self.settle(groups, turn.now, held, ctx);
        Ok(())
    }

    fn open(&mut self, ctx: &mut Context<Self>) -> Fallible {
        self.shelf.open(ctx)
    }

    fn on_broadcast(&mut self, change: BroadcastChange<'_>, ctx: &mut Context<Self>) -> Fallible {
        self.shelf.admit(change, ctx)
    }

    fn rules(&mut self, ctx: &KeyContext) -> Option<Vec<RuleStatus>> {
        Some(self.shelf.status(ctx))
    }
}
