//! The simulated jobs that are documents. Each has a step `main`.

use flow_core::{Fallible, Row, Schema, Timestamp, Value};
use flow_runtime::Pipeline;
use flow_spec::{Document, Registry, Syntax};
use serde_json::json;

use super::Event;
use crate::{Random, TestSink, TestSource};

const SOURCE: &str = "
name: simulation
sources:
  events:
    given: {}
    schema: { key: int64, at: int64, n: int64 }
    time: { column: at, out_of_order: 41s }
";

pub(super) const SESSIONS: &str = "
computations:
  main:
    from: events
    key: [key]
    window: { session: 50s }
    select: [key, window_start, window_end, count(*) AS events, sum(n) AS total]
sinks:
  a: { from: main, taken: {} }
";

pub(super) const JOINS: &str = "
computations:
  even: { from: events, where: n % 2 = 0 }
  odd: { from: events, where: n % 2 = 1 }
  main:
    from: { l: even, r: odd }
    join: { left: l, right: r, on: l.key = r.key, between: [-30s, 60s], kind: full }
    select: [l.n AS even_n, r.n AS odd_n]
  versions:
    from: { l: even, r: odd }
    join: { left: l, right: r, on: l.key = r.key, as_of: true, ttl: 200s, kind: left }
    select: [l.n AS n, r.n AS version]
sinks:
  a: { from: main, taken: {} }
  b: { from: versions, taken: {} }
";

pub(super) const DEDUPE: &str = "
computations:
  main: { from: events, key: [key], dedupe: { within: 150s } }
sinks:
  a: { from: main, taken: {} }
";

pub(super) const PATTERNS: &str = "
computations:
  main:
    from: events
    key: [key]
    pattern:
      within: 300s
      steps:
        - { name: small, where: n % 3 > 0, times: 2 }
        - { name: large, where: n % 3 = 0 }
    select: [key, list(small.n) AS smalls, large.n]
sinks:
  a: { from: main, taken: {} }
  b: { from: main.timeouts, taken: {} }
";

/// It begins with one more source.
pub(super) const RULES: &str = "
  changes: { changing: {}, schema: { id: string, rule: json, at: timestamp }, time: { column: at, out_of_order: 200s } }
computations:
  main: { from: events, key: [key], rules: { from: changes } }
sinks:
  a: { from: main, taken: {} }
  b: { from: main.timeouts, taken: {} }
  c: { from: main.errors, taken: {} }
";

pub(super) const DOCUMENT: &str = "
computations:
  checked: { from: events, select: [key, n, 1000 / (n % 17) AS share] }
  main:
    from: checked
    key: [key]
    window: { sliding: 300s, every: 100s }
    select: [key, count(DISTINCT n % 5) AS kinds, list(n) AS numbers, max(share) AS most, avg(n) AS mean]
  busiest:
    from: main
    window: { tumbling: 200s }
    select: [window_end, max(kinds) AS kinds, count(*) AS windows]
sinks:
  a: { from: main, taken: {} }
  b: { from: busiest, taken: {} }
  c: { from: checked.errors, taken: {} }
";

pub(super) fn build(
    steps: &str,
    partitions: &[Vec<Event>],
    sinks: &[TestSink<Row>; 3],
    seed: u64,
) -> Fallible<Pipeline> {
    let (partitions, sinks) = (partitions.to_vec(), sinks.clone());
    let registry = Registry::new()
        .source("given", move |connection| {
            // The order of rows that are tied in time depends on how reading interleaves, so no two are.
            let row = |&(key, time, number): &Event| {
                let row =
                    Row::builder(connection.schema()).set("key", i64::from(key)).set("n", i64::from(number));
                row.set("at", time * 1000 + i64::from(number)).build()
            };
            let rows = partitions.iter().map(|events| events.iter().map(row).collect::<Result<Vec<_>, _>>());
            Ok(TestSource::partitioned(rows.collect::<Result<Vec<_>, _>>()?))
        })
        .source("changing", move |connection| changes(connection.schema(), &mut Random::new(seed)))
        .sink("taken", move |connection| {
            let place = ["a", "b", "c"].iter().position(|name| *name == connection.name());
            Ok(sinks[place.ok_or("the sinks are a, b and c")?].clone())
        });
    Ok(Document::parse(&format!("{SOURCE}{steps}"), Syntax::Yaml)?.compile(&registry)?)
}

/// Two partitions of changes to four rules, spread over the time of the events and a little out of order.
fn changes(schema: Schema, random: &mut Random) -> Fallible<TestSource<Row>> {
    let mut partitions = [Vec::new(), Vec::new()];
    for index in 0..24 {
        let (within, after_match) = random.pick(&[("300s", "no_skip"), ("400s", "skip_past_last_event")]);
        let last =
            random.pick(&["n % 3 = 0", "n % 3 = 0", "n % 2 = 0", "n > small.n + 20", "no_such_column"]);
        let steps = json!([{ "name": "small", "where": "n % 3 > 0", "times": 2 }, { "name": "large", "where": last }]);
        let rule = json!({
            "pattern": { "within": within, "after_match": after_match, "steps": steps },
            "select": ["key", "list(small.n) AS smalls", "large.n"],
        });
        let rule = if random.chance(0.15) { Value::Null } else { Value::Json(rule.to_string().into()) };
        // No two have one time, since the order of a tie depends on how reading interleaves.
        let at = Timestamp::from_millis((index * 80 - random.number(0..=190)) * 1000 + index);
        let change = Row::builder(schema)
            .set("id", random.pick(&["a", "b", "c", "d"]))
            .set("rule", rule)
            .set("at", at);
        partitions[random.size(0..=1)].push(change.build()?);
    }
    Ok(TestSource::partitioned(partitions))
}
