//! What holds for a pattern as a whole: its time limit, its size limit, and what a match does to others.

use flow_core::{Fallible, Span, Timestamp};
use serde::{Deserialize, Serialize};

/// What a match does to others that overlap it. With any but `NoSkip`, a match waits while one that started
/// earlier may still complete.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AfterMatch {
    /// Nothing: every match comes out.
    #[default]
    NoSkip,
    /// Discards those that start at the same event.
    SkipToNext,
    /// Discards those that start at or before its last event.
    SkipPastLastEvent,
    /// Discards those that start before the first event of this step.
    SkipToFirst(String),
    /// Discards those that start before the last event of this step.
    SkipToLast(String),
}

/// What happens when there are more partial matches than the limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WhenFull {
    /// An error.
    #[default]
    Fail,
    /// Those that started first are given up, as [`Outcome::Dropped`](crate::Outcome::Dropped).
    DropOldest,
}

pub(crate) type Fold<T, S> = Box<dyn Fn(&mut S, &str, &T, Timestamp) -> Fallible + Send + Sync>;

/// What holds for the pattern as a whole.
pub(crate) struct Policy<T, S> {
    pub(crate) within: Option<Span>,
    pub(crate) after_match: AfterMatch,
    pub(crate) limit: usize,
    pub(crate) when_full: WhenFull,
    pub(crate) fold: Option<Fold<T, S>>,
}

/// All but its fold, its limit and its `within`. A hash of this text is stored.
impl<T, S> std::fmt::Display for Policy<T, S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.after_match {
            AfterMatch::NoSkip => f.write_str("no_skip"),
            AfterMatch::SkipToNext => f.write_str("skip_to_next"),
            AfterMatch::SkipPastLastEvent => f.write_str("skip_past_last_event"),
            AfterMatch::SkipToFirst(step) => write!(f, "skip_to_first {step}"),
            AfterMatch::SkipToLast(step) => write!(f, "skip_to_last {step}"),
        }?;
        f.write_str(if self.when_full == WhenFull::Fail { "" } else { ", drop_oldest" })
    }
}
