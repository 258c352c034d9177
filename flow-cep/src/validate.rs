//! Refuses steps whose options contradict each other, or would have no effect.

use std::collections::BTreeSet;

use flow_core::Span;

use crate::{PatternError, Repeat, Step};

const MAX_DEPTH: usize = 128;
/// Any event's time plus this is still far from the end of time, so no deadline overflows.
const LONGEST: Span = Span::days(10_000 * 366);
/// The ways between steps can grow as the square of their number.
const MAX_STEPS: usize = 1000;

pub(crate) fn validate<T, S>(steps: &[Step<T, S>]) -> Result<(), PatternError> {
    if steps.is_empty() {
        return Err(PatternError::Whole { fault: "has no steps" });
    }
    sequence(steps, 0, &mut BTreeSet::new())
}

pub(crate) fn is_out_of_range(within: Span) -> bool {
    within <= Span::ZERO || within > LONGEST
}

fn sequence<'a, T, S>(
    steps: &'a [Step<T, S>],
    depth: usize,
    names: &mut BTreeSet<&'a str>,
) -> Result<(), PatternError> {
    let mut after_optional = false;
    for (index, step) in steps.iter().enumerate() {
        let (is_group, negation) = (step.group.is_some(), step.is_negation());
        let (min, max) = step.times.unwrap_or((1, Some(1)));
        let faults = [
            (step.name.is_empty(), "it needs a name"),
            (!is_group && !names.insert(&step.name), "two steps have this name; rename one"),
            (names.len() > MAX_STEPS, "a pattern may have 1,000 steps at most"),
            (depth > MAX_DEPTH, "groups may nest 128 deep at most"),
            (step.group.as_ref().is_some_and(Vec::is_empty), "a group needs at least one step"),
            (index == 0 && step.follow.is_some(), "a first step follows nothing; remove its `follow`"),
            (min < 1, "`times` must be at least 1; for none at all, add `optional`"),
            (max.is_some_and(|max| min > max), "in `times`, `min` is above `max`"),
            (step.greedy && step.times.is_none(), "`greedy` needs `times`"),
            (step.repeat.is_some() && step.times.is_none(), "`repeat` needs `times`"),
            (step.greedy && is_group, "the group that starts here cannot be `greedy`"),
            (step.greedy && step.repeat == Some(Repeat::Any), "`greedy` contradicts `repeat: any`"),
            (!step.until.is_empty() && max.is_some(), "`until` needs `times` with a `min` and no `max`"),
            (negation && step.optional, "a negation cannot be `optional`"),
            (negation && step.times.is_some(), "a negation cannot have `times`"),
            (negation && is_group, "the group that starts here cannot be a negation"),
            (negation && after_optional, "a negation cannot come after an optional step"),
            (
                is_group && !step.conditions.is_empty(),
                "the group that starts here cannot have `where`; give it to its steps",
            ),
            (
                is_group && step.within.is_some(),
                "the group that starts here cannot have `within`; give it to its steps",
            ),
            (
                step.within.is_some_and(is_out_of_range),
                "`within` must be more than zero, and at most 10,000 years",
            ),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(found, _)| *found) {
            return Err(PatternError::Step { step: step.name.clone(), fault });
        }
        step.group.iter().try_for_each(|inner| sequence(inner, depth + 1, names))?;
        after_optional = step.optional;
    }
    Ok(())
}
