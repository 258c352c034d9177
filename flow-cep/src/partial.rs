//! One partial match: how it grows, and what an event does to its ways.

use std::sync::Arc;

use flow_core::{Fallible, Timestamp};
use smallvec::SmallVec;

use crate::buffer::{Event, Latest, Trail};
use crate::nfa::{Goal, Nfa, ROOT, Rounds, Way};
use crate::{Condition, Follow, SoFar};

/// Groups may allow one assignment of events to steps in several counts of rounds. All of them are ways of one
/// partial match, so that it is found once.
pub(crate) type OpenWays = SmallVec<[(usize, Rounds); 2]>;

/// Nested repetitions multiply the ways of one partial match.
const MAX_WAYS: usize = 2048;

pub(crate) struct Partial<T, S> {
    pub(crate) trail: Trail<T>,
    pub(crate) latest: SmallVec<[Latest<T>; 2]>,
    pub(crate) summary: S,
    /// Indexes into the ways of its last step, in order, each with the rounds that it leads to.
    pub(crate) ways: OpenWays,
    pub(crate) vetoes: SmallVec<[usize; 2]>,
    /// Whether no event has come since the last that it took.
    pub(crate) fresh: bool,
}

impl<T, S: Clone> Clone for Partial<T, S> {
    fn clone(&self) -> Self {
        let Self { trail, latest, summary, ways, vetoes, fresh } = self;
        Self {
            trail: trail.clone(),
            latest: latest.clone(),
            summary: summary.clone(),
            ways: ways.clone(),
            vetoes: vetoes.clone(),
            fresh: *fresh,
        }
    }
}

/// What an event would do to a partial match. Nothing is changed until all conditions have been tested.
#[derive(Default)]
pub(crate) struct Effect {
    /// Places among its open ways, in order.
    pub(crate) closed: SmallVec<[usize; 4]>,
    /// The steps that take the event, each with the rounds that it is then in.
    pub(crate) taken: OpenWays,
    pub(crate) completes: bool,
}

impl<T, S> Partial<T, S> {
    pub(crate) fn way<'a>(&self, index: usize, nfa: &'a Nfa<T, S>) -> &'a Way {
        &nfa.elements[self.trail.last.step].ways[index]
    }

    pub(crate) fn deadline_of(&self, way: &Way, nfa: &Nfa<T, S>) -> Timestamp {
        if matches!(way.goal, Goal::CompleteWhenSated(_)) {
            return Timestamp::MAX;
        }
        let of_pattern = nfa.policy.within.map_or(Timestamp::MAX, |within| self.trail.first.time + within);
        way.within.map_or(of_pattern, |within| of_pattern.min(self.trail.last.event.time + within))
    }

    pub(crate) fn deadline(&self, nfa: &Nfa<T, S>) -> Timestamp {
        self.ways
            .iter()
            .map(|(way, _)| self.deadline_of(self.way(*way, nfa), nfa))
            .min()
            .unwrap_or(Timestamp::MAX)
    }

    /// The steps and groups whose conditions may be asked about the next event. Some come more than once.
    pub(crate) fn watched<'a>(&'a self, nfa: &'a Nfa<T, S>) -> impl Iterator<Item = usize> {
        let ahead = self.ways.iter().map(|(way, _)| self.way(*way, nfa)).flat_map(Way::steps);
        ahead.chain(self.vetoes.iter().copied()).flat_map(|step| &nfa.elements[step].path).copied()
    }

    /// Takes the way to completion if nothing is left to wait for. It is always the last.
    pub(crate) fn take_completion(&mut self, nfa: &Nfa<T, S>, at_end: bool) -> bool {
        let goal_of = |(way, _): &(usize, Rounds)| self.way(*way, nfa).goal;
        let is_due = match self.ways.last().map(goal_of) {
            Some(Goal::Complete) => true,
            Some(Goal::CompleteWhenSated(last)) => {
                at_end
                    || !self
                        .ways
                        .iter()
                        .any(|way| matches!(goal_of(way), Goal::Take(step, _) if step == last))
            }
            _ => false,
        };
        is_due && self.ways.pop().is_some()
    }
}

impl<T, S: Clone + Default> Partial<T, S> {
    /// The partial match that comes of `step` taking `event` after `before`.
    pub(crate) fn grown(
        before: Option<&Self>,
        step: usize,
        taken: &OpenWays,
        event: &Arc<Event<T>>,
        nfa: &Nfa<T, S>,
    ) -> Fallible<Self> {
        let mut summary = before.map(|partial| partial.summary.clone()).unwrap_or_default();
        if let Some((fold, name)) = nfa.policy.fold.as_ref().zip(nfa.names.0[step].as_ref()) {
            fold(&mut summary, name, &event.value, event.time)?;
        }
        let mut latest = before.map(|partial| partial.latest.clone()).unwrap_or_default();
        match latest.iter_mut().find(|latest| latest.step == step) {
            Some(own) => (own.count, own.event) = (own.count + 1, event.clone()),
            None => latest.push(Latest { step, count: 1, event: event.clone() }),
        }
        let (mut ways, mut vetoes) = (OpenWays::new(), SmallVec::from_slice(&nfa.elements[step].vetoes));
        let own: SmallVec<[_; 2]> = taken.iter().filter(|(taker, _)| *taker == step).collect();
        for (index, way) in nfa.elements[step].ways.iter().enumerate() {
            let first = ways.len();
            if first > MAX_WAYS {
                return Err(nfa.too_many_ways().into());
            }
            for (_, rounds) in &own {
                let Some(open) = nfa.rounds_after(step, way, rounds).map(|after| (index, after)) else {
                    continue;
                };
                if !ways[first..].contains(&open) {
                    ways.push(open);
                    vetoes.extend(
                        way.negations
                            .iter()
                            .copied()
                            .filter(|&negation| nfa.elements[negation].follow == Follow::NotFollowedBy),
                    );
                }
            }
        }
        vetoes.sort_unstable();
        vetoes.dedup();
        Ok(Self {
            trail: Trail::extend(before.map(|partial| &partial.trail), step, event),
            latest,
            summary,
            ways,
            vetoes,
            fresh: true,
        })
    }
}

/// An event on offer to one partial match, or else to the start of the pattern.
pub(crate) struct Offer<'a, T, S> {
    nfa: &'a Nfa<T, S>,
    partial: Option<&'a Partial<T, S>>,
    /// None for one that is known to fit nothing.
    event: Option<&'a T>,
    so_far: SoFar<'a, T, S>,
}

impl<'a, T, S> Offer<'a, T, S> {
    pub(crate) fn new(
        nfa: &'a Nfa<T, S>,
        partial: Option<&'a Partial<T, S>>,
        summary: &'a S,
        time: Timestamp,
        event: Option<&'a T>,
    ) -> Self {
        let (trail, latest) = partial.map(|partial| (&partial.trail, &partial.latest[..])).unzip();
        let so_far = SoFar::new(&nfa.names, trail, latest.unwrap_or_default(), summary, time);
        Self { nfa, partial, event, so_far }
    }

    /// What a condition says of the event; none if it fails.
    pub(crate) fn verdict(&self, condition: &Condition<T, S>) -> Option<bool> {
        self.event.map_or(Some(false), |event| condition.holds(event, &self.so_far).ok())
    }

    pub(crate) fn effect(&self) -> Fallible<Effect> {
        let mut effect = Effect::default();
        let Some(partial) = self.partial else {
            for way in &self.nfa.elements[ROOT].ways {
                if let Goal::Take(step, _) = way.goal
                    && !self.yields(way, &effect)
                    && self.fits(step)?
                {
                    effect.taken.extend(self.nfa.rounds_after(ROOT, way, &[1]).map(|rounds| (step, rounds)));
                }
            }
            return Ok(effect);
        };
        for &negation in &partial.vetoes {
            if self.vetoes(partial, negation)? {
                return Ok(Effect { closed: (0..partial.ways.len()).collect(), ..effect });
            }
        }
        for (place, (way, rounds)) in partial.ways.iter().enumerate() {
            if !self.follow(partial, partial.way(*way, self.nfa), rounds, &mut effect)? {
                effect.closed.push(place);
            }
        }
        Ok(effect)
    }

    /// Shows the event to one way, and says whether that stays open.
    fn follow(
        &self,
        partial: &Partial<T, S>,
        way: &Way,
        rounds: &Rounds,
        effect: &mut Effect,
    ) -> Fallible<bool> {
        if self.yields(way, effect) {
            return Ok(false);
        }
        for &negation in way
            .negations
            .iter()
            .filter(|&&negation| partial.fresh && self.nfa.elements[negation].follow == Follow::NotNext)
        {
            if self.vetoes(partial, negation)? {
                return Ok(false);
            }
        }
        let Goal::Take(step, follow) = way.goal else {
            effect.completes |= way.goal == Goal::CompleteOnNextEvent;
            return Ok(way.goal != Goal::CompleteOnNextEvent);
        };
        let (begun, entered) = self.nfa.elements[step].path.split_at(way.stays_in + 1);
        if self.ends_any(begun)? {
            return Ok(false);
        }
        let takes = !self.ends_any(entered)? && self.meets_conditions(step)?;
        effect.taken.extend(takes.then(|| (step, rounds.clone())));
        Ok(follow == Follow::FollowedByAny || (follow == Follow::FollowedBy && !takes))
    }

    fn yields(&self, way: &Way, effect: &Effect) -> bool {
        !way.yields_to.is_empty() && effect.taken.iter().any(|(step, _)| way.yields_to.contains(step))
    }

    fn vetoes(&self, partial: &Partial<T, S>, negation: usize) -> Fallible<bool> {
        let in_time = |within| self.so_far.time() < partial.trail.last.event.time + within;
        Ok(self.nfa.elements[negation].within.is_none_or(in_time) && self.fits(negation)?)
    }

    fn fits(&self, step: usize) -> Fallible<bool> {
        Ok(!self.ends_any(&self.nfa.elements[step].path)? && self.meets_conditions(step)?)
    }

    fn meets_conditions(&self, step: usize) -> Fallible<bool> {
        let Some(event) = self.event else { return Ok(false) };
        self.nfa.elements[step]
            .conditions
            .iter()
            .try_fold(true, |all, condition| Ok(all && condition.holds(event, &self.so_far)?))
    }

    fn ends_any(&self, elements: &[usize]) -> Fallible<bool> {
        let Some(event) = self.event else { return Ok(false) };
        let mut conditions = elements.iter().flat_map(|&element| &self.nfa.elements[element].until);
        conditions.try_fold(false, |any, condition| Ok(any || condition.holds(event, &self.so_far)?))
    }
}
