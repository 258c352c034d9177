//! What a real Debezium makes of a real PostgreSQL, and the same changes as Avro.

use std::collections::BTreeMap;

use flow_core::Fallible;
use flow_testkit::{
    Debezium, KafkaBroker, PostgresServer, Process, RegistryServer, Scratch, python_peer, wait_until,
};

use super::{kafka_table, printed, run};
use crate::job::flow;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, price numeric(10, 2), any_number numeric, day date, hour time,
        coarse timestamp(3), fine timestamp(6), instant timestamptz, raw bytea, tags text[]);
    INSERT INTO t VALUES (1, -12.5, 0.125, '2026-01-31', '09:30:00.5', '2026-01-31 09:30:00.123', '2026-01-31 09:30:00.123456',
        '2026-01-31 10:30:00+01', 'a', '{x,NULL}');
    INSERT INTO t (id, price) VALUES (2, 1), (3, 1), (4, 1);";
const CHANGES: &str =
    "UPDATE t SET price = 1234.56 WHERE id = 2; DELETE FROM t WHERE id = 3; UPDATE t SET id = 5 WHERE id = 4";
const COLUMNS: &str =
    "price DECIMAL(10, 2), any_number DECIMAL(10, 3), `day` DATE, `hour` TIME(3), coarse TIMESTAMP(3),
    fine TIMESTAMP(6), instant TIMESTAMP_LTZ(3), `raw` BYTES, tags ARRAY<STRING>";
const EXPECTED: [&str; 3] = [
    "[1, -12.50, 0.125, 2026-01-31, 09:30:00.5, 2026-01-31 09:30:00.123, 2026-01-31 09:30:00.123456, 2026-01-31 09:30:00.000, x'61', [x, NULL]]",
    "[2, 1234.56, null, null, null, null, null, null, null, null]",
    "[5, 1.00, null, null, null, null, null, null, null, null]",
];

/// The rows that are left in the end.
fn table_of(changelog: Vec<String>) -> Vec<String> {
    let mut counts = BTreeMap::<_, i32>::new();
    for line in changelog {
        *counts.entry(line[2..].to_owned()).or_default() += if line.starts_with('+') { 1 } else { -1 };
    }
    assert!(counts.values().all(|count| [0, 1].contains(count)), "{counts:?}");
    counts.into_iter().filter(|(_, count)| *count == 1).map(|(row, _)| row).collect()
}

#[test]
fn snapshots_updates_deletes_and_new_keys_are_read_with_a_schema_without_one_and_as_avro() -> Fallible {
    let (broker, registry, folder) = (KafkaBroker::shared()?, RegistryServer::shared()?, Scratch::new()?);
    let database = PostgresServer::shared()?.database(TABLE)?;
    let changes = broker.named_topic("cdc.public.t", 1, &[])?;
    let debezium = Debezium::start(&broker.address(), &database, "cdc", "")?;
    database.run(CHANGES)?;
    // Each of the two deletes is followed by a tombstone.
    wait_until("all changes are there", || Ok(changes.read()?.len() == 10))?;
    drop(debezium);

    let (bare, avro) = (broker.topic(1, &[])?, broker.topic(1, &[])?);
    python_peer(
        &folder,
        "convert_changes",
        &[&broker.address(), &registry.url(), changes.name(), bare.name(), avro.name()],
    )?;
    let of_avro = format!("'debezium-avro-confluent', 'debezium-avro-confluent.url' = '{}'", registry.url());
    for (topic, format) in [(&changes, "'debezium-json'"), (&bare, "'debezium-json'"), (&avro, &of_avro)] {
        let script = |key| {
            format!(
                "CREATE TABLE t (id INT {key}, {COLUMNS}) WITH ({}, 'format' = {format}); SELECT * FROM t;",
                kafka_table(topic)
            )
        };
        assert_eq!(
            table_of(printed(&folder, &script("PRIMARY KEY NOT ENFORCED"))?),
            EXPECTED,
            "{}",
            topic.name()
        );
        run(&folder, &script(""))?.assert(1, &["REPLICA IDENTITY"]);
    }

    for topic in [&changes, &avro] {
        let place = format!("kafka://{}/{}", topic.brokers(), topic.name());
        let with = if topic.name() == avro.name() {
            format!("--registry {}", registry.url())
        } else {
            String::new()
        };
        let script =
            Process::run(&mut flow(&folder, &format!("init {place} {with}")))?.assert(0, &[]).stdout.clone();
        let bounded =
            script.replace("'earliest-offset'", "'earliest-offset', 'scan.bounded.mode' = 'latest-offset'");
        assert_eq!(table_of(printed(&folder, &bounded)?)[1..], EXPECTED[1..], "{script}");
    }
    Ok(())
}

#[test]
fn a_delete_that_has_only_its_key_still_ends_a_version() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("orders", r#"{"id": 1, "t": "2026-01-31 10:00:00"}"#)?;
    let added = r#"{"op": "c", "after": {"id": 1, "t": "2026-01-31 09:00:00"}}"#;
    let table = |name: &str, key: &str, format: &str| {
        format!(
            "CREATE TABLE {name} (id INT {key}, t TIMESTAMP(3), WATERMARK FOR t AS t - INTERVAL '1' DAY)
            WITH ('connector' = 'filesystem', 'path' = '{name}', 'format' = '{format}');"
        )
    };
    let script = table("orders", "", "json")
        + &table("rates", "PRIMARY KEY NOT ENFORCED", "debezium-json")
        + "SELECT r.id FROM orders o LEFT JOIN rates FOR SYSTEM_TIME AS OF o.t AS r ON o.id = r.id;";
    for (more, expected) in [("", "+I[1]"), (r#"{"op": "d", "before": {"id": 1}}"#, "+I[null]")] {
        folder.write("rates", format!("{added}\n{more}"))?;
        assert_eq!(printed(&folder, &script)?, [expected]);
    }
    Ok(())
}

#[test]
fn changes_that_are_written_as_avro_are_read_back() -> Fallible {
    let (topic, folder) = (KafkaBroker::shared()?.topic(1, &[])?, Scratch::new()?);
    let table = format!(
        "CREATE TABLE t (word STRING, n BIGINT) WITH ({}, 'format' = 'debezium-avro-confluent', 'debezium-avro-confluent.url' = '{}');",
        kafka_table(&topic),
        RegistryServer::shared()?.url()
    );
    printed(
        &folder,
        &format!(
            "{table} INSERT INTO t SELECT word, COUNT(*) FROM (VALUES ('a'), ('a')) AS v (word) GROUP BY word;"
        ),
    )?;
    assert_eq!(printed(&folder, &format!("{table} SELECT * FROM t;"))?, ["+I[a, 1]", "-D[a, 1]", "+I[a, 2]"]);
    Ok(())
}
