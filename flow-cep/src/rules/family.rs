//! What rules with the same steps have in common, and where they differ.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::Rule;
use super::time_limits::TimeLimits;
use crate::nfa::{Element, Nfa, ROOT, Way};
use crate::run::PartialMatches;
use crate::{Condition, Pattern};

/// What all rules of a family have, as a hash. It is stored with their partial matches, which are no use to another.
pub(super) fn shape_of<T, O, S>(rule: &Rule<T, O, S>, number: u64) -> u64 {
    let Nfa { outline, steps_end, policy, names, .. } = &*rule.pattern.0;
    let summary = match (&policy.fold, &rule.summary_label) {
        (None, _) => String::new(),
        (Some(_), Some(label)) => format!("as {label}"),
        (Some(_), None) => format!("of version {number}"),
    };
    // A step's name may look like a part of the outline.
    let names: Vec<_> = names.0.iter().map(|name| name.as_deref().unwrap_or_default()).collect();
    let parts = [&outline[..*steps_end], &names.join("\0"), &policy.to_string(), &summary];
    xxhash_rust::xxh3::xxh3_64(parts.join("\0").as_bytes())
}

/// The number of the last event that a condition was asked about, and whether it was false of that.
type LastAnswer = Cell<(u64, bool)>;

/// The conditions that look at the event alone, each once, and what they have said of the current event.
pub(super) struct Tests<T, S> {
    all: Vec<(Condition<T, S>, LastAnswer)>,
    by_label: BTreeMap<Arc<str>, usize>,
    event: u64,
}

impl<T, S> Tests<T, S> {
    pub(super) fn new() -> Self {
        Self { all: Vec::new(), by_label: BTreeMap::new(), event: 1 }
    }

    #[inline]
    pub(super) fn next_event(&mut self) {
        self.event += 1;
    }

    /// None for one that looks back.
    fn add(&mut self, condition: &Condition<T, S>) -> Option<usize> {
        let next = Some(self.all.len()).filter(|_| !condition.looks_back())?;
        let index = condition.label.clone().map_or(next, |label| *self.by_label.entry(label).or_insert(next));
        if index == next {
            self.all.push((condition.clone(), Cell::default()));
        }
        Some(index)
    }

    /// Those of which one must hold for an event to fit `element` or to end it. None if any event may.
    fn deciding(&mut self, element: &Element<T, S>) -> Option<Vec<usize>> {
        let mut tests = element.until.iter().map(|until| self.add(until)).collect::<Option<Vec<_>>>()?;
        if !element.is_group() {
            tests.push(element.conditions.iter().find_map(|condition| self.add(condition))?);
        }
        Some(tests)
    }

    #[inline]
    fn rules_out(&self, test: usize, event: &T) -> bool {
        let (condition, last) = &self.all[test];
        if last.get().0 != self.event {
            last.set((self.event, condition.rules_out(event)));
        }
        last.get().1
    }
}

pub(super) struct Family<T, S> {
    pub(super) shape: u64,
    /// That of any of its rules, for its steps.
    pub(super) pattern: Pattern<T, S>,
    pub(super) time_limits: TimeLimits<T, S>,
    /// For each element: the tests that decide, for any of its rules, whether an event matters to it.
    deciding: Vec<Option<Vec<usize>>>,
    /// For each element: whether its rules may say different things of an event.
    pub(super) differs: Vec<bool>,
    /// The elements that are asked whether an event starts a match.
    pub(super) starts: Vec<usize>,
    /// Whether its rules allow different numbers of partial matches.
    pub(super) limits_differ: bool,
}

fn is_same<T, S>(a: &[Condition<T, S>], b: &[Condition<T, S>]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.label.is_some() && a.label == b.label)
}

impl<T, S: Clone + Default> Family<T, S> {
    /// There is at least one of `patterns`, and each has its number.
    pub(super) fn new(
        shape: u64,
        numbers: &[u64],
        patterns: &[&Pattern<T, S>],
        tests: &mut Tests<T, S>,
    ) -> Self {
        let first = &*patterns[0].0;
        let of_all = |index: usize| patterns.iter().map(move |pattern| &pattern.0.elements[index]);
        let deciding = |index| {
            let mut all =
                of_all(index).map(|element| tests.deciding(element)).collect::<Option<Vec<_>>>()?.concat();
            all.sort_unstable();
            all.dedup();
            Some(all)
        };
        let differs = |(index, own): (usize, &Element<T, S>)| {
            !of_all(index)
                .all(|other| is_same(&own.conditions, &other.conditions) && is_same(&own.until, &other.until))
        };
        let first_steps = first.elements[ROOT].ways.iter().flat_map(Way::steps);
        let mut starts: Vec<_> = first_steps.flat_map(|step| &first.elements[step].path).copied().collect();
        starts.sort_unstable();
        starts.dedup();
        Self {
            shape,
            pattern: patterns[0].clone(),
            time_limits: TimeLimits::new(numbers, patterns),
            deciding: (0..first.elements.len()).map(deciding).collect(),
            differs: first.elements.iter().enumerate().map(differs).collect(),
            starts,
            limits_differ: patterns.iter().any(|pattern| pattern.0.policy.limit != first.policy.limit),
        }
    }

    /// Whether `event` may start a match of any of its rules.
    #[inline]
    pub(super) fn may_start(&self, event: &T, tests: &Tests<T, S>) -> bool {
        self.starts.iter().any(|&element| self.may_matter(element, event, tests))
    }

    /// Whether `event` may do anything to the partial matches of `run`.
    #[inline]
    pub(super) fn may_change(&self, run: &PartialMatches<T, S>, event: &T, tests: &Tests<T, S>) -> bool {
        let nfa = &*self.pattern.0;
        let mut watched = run.partials.iter().flat_map(|partial| partial.watched(nfa));
        (nfa.minds_neighbours && run.minds_any_event())
            || watched.any(|element| self.may_matter(element, event, tests))
    }

    #[inline]
    fn may_matter(&self, element: usize, event: &T, tests: &Tests<T, S>) -> bool {
        self.deciding[element]
            .as_ref()
            .is_none_or(|all| all.iter().any(|&test| !tests.rules_out(test, event)))
    }
}
