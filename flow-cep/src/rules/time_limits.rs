//! Lets rules that differ in their `within` share partial matches, until one of those is too old for some of them.

use std::collections::BTreeMap;

use flow_core::{Span, Timestamp};

use super::numbers::Numbers;
use crate::Pattern;
use crate::nfa::Goal;
use crate::run::PartialMatches;

/// The rules of one family, by their `within`.
pub(super) struct TimeLimits<T, S> {
    /// The shortest first. Each has the pattern of one of its rules.
    all: Vec<(Pattern<T, S>, Numbers)>,
    may_complete_at_deadline: bool,
}

impl<T, S: Clone + Default> TimeLimits<T, S> {
    /// `numbers` are in order, and there is at least one.
    pub(super) fn new(numbers: &[u64], patterns: &[&Pattern<T, S>]) -> Self {
        let mut by_within = BTreeMap::<(bool, Option<Span>), (Pattern<T, S>, Numbers)>::new();
        for (&number, &pattern) in numbers.iter().zip(patterns) {
            let within = pattern.0.policy.within;
            let entry = by_within.entry((within.is_none(), within));
            entry.or_insert_with(|| (pattern.clone(), Numbers::default())).1.push(number);
        }
        let mut ways = patterns[0].0.elements.iter().flat_map(|element| &element.ways);
        Self {
            all: by_within.into_values().collect(),
            may_complete_at_deadline: ways
                .any(|way| matches!(way.goal, Goal::CompleteAtDeadline | Goal::CompleteWhenSated(_))),
        }
    }

    /// Whether a deadline of `run` may bring something out. If not, it need not pass until the key's next event.
    #[inline]
    fn has_visible_deadlines(&self, run: &PartialMatches<T, S>, timeouts_are_read: bool) -> bool {
        timeouts_are_read || self.may_complete_at_deadline || !run.queue.is_empty()
    }

    /// The pattern whose deadlines a timer for `rules` and their `run` must keep to.
    #[inline]
    pub(super) fn deciding(
        &self,
        rules: &Numbers,
        run: &PartialMatches<T, S>,
        timeouts_are_read: bool,
    ) -> &Pattern<T, S> {
        let mut own = self.all.iter().filter(|(_, numbers)| !numbers.and(rules).is_empty());
        let found = match self.all.len() {
            1 => None,
            _ if self.has_visible_deadlines(run, timeouts_are_read) => own.next(),
            _ => own.next_back(),
        };
        &found.unwrap_or(&self.all[0]).0
    }

    /// Divides `rules`, which share `run`, into those for which the same happens up to `time`. It gives none if that goes for all.
    #[inline]
    pub(super) fn divide(
        &self,
        rules: &Numbers,
        run: &PartialMatches<T, S>,
        time: Timestamp,
        timeouts_are_read: bool,
    ) -> Option<Vec<Numbers>> {
        let too_old = |pattern: &Pattern<T, S>| {
            let Some(within) = pattern.0.policy.within else { return 0 };
            run.partials.iter().filter(|partial| partial.trail.first.time + within <= time).count()
        };
        if self.all.len() == 1 || too_old(&self.all[0].0) == 0 {
            return None;
        }
        let is_visible = self.has_visible_deadlines(run, timeouts_are_read);
        let own = self.all.iter().map(|(pattern, numbers)| (pattern, numbers.and(rules)));
        let own: Vec<_> =
            own.filter(|(_, own)| !own.is_empty()).map(|(pattern, own)| (too_old(pattern), own)).collect();
        let alike = own.chunk_by(|a, b| a.0 == b.0 && (a.0 == 0 || !is_visible));
        let parts: Vec<_> = alike.map(|part| Numbers::union(part.iter().map(|(_, own)| own))).collect();
        (parts.len() > 1).then_some(parts)
    }
}
