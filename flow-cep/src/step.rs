//! One step of a pattern, or a group of steps.

use flow_core::Span;
use serde::{Deserialize, Serialize};

use crate::{Condition, SoFar};

/// How a step's first event follows the last event taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Follow {
    /// It is the very next event.
    Next,
    /// It is the first that fits.
    FollowedBy,
    /// It is any that fits, each making a match of its own.
    FollowedByAny,
    /// The step takes nothing, and the very next event must not fit it.
    NotNext,
    /// The step takes nothing, and no event may fit it until a later step takes one.
    NotFollowedBy,
}

/// How a step's further events follow the last event taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Repeat {
    /// As [`Follow::Next`].
    Consecutive,
    /// As [`Follow::FollowedBy`].
    Relaxed,
    /// As [`Follow::FollowedByAny`].
    Any,
}

/// A step, or a group of steps. Mistakes are reported when the pattern is built.
#[must_use]
pub struct Step<T, S = ()> {
    /// A group goes by the name of its first step.
    pub(crate) name: String,
    pub(crate) group: Option<Vec<Self>>,
    pub(crate) conditions: Vec<Condition<T, S>>,
    pub(crate) until: Vec<Condition<T, S>>,
    pub(crate) follow: Option<Follow>,
    pub(crate) times: Option<(u32, Option<u32>)>,
    pub(crate) repeat: Option<Repeat>,
    pub(crate) optional: bool,
    pub(crate) greedy: bool,
    pub(crate) within: Option<Span>,
}

impl<T, S> std::fmt::Debug for Step<T, S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Step").finish_non_exhaustive()
    }
}

impl<T, S> Step<T, S> {
    /// A step that takes one event, any at all.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            group: None,
            conditions: Vec::new(),
            until: Vec::new(),
            follow: None,
            times: None,
            repeat: None,
            optional: false,
            greedy: false,
            within: None,
        }
    }

    /// Steps that are repeated or skipped as one.
    pub fn group(steps: impl IntoIterator<Item = Self>) -> Self {
        let steps: Vec<Self> = steps.into_iter().collect();
        let name = steps.first().map_or("(empty group)", |first| &first.name).to_owned();
        Self { group: Some(steps), ..Self::new(name) }
    }

    /// Takes only events that pass `test`, and any other conditions given.
    pub fn when(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.condition(Condition::on_event(move |event| Ok(test(event))))
    }

    /// The same, for a test that looks at the events taken so far.
    pub fn when_with(self, test: impl Fn(&T, &SoFar<'_, T, S>) -> bool + Send + Sync + 'static) -> Self {
        self.condition(Condition::on_match(move |event, so_far| Ok(test(event, so_far))))
    }

    /// The same, for a test that may fail.
    pub fn condition(mut self, condition: Condition<T, S>) -> Self {
        self.conditions.push(condition);
        self
    }

    /// Ends the repetitions of a step without an upper bound at an event that passes `test`.
    pub fn until(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.until_condition(Condition::on_event(move |event| Ok(test(event))))
    }

    /// The same, for any condition. Of several, each ends the step.
    pub fn until_condition(mut self, condition: Condition<T, S>) -> Self {
        self.until.push(condition);
        self
    }

    /// How it follows the step before: [`Follow::FollowedBy`] unless set.
    pub fn follow(self, follow: Follow) -> Self {
        Self { follow: Some(follow), ..self }
    }

    /// Exactly so many times.
    pub fn times(self, count: u32) -> Self {
        self.between(count, count)
    }

    /// From `min` to `max` times.
    pub fn between(self, min: u32, max: u32) -> Self {
        Self { times: Some((min, Some(max))), ..self }
    }

    /// `min` times or more.
    pub fn at_least(self, min: u32) -> Self {
        Self { times: Some((min, None)), ..self }
    }

    /// How its repetitions follow each other: [`Repeat::Relaxed`] unless set.
    pub fn repeat(self, repeat: Repeat) -> Self {
        Self { repeat: Some(repeat), ..self }
    }

    /// It may also be skipped whole.
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// An event that it can take is not offered to later steps.
    pub fn greedy(self) -> Self {
        Self { greedy: true, ..self }
    }

    /// Its event comes less than `span` after the last event taken.
    pub fn within(self, span: Span) -> Self {
        Self { within: Some(span), ..self }
    }

    pub(crate) fn is_negation(&self) -> bool {
        matches!(self.follow, Some(Follow::NotNext | Follow::NotFollowedBy))
    }
}
