//! Patterns as methods of keyed streams.

use flow_core::{Data, KeyType, TimeDomain};
use flow_runtime::{KeyedStream, StepStream};

use crate::{Match, Pattern, PatternOperator};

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
}
