//! The keyed computation.

use flow_cep::{AfterMatch, KeyedPatterns, Match, Pattern, PatternBuilder, PatternOperator, Step};
use flow_core::{Fallible, Span, TimeDomain, Timestamp};
use flow_runtime::{Location, OutOfOrder, Pipeline};
use flow_testkit::{OperatorHarness, PipelineHarness, TestSink, TestSource, assert_mentions};

use crate::{Event, spelled, step};

fn harness(
    pattern: PatternBuilder<Event>,
    domain: TimeDomain,
) -> Fallible<OperatorHarness<PatternOperator<String, Event>>> {
    let pattern = pattern.build()?;
    Ok(OperatorHarness::new(move |setup| PatternOperator::new(setup, pattern.clone(), domain))?)
}

#[test]
fn deadlines_pass_by_either_clock_with_no_further_event() -> Fallible {
    for domain in [TimeDomain::EventTime, TimeDomain::WallClock] {
        let mut keyed = harness(
            Pattern::begin(step('a').times(2)).not_followed_by(step('b')).within(Span::millis(10)),
            domain,
        )?;
        (0..2).try_for_each(|place| keyed.push("k".into(), 0, ('a', place)))?;
        for (time, matches, timeouts) in
            [(9, vec![], vec![]), (10, vec!["a0 a1".to_owned()], vec!["a1".to_owned()])]
        {
            if domain == TimeDomain::EventTime {
                keyed.advance_watermark(time)
            } else {
                keyed.advance_clock(time)
            }?;
            keyed.output().map(spelled).assert_values(matches);
            keyed.output().side_output::<Match<Event>>("timeouts").map(spelled).assert_values(timeouts);
        }
        assert_eq!(keyed.keys()?, []);
    }
    Ok(())
}

#[test]
fn a_queued_match_holds_the_watermark() -> Fallible {
    let again = Step::new("again")
        .when_with(|event: &Event, so_far| so_far.last("first").is_some_and(|first| first.0 == event.0));
    let mut keyed = harness(
        Pattern::begin(Step::new("first"))
            .then(again)
            .within(Span::millis(100))
            .after_match(AfterMatch::SkipPastLastEvent),
        TimeDomain::EventTime,
    )?;
    "abb"
        .chars()
        .enumerate()
        .try_for_each(|(place, letter)| keyed.push("k".into(), place as i64, (letter, place)))?;
    [50, 100].into_iter().try_for_each(|time| keyed.advance_watermark(time))?;
    keyed.push("k".into(), 99, ('z', 3))?;
    keyed.output().map(spelled).assert_timed([(2, "first1 again2".to_owned())]);
    keyed.output().side_output::<Event>("late").assert_values([('z', 3)]);
    assert_eq!(keyed.output().watermarks(), [2, 100].map(Timestamp::from_millis));
    Ok(())
}

#[test]
fn the_limit_names_the_key_and_the_pattern() -> Fallible {
    let mut keyed =
        harness(Pattern::begin(step('a')).then(step('b')).max_partial_matches(1), TimeDomain::EventTime)?;
    (0..2).try_for_each(|place| keyed.push("hot card".into(), 0, ('a', place)))?;
    assert_mentions(
        keyed.advance_watermark(1).unwrap_err(),
        &["hot card", "`a, b`", "limits.partial_matches"],
    );
    Ok(())
}

#[test]
fn a_match_that_the_end_completes_has_a_time_that_other_keys_do_not_change() -> Fallible {
    let greedy = Step::new("b").at_least(1).greedy().when_with(|event: &Event, so_far| {
        event.0 == 'b' && so_far.last("a").is_some_and(|a| a.1 == event.1)
    });
    let mut keyed = harness(
        Pattern::begin(step('a'))
            .then(greedy.until(|event| event.0 == 'c'))
            .after_match(AfterMatch::SkipToNext),
        TimeDomain::EventTime,
    )?;
    // The second start of `held` waits behind its first, and holds the output watermark at 5.
    for (key, time, event) in [
        ("held", 1, ('a', 1)),
        ("held", 2, ('a', 2)),
        ("held", 3, ('b', 2)),
        ("held", 5, ('c', 0)),
        ("open", 10, ('a', 0)),
        ("open", 11, ('b', 0)),
    ] {
        keyed.push(key.into(), time, event)?;
    }
    keyed.advance_watermark(50)?;
    keyed.end_input()?;
    keyed
        .output()
        .map(|found| (found.time().as_millis(), spelled(found)))
        .assert_unordered([(5, "a2 b2".to_owned()), (50, "a0 b0".to_owned())]);
    Ok(())
}

#[test]
fn a_key_whose_events_come_in_order_leaves_nothing_behind_its_match() -> Fallible {
    let (checkpoints, matches) = (Location::in_memory(), TestSink::new());
    let run = |has_pattern: bool| {
        let (flow, events) =
            (Pipeline::new("job"), TestSource::new([('a', 0), ('b', 1), ('z', 2), ('z', 3)]));
        let events = flow
            .source("in", events)
            .event_time(|event| Timestamp::from_millis(event.1 as i64), OutOfOrder::NEVER);
        let harness = PipelineHarness::new(1).checkpoints(&checkpoints);
        if !has_pattern {
            return Ok(harness.run(flow).map(drop)?);
        }
        let pattern = Pattern::begin(step('a')).then(step('b')).build()?;
        events
            .key_by(|_| ())
            .pattern("pattern", pattern)
            .map(|found| spelled(&found))
            .sink("out", matches.clone());
        Fallible::Ok(harness.stop_after_rows(3).run(flow).map(drop)?)
    };
    run(true)?;
    matches.output().assert_values(["a0 b1".to_owned()]);
    // State that no step claims would be refused.
    run(false)
}
