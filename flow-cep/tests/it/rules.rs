//! Rules that come and go, against a matcher for each version of each.

use std::collections::BTreeMap;

use flow_cep::{
    Condition, KeyedPatterns, Match, Matcher, Outcome, PatternError, PatternModel, Rule, RuleMatch,
    RulesOperator,
};
use flow_core::{BadRow, Fallible, Timestamp};
use flow_runtime::{OutOfOrder, Pipeline};
use flow_testkit::{
    OperatorHarness, PipelineHarness, Random, TestSink, TestSource, assert_mentions, for_seeds,
};
use serde_json::{Value as Json, json};

use crate::{Event, spelled};

type Harness = OperatorHarness<RulesOperator<u8, Event, PatternModel, Match<Event>>>;

/// A condition lists the letters that fit. `=` fits the letter that step `a` has taken, and `!` fails for a `z`.
fn pattern(model: &PatternModel) -> Fallible<flow_cep::Pattern<Event>> {
    let condition = |letters: &String| {
        let own = letters.clone();
        let condition = match letters.as_str() {
            "=" => Condition::on_match(|event: &Event, so_far| {
                Ok(so_far.last("a").is_some_and(|a| a.0 == event.0))
            }),
            "!" => {
                Condition::on_event(|event: &Event| if event.0 == 'z' { Err("a z".into()) } else { Ok(true) })
            }
            "?" => Condition::on_event(
                |event: &Event| if event.0 == 'z' { Err("no z".into()) } else { Ok(true) },
            ),
            _ => Condition::on_event(move |event: &Event| Ok(own.contains(event.0))),
        };
        Ok::<_, PatternError>(if letters.len() == 2 { condition } else { condition.labelled(letters) })
    };
    Ok(model.builder(condition)?.max_partial_matches(300).build()?)
}

fn compile(model: &PatternModel) -> Fallible<Rule<Event, Match<Event>>> {
    pattern(model).map(Rule::from)
}

fn harness() -> Fallible<Harness> {
    Ok(OperatorHarness::new(|setup| RulesOperator::new(setup, compile))?)
}

fn send(harness: &mut Harness, time: i64, id: &str, rule: Json) -> Fallible {
    Ok(harness.broadcast(
        "rules",
        time,
        id.to_owned(),
        serde_json::from_value::<Option<PatternModel>>(rule)?,
    )?)
}

/// One letter after the other.
fn pair(first: &str, second: &str) -> Json {
    json!({ "steps": [{ "name": "a", "where": first }, { "name": "b", "where": second }] })
}

/// Each letter comes at its own place, counted from `start`, and the watermark follows.
fn push(harness: &mut Harness, key: u8, start: usize, letters: &str) -> Fallible<Vec<String>> {
    for (letter, place) in letters.chars().zip(start..) {
        harness.push(key, place as i64, (letter, place))?;
        harness.advance_watermark(place as i64 + 1)?;
    }
    Ok(harness.output().map(named).values())
}

fn named(found: &RuleMatch<Match<Event>>) -> String {
    format!("{}: {}", found.rule, spelled(&found.value))
}

/// Few shapes, so that many rules are of one family.
fn random_rule(random: &mut Random, family: u64) -> Json {
    let (mut shape, mut letters) =
        (Random::new(family), || random.pick(&["x", "x", "xy", "y", "z", "xyz", "=", "!"]));
    let mut steps =
        vec![json!({ "name": "a", "where": shape.pick(&["x", "xyz"]), "times": shape.pick(&[1, 2]) })];
    if shape.chance(0.3) {
        steps[0]["where"] = letters().into();
    }
    steps.push(match shape.size(0..=4) {
        0 => json!({ "name": "b", "where": letters(), "follow": "next" }),
        1 => json!({ "name": "b", "where": letters(), "times": { "min": 1 }, "until": letters(), "greedy": shape.chance(0.5) }),
        2 => json!({ "name": "b", "where": letters(), "follow": shape.pick(&["not_next", "not_followed_by"]) }),
        3 => json!({ "group": [{ "name": "b", "where": letters() }], "times": { "min": 1 }, "until": letters() }),
        _ => json!({ "name": "b", "where": letters(), "optional": true }),
    });
    steps.extend(shape.chance(0.5).then(|| json!({ "name": "c", "where": letters() })));
    let after_match = shape.pick(&["no_skip", "skip_to_next", "skip_past_last_event"]);
    json!({ "steps": steps, "within": format!("{}ms", random.number(4..=9)), "after_match": after_match })
}

/// What one version gives for one key's events, which are those of its time.
fn alone(id: &str, rule: &Json, events: &[Event], until: Option<usize>) -> Fallible<Vec<String>> {
    let (mut matcher, mut outcomes) =
        (Matcher::new(pattern(&serde_json::from_value(rule.clone())?)?), Vec::new());
    for &event in events {
        outcomes.extend(matcher.advance(Timestamp::from_millis(event.1 as i64)));
        outcomes.extend(matcher.push(Timestamp::from_millis(event.1 as i64), event).unwrap_or_default());
    }
    outcomes
        .extend(matcher.advance(until.map_or(Timestamp::MAX, |until| Timestamp::from_millis(until as i64))));

    // A rule that ends gives up its partial matches, and those that are complete and wait behind them come out.
    outcomes.extend(if until.is_some() { matcher.abandon() } else { matcher.finish() });
    let describe = |outcome| match outcome {
        Outcome::Matched(found) => Some(format!("{id}: {}", spelled(&found))),
        Outcome::TimedOut(partial) => Some(format!("timeout {id}: {}", spelled(&partial))),
        _ => None,
    };
    Ok(outcomes.into_iter().filter_map(describe).collect())
}

#[test]
fn each_version_of_each_rule_gives_what_it_would_alone_on_the_events_of_its_time() {
    for_seeds(150, |random| {
        let (families, mut changes) = ([random.seed(), random.seed()], Vec::<(usize, String, Json)>::new());
        for index in 0..12 {
            let (time, family) = (if index < 6 { 0 } else { index * 8 - 40 }, random.pick(&families));
            let rule = match changes.last() {
                Some((.., before)) if random.chance(0.2) => before.clone(),
                _ if random.chance(0.1) => Json::Null,
                _ => random_rule(random, family),
            };
            changes.push((time, format!("r{}", if index < 6 { index } else { random.size(0..=5) }), rule));
        }
        let events: Vec<(u8, Event)> = (0..60)
            .map(|place| (random.pick(&[0, 0, 1]), (random.pick(&['x', 'x', 'y', 'z']), place)))
            .collect();

        let mut by_id = BTreeMap::<_, Vec<_>>::new();
        changes.iter().for_each(|(time, id, rule)| by_id.entry(id).or_default().push((*time, rule)));
        let mut expected = Vec::new();
        for (id, mut versions) in by_id {
            versions.dedup_by_key(|(_, rule)| *rule);
            for (place, &(from, rule)) in versions.iter().enumerate().filter(|(_, (_, rule))| !rule.is_null())
            {
                let until = versions.get(place + 1).map(|(time, _)| *time);
                for key in [0, 1] {
                    let own = events.iter().filter(|(own, event)| {
                        *own == key && (from..until.unwrap_or(usize::MAX)).contains(&event.1)
                    });
                    expected.extend(alone(id, rule, &Vec::from_iter(own.map(|(_, event)| *event)), until)?);
                }
            }
        }

        let (flow, out, at) =
            (Pipeline::new("job"), TestSink::new(), |millis: usize| Timestamp::from_millis(millis as i64));
        let model =
            |(time, id, rule)| Ok((time, (id, serde_json::from_value::<Option<PatternModel>>(rule)?)));
        let changes = TestSource::new(changes.into_iter().map(model).collect::<Fallible<Vec<_>>>()?);
        let changes =
            flow.source("changes", changes).event_time(move |change| at(change.0), OutOfOrder::NEVER);
        let events = flow
            .source("events", TestSource::new(events))
            .event_time(move |event| at(event.1.1), OutOfOrder::NEVER);
        let found = events.key_by(|event| event.0).map(|event| event.1).rules(
            "found",
            &changes.map(|change| change.1),
            compile,
        );
        let mut results = found.map(|found| named(&found));
        // Deadlines that nobody sees pass later, and for many rules at once.
        if random.chance(0.5) {
            results = results
                .union(&found.side_output("timeouts").map(|partial| format!("timeout {}", named(&partial))));
        } else {
            expected.retain(|outcome| !outcome.starts_with("timeout"));
        }
        results.sink("out", out.clone());
        let harness = PipelineHarness::new(random.seed()).workers(1..=3).crashes(random.size(0..=2));
        harness.options(|options| options.checking_every_value(false)).run(flow)?;
        out.output().assert_unordered(expected);
        Ok(())
    });
}

#[test]
fn a_change_drops_the_partial_matches_of_its_own_rule_unless_that_stays_the_same() -> Fallible {
    let mut harness = harness()?;
    ["kept", "repeated", "replaced", "back"]
        .into_iter()
        .try_for_each(|id| send(&mut harness, 0, id, pair("x", "y")))?;
    push(&mut harness, 0, 0, "x")?;
    send(&mut harness, 1, "repeated", pair("x", "y"))?;
    send(&mut harness, 1, "replaced", pair("x", "yz"))?;
    send(&mut harness, 1, "back", Json::Null)?;
    send(&mut harness, 2, "back", pair("x", "y"))?;
    let mut harness = OperatorHarness::builder(|setup| RulesOperator::new(setup, compile))
        .restore(&harness.snapshot()?)
        .build()?;
    assert_eq!(push(&mut harness, 0, 5, "y")?, ["kept: a0 b5", "repeated: a0 b5"]);
    Ok(())
}

#[test]
fn a_late_rule_applies_from_now_on_even_behind_a_later_version() -> Fallible {
    let mut harness = harness()?;
    send(&mut harness, 5, "r", pair("x", "y"))?;
    push(&mut harness, 0, 10, "xx")?;
    send(&mut harness, 1, "r", pair("x", "z"))?;
    assert_eq!(push(&mut harness, 0, 20, "zxyz")?, ["r: a21 b23"]);
    Ok(())
}

#[test]
fn a_bad_rule_is_reported_and_the_one_before_it_stays() -> Fallible {
    let mut harness = harness()?;
    send(&mut harness, 0, "r", pair("x", "y"))?;
    push(&mut harness, 0, 0, "x")?;
    send(&mut harness, 1, "r", json!({ "steps": [{ "name": "a", "times": 0 }] }))?;
    send(&mut harness, 1, "", pair("x", "y"))?;
    assert_eq!(push(&mut harness, 0, 2, "y")?, ["r: a0 b2"]);
    let errors = harness.output().side_output::<BadRow>("errors").map(BadRow::to_string).values();
    assert_mentions(&errors[0], &["rule `r`", "`times` must be at least 1"]);
    assert_mentions(&errors[1], &["needs an id"]);
    Ok(())
}

#[test]
fn rules_that_fail_on_the_same_event_each_get_their_own_error() -> Fallible {
    let mut harness = harness()?;
    send(&mut harness, 0, "first", pair("x", "!"))?;
    send(&mut harness, 0, "second", pair("x", "?"))?;
    push(&mut harness, 0, 0, "xz")?;
    let errors = harness.output().side_output::<BadRow>("errors");
    errors
        .map(|row| format!("{}: {}", row.position, row.error))
        .assert_unordered(["rule `first`: a z", "rule `second`: no z"].map(str::to_owned));
    Ok(())
}

#[test]
fn a_rule_past_its_limit_is_switched_off_alone_for_all_keys_until_it_is_replaced() -> Fallible {
    let mut harness = harness()?;
    send(&mut harness, 0, "greedy", pair("x", "y"))?;
    send(&mut harness, 0, "modest", pair("z", "y"))?;
    push(&mut harness, 0, 0, &"x".repeat(400))?;
    let errors = harness.output().side_output::<BadRow>("errors").map(BadRow::to_string).values();
    assert_eq!((errors.len(), harness.keys()?), (1, vec![]));
    assert_mentions(&errors[0], &["rule `greedy`", "switched off", "more than 300 partial matches"]);

    let mut harness = OperatorHarness::builder(|setup| RulesOperator::new(setup, compile))
        .restore(&harness.snapshot()?)
        .build()?;
    assert_eq!(push(&mut harness, 1, 500, "xzy")?, ["modest: a501 b502"]);
    send(&mut harness, 600, "greedy", pair("x", "yy"))?;
    assert_eq!(push(&mut harness, 1, 600, "xy")?[1..], ["greedy: a600 b601"]);
    Ok(())
}

#[test]
fn an_event_is_stored_once_however_many_rules_hold_it() -> Fallible {
    let stored = |rules: usize, is_one_family: bool| {
        let mut harness = harness()?;
        for index in 0..rules {
            let mut rule = pair("x", &"y".repeat(3 + index));
            rule["within"] = format!("{}s", 1 + index).into();
            rule["steps"][1]["times"] = if is_one_family { 1 } else { 1 + index }.into();
            send(&mut harness, 0, &index.to_string(), rule)?;
        }
        push(&mut harness, 0, 0, "xxx")?;
        let state = harness.state::<Json>("groups", 0)?.unwrap_or_default();
        Fallible::Ok(["events", "links", "groups"].map(|part| state[part].as_array().map_or(0, Vec::len)))
    };
    assert_eq!(
        [stored(1, true)?, stored(100, true)?, stored(100, false)?],
        [[3, 3, 1], [3, 3, 1], [3, 300, 100]]
    );
    Ok(())
}
