//! `rules` in documents.

use flow_core::Fallible;
use flow_testkit::{Case, PipelineHarness, Process, Scratch, assert_mentions, wait_until};
use serde_json::{Value as Json, json};

use crate::job::{flow, serve, wait_for_metric};

/// The case with its pattern sent as a rule, beside one that begins alike and ends otherwise.
fn as_rule(mut case: Json) -> Json {
    let document = &mut case["pipeline"];
    let found = document["computations"]["found"].as_object_mut().map(std::mem::take).unwrap_or_default();
    let own = json!({ "pattern": found["pattern"], "select": found["select"] });
    let mut other = own.clone();
    if let Some(last) = other["pattern"]["steps"].as_array_mut().and_then(|steps| steps.last_mut()) {
        let step = if last.get("group").is_some() { "/group/0" } else { "" };
        last.pointer_mut(step)
            .filter(|step| step.get("name").is_some())
            .into_iter()
            .for_each(|step| step["where"] = "id % 2 = 0".into());
    }
    document["sources"]["changes"] = json!({
        "file": { "path": "rules.jsonl" },
        "schema": { "id": "string", "rule": "json", "at": "timestamp" },
        "time": { "column": "at" },
    });
    document["computations"] = json!({
        "found": { "from": "events", "rules": { "from": "changes" } },
        "matches": { "from": "found", "where": "rule = 'own'", "select": "match" },
        "timeouts": { "from": "found.timeouts", "where": "rule = 'own'", "select": "match" },
        "late": { "from": "found.late" },
    });
    found.get("key").into_iter().for_each(|key| document["computations"]["found"]["key"] = key.clone());
    document["sinks"] = json!({});
    let change = |(id, rule)| json!({ "id": id, "rule": rule, "at": "1900-01-01T00:00:00Z" });
    case["inputs"]["rules.jsonl"] = [("other", other), ("own", own)].map(change).into();
    for stream in ["matches", "timeouts"] {
        let rows = case["expect"].get_mut(stream).and_then(Json::as_array_mut).into_iter().flatten();
        rows.for_each(|row| *row = json!({ "match": row }));
    }
    case
}

#[test]
fn every_case_of_patterns_gives_the_same_when_its_pattern_is_a_rule_beside_another() -> Fallible {
    let (folder, mut lines) = (Scratch::new()?, String::new());
    for line in
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/patterns.jsonl"))?.lines()
    {
        let case: Json = serde_json::from_str(line)?;
        lines.extend(case.get("expect").is_some().then(|| format!("{}\n", as_rule(case.clone()))));
    }
    folder.write("cases.jsonl", lines)?;
    let harness = |seed| PipelineHarness::new(seed).workers(1..=3).crashes(seed as usize % 2);
    assert_eq!(Case::run_all(folder.path("cases.jsonl"), &flow_cli::connectors(), harness)?, 346);
    Ok(())
}

const DOCUMENT: &str = "
sources:
  payments:
    file: { path: payments.jsonl, follow: true }
    schema: { card: string, cents: int64, at: timestamp }
    time: { column: at }
  changes: { file: { path: rules.jsonl, follow: true }, schema: { id: string, rule: json, at: timestamp }, time: { column: at } }
computations:
  found: { from: payments, key: [card], rules: { from: changes } }
sinks:
  alerts: { from: found, file: { path: out } }
";

fn change(id: &str, at: i64, first: &str) -> String {
    let steps = json!([{ "name": "a", "where": first }, { "name": "b", "where": "cents > 500" }]);
    format!(
        "{}\n",
        json!({ "id": id, "at": at, "rule": { "pattern": { "steps": steps }, "select": ["card", "b.cents"] } })
    )
}

#[test]
fn a_running_job_takes_good_rules_outlives_bad_ones_and_keeps_them_through_a_kill() -> Fallible {
    let folder = Scratch::new()?;
    let pay = |cents: i64, at: i64| {
        folder.append("payments.jsonl", format!("{}\n", json!({ "card": "c", "cents": cents, "at": at })))
    };
    folder.write("job.yaml", DOCUMENT)?;
    folder.write("rules.jsonl", change("small", 0, "cents < 10"))?;
    pay(1, 1000)?;
    pay(50, 2000)?;
    let (job, address) = serve(&folder, "--workers 2")?;
    wait_for_metric(&address, "flow_watermark_timestamp_seconds", &["\"found\""], 2.0)?;

    let respelled = r#"{"rule": {"select": ["card", "b.cents"], "pattern": {"steps": [{"where": "cents < 10", "name": "a"},
        {"name": "b", "where": "cents > 500"}]}}, "id": "small", "at": 2500}"#;
    let lines = [
        respelled.replace('\n', "") + "\n",
        change("small", 2600, "cent < 10"),
        "{\"id\": \"torn\", \"rule\": {\n".to_owned(),
        change("secret", 2700, "card = '${FLOW_TOKEN}' OR 1 / (cents - 900) = 7"),
        change("la\"te", 5, "cents = 50"),
    ];
    folder.append("rules.jsonl", lines.concat())?;
    wait_for_metric(&address, "flow_rule_in_force", &[r#"rule="la\"te""#], 1.0)?;
    wait_for_metric(&address, "flow_rule_faulty", &[r#"rule="small""#], 1.0)?;
    assert_mentions(job.kill()?.stderr, &["rule `small`", "did you mean `cents`", "rules.jsonl:4"]);

    pay(50, 3000)?;
    pay(900, 4000)?;
    pay(20, 5000)?;
    let (job, address) = serve(&folder, "--workers 3")?;
    wait_for_metric(&address, "flow_rule_matches_total", &[r#"rule="small""#], 1.0)?;
    wait_for_metric(&address, "flow_rule_faulty", &[r#"rule="small""#], 1.0)?;
    wait_for_metric(&address, "flow_rule_faulty", &[r#"rule="secret""#], 1.0)?;
    // The late rule may or may not have seen the payment at the watermark.
    wait_until("both have matched", || Ok(folder.committed("out")?.messages().len() >= 2))?;
    let log = job.terminate()?.assert(0, &["rule `secret`", "${FLOW_TOKEN}", "zero"]).stderr.clone();
    assert!(!log.contains(crate::job::TOKEN));
    let alerts = std::collections::BTreeSet::from_iter(folder.committed("out")?.values());
    assert_eq!(
        Vec::from_iter(alerts),
        [r#""la\"te""#, r#""small""#]
            .map(|id| format!(r#"{{"rule":{id},"match":{{"card":"c","cents":900}}}}"#))
    );
    Ok(())
}

#[test]
fn check_tries_a_file_of_rules_and_test_takes_one() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("job.yaml", DOCUMENT)?;
    folder.write(
        "good.jsonl",
        format!(
            "\u{feff}{}\r\n{{\"id\": \"old\", \"rule\": null, \"at\": 0}}",
            change("small", 0, "cents < 10")
        ),
    )?;
    let checked = Process::run(&mut flow(&folder, "check job.yaml --rules good.jsonl"))?;
    assert_mentions(
        &checked.assert(0, &[]).stdout,
        &["ok       good.jsonl:1: `small`", "removes  good.jsonl:3: `old`"],
    );
    folder.write("bad.yaml", "- { id: a, rule: { pattern: { steps: [{ name: a, where: cent > 1 }] } } }\n- { id: b, rlue: {} }\n- { id: c, rule: 7 }")?;
    let checked = Process::run(&mut flow(&folder, "check job.yaml --rules bad.yaml"))?;
    let causes = [
        "bad.yaml:1: `a` in `found`",
        "did you mean `cents`",
        "it has no `rule`",
        "an object with a `pattern`",
    ];
    assert_mentions(&checked.assert(2, &["3 of 3 rules"]).stdout, &causes);

    let case = "
pipeline: job.yaml
given: { changes: good.jsonl, payments: [{ card: c, cents: 1, at: 1000 }, { card: c, cents: 900, at: 2000 }] }
partial: true
expect: { alerts: [{ match: { cents: 900 } }] }";
    folder.write("case.yaml", case)?;
    Process::run(&mut flow(&folder, "test case.yaml --crashes 2 --workers 2"))?.assert(0, &[]);
    Ok(())
}

#[test]
fn a_document_that_cannot_run_rules_is_refused() -> Fallible {
    let folder = Scratch::new()?;
    for (right, wrong, mention) in [
        ("rule: json", "rule: string", "`rule`, of type json"),
        ("key: [card], rules", "select: card, rules", "each rule has its own"),
        ("at: timestamp }, time: { column: at } }", "at: timestamp } }", "source `changes` has none"),
    ] {
        folder.write("job.yaml", DOCUMENT.replace(right, wrong))?;
        Process::run(&mut flow(&folder, "check job.yaml"))?.assert(2, &[mention]);
    }
    Ok(())
}
