//! What matching yields.

use std::fmt;
use std::sync::Arc;

use flow_core::{Timestamp, did_you_mean};
use serde::{Serialize, Serializer};

use crate::PatternError;
use crate::buffer::Trail;

/// The name of each element that takes events.
pub(crate) struct Names(pub(crate) Vec<Option<String>>);

impl Names {
    pub(crate) fn find(&self, step: &str) -> Option<usize> {
        self.0.iter().position(|name| name.as_deref() == Some(step))
    }

    pub(crate) fn unknown_step(&self, step: &str) -> PatternError {
        PatternError::UnknownStep { step: step.to_owned(), hint: did_you_mean(step, self.0.iter().flatten()) }
    }
}

/// What became of a partial match.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Outcome<T> {
    /// It is complete.
    Matched(Match<T>),
    /// It ran out of time.
    TimedOut(Match<T>),
    /// It was given up to keep within the limit on partial matches.
    Dropped(Match<T>),
}

/// The events of a match, whole or partial, by step. It serializes as a map from each step to its events.
pub struct Match<T> {
    pub(crate) trail: Trail<T>,
    pub(crate) names: Arc<Names>,
    pub(crate) time: Timestamp,
}

impl<T> Match<T> {
    /// When it completed or timed out: the time of the event that did it, or the instant before the deadline.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// The first event of all.
    pub fn first_event(&self) -> &T {
        &self.trail.first.value
    }

    /// The events that `step` took, in order.
    pub fn events(&self, step: &str) -> Vec<&T> {
        self.names.find(step).map(|step| self.trail.events_of(step)).unwrap_or_default()
    }

    /// The last event that `step` took.
    pub fn last(&self, step: &str) -> Option<&T> {
        let step = self.names.find(step)?;
        self.trail.backwards().find(|link| link.step == step).map(|link| &link.event.value)
    }

    /// All events in order, each after its step's name and its time.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Timestamp, &T)> {
        self.trail.in_order().map(|link| {
            (self.names.0[link.step].as_deref().unwrap_or_default(), link.event.time, &link.event.value)
        })
    }

    fn by_step(&self) -> impl Iterator<Item = (&String, Vec<&T>)> {
        self.names.0.iter().flatten().map(|step| (step, self.events(step)))
    }
}

impl<T> Clone for Match<T> {
    fn clone(&self) -> Self {
        Self { trail: self.trail.clone(), names: self.names.clone(), time: self.time }
    }
}

impl<T: fmt::Debug> fmt::Debug for Match<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.by_step()).finish()
    }
}

impl<T: Serialize> Serialize for Match<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.by_step())
    }
}
