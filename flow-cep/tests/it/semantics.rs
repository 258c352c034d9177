//! Rules on which Flink departs from its own documentation, and so no recorded case depends.

use flow_cep::{AfterMatch, Follow, Matcher, Pattern, Repeat, Step, WhenFull};
use flow_core::{Fallible, Span, Timestamp};
use flow_testkit::assert_mentions;

use crate::{Event, outcomes, step};

#[track_caller]
fn check(pattern: flow_cep::PatternBuilder<Event>, letters: &str, expected: &[&str]) -> Fallible {
    outcomes(pattern, letters).map(|found| found.assert_values(expected.iter().map(|&one| one.to_owned())))
}

#[test]
fn a_greedy_last_step_completes_only_when_it_can_take_no_more() -> Fallible {
    let after_a = |last: Step<Event>| Pattern::begin(step('a')).then(last.greedy());
    check(after_a(step('b').at_least(1).repeat(Repeat::Consecutive)), "abbxb", &["a0 b1 b2"])?;
    check(after_a(step('b').between(1, 2)), "abbb", &["a0 b1 b2"])?;
    check(after_a(step('b').at_least(1)).within(Span::millis(4)), "abxbb", &["a0 b1 b3"])?;
    check(after_a(step('b').at_least(1)), "abxb", &["a0 b1 b3"])
}

#[test]
fn a_full_greedy_step_hands_the_event_on() -> Fallible {
    let any = Step::new("c");
    check(
        Pattern::begin(step('a')).then(step('b').between(1, 2).greedy()).then(any),
        "abbb",
        &["a0 b1 b2 c3"],
    )
}

#[test]
fn a_veto_beats_taking_and_not_next_spares_repetitions() -> Fallible {
    let vetoing = Step::new("no").when(|event: &Event| event.0 == 'b');
    check(Pattern::begin(step('a')).not_followed_by(vetoing).then(step('b')), "ab", &[])?;
    let adjacent = Step::new("no").when(|event: &Event| event.0 == 'b');
    check(
        Pattern::begin(step('a')).then(step('b').at_least(1)).not_next(adjacent).then(step('c')),
        "abbc",
        &["a0 b1 b2 c3"],
    )
}

#[test]
fn a_negation_that_ends_a_group_holds_until_the_next_step() -> Fallible {
    let pattern = || {
        Pattern::begin(Step::group([step('a'), step('x').follow(Follow::NotFollowedBy)]).times(2))
            .then(step('c'))
    };
    check(pattern(), "aac", &["a0 a1 c2"])?;
    check(pattern(), "axaxc", &[])
}

#[test]
fn a_partial_match_times_out_once_and_queued_matches_come_out_at_the_end() -> Fallible {
    check(
        Pattern::begin(step('a')).then(step('b').optional()).then(step('c')).within(Span::millis(2)),
        "axx",
        &["timeout a0"],
    )?;
    let either = Step::new("s").when(|event: &Event| event.0 != 'c');
    let same_again = Step::new("e").when_with(|event: &Event, so_far| {
        event.0 == 'c' && so_far.last("s").is_some_and(|start| start.0 == 'b')
    });
    check(Pattern::begin(either).then(same_again).after_match(AfterMatch::SkipToNext), "abc", &["s1 e2"])
}

#[test]
fn until_does_not_abandon_a_group_that_has_not_begun() -> Fallible {
    let rounds = Step::group([step('b'), step('c')]).at_least(1).until(|event| event.0 == 'x');
    check(Pattern::begin(step('a')).then(rounds), "axbcbxc", &["a0 b2 c3"])
}

#[test]
fn past_the_limit_it_fails_or_drops_the_oldest() -> Fallible {
    let pattern = || Pattern::begin(step('a')).then(step('b')).max_partial_matches(2);
    assert_mentions(outcomes(pattern(), "aaa").unwrap_err(), &["`a, b`", "more than 2", "drop_oldest"]);
    check(
        pattern().when_full(WhenFull::DropOldest),
        "aaab",
        &[r#"Dropped({"a": [('a', 0)], "b": []})"#, "a1 b3", "a2 b3"],
    )
}

#[test]
fn a_long_run_with_a_summary_is_matched_and_freed_without_recursion() -> Fallible {
    let run = Step::new("b")
        .at_least(1)
        .repeat(Repeat::Consecutive)
        .when_with(|price: &i64, so_far| *price > 0 && *so_far.summary() < 200_000);
    let summing = Pattern::summarizing(|sum: &mut i64, _, price: &i64, _| {
        *sum += price;
        Ok(())
    });
    let mut matcher = Matcher::new(
        summing
            .then(Step::new("a").when(|price| *price == 0))
            .next(run)
            .next(Step::new("c").when(|price| *price < 0))
            .build()?,
    );
    let mut found = Vec::new();
    for price in [0].into_iter().chain(std::iter::repeat_n(1, 200_000)).chain([-1]) {
        found.extend(matcher.push(Timestamp::default(), price)?);
        assert!(matcher.pending() <= 1);
    }
    assert!(matches!(&found[..], [flow_cep::Outcome::Matched(one)] if one.events("b").len() == 200_000));
    Ok(())
}

#[test]
fn a_condition_that_asks_for_an_unknown_step_is_an_error() {
    let misspelt = Step::new("b").when_with(|_: &Event, so_far| so_far.count("aa") > 0);
    assert_mentions(outcomes(Pattern::begin(step('a')).then(misspelt), "ab").unwrap_err(), &["`aa`", "`a`"]);
}
