//! A whole pattern, and its builder.

use std::fmt;
use std::sync::Arc;

use flow_core::{Fallible, Span, Timestamp};

use crate::nfa::Nfa;
use crate::policy::{AfterMatch, Fold, Policy, WhenFull};
use crate::{Follow, PatternError, Step};

/// A checked pattern over events of type `T`, cheap to clone. Each partial match carries a summary `S`.
pub struct Pattern<T, S = ()>(pub(crate) Arc<Nfa<T, S>>);

impl<T> Pattern<T> {
    /// Starts a pattern with its first step.
    pub fn begin(step: Step<T>) -> PatternBuilder<T> {
        PatternBuilder::empty(None).then(step)
    }
}

impl<T, S> Pattern<T, S> {
    /// Starts a pattern whose partial matches each keep a summary, from `S::default()`. `fold` adds each event
    /// that a step takes, and gets the step's name. A running sum then costs the same however long the match.
    pub fn summarizing(
        fold: impl Fn(&mut S, &str, &T, Timestamp) -> Fallible + Send + Sync + 'static,
    ) -> PatternBuilder<T, S> {
        PatternBuilder::empty(Some(Box::new(fold)))
    }
}

impl<T, S> Clone for Pattern<T, S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Writes its structure, without the conditions. This text is stored, to refuse a change under partial matches.
impl<T, S> fmt::Display for Pattern<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.outline)
    }
}

impl<T, S> fmt::Debug for Pattern<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pattern({self})")
    }
}

/// Collects the steps of a [`Pattern`].
#[must_use]
pub struct PatternBuilder<T, S = ()> {
    steps: Vec<Step<T, S>>,
    policy: Policy<T, S>,
}

impl<T, S> std::fmt::Debug for PatternBuilder<T, S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PatternBuilder").finish_non_exhaustive()
    }
}

impl<T, S> PatternBuilder<T, S> {
    pub(crate) fn empty(fold: Option<Fold<T, S>>) -> Self {
        let (after_match, when_full) = Default::default();
        Self {
            steps: Vec::new(),
            policy: Policy { within: None, after_match, limit: 100_000, when_full, fold },
        }
    }

    /// Adds a step as it is.
    pub fn then(mut self, step: Step<T, S>) -> Self {
        self.steps.push(step);
        self
    }

    /// Adds a step with [`Follow::Next`].
    pub fn next(self, step: Step<T, S>) -> Self {
        self.then(step.follow(Follow::Next))
    }

    /// Adds a step with [`Follow::FollowedBy`].
    pub fn followed_by(self, step: Step<T, S>) -> Self {
        self.then(step.follow(Follow::FollowedBy))
    }

    /// Adds a step with [`Follow::FollowedByAny`].
    pub fn followed_by_any(self, step: Step<T, S>) -> Self {
        self.then(step.follow(Follow::FollowedByAny))
    }

    /// Adds a step with [`Follow::NotNext`].
    pub fn not_next(self, step: Step<T, S>) -> Self {
        self.then(step.follow(Follow::NotNext))
    }

    /// Adds a step with [`Follow::NotFollowedBy`].
    pub fn not_followed_by(self, step: Step<T, S>) -> Self {
        self.then(step.follow(Follow::NotFollowedBy))
    }

    /// A match's last event comes less than `span` after its first.
    pub fn within(mut self, span: Span) -> Self {
        self.policy.within = Some(span);
        self
    }

    /// What a match does to others that overlap it.
    pub fn after_match(mut self, after_match: AfterMatch) -> Self {
        self.policy.after_match = after_match;
        self
    }

    /// How many partial and waiting matches one key may have: 100,000 unless set.
    pub fn max_partial_matches(mut self, limit: usize) -> Self {
        self.policy.limit = limit;
        self
    }

    /// What happens past that limit.
    pub fn when_full(mut self, when_full: WhenFull) -> Self {
        self.policy.when_full = when_full;
        self
    }

    /// Checks the pattern.
    pub fn build(self) -> Result<Pattern<T, S>, PatternError> {
        crate::validate::validate(&self.steps)?;
        if self.policy.within.is_some_and(crate::validate::is_out_of_range) {
            return Err(PatternError::Whole {
                fault: "must have a `within` of more than zero, and at most 10,000 years",
            });
        }
        if self.policy.limit == 0 {
            return Err(PatternError::Whole { fault: "must be allowed at least one partial match" });
        }
        Nfa::compile(self.steps, self.policy).map(|nfa| Pattern(Arc::new(nfa)))
    }
}
