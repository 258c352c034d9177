//! Documents that read and write topics, as real processes on a real broker.

use std::process::Command;
use std::time::Duration;

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, Process, Random, Scratch, Topic, TopicRecord, wait_until};

use crate::job::flow;

const COPY: &str = "
name: copy
sources:
  in:
    kafka: { brokers: '${BROKERS}', topic: '${IN}', stop: end, format: text, metadata: { key: key } }
    schema: { key: string, n: string }
    max_rate: ${RATE:-1e9}
sinks:
  out:
    from: in
    kafka: { brokers: '${BROKERS}', topic: '${OUT}', key: key, format: text, properties: { transaction.timeout.ms: 3000 } }
";

struct Job {
    folder: Scratch,
    input: Topic,
    output: Topic,
}

impl Job {
    fn new(broker: &KafkaBroker, document: &str, partitions: i32) -> Fallible<Self> {
        let job = Self {
            folder: Scratch::new()?,
            input: broker.topic(partitions, &[])?,
            output: broker.topic(partitions, &[])?,
        };
        job.folder.write("job.yaml", document)?;
        Ok(job)
    }

    fn copy(broker: &KafkaBroker, numbers: u64) -> Fallible<Self> {
        let job = Self::new(broker, COPY, 3)?;
        job.input.write(
            (0..numbers)
                .map(|n| TopicRecord::new((n % 3) as i32, n.to_string()).with_key((n % 30).to_string())),
        )?;
        Ok(job)
    }

    fn command(&self, options: &str) -> Command {
        let mut command = flow(&self.folder, &format!("run job.yaml --checkpoint-every 50ms {options}"));
        command.envs([
            ("BROKERS", self.input.brokers()),
            ("IN", self.input.name()),
            ("OUT", self.output.name()),
        ]);
        command
    }

    fn wait_for_more(&self, process: &mut Process) -> Fallible {
        let before = self.output.read()?.len();
        wait_until("it has committed more", || {
            Ok(!process.is_running()? || self.output.read()?.len() > before)
        })
    }
}

#[test]
fn fifty_kills_lose_and_repeat_nothing_and_keep_each_keys_order() -> Fallible {
    let (job, mut random) = (Job::copy(KafkaBroker::shared()?, 200_000)?, Random::new(7));
    for kill in 0..50 {
        let mut process =
            Process::start(job.command(&format!("-v --workers {}", random.size(1..=3))).env("RATE", "1000"))?;
        // Two in three wait for progress first, so that a slow machine does not kill only during start-up.
        wait_until("it has a checkpoint", || {
            Ok(kill % 3 == 0 || !process.is_running()? || process.stderr()?.contains("checkpoint stored"))
        })?;
        std::thread::sleep(Duration::from_millis(random.size(0..=400) as u64));
        let killed = process.kill()?;
        assert_eq!(killed.status, None, "{}", killed.stderr);
    }
    assert!(!job.output.read()?.is_empty());
    Process::run(&mut job.command(""))?.assert(0, &["resuming", "finished"]);
    job.output.assert_numbers(200_000)
}

#[test]
fn a_broker_that_is_away_for_longer_than_the_transaction_timeout_is_waited_for() -> Fallible {
    let mut broker = KafkaBroker::start(0)?;
    let job = Job::copy(&broker, 100_000)?;
    let mut process = Process::start(job.command("").env("RATE", "300"))?;
    job.wait_for_more(&mut process)?;
    broker.kill()?;
    wait_until("it says so", || Ok(process.stderr()?.contains("waiting for Kafka")))?;
    std::thread::sleep(Duration::from_secs(4));
    broker.restart()?;
    job.wait_for_more(&mut process)?;
    process.terminate()?.assert(0, &["Kafka answers again", "has stopped"]);
    Process::run(&mut job.command(""))?.assert(0, &["finished"]);
    job.output.assert_numbers(100_000)
}

/// Copies `records` with these options, and returns the job and its bad rows.
fn copy_with(source: &str, schema: &str, sink: &str, records: Vec<TopicRecord>) -> Fallible<(Job, String)> {
    let kafka = "kafka: { brokers: '${BROKERS}', topic:";
    let document = format!(
        "sources:
           in: {{ {kafka} '${{IN}}', stop: end, {source} }}, schema: {{ {schema} }} }}
         \nsinks:
           out: {{ from: in, {kafka} '${{OUT}}', {sink} }} }}
           bad: {{ from: in.errors, stdout: {{}} }}"
    );
    let job = Job::new(KafkaBroker::shared()?, &document, 1)?;
    job.folder.write("user.json", r#"{"properties": {"id": {"minimum": 1}}}"#)?;
    job.folder.write(
        "user.proto",
        "syntax = \"proto3\"; package app; message User { int64 id = 1; string name = 2; }",
    )?;
    job.input.write(records)?;
    let bad = Process::run(&mut job.command(""))?.assert(0, &["finished"]).stdout.clone();
    Ok((job, bad))
}

#[test]
fn metadata_are_columns_and_a_tombstone_passes_through() -> Fallible {
    let mut records =
        vec![TopicRecord::new(0, r#"{"id": 1}"#).with_key("a"), TopicRecord::default().with_key("b")];
    (records[0].timestamp, records[0].headers) = (5000, vec![("trace".into(), "t1".into())]);
    let (job, _) = copy_with(
        "metadata: { k: key, at: timestamp, p: partition, o: offset, t: header.trace, gone: tombstone }",
        "id: int64, k: string, at: timestamp, p: int64, o: int64, t: string, gone: boolean",
        "key: k, headers: { span: t }, timestamp: at, tombstone: gone",
        records,
    )?;
    let written = job.output.read()?;
    assert_eq!(written[0].text(), r#"{"id":1,"k":"a","at":"1970-01-01T00:00:05.000Z","p":0,"o":0,"t":"t1"}"#);
    assert_eq!((written[0].timestamp, &written[0].headers), (5000, &vec![("span".to_owned(), "t1".into())]));
    assert_eq!((&written[1].key, &written[1].value), (&Some("b".into()), &None));
    Ok(())
}

#[test]
fn json_is_checked_against_its_schema_inside_a_registry_frame_too() -> Fallible {
    let values = ["\0\0\0\0\x07{\"id\": 1}", "{\"id\": 0}", "\0\0", "{\"id\": 2}"];
    let (job, bad) = copy_with(
        "format: { json_schema: user.json }",
        "id: int64",
        "",
        values.map(|value| TopicRecord::new(0, value)).into(),
    )?;
    job.output.texts()?.assert_values([r#"{"id":1}"#, r#"{"id":2}"#].map(String::from));
    flow_testkit::assert_mentions(
        bad,
        &["partition 0, offset 1", "JSON Schema at `/id`", "offset 2", "cut short"],
    );
    Ok(())
}

#[test]
fn protobuf_is_read_and_written_by_a_proto_file() -> Fallible {
    let (user, format) =
        ("\x08\x05\x12\x02al", "format: { protobuf: { file: user.proto, message: app.User } }");
    let values = [user.to_owned(), format!("\0\0\0\0\x07\0{user}"), "\x12\x09a".to_owned()];
    let (job, bad) = copy_with(
        format,
        "id: int64, name: string",
        format,
        values.map(|value| TopicRecord::new(0, value)).into(),
    )?;
    job.output.texts()?.assert_values([user, user].map(String::from));
    flow_testkit::assert_mentions(bad, &["offset 2", "Protobuf"]);
    Ok(())
}

#[test]
fn a_key_has_a_format_of_its_own() -> Fallible {
    let records = vec![
        TopicRecord::new(0, "1.50,a\n2.25,b").with_key("\0\0\0\0\0\0\x01\x02"),
        TopicRecord::new(0, "3,c").with_key("258"),
    ];
    let (job, bad) = copy_with(
        "key: id, key_format: big_endian, format: csv",
        "id: int64, price: decimal(4,2), name: string",
        "key: [id, name], key_format: csv",
        records,
    )?;
    job.output.texts()?.assert_values(
        [r#"{"id":258,"price":1.50,"name":"a"}"#, r#"{"id":258,"price":2.25,"name":"b"}"#].map(String::from),
    );
    assert_eq!(job.output.read()?[1].key, Some("258,b".into()));
    flow_testkit::assert_mentions(bad, &["offset 1", "has 3 bytes"]);
    Ok(())
}

#[test]
fn a_wrong_option_is_refused_with_its_place() -> Fallible {
    let folder = Scratch::new()?;
    for (option, mention) in [
        ("start: yesterday", "earliest, latest, committed or a timestamp"),
        ("start: committed", "`group`"),
        ("metadata: { id: ofset }", "did you mean `offset`?"),
        ("metadata: { id: topic }", "needs string"),
        ("format: orc", "orc"),
        ("properties: { isolation.level: read_uncommitted }", "guarantees depend on it"),
    ] {
        folder.write("job.yaml", format!("sources:\n  in:\n    schema: {{ id: int64 }}\n    kafka: {{ brokers: '127.0.0.1:1', topic: t, {option} }}"))?;
        Process::run(&mut flow(&folder, "check job.yaml"))?.assert(2, &["job.yaml:4", mention]);
    }
    Ok(())
}
