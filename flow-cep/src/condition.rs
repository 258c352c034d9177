//! What decides whether an event fits a step.

use std::cell::RefCell;
use std::sync::Arc;

use flow_core::{Fallible, Timestamp};

use crate::buffer::{Latest, Trail};
use crate::outcome::Names;

type OnEvent<T> = Arc<dyn Fn(&T) -> Fallible<bool> + Send + Sync>;
type OnMatch<T, S> = Arc<dyn Fn(&T, &SoFar<'_, T, S>) -> Fallible<bool> + Send + Sync>;

/// A test of an event. One that fails with an error keeps the event out of all matching.
pub struct Condition<T, S = ()> {
    test: Test<T, S>,
    pub(crate) label: Option<Arc<str>>,
}

impl<T, S> std::fmt::Debug for Condition<T, S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Condition").finish_non_exhaustive()
    }
}

enum Test<T, S> {
    Event(OnEvent<T>),
    Match(OnMatch<T, S>),
}

impl<T, S> Condition<T, S> {
    /// Looks at the event alone. That lets a job discard events which fit no step as soon as they arrive.
    pub fn on_event(test: impl Fn(&T) -> Fallible<bool> + Send + Sync + 'static) -> Self {
        Self { test: Test::Event(Arc::new(test)), label: None }
    }

    /// Also looks at what the partial match has taken.
    pub fn on_match(test: impl Fn(&T, &SoFar<'_, T, S>) -> Fallible<bool> + Send + Sync + 'static) -> Self {
        Self { test: Test::Match(Arc::new(test)), label: None }
    }

    /// Promises that all conditions of this `label`, such as their text, are the same test. [Rules](crate::Rule) then make
    /// it once for all of them.
    #[must_use]
    pub fn labelled(self, label: &str) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    pub(crate) fn looks_back(&self) -> bool {
        matches!(self.test, Test::Match(_))
    }

    pub(crate) fn holds(&self, event: &T, so_far: &SoFar<'_, T, S>) -> Fallible<bool> {
        match &self.test {
            Test::Event(test) => test(event),
            Test::Match(test) => {
                let holds = test(event, so_far)?;
                so_far.unknown.take().map_or(Ok(holds), |name| Err(so_far.names.unknown_step(&name).into()))
            }
        }
    }

    /// Whether it is false of `event` whatever has been taken.
    pub(crate) fn rules_out(&self, event: &T) -> bool {
        matches!(&self.test, Test::Event(test) if matches!(test(event), Ok(false)))
    }
}

impl<T, S> Clone for Condition<T, S> {
    fn clone(&self) -> Self {
        let test = match &self.test {
            Test::Event(test) => Test::Event(test.clone()),
            Test::Match(test) => Test::Match(test.clone()),
        };
        Self { test, label: self.label.clone() }
    }
}

/// What a partial match has taken before the event that is being tested. Asking for a step that the pattern
/// does not have makes the condition fail with an error.
pub struct SoFar<'a, T, S = ()> {
    names: &'a Names,
    trail: Option<&'a Trail<T>>,
    latest: &'a [Latest<T>],
    summary: &'a S,
    time: Timestamp,
    unknown: RefCell<Option<String>>,
}

impl<T, S> std::fmt::Debug for SoFar<'_, T, S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SoFar").finish_non_exhaustive()
    }
}

impl<'a, T, S> SoFar<'a, T, S> {
    pub(crate) fn new(
        names: &'a Names,
        trail: Option<&'a Trail<T>>,
        latest: &'a [Latest<T>],
        summary: &'a S,
        time: Timestamp,
    ) -> Self {
        Self { names, trail, latest, summary, time, unknown: RefCell::new(None) }
    }

    /// The last event that `step` has taken.
    pub fn last(&self, step: &str) -> Option<&'a T> {
        Some(&self.latest(step)?.event.value)
    }

    /// How many events `step` has taken.
    pub fn count(&self, step: &str) -> u64 {
        self.latest(step).map_or(0, |latest| latest.count)
    }

    /// The events that `step` has taken, in order. This walks the whole partial match; [`Self::summary`] does not.
    pub fn events(&self, step: &str) -> Vec<&'a T> {
        self.find(step).zip(self.trail).map(|(step, trail)| trail.events_of(step)).unwrap_or_default()
    }

    /// What [`Pattern::summarizing`](crate::Pattern::summarizing) has made of the events taken.
    pub fn summary(&self) -> &'a S {
        self.summary
    }

    /// The time of the event that is being tested.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    fn latest(&self, step: &str) -> Option<&'a Latest<T>> {
        let step = self.find(step)?;
        self.latest.iter().find(|latest| latest.step == step)
    }

    fn find(&self, step: &str) -> Option<usize> {
        let found = self.names.find(step);
        if found.is_none() {
            self.unknown.replace(Some(step.to_owned()));
        }
        found
    }
}
