//! SQL over the streams of a Rust job or of a document, and joins with a table.

use flow_core::{Fallible, Row, Schema, Timestamp};
use flow_operators::Side;
use flow_relational::{Change, TableJoin};
use flow_runtime::{OutOfOrder, Pipeline};
use flow_sql::Query;
use flow_testkit::{Case, PipelineHarness, Registry, Scratch, TestSink, TestSource, assert_mentions};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Payment {
    card: String,
    cents: i64,
    at: Timestamp,
}

#[test]
fn a_rust_job_queries_its_own_streams() -> Fallible {
    let (flow, sums, most) = (Pipeline::new("job"), TestSink::new(), TestSink::new());
    let payment =
        |n: i64| Payment { card: format!("c{}", n % 2), cents: n, at: Timestamp::from_seconds(20 * n) };
    let payments = flow
        .source("payments", TestSource::new((0..6).map(payment)))
        .event_time(|payment| payment.at, OutOfOrder::NEVER);
    let by_minute = "SELECT card, SUM(cents) AS cents FROM TUMBLE(TABLE payments, DESCRIPTOR(event_time), INTERVAL '1' MINUTE) GROUP BY card, window_start, window_end";
    Query::new(by_minute)
        .table("payments", &payments)
        .inserts(&flow, "sums")?
        .map(|row| row.to_string())
        .sink("sums", sums.clone());

    let totals = Query::new("SELECT card, SUM(cents) AS cents FROM payments GROUP BY card")
        .table("payments", &payments);
    assert_mentions(totals.inserts(&flow, "totals").unwrap_err(), &["updates its result"]);
    let schema = Schema::parse([("card", "string"), ("cents", "int64")])?;
    let best = Query::new("SELECT MIN(cents) AS cents FROM totals").changelog(
        "totals",
        schema,
        &totals.changes(&flow, "totals")?,
    )?;
    best.changes(&flow, "least")?
        .map(|change: Change<Row>| change.map(|row| row.to_string()))
        .sink("least", most.clone());

    PipelineHarness::new(3).workers(1..=3).crashes(3).run(flow)?;
    sums.output().assert_unordered(
        [(0, 2), (1, 1), (0, 4), (1, 8)]
            .map(|(card, cents)| format!(r#"{{"card":"c{card}","cents":{cents}}}"#)),
    );
    assert_eq!(
        most.output().values().pop().map(|last| (last.kind.adds(), last.record)),
        Some((true, r#"{"cents":6}"#.to_owned()))
    );
    Ok(())
}

#[test]
fn a_slow_table_is_whole_before_the_stream_is_read_at_every_start() -> Fallible {
    for seed in 0..30 {
        let (flow, joined) = (Pipeline::new("job"), TestSink::new());
        let versions = |keys: std::ops::Range<u32>| {
            keys.clone()
                .map(|key| (key, Some(0)))
                .chain(keys.map(|key| (key, Some(key).filter(|key| key % 3 > 0))))
        };
        let table = flow
            .source("table", TestSource::partitioned([versions(0..20), versions(20..40)]))
            .as_table()
            .max_rate(500.0);
        let stream = flow.source("stream", TestSource::new((0..40).rev())).key_by(|key| *key).map(Side::Left);
        let sides = stream.union(&table.key_by(|(key, _)| *key).map(|(_, row)| Side::Right(row)));
        sides
            .process("join", |setup| {
                TableJoin::new(setup, |key: u32, row: Option<&u32>| Ok(Some((key, row.copied()))))
            })
            .sink("out", joined.clone());
        PipelineHarness::new(seed).workers(1..=3).crashes(4).run(flow)?;
        joined.output().assert_unordered((0..40).map(|key| (key, Some(key).filter(|key| key % 3 > 0))));
    }
    Ok(())
}

#[test]
fn a_document_has_queries_and_tables() -> Fallible {
    let cases = "
- pipeline:
    sources:
      payments: { given: {}, schema: { card: string, cents: int64, at: timestamp }, time: { column: at } }
      cards: { given: {}, schema: { card: string, country: string, gone: boolean } }
    computations:
      located:
        from: { p: payments, c: cards }
        join: { left: p, right: c, on: p.card = c.card, table: true, deleted: gone, kind: left }
        select: [p.card, c.country]
      running:
        from: { p: payments }
        sql: SELECT card, SUM(cents) OVER (PARTITION BY card ORDER BY event_time) AS cents FROM p
      counts: { from: payments, sql: 'SELECT card, COUNT(*) AS n FROM payments WHERE cents < 3 GROUP BY card' }
  given:
    payments: [{ card: a, cents: 1, at: 1 }, { card: a, cents: 2, at: 2 }, { card: b, cents: 4, at: 3 }]
    cards: [{ card: a, country: DE }, { card: b, country: DE }, { card: a, country: FR }, { card: b, gone: true }]
  expect:
    located: [{ card: a, country: FR }, { card: a, country: FR }, { card: b, country: null }]
    running: [{ card: a, cents: 1 }, { card: a, cents: 3 }, { card: b, cents: 4 }]
    counts: [{ card: a, n: 1, change: +I }, { card: a, n: 1, change: -U }, { card: a, n: 2, change: +U }]
- pipeline:
    sources: { cards: { kafka: {}, schema: { card: string } } }
    computations:
      known: { from: { a: cards, b: cards }, join: { left: a, right: b, on: a.card = b.card, table: true } }
  given: { cards: [] }
  fails: { status: 2, mentions: [deleted, tombstone] }
- pipeline:
    sources: { cards: { given: {}, schema: { card: string } } }
    computations: { q: { from: cards, sql: SELECT cart FROM cards } }
  given: { cards: [] }
  fails: { status: 2, mentions: ['computation `q`', 'line 1, column 8', did you mean `card`] }
";
    let folder = Scratch::new()?;
    folder.write("cases.yaml", cases)?;
    assert_eq!(
        Case::run_all(folder.path("cases.yaml"), &Registry::new(), |seed| PipelineHarness::new(seed)
            .workers(1..=3)
            .crashes(3))?,
        3
    );
    Ok(())
}
