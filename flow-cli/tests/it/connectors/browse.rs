//! `flow cat` and `flow init`.

use flow_core::Fallible;
use flow_testkit::{
    KafkaBroker, PostgresServer, Process, RegistryServer, Scratch, TopicRecord, assert_mentions, python_peer,
};

use super::{job, printed};
use crate::job::flow;

#[track_caller]
fn stdout(folder: &Scratch, arguments: &str) -> Fallible<String> {
    Ok(Process::run(&mut flow(folder, arguments))?.assert(0, &[]).stdout.clone())
}

/// The script for a place, and what that prints.
#[track_caller]
fn init_and_run(folder: &Scratch, place: &str) -> Fallible<(String, Vec<String>)> {
    let script = stdout(folder, &format!("init {place}"))?;
    let bounded =
        script.replace("'earliest-offset'", "'earliest-offset', 'scan.bounded.mode' = 'latest-offset'");
    Ok((script, printed(folder, &bounded)?))
}

#[test]
fn text_files_are_printed_and_get_a_script_that_runs() -> Fallible {
    let folder = Scratch::new()?;
    folder.write(
        "sales/day=2026-01-31/a.csv",
        "\u{feff}id;zip;price;it's `paid`\r\n1;01234;12,50;2026-01-31T09:30:00Z\r\n",
    )?;
    folder.write(
        "a.json",
        r#"[{"id": 1, "shop": {"tags": ["a"]}, "mixed": 1}, {"id": 2.5, "mixed": {"a": 1}}]"#,
    )?;
    folder.write("a.log", "one line\n")?;
    for (place, first, types, row) in [
        (
            "sales",
            r#"{"id":"1","zip":"01234","price":"12,50","it's `paid`":"2026-01-31T09:30:00Z","day":"2026-01-31"}"#,
            &["`id` BIGINT", "`zip` STRING", "TIMESTAMP_LTZ", "`day` DATE", "PARTITIONED BY"][..],
            "01234",
        ),
        (
            "a.json",
            r#"{"id":1,"shop":{"tags":["a"]},"mixed":1}"#,
            &["ROW<`tags` ARRAY<STRING>>", "`mixed` STRING"],
            "([a])",
        ),
        ("a.log", r#""one line""#, &["'raw'"], "+I[one line]"),
    ] {
        assert_eq!(stdout(&folder, &format!("cat -n 1 {place}"))?.trim(), first);
        let (script, rows) = init_and_run(&folder, place)?;
        assert_mentions(script, types);
        assert_mentions(&rows[0], &[row]);
    }
    stdout(&folder, "init a.log -o new.sql")?;
    Process::run(&mut flow(&folder, "init a.json -o new.sql"))?.assert(2, &["new.sql", "exists"]);
    Ok(())
}

#[test]
fn files_and_topics_that_carry_their_schemas_need_nothing_typed() -> Fallible {
    let (folder, topic, registry) =
        (Scratch::new()?, KafkaBroker::shared()?.topic(1, &[])?, RegistryServer::shared()?.url());
    python_peer(&folder, "every_type", &["write", "parquet", "no-extension"])?;
    python_peer(&folder, "every_type", &["write", "avro_file", "a.avro"])?;
    python_peer(&folder, "every_type", &["write", "avro", topic.brokers(), &registry, topic.name()])?;
    let address = format!("kafka://{}/{}", topic.brokers(), topic.name());
    for place in ["no-extension", "a.avro", &format!("{address} --registry {registry}")] {
        assert_mentions(
            stdout(&folder, &format!("cat {place}"))?,
            &[r#""money":-12.50"#, r#""day":"1969-12-31""#, r#""flag":null"#],
        );
        let (script, rows) = init_and_run(&folder, place)?;
        assert_mentions(script, &["`wide` DECIMAL(38, 10)", "`scores` MAP<STRING, BIGINT>"]);
        assert_mentions(&rows[0], &["18446744073709551615", "09:30:00.123456789", "Oslo", r#"{"a":[1]}"#]);
    }
    Process::run(&mut flow(&folder, &format!("cat {address}")))?.assert(2, &["--registry"]);
    Ok(())
}

#[test]
fn a_topic_of_json_is_printed_with_its_metadata_and_sampled() -> Fallible {
    let (folder, topic) = (Scratch::new()?, KafkaBroker::shared()?.topic(1, &[])?);
    topic.write([
        TopicRecord::new(0, r#"{"at": "2026-01-31T09:30:00Z"}"#).with_key("a").at(1000),
        TopicRecord::tombstone(0),
    ])?;
    let address = format!("kafka://{}/{}", topic.brokers(), topic.name());
    let first = r#"{"partition":0,"offset":0,"timestamp":"1970-01-01T00:00:01.000Z","key":"a","value":{"at":"2026-01-31T09:30:00Z"}}"#;
    assert_mentions(stdout(&folder, &format!("cat {address} --metadata"))?, &[first, r#""value":null"#]);
    assert_eq!(init_and_run(&folder, &address)?.1, ["+I[2026-01-31 09:30:00.000]"]);
    Ok(())
}

#[test]
fn a_table_gets_a_script_with_its_key_and_without_its_password() -> Fallible {
    let database = PostgresServer::shared()?.database(
        "CREATE TABLE t (id uuid PRIMARY KEY, price numeric(5, 2), tags int[], more jsonb, wait interval, third numeric DEFAULT 1 / 3.0);
        INSERT INTO t VALUES ('00000000-0000-0000-0000-000000000001', 1.5, '{1}', '{\"a\": 1}', '1 day')",
    )?;
    let (folder, place) = (Scratch::new()?, format!("{} t", database.url()));
    assert_mentions(
        stdout(&folder, &format!("cat {place}"))?,
        &[r#""price":1.50,"tags":[1],"more":{"a":1}"#],
    );
    let script = stdout(&folder, &format!("init {place}"))?;
    assert!(script.contains("PRIMARY KEY (`id`)") && !script.contains(PostgresServer::PASSWORD), "{script}");
    let ran = Process::run(job(&folder, &script, "")?.env("PGPASSWORD", PostgresServer::PASSWORD))?;
    assert_mentions(&ran.assert(0, &[]).stdout, &["0001, 1.50, [1]", "1 day", "0.33333333333333333333"]);
    Ok(())
}
