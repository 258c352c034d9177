//! Patterns that come and go while a job runs. `docs/rules.md` says what they promise.
//!
//! Rules of one *family* have the same steps, and differ only in their conditions, their `within` and what they select. For each key,
//! those of a family that have said the same of every event so far are one *group*, with one set of partial matches. A
//! group splits at the first event or deadline on which its rules disagree. So rules that begin alike cost as much as one, until a
//! partial match gets to where they differ.

mod book;
mod family;
mod groups;
mod numbers;
mod operator;
mod shelf;
mod switched_off;
mod time_limits;

use flow_core::Fallible;
use serde::{Deserialize, Serialize};

pub use operator::RulesOperator;
pub use shelf::check_rule_id;

use crate::{Match, Pattern};

type Select<T, O> = Box<dyn Fn(&Match<T>) -> Fallible<O> + Send + Sync>;

/// A pattern over events of type `T`, and how each of its matches becomes an `O`. A [`Pattern`] converts into one that
/// gives its matches as they are.
pub struct Rule<T, O, S = ()> {
    pattern: Pattern<T, S>,
    select: Select<T, O>,
    summary_label: Option<String>,
}

impl<T, O, S> std::fmt::Debug for Rule<T, O, S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Rule({})", self.pattern)
    }
}

impl<T, O, S> Rule<T, O, S> {
    /// `select` is given partial matches too, if `timeouts` is read.
    pub fn new(
        pattern: Pattern<T, S>,
        select: impl Fn(&Match<T>) -> Fallible<O> + Send + Sync + 'static,
    ) -> Self {
        Self { pattern, select: Box::new(select), summary_label: None }
    }

    /// Promises that all rules of this `label` [summarize](Pattern::summarizing) alike, so that they may share partial matches.
    #[must_use]
    #[doc(hidden)]
    pub fn summary_labelled(self, label: &str) -> Self {
        Self { summary_label: Some(label.to_owned()), ..self }
    }
}

impl<T: 'static, S> From<Pattern<T, S>> for Rule<T, Match<T>, S> {
    fn from(pattern: Pattern<T, S>) -> Self {
        Self::new(pattern, |found| Ok(found.clone()))
    }
}

/// What a [`Rule`] has made of a match.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RuleMatch<O> {
    /// The rule's id.
    pub rule: String,
    /// What it has selected.
    pub value: O,
}
