//! Patterns as methods of keyed streams.

use flow_core::{Data, Fallible, KeyType, Record, TimeDomain};
use flow_runtime::{KeyedStream, StepStream, Stream};
use serde::Serialize;

use crate::{Match, Pattern, PatternOperator, Rule, RuleMatch, RulesOperator};

mod sealed {
    pub trait Sealed {}
    impl<K, T> Sealed for flow_runtime::KeyedStream<K, T> {}
}

/// Pattern matching on a keyed stream. [`PatternOperator`] lists the side outputs.
pub trait KeyedPatterns<T: Data + Sync>: sealed::Sealed {
    /// Emits each match of `pattern` among a key's records, in event time.
    fn pattern<S: Data + Default>(&self, name: &str, pattern: Pattern<T, S>) -> StepStream<Match<T>>;

    /// The same in order of arrival, with the wall clock for deadlines.
    fn pattern_by_clock<S: Data + Default>(&self, name: &str, pattern: Pattern<T, S>)
    -> StepStream<Match<T>>;

    /// Emits the matches of rules that change while the job runs. Each of `changes` gives an id its rule from its own event
    /// time on, or with none removes it. `compile` makes a [`Rule`] of what was sent, such as a
    /// [`PatternModel`](crate::PatternModel).
    fn rules<R: Data, O: Record + Serialize, S: Data + Default>(
        &self,
        name: &str,
        changes: &Stream<(String, Option<R>)>,
        compile: impl Fn(&R) -> Fallible<Rule<T, O, S>> + Clone + Send + Sync + 'static,
    ) -> StepStream<RuleMatch<O>>;
}

impl<K: KeyType, T: Data + Sync> KeyedPatterns<T> for KeyedStream<K, T> {
    fn pattern<S: Data + Default>(&self, name: &str, pattern: Pattern<T, S>) -> StepStream<Match<T>> {
        self.process(name, move |setup| PatternOperator::new(setup, pattern.clone(), TimeDomain::EventTime))
    }

    fn pattern_by_clock<S: Data + Default>(
        &self,
        name: &str,
        pattern: Pattern<T, S>,
    ) -> StepStream<Match<T>> {
        self.process(name, move |setup| PatternOperator::new(setup, pattern.clone(), TimeDomain::WallClock))
    }

    fn rules<R: Data, O: Record + Serialize, S: Data + Default>(
        &self,
        name: &str,
        changes: &Stream<(String, Option<R>)>,
        compile: impl Fn(&R) -> Fallible<Rule<T, O, S>> + Clone + Send + Sync + 'static,
    ) -> StepStream<RuleMatch<O>> {
        self.with_broadcast(RulesOperator::<K, T, R, O, S>::STATE, changes)
            .process(name, move |setup| RulesOperator::new(setup, compile.clone()))
    }
}
