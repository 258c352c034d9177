//! The matcher against a brute-force enumerator, and the computation around it.

mod building;
mod enumerator;
mod example;
mod operator;
mod rules;
mod semantics;

use flow_cep::{Match, Matcher, Outcome, PatternBuilder, Step};
use flow_core::{Fallible, Timestamp};
use flow_testkit::TestOutput;

/// A letter, and its place in the input.
type Event = (char, usize);

/// A step named after the letter that it takes.
fn step(letter: char) -> Step<Event> {
    Step::new(letter).when(move |event: &Event| event.0 == letter)
}

/// As in `a0 b2`.
fn spelled(found: &Match<Event>) -> String {
    found.iter().map(|(step, _, event)| format!("{step}{}", event.1)).collect::<Vec<_>>().join(" ")
}

/// Matches letters that come a millisecond apart.
fn outcomes(pattern: PatternBuilder<Event>, letters: &str) -> Fallible<TestOutput<String>> {
    let (mut matcher, mut all) = (Matcher::new(pattern.build()?), Vec::new());
    for (place, letter) in letters.chars().enumerate() {
        all.extend(matcher.push(Timestamp::from_millis(place as i64), (letter, place))?);
    }
    let describe = |outcome: Outcome<Event>| match outcome {
        Outcome::Matched(found) => spelled(&found),
        Outcome::TimedOut(partial) => format!("timeout {}", spelled(&partial)),
        other => format!("{other:?}"),
    };
    Ok(all.into_iter().chain(matcher.finish()).map(describe).collect::<Vec<_>>().into())
}
