//! `kafka` and `upsert-kafka` in scripts, on a real broker.

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, Process, Scratch, Topic, TopicRecord, wait_until};

use crate::job::flow;

fn on(topic: &Topic, connector: &str) -> String {
    format!(
        "'connector' = '{connector}', 'topic' = '{}', 'properties.bootstrap.servers' = '${{BROKERS}}'",
        topic.name()
    )
}

const BOUNDED: &str = "'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset'";

fn start(script: &str, folder: &Scratch) -> Fallible<Process> {
    folder.write("job.sql", script)?;
    Ok(Process::start(
        flow(folder, "run job.sql --checkpoint-every 50ms").env("BROKERS", KafkaBroker::shared()?.address()),
    )?)
}

/// The lines that it prints, sorted.
fn run(script: &str) -> Fallible<Vec<String>> {
    let mut lines: Vec<_> =
        start(script, &Scratch::new()?)?.wait()?.assert(0, &[]).stdout.lines().map(str::to_owned).collect();
    lines.sort();
    Ok(lines)
}

fn keys_and_values(topic: &Topic) -> Fallible<Vec<(String, Option<String>)>> {
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    Ok(topic
        .read()?
        .into_iter()
        .map(|record| (record.key.map(text).unwrap_or_default(), record.value.map(text)))
        .collect())
}

#[test]
fn keys_and_metadata_are_written_and_read() -> Fallible {
    let topic = KafkaBroker::shared()?.topic(1, &[])?;
    let table = format!(
        "CREATE TABLE t (k_id INT, id STRING, sent TIMESTAMP(3) METADATA FROM 'timestamp', headers MAP<STRING, STRING> METADATA, `offset` INT METADATA VIRTUAL)
         WITH ({}, {BOUNDED}, 'key.format' = 'json', 'key.fields' = 'k_id', 'key.fields-prefix' = 'k_', 'value.format' = 'json', 'value.fields-include' = 'EXCEPT_KEY');",
        on(&topic, "kafka")
    );
    run(&format!("{table} INSERT INTO t VALUES (7, 'a', TIMESTAMP '2026-01-31 09:30:00', MAP['h', 'x']);"))?;
    assert_eq!(keys_and_values(&topic)?, [(r#"{"id":7}"#.to_owned(), Some(r#"{"id":"a"}"#.to_owned()))]);
    topic.write([TopicRecord::tombstone(0)])?;
    assert_eq!(run(&format!("{table} SELECT * FROM t;"))?, ["+I[7, a, 2026-01-31 09:30:00.000, {h=x}, 0]"]);
    Ok(())
}

#[test]
fn upserts_are_read_with_their_deletes_and_written_with_no_needless_tombstone() -> Fallible {
    let [cards, counts] = [(); 2].map(|()| KafkaBroker::shared()?.topic(1, &[]));
    let (cards, counts) = (cards?, counts?);
    let card = |card: &str, country: Option<&str>| {
        country
            .map_or(TopicRecord::tombstone(0), |country| TopicRecord::new(0, format!("{card},{country}")))
            .with_key(card)
    };
    cards.write([card("a", Some("DE")), card("b", Some("DE")), card("a", None), card("b", Some("FR"))])?;
    run(&format!(
        "CREATE TABLE cards (card STRING PRIMARY KEY NOT ENFORCED, country STRING)
           WITH ({}, 'key.format' = 'raw', 'value.format' = 'csv', 'scan.bounded.mode' = 'latest-offset');
         CREATE TABLE counts (country STRING PRIMARY KEY NOT ENFORCED, n BIGINT) WITH ({}, 'key.format' = 'raw', 'value.format' = 'raw', 'value.fields-include' = 'EXCEPT_KEY');
         INSERT INTO counts SELECT country, COUNT(*) FROM cards GROUP BY country;",
        on(&cards, "upsert-kafka"),
        on(&counts, "upsert-kafka")
    ))?;
    let mut written = keys_and_values(&counts)?;
    written.sort_by_key(|(key, _)| key.clone());
    let count = |key: &str, count: Option<char>| {
        (key.to_owned(), count.map(|count| format!("\0\0\0\0\0\0\0{count}")))
    };
    assert_eq!(
        written,
        [
            count("DE", Some('\x01')),
            count("DE", Some('\x02')),
            count("DE", Some('\x01')),
            count("DE", None),
            count("FR", Some('\x01'))
        ]
    );
    Ok(())
}

#[test]
fn debezium_changes_come_with_their_metadata() -> Fallible {
    let topic = KafkaBroker::shared()?.topic(1, &[])?;
    topic.write([TopicRecord::new(
        0,
        r#"{"before":{"n":1},"after":{"n":2},"op":"u","source":{"table":"stock"}}"#,
    )])?;
    let columns =
        "n INT, origin STRING METADATA FROM 'value.source.table' VIRTUAL, topic STRING METADATA VIRTUAL";
    let script = format!(
        "CREATE TABLE t ({columns}) WITH ({}, {BOUNDED}, 'format' = 'debezium-json'); SELECT n, origin, topic <> '' FROM t;",
        on(&topic, "kafka")
    );
    assert_eq!(run(&script)?, ["+U[2, stock, TRUE]", "-U[1, stock, TRUE]"]);
    Ok(())
}

#[test]
fn reading_starts_and_stops_where_the_options_say() -> Fallible {
    let topic = KafkaBroker::shared()?.topic(1, &[("retention.ms", "-1")])?;
    topic.write((0..5).map(|n| TopicRecord::new(0, n.to_string()).at(1000 + n)))?;
    topic.commit_for("sql-offsets", 0, 3)?;
    for (options, expected) in [
        ("'scan.bounded.mode' = 'latest-offset', 'properties.group.id' = 'sql-offsets-none', 'properties.auto.offset.reset' = 'latest'", ""),
        ("'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'group-offsets', 'properties.group.id' = 'sql-offsets'", "012"),
        ("'scan.bounded.mode' = 'latest-offset', 'properties.group.id' = 'sql-offsets'", "34"),
        ("'scan.startup.mode' = 'timestamp', 'scan.startup.timestamp-millis' = '1001', 'scan.bounded.mode' = 'timestamp', 'scan.bounded.timestamp-millis' = '1003'", "12"),
        (
            "'scan.startup.mode' = 'specific-offsets', 'scan.startup.specific-offsets' = 'partition:0,offset:2',
             'scan.bounded.mode' = 'specific-offsets', 'scan.bounded.specific-offsets' = 'partition:0,offset:4'",
            "23",
        ),
    ] {
        let lines = run(&format!("CREATE TABLE t (n STRING) WITH ({}, 'format' = 'raw', {options}); SELECT * FROM t;", on(&topic, "kafka")))?;
        assert_eq!(lines.concat().replace(|letter: char| !letter.is_ascii_digit(), ""), expected, "{options}");
    }
    Ok(())
}

#[test]
fn a_topic_that_comes_to_match_the_pattern_is_read_from_its_start() -> Fallible {
    let (broker, folder) = (KafkaBroker::shared()?, Scratch::new()?);
    let (first, other) =
        (broker.named_topic("sql-like-1", 1, &[])?, broker.named_topic("sql-like-1-not", 1, &[])?);
    first.write([TopicRecord::new(0, "before")])?;
    let script = "CREATE TABLE t (n STRING) WITH ('connector' = 'kafka', 'topic-pattern' = 'sql-like-[0-9]', 'properties.bootstrap.servers' = '${BROKERS}',
          'format' = 'raw', 'scan.startup.mode' = 'latest-offset');
        CREATE TABLE copy WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'raw') AS SELECT * FROM t;";
    let running = start(script, &folder)?;
    wait_until("it has fixed its start", || {
        Ok(folder.files(".flow/job/manifests")?.iter().any(|name| !name.ends_with(format!("{:020}", 1))))
    })?;
    running.terminate()?.assert(0, &[]);
    for (topic, text) in
        [(first, "after"), (other, "never"), (broker.named_topic("sql-like-2", 1, &[])?, "new")]
    {
        topic.write([TopicRecord::new(0, text)])?;
    }
    let running = start(script, &folder)?;
    broker.named_topic("sql-like-3", 1, &[])?.write([TopicRecord::new(0, "newer")])?;
    wait_until("it has read them", || Ok(folder.committed("out")?.messages().len() >= 3))?;
    running.terminate()?.assert(0, &[]);
    folder.committed("out")?.assert_unordered(["after", "new", "newer"].map(str::to_owned));
    Ok(())
}

#[test]
fn a_compacted_topic_is_a_documents_table() -> Fallible {
    let (topic, folder) =
        (KafkaBroker::shared()?.topic(3, &[("cleanup.policy", "compact")])?, Scratch::new()?);
    let version = |(n, country): (i32, Option<&str>)| {
        country
            .map_or(TopicRecord::tombstone(n % 3), |country| TopicRecord::new(n % 3, country))
            .with_key(n.to_string())
    };
    topic.write(
        (0..3000)
            .map(|n| (n, Some("old")))
            .chain((0..3000).map(|n| (n, (n % 2 == 0).then_some("new"))))
            .map(version),
    )?;
    folder.write(
        "payments.jsonl",
        (0..3000).rev().map(|n| format!("{{\"card\":{n}}}\n")).collect::<String>(),
    )?;
    let kafka = format!(
        "brokers: '{}', topic: {}, key: card, format: text, metadata: {{ gone: tombstone }}",
        topic.brokers(),
        topic.name()
    );
    let document = format!(
        "sources:
  payments: {{ file: {{ path: payments.jsonl }}, schema: {{ card: int64 }} }}
  cards: {{ kafka: {{ {kafka} }}, schema: {{ card: int64, country: string, gone: boolean }} }}
computations:
  located: {{ from: {{ p: payments, c: cards }}, join: {{ left: p, right: c, on: p.card = c.card, table: true, deleted: gone, kind: left }}, select: [c.country] }}
sinks: {{ out: {{ from: located, file: {{ path: out }} }} }}"
    );
    folder.write("job.yaml", document)?;
    let running = Process::start(&mut flow(&folder, "run job.yaml --checkpoint-every 50ms"))?;
    wait_until("all are joined", || Ok(folder.committed("out")?.messages().len() >= 3000))?;
    running.terminate()?.assert(0, &[]);
    folder.committed("out")?.assert_unordered(
        (0..3000).map(|n| format!("{{\"country\":{}}}", if n % 2 == 0 { "\"new\"" } else { "null" })),
    );
    Ok(())
}

#[test]
fn changes_go_through_slots_and_a_kill() -> Fallible {
    let (broker, folder) = (KafkaBroker::shared()?, Scratch::new()?);
    let (hits, sizes) = (broker.topic(3, &[])?, broker.topic(1, &[])?);
    folder.write(
        "sql-slots.sql",
        format!(
            "CREATE TABLE hits (page STRING) WITH ({}, 'format' = 'raw', 'scan.startup.mode' = 'earliest-offset');
             CREATE TABLE sizes (n BIGINT PRIMARY KEY NOT ENFORCED, pages BIGINT) WITH ({}, 'key.format' = 'csv', 'value.format' = 'csv');
             INSERT INTO sizes SELECT n, COUNT(*) FROM (SELECT COUNT(*) AS n FROM hits GROUP BY page) GROUP BY n;",
            on(&hits, "kafka"),
            on(&sizes, "upsert-kafka")
        ),
    )?;
    for round in 1..=2 {
        let job = "run sql-slots.sql --slots 2 --checkpoint-every 50ms";
        let running = Process::start(flow(&folder, job).env("BROKERS", broker.address()))?;
        hits.write((0..60).map(|n| TopicRecord::new(n % 3, (n / 3).to_string())))?;
        wait_until("all pages have one count", || {
            let table: std::collections::BTreeMap<_, _> = keys_and_values(&sizes)?.into_iter().collect();
            Ok(table.into_values().flatten().eq([format!("{},20", 3 * round)]))
        })?;
        running.kill()?;
    }
    Ok(())
}

#[test]
fn protobuf_is_written_and_read_by_its_definition() -> Fallible {
    let (topic, folder) = (KafkaBroker::shared()?.topic(1, &[])?, Scratch::new()?);
    folder.write(
        "order.proto",
        "syntax = \"proto3\"; package shop; message Order { int64 id = 1; repeated string tags = 2; }",
    )?;
    let table = format!(
        "CREATE TABLE t (id BIGINT, tags ARRAY<STRING>) WITH ({}, {BOUNDED}, 'format' = 'protobuf',
           'protobuf.message-class-name' = 'com.example.Orders$Order', 'protobuf.file' = 'order.proto');",
        on(&topic, "kafka")
    );
    start(&format!("{table} INSERT INTO t VALUES (7, ARRAY['a']);"), &folder)?.wait()?.assert(0, &[]);
    assert_eq!(topic.read()?[0].value.as_deref(), Some(&b"\x08\x07\x12\x01a"[..]));
    std::fs::remove_dir_all(folder.path(".flow"))?;
    assert_eq!(
        start(&format!("{table} SELECT * FROM t;"), &folder)?.wait()?.assert(0, &[]).stdout,
        "+I[7, [a]]\n"
    );
    Ok(())
}
