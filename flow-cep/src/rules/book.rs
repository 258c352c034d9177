//! All versions of the rules that one worker knows, ready to run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use flow_core::Timestamp;

use super::Rule;
use super::family::{Family, Tests, shape_of};
use super::numbers::Numbers;
use crate::partial::{Offer, Partial};
use crate::run::PartialMatches;

/// Keys are near each other in event time, so only a few are in use at once.
const KEPT_EPOCHS: usize = 16;

pub(super) struct Version<T, O, S> {
    pub(super) id: String,
    pub(super) times: Range<Timestamp>,
    pub(super) rule: Arc<Rule<T, O, S>>,
}

impl<T, O, S> Version<T, O, S> {
    fn has_ended_by(&self, time: Timestamp) -> bool {
        self.times.end <= time && self.times.end != Timestamp::MAX
    }
}

/// A stretch of event time in which no rule changes.
pub(super) struct Epoch {
    /// The rules that are in force, by the places of their families.
    pub(super) in_force: Vec<(usize, Numbers)>,
    /// Those, and the ones that have yet to begin.
    pub(super) unended: Numbers,
}

pub(super) struct Book<T, O, S> {
    /// By number.
    pub(super) versions: BTreeMap<u64, Version<T, O, S>>,
    /// In the order of their shapes.
    pub(super) families: Vec<Family<T, S>>,
    /// The numbers of each one's versions.
    members: Vec<Vec<u64>>,
    pub(super) tests: Tests<T, S>,
    /// When any rule begins or ends, in order.
    changes: Vec<Timestamp>,
    /// Each with the number of changes before it.
    epochs: Vec<(usize, Arc<Epoch>)>,
}

impl<T, O, S: Clone + Default> Book<T, O, S> {
    pub(super) fn new(versions: BTreeMap<u64, Version<T, O, S>>) -> Self {
        let mut by_shape = BTreeMap::<u64, Vec<u64>>::new();
        for (&number, version) in &versions {
            by_shape.entry(shape_of(&version.rule, number)).or_default().push(number);
        }
        let mut tests = Tests::new();
        let family = |(&shape, numbers): (&u64, &Vec<u64>)| {
            let patterns: Vec<_> = numbers.iter().map(|number| &versions[number].rule.pattern).collect();
            Family::new(shape, numbers, &patterns, &mut tests)
        };
        let families = by_shape.iter().map(family).collect();
        let mut changes: Vec<_> =
            versions.values().flat_map(|one| [one.times.start, one.times.end]).collect();
        changes.sort_unstable();
        changes.dedup();
        Self {
            versions,
            families,
            members: by_shape.into_values().collect(),
            tests,
            changes,
            epochs: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn family(&self, shape: u64) -> Option<&Family<T, S>> {
        self.families
            .binary_search_by_key(&shape, |family| family.shape)
            .ok()
            .map(|place| &self.families[place])
    }

    /// Makes the epoch of `time` ready, and gives its place for [`Self::epoch`].
    #[inline]
    pub(super) fn turn_to(&mut self, time: Timestamp) -> usize {
        let before = self.changes.partition_point(|&change| change <= time);
        self.epochs
            .iter()
            .rposition(|(known, _)| *known == before)
            .unwrap_or_else(|| self.add_epoch(before, time))
    }

    #[inline]
    pub(super) fn epoch(&self, place: usize) -> &Arc<Epoch> {
        &self.epochs[place].1
    }

    #[cold]
    fn add_epoch(&mut self, before: usize, time: Timestamp) -> usize {
        let in_force = self.members.iter().map(|members| {
            let mut numbers = Numbers::default();
            for &number in members {
                let version = &self.versions[&number];
                if version.times.start <= time && !version.has_ended_by(time) {
                    numbers.push(number);
                }
            }
            numbers
        });
        let in_force = in_force.enumerate().filter(|(_, numbers)| !numbers.is_empty()).collect();
        let mut unended = Numbers::default();
        self.versions
            .iter()
            .filter(|(_, one)| !one.has_ended_by(time))
            .for_each(|(&number, _)| unended.push(number));
        if self.epochs.len() == KEPT_EPOCHS {
            self.epochs.remove(0);
        }
        self.epochs.push((before, Arc::new(Epoch { in_force, unended })));
        self.epochs.len() - 1
    }

    /// Divides `rules`, which share `run`, into those that say the same of `event`. It gives none if all do.
    pub(super) fn divide(
        &self,
        family: &Family<T, S>,
        rules: &Numbers,
        run: &PartialMatches<T, S>,
        (time, event): (Timestamp, &T),
    ) -> Option<Vec<Numbers>> {
        rules.iter().nth(1)?;
        let (nfa, nothing) = (&*family.pattern.0, S::default());
        let differing = |before: Option<&Partial<T, S>>| {
            let elements =
                before.map_or_else(|| family.starts.clone(), |partial| partial.watched(nfa).collect());
            elements.into_iter().filter(|&element| family.differs[element])
        };
        let mut questions = Vec::new();
        for before in run.partials.iter().map(Some).chain([None]) {
            let summary = before.map_or(&nothing, |partial| &partial.summary);
            let offer = |element| (element, Offer::new(nfa, before, summary, time, Some(event)));
            questions.extend(differing(before).map(offer));
        }
        if questions.is_empty() && !family.limits_differ {
            return None;
        }
        let mut parts = BTreeMap::<_, Numbers>::new();
        for number in rules.iter() {
            let own = &*self.versions[&number].rule.pattern.0;
            let (mut verdicts, mut has_failed) = (Vec::new(), false);
            for (element, offer) in &questions {
                for conditions in [&own.elements[*element].conditions, &own.elements[*element].until] {
                    for verdict in conditions.iter().map(|condition| offer.verdict(condition)) {
                        has_failed |= verdict.is_none();
                        verdicts.push(verdict);
                    }
                    // Rules may have different numbers of conditions, so each list has an end.
                    verdicts.push(None);
                }
            }
            // A rule whose condition fails goes on alone, so that it gets its own error.
            parts.entry((own.policy.limit, verdicts, has_failed.then_some(number))).or_default().push(number);
        }
        (parts.len() > 1).then(|| parts.into_values().collect())
    }
}
