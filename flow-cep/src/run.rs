//! All the matching of one key: its partial matches, and the complete ones that wait their turn.

use std::cmp::{Ordering, Reverse};
use std::collections::VecDeque;
use std::sync::Arc;

use flow_core::{Fallible, Span, Timestamp};
use smallvec::SmallVec;

use crate::buffer::{Event, Trail};
use crate::nfa::{Goal, Nfa};
use crate::partial::{Effect, Offer, Partial};
use crate::{AfterMatch, Match, Outcome, PatternError, WhenFull};

/// What a key's partial matches cost goes by their ways. They may have so many for each that the limit allows.
const WAYS_PER_PARTIAL: usize = 4;

pub(crate) struct PartialMatches<T, S> {
    pub(crate) partials: Vec<Partial<T, S>>,
    /// In the order in which they would come out.
    pub(crate) queue: VecDeque<Queued<T>>,
    /// Counts events and deadlines, to order those of one time.
    pub(crate) moment: u64,
}

pub(crate) struct Queued<T> {
    pub(crate) trail: Trail<T>,
    pub(crate) time: Timestamp,
    pub(crate) moment: u64,
}

impl<T> Queued<T> {
    fn order(&self, other: &Self) -> Ordering {
        let rank = |one: &Self| (one.trail.first.number, one.moment, Reverse(one.trail.len));
        let taken = |one: &Self| {
            one.trail.in_order().map(|link| (link.event.number, link.step)).unzip::<_, _, Vec<_>, Vec<_>>()
        };
        rank(self).cmp(&rank(other)).then_with(|| taken(self).cmp(&taken(other)))
    }
}

impl<T, S> Default for PartialMatches<T, S> {
    fn default() -> Self {
        Self { partials: Vec::new(), queue: VecDeque::new(), moment: 0 }
    }
}

impl<T, S: Clone> Clone for PartialMatches<T, S> {
    fn clone(&self) -> Self {
        let queue =
            self.queue.iter().map(|queued| Queued { trail: queued.trail.clone(), ..*queued }).collect();
        Self { partials: self.partials.clone(), queue, moment: self.moment }
    }
}

/// The pattern being run, and where its outcomes go.
pub(crate) struct Matching<'a, T, S> {
    pub(crate) nfa: &'a Nfa<T, S>,
    pub(crate) outcomes: &'a mut Vec<Outcome<T>>,
}

impl<T, S> Matching<'_, T, S> {
    fn report(&mut self, kind: fn(Match<T>) -> Outcome<T>, trail: Trail<T>, time: Timestamp) {
        self.outcomes.push(kind(Match { trail, names: self.nfa.names.clone(), time }));
    }

    fn complete(&mut self, complete: Queued<T>, queue: &mut VecDeque<Queued<T>>) {
        if self.nfa.policy.after_match == AfterMatch::NoSkip {
            self.report(Outcome::Matched, complete.trail, complete.time);
        } else {
            queue.insert(queue.partition_point(|earlier| earlier.order(&complete).is_le()), complete);
        }
    }
}

impl<T, S: Clone + Default> PartialMatches<T, S> {
    pub(crate) fn len(&self) -> usize {
        self.partials.len() + self.queue.len()
    }

    pub(crate) fn next_deadline(&self, nfa: &Nfa<T, S>) -> Timestamp {
        self.partials.iter().map(|partial| partial.deadline(nfa)).min().unwrap_or(Timestamp::MAX)
    }

    /// Whether an event that fits nothing may change it. Any event closes the ways that need the very next one.
    pub(crate) fn minds_any_event(&self) -> bool {
        self.partials.iter().any(|partial| partial.fresh)
    }

    pub(crate) fn earliest_queued(&self) -> Option<Timestamp> {
        self.queue.iter().map(|queued| queued.time).min()
    }

    /// Matches an event, once deadlines up to its time have passed. `None` stands for one that fits nothing.
    /// If a condition fails, nothing has changed.
    pub(crate) fn push(
        &mut self,
        time: Timestamp,
        value: Option<T>,
        matching: &mut Matching<'_, T, S>,
    ) -> Fallible {
        let moment = self.moment + 1;
        let event = value.map(|value| Arc::new(Event { value, time, number: moment }));
        self.push_shared(time, moment, event.as_ref(), matching)
    }

    /// The same for an event that others may hold too. `moment` is its number, and later than any of this run.
    pub(crate) fn push_shared(
        &mut self,
        time: Timestamp,
        moment: u64,
        event: Option<&Arc<Event<T>>>,
        matching: &mut Matching<'_, T, S>,
    ) -> Fallible {
        let (nfa, nothing) = (matching.nfa, S::default());
        let (mut effects, mut grown) = (SmallVec::<[(usize, Effect); 2]>::new(), Vec::new());
        let (mut new_ways, max_ways) = (0, nfa.policy.limit.max(100_000).saturating_mul(WAYS_PER_PARTIAL));
        for (place, before) in self.partials.iter().map(Some).chain([None]).enumerate() {
            let summary = before.map_or(&nothing, |partial| &partial.summary);
            let effect = Offer::new(nfa, before, summary, time, event.map(|event| &event.value)).effect()?;
            for (index, (step, _)) in effect.taken.iter().enumerate() {
                if let Some(event) =
                    event.filter(|_| effect.taken[..index].iter().all(|(other, _)| other != step))
                {
                    let partial = Partial::grown(before, *step, &effect.taken, event, nfa)?;
                    // This is checked as they grow, since one event can multiply them.
                    new_ways += partial.ways.len();
                    if new_ways > max_ways {
                        return Err(nfa.too_many_ways().into());
                    }
                    grown.push(partial);
                }
            }
            effects.extend((!effect.closed.is_empty()).then_some((place, effect)));
        }

        self.moment = moment;
        self.partials.iter_mut().for_each(|partial| partial.fresh = false);
        for (place, effect) in effects {
            let partial = &mut self.partials[place];
            effect.closed.iter().rev().for_each(|&way| drop(partial.ways.remove(way)));
            if effect.completes || partial.take_completion(nfa, false) {
                matching.complete(Queued { trail: partial.trail.clone(), time, moment }, &mut self.queue);
            }
        }
        for mut partial in grown {
            if partial.take_completion(nfa, false) {
                matching.complete(Queued { trail: partial.trail.clone(), time, moment }, &mut self.queue);
            }
            self.partials.push(partial);
        }
        self.release(matching);
        self.keep_within_limit(time, matching)?;
        if new_ways > 0
            && self.partials.iter().map(|partial| partial.ways.len()).sum::<usize>() / 2 > max_ways
        {
            return Err(nfa.too_many_ways().into());
        }
        Ok(())
    }

    /// Lets the deadlines up to and including `time` pass, in order.
    pub(crate) fn advance(&mut self, time: Timestamp, matching: &mut Matching<'_, T, S>) {
        let nfa = matching.nfa;
        while let Some(deadline) =
            Some(self.next_deadline(nfa)).filter(|&deadline| deadline <= time && deadline < Timestamp::MAX)
        {
            self.moment += 1;
            for partial in &mut self.partials {
                let (mut ways, mut completes) = (std::mem::take(&mut partial.ways), false);
                ways.retain(|(way, _)| {
                    let way = partial.way(*way, nfa);
                    let is_over = partial.deadline_of(way, nfa) <= deadline;
                    completes |= is_over && way.goal == Goal::CompleteAtDeadline;
                    !is_over
                });
                partial.ways = ways;
                let time = deadline - Span::TICK;
                if completes || partial.take_completion(nfa, false) {
                    matching.complete(
                        Queued { trail: partial.trail.clone(), time, moment: self.moment },
                        &mut self.queue,
                    );
                } else if partial.ways.is_empty() {
                    matching.report(Outcome::TimedOut, partial.trail.clone(), time);
                }
            }
            self.release(matching);
        }
    }

    /// Ends the input. What only waited for a greedy step completes, at its last event or else at `not_before`.
    pub(crate) fn finish(&mut self, not_before: Timestamp, matching: &mut Matching<'_, T, S>) {
        self.advance(Timestamp::MAX, matching);
        for mut partial in std::mem::take(&mut self.partials) {
            if partial.take_completion(matching.nfa, true) {
                let time = partial.trail.last.event.time.max(not_before);
                matching.complete(
                    Queued { trail: partial.trail, time, moment: self.moment + 1 },
                    &mut self.queue,
                );
            }
        }
        self.release(matching);
    }

    /// Gives up all partial matches. The complete ones that waited behind them come out.
    pub(crate) fn abandon(mut self, matching: &mut Matching<'_, T, S>) {
        self.partials.clear();
        self.release(matching);
    }

    /// Forgets partial matches with no way left, and emits the queued matches that nothing can overtake.
    fn release(&mut self, matching: &mut Matching<'_, T, S>) {
        self.partials.retain(|partial| !partial.ways.is_empty());
        while let Some(head) = self.queue.pop_front_if(|head| {
            self.partials.iter().all(|partial| partial.trail.first.number >= head.trail.first.number)
        }) {
            let numbers_of = |step: &str| {
                let step = matching.nfa.names.find(step);
                head.trail
                    .backwards()
                    .filter(move |link| Some(link.step) == step)
                    .map(|link| link.event.number)
            };
            let first_kept = match &matching.nfa.policy.after_match {
                AfterMatch::NoSkip => 0,
                AfterMatch::SkipToNext => head.trail.first.number + 1,
                AfterMatch::SkipPastLastEvent => head.trail.last.event.number + 1,
                AfterMatch::SkipToFirst(step) => numbers_of(step).last().unwrap_or(0),
                AfterMatch::SkipToLast(step) => numbers_of(step).next().unwrap_or(0),
            };
            self.partials.retain(|partial| partial.trail.first.number >= first_kept);
            self.queue.drain(..self.queue.partition_point(|queued| queued.trail.first.number < first_kept));
            matching.report(Outcome::Matched, head.trail, head.time);
        }
    }

    fn keep_within_limit(
        &mut self,
        time: Timestamp,
        matching: &mut Matching<'_, T, S>,
    ) -> Result<(), PatternError> {
        let policy = &matching.nfa.policy;
        // Matches queue only behind a partial one, so dropping those empties the queue too.
        while self.len() > policy.limit {
            if policy.when_full == WhenFull::Fail {
                return Err(PatternError::TooManyPartialMatches {
                    pattern: matching.nfa.outline.clone(),
                    limit: policy.limit,
                });
            }
            let excess = self.partials.len().saturating_sub(policy.limit).max(1);
            self.partials.sort_by_key(|partial| partial.trail.first.number);
            self.partials
                .drain(..excess)
                .for_each(|oldest| matching.report(Outcome::Dropped, oldest.trail, time));
            self.release(matching);
        }
        Ok(())
    }
}
