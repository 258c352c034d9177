//! Matching with no job around it.

use flow_core::{Fallible, Timestamp};

use crate::run::{Matching, PartialMatches};
use crate::{Outcome, Pattern, PatternError};

/// Matches one sequence of events, in memory. For several keys, keep one for each.
pub struct Matcher<T, S = ()> {
    pattern: Pattern<T, S>,
    run: PartialMatches<T, S>,
    reached: Timestamp,
    outcomes: Vec<Outcome<T>>,
}

impl<T, S> std::fmt::Debug for Matcher<T, S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Matcher").finish_non_exhaustive()
    }
}

impl<T, S: Clone + Default> Matcher<T, S> {
    /// A matcher that has seen nothing.
    pub fn new(pattern: Pattern<T, S>) -> Self {
        Self { pattern, run: PartialMatches::default(), reached: Timestamp::MIN, outcomes: Vec::new() }
    }

    /// Moves time on to `time` and matches `event`. Events must come in time order.
    ///
    /// If a condition fails, the event takes no part, and the next call returns what came of moving time on.
    pub fn push(&mut self, time: Timestamp, event: T) -> Fallible<Vec<Outcome<T>>> {
        if time < self.reached {
            return Err(PatternError::OutOfOrder { time, reached: self.reached }.into());
        }
        self.outcomes = self.advance(time);
        self.run.push(
            time,
            Some(event),
            &mut Matching { nfa: &self.pattern.0, outcomes: &mut self.outcomes },
        )?;
        Ok(std::mem::take(&mut self.outcomes))
    }

    /// Says that no event before `time` will come, so that deadlines up to it pass.
    pub fn advance(&mut self, time: Timestamp) -> Vec<Outcome<T>> {
        self.reached = self.reached.max(time);
        self.run.advance(time, &mut Matching { nfa: &self.pattern.0, outcomes: &mut self.outcomes });
        std::mem::take(&mut self.outcomes)
    }

    /// Ends the input: all deadlines pass, and partial matches without one vanish.
    pub fn finish(mut self) -> Vec<Outcome<T>> {
        self.run.finish(Timestamp::MIN, &mut Matching { nfa: &self.pattern.0, outcomes: &mut self.outcomes });
        self.outcomes
    }

    /// Gives up its partial matches. The complete ones that have waited behind those come out.
    #[doc(hidden)]
    pub fn abandon(mut self) -> Vec<Outcome<T>> {
        self.run.abandon(&mut Matching { nfa: &self.pattern.0, outcomes: &mut self.outcomes });
        self.outcomes
    }

    /// When [`Matcher::advance`] will next have something to do.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        Some(self.run.next_deadline(&self.pattern.0)).filter(|&deadline| deadline < Timestamp::MAX)
    }

    /// How many partial matches, and complete ones that wait behind them, it holds.
    pub fn pending(&self) -> usize {
        self.run.len()
    }
}
