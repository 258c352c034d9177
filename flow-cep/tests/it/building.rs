//! Malformed patterns, as the serde model spells them.

use flow_cep::{Condition, PatternError, PatternModel};
use flow_core::Fallible;
use flow_testkit::assert_mentions;
use serde_json::{Value, json};

fn build(model: Value) -> Fallible<String> {
    let always = |_: &String| Ok::<_, PatternError>(Condition::on_event(|(): &()| Ok(true)));
    Ok(serde_json::from_value::<PatternModel>(model)?.builder(always)?.build()?.to_string())
}

#[test]
fn a_malformed_step_is_refused_by_name() {
    let faults = [
        (json!({ "name": "b", "times": 0 }), "at least 1"),
        (json!({ "name": "b", "times": -1 }), "at least 1"),
        (json!({ "name": "b", "times": { "min": 3, "max": 2 } }), "above"),
        (json!({ "name": "b", "greedy": true }), "needs `times`"),
        (json!({ "name": "b", "within": "106751991167d" }), "10,000 years"),
        (json!({ "name": "b", "repeat": "any" }), "needs `times`"),
        (json!({ "name": "b", "times": 2, "greedy": true, "repeat": "any" }), "contradicts"),
        (json!({ "name": "b", "times": 2, "until": "x" }), "`until`"),
        (json!({ "name": "b", "follow": "not_next", "optional": true }), "negation"),
        (json!({ "name": "b", "follow": "not_next", "times": 2 }), "negation"),
        (json!({ "name": "b", "follow": "not_followed_by" }), "`within`"),
        (json!({ "group": [{ "name": "b" }], "follow": "not_next" }), "negation"),
        (json!({ "group": [{ "name": "b" }], "times": 2, "greedy": true }), "`greedy`"),
        (json!({ "group": [{ "name": "b" }], "where": "x" }), "`where`"),
        (json!({ "group": [{ "name": "b" }], "within": "1s" }), "`within`"),
        (json!({ "group": [{ "name": "b", "follow": "next" }] }), "first step"),
        (json!({ "group": [{ "name": "b" }, { "name": "b" }] }), "two steps"),
        (
            json!({ "group": [{ "name": "c", "optional": true }, { "name": "b", "follow": "not_next" }] }),
            "after an optional",
        ),
    ];
    for (step, fault) in faults {
        assert_mentions(build(json!({ "steps": [{ "name": "a" }, step] })).unwrap_err(), &["`b`", fault]);
    }
}

#[test]
fn a_within_that_would_overflow_is_refused() {
    let model = json!({ "steps": [{ "name": "a" }], "within": "106751991167d" });
    assert_mentions(build(model).unwrap_err(), &["`within`", "10,000 years"]);
}

#[test]
fn no_key_is_ignored() {
    assert_mentions(build(json!({ "steps": [{ "name": "a", "untill": "x" }] })).unwrap_err(), &["untill"]);
    assert_mentions(
        build(json!({ "steps": [{ "name": "a", "times": { "min": 1, "mx": 2 } }] })).unwrap_err(),
        &["mx"],
    );
    assert_mentions(
        build(json!({ "steps": [{ "name": "a" }], "after_match": { "skip_to_last": "z" } })).unwrap_err(),
        &["`z`"],
    );
    assert_mentions(build(json!({ "steps": [] })).unwrap_err(), &["no steps"]);
}
