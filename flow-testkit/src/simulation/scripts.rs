//! The simulated jobs that are SQL scripts. Each has a view `main`.

use std::collections::BTreeMap;

use flow_connector::{Abilities, AnySink, Changes, Connection, Connectors, SinkFactory};
use flow_core::{Fallible, Row, Timestamp, Value};
use flow_format::engine::CHANGE_COLUMN;
use flow_runtime::Pipeline;
use flow_sql::{Registry, Script};

use super::{EVENTS_PER_PARTITION, Event};
use crate::{TestSink, TestSource};

/// All rows of one `lane` are in one partition, so its last row is the same in every run.
const TABLES: &str = "
CREATE TABLE events (k BIGINT, lane BIGINT, n BIGINT, ts TIMESTAMP_LTZ(3), WATERMARK FOR ts AS ts - INTERVAL '41' SECOND) WITH ('connector' = 'given');
CREATE TABLE a (x BIGINT, y BIGINT, z BIGINT) WITH ('connector' = 'taken');
CREATE TABLE b LIKE a;
";

pub(super) const CHANGELOGS: &str = "
SET 'table.exec.source.cdc-events-duplicate' = 'true';
CREATE TABLE lanes (PRIMARY KEY (lane) NOT ENFORCED) WITH ('format' = 'debezium-json') LIKE events;
CREATE TABLE c (PRIMARY KEY (x) NOT ENFORCED) LIKE a;
CREATE VIEW main AS SELECT k, SUM(n) AS total, COUNT(DISTINCT MOD(n, 7)) AS kinds FROM events GROUP BY k;
INSERT INTO a SELECT m.total, l.lane, l.n FROM main m FULL JOIN lanes l ON MOD(m.total, 5) = MOD(l.n, 7);
INSERT INTO b SELECT k, total, place FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY MOD(k, 2) ORDER BY total DESC, k) AS place FROM main) WHERE place <= 3;
INSERT INTO c SELECT MIN(k), MAX(total), COUNT(*) FROM main WHERE k NOT IN (SELECT MOD(n, 23) FROM lanes) GROUP BY MOD(total, 3);
";

pub(super) const TIMED: &str = "
CREATE TABLE c LIKE a;
CREATE VIEW main AS SELECT k, n, ts, SUM(n) OVER (PARTITION BY k ORDER BY ts ROWS BETWEEN 3 PRECEDING AND CURRENT ROW) AS recent FROM events;
CREATE VIEW so_far AS SELECT window_start, window_end, k, SUM(recent) AS total
  FROM CUMULATE(TABLE main, DESCRIPTOR(ts), INTERVAL '5' MINUTE, INTERVAL '15' MINUTE) GROUP BY window_start, window_end, k;
INSERT INTO a SELECT k, n, recent FROM main QUALIFY ROW_NUMBER() OVER (PARTITION BY MOD(recent, 90) ORDER BY ts) = 1;
INSERT INTO b SELECT k, total, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY total, k) AS place FROM so_far QUALIFY place <= 2;
INSERT INTO c SELECT k, total, 0 FROM so_far s
  WHERE NOT EXISTS (SELECT 1 FROM so_far t WHERE t.window_start = s.window_start AND t.window_end = s.window_end AND t.total > s.total);
";

struct Taken([TestSink<Row>; 3]);

impl SinkFactory for Taken {
    fn abilities(&self, _: &Connection<'_>) -> Fallible<Abilities> {
        let mut abilities = Abilities::default();
        abilities.changes = Changes::Retractions;
        Ok(abilities)
    }

    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySink> {
        let place = ["a", "b", "c"].iter().position(|name| *name == connection.name());
        Ok(AnySink::new(self.0[place.ok_or("the sinks are a, b and c")?].clone()))
    }
}

pub(super) fn build(
    queries: &str,
    partitions: &[Vec<Event>],
    sinks: &[TestSink<Row>; 3],
) -> Fallible<Pipeline> {
    let partitions = partitions.to_vec();
    let registry = Registry::new().connectors(Connectors::new().sink("taken", Taken(sinks.clone()))).source(
        "given",
        move |connection| {
            // The order of rows that are tied in time depends on how reading interleaves, so no two are.
            let row = |&(key, time, number): &Event| {
                let (key, lane) =
                    (i64::from(key), i64::from(number / EVENTS_PER_PARTITION * 4 + u32::from(key) % 4));
                let values = [
                    key.into(),
                    lane.into(),
                    i64::from(number).into(),
                    Timestamp::from_millis(time * 1000 + i64::from(number)).into(),
                ];
                Row::of_values(connection.schema(), values)
            };
            Ok(TestSource::partitioned(partitions.iter().map(|events| events.iter().map(row))))
        },
    );
    Ok(Script::new(format!("{TABLES}{queries}")).compile(&registry)?)
}

/// Which changes lead to a table depends on the order of work, and the table does not. Each row comes with how often it is there.
pub(super) fn final_tables(sinks: &[TestSink<Row>; 3]) -> Vec<String> {
    let mut counts = BTreeMap::<(usize, Vec<Value>), i64>::new();
    for (place, sink) in sinks.iter().enumerate() {
        for row in sink.output().values() {
            let is_taken_back = row.get::<&str>(CHANGE_COLUMN).is_ok_and(|change| change.starts_with('-'));
            *counts.entry((place, row.values()[..3].to_vec())).or_default() +=
                if is_taken_back { -1 } else { 1 };
        }
    }
    counts.into_iter().filter(|(_, count)| *count != 0).map(|row| format!("{row:?}")).collect()
}
