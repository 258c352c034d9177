//! A busy key's changes share one update, and leave the same table.

use std::collections::BTreeMap;

use flow_connector::{Abilities, AnySink, Changes, Connection, Connectors, SinkFactory};
use flow_core::{Fallible, Row, Value};
use flow_runtime::RunOptions;
use flow_sql::Script;
use flow_testkit::{PipelineHarness, Registry, TestSink, TestSource};

const ROWS: i64 = 300;

struct Taken(TestSink<Row>);

impl SinkFactory for Taken {
    fn abilities(&self, _: &Connection<'_>) -> Fallible<Abilities> {
        let mut abilities = Abilities::default();
        abilities.changes = Changes::Retractions;
        Ok(abilities)
    }

    fn create(&self, _: &Connection<'_>) -> Fallible<AnySink> {
        Ok(AnySink::new(self.0.clone()))
    }
}

/// How many changes the query has made, and the table that they leave.
fn run(settings: &str, query: &str, seed: u64) -> Fallible<(usize, BTreeMap<Vec<Value>, usize>)> {
    let sink = TestSink::new();
    let connectors = Connectors::new().sink("taken", Taken(sink.clone()));
    let registry = Registry::new().connectors(connectors).source("given", |connection| {
        let row = |n: i64| Row::of_values(connection.schema(), [(n % 3).into(), (n + n * 7 % 11).into()]);
        Ok(TestSource::new((0..ROWS).map(row)))
    });
    let script = Script::new(format!(
        "{settings}
         CREATE TABLE t (k BIGINT, n BIGINT) WITH ('connector' = 'given');
         CREATE TABLE answer (x BIGINT, y BIGINT, z BIGINT) WITH ('connector' = 'taken');
         INSERT INTO answer {query};"
    ));
    // An impatient job takes any rate for a busy one.
    let harness = PipelineHarness::new(seed).workers(1..=3).crashes(2).options(RunOptions::impatient);
    harness.run(script.compile(&registry)?)?;
    let (changes, mut table) = (sink.output().values(), BTreeMap::<_, usize>::new());
    for change in &changes {
        let copies = table.entry(change.values()[..3].to_vec()).or_default();
        let step = if change.values()[3].to_string().starts_with('-') { -1 } else { 1 };
        *copies = copies.checked_add_signed(step).ok_or("it took back what it never gave")?;
    }
    table.retain(|_, copies| *copies > 0);
    Ok((changes.len(), table))
}

#[test]
fn they_leave_the_same_table_with_fewer_changes() -> Fallible {
    let ranked = "SELECT k, n, ROW_NUMBER() OVER (PARTITION BY k ORDER BY n DESC) AS place";
    let queries = [
        "SELECT k, COUNT(DISTINCT n), MAX(n) FROM t GROUP BY k".to_owned(),
        "SELECT c, COUNT(*), MIN(k) FROM (SELECT k, MOD(SUM(n), 2) AS c FROM t GROUP BY k) GROUP BY c"
            .to_owned(),
        format!("{ranked} FROM t QUALIFY place = 1"),
        format!("{ranked} FROM t QUALIFY place <= 4"),
        format!("{ranked} FROM t QUALIFY place BETWEEN 2 AND 3"),
        format!("{ranked} FROM (SELECT k, SUM(n) AS n FROM t GROUP BY k, MOD(n, 5)) QUALIFY place <= 2"),
    ];
    for (seed, query) in (0..).zip(&queries) {
        let (all, expected) = run("SET 'table.exec.mini-batch.enabled' = 'false';", query, seed)?;
        let (fewer, table) = run("", query, seed)?;
        assert_eq!(table, expected, "{query}");
        assert!(!table.is_empty() && fewer < all, "{fewer} changes of {all}: {query}");
    }
    Ok(())
}

#[test]
fn without_them_every_row_has_its_update() -> Fallible {
    let query = "SELECT k, COUNT(*), 0 FROM t GROUP BY k";
    assert_eq!(run("SET 'table.exec.mini-batch.enabled' = 'false';", query, 1)?.0, 2 * ROWS as usize - 3);
    Ok(())
}
