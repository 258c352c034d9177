//! Scripts through the binary: real files, real kills, and the commands beside `run`.

use flow_core::Fallible;
use flow_testkit::{Process, Scratch, assert_mentions, wait_until};

use crate::job::flow;

fn with_script(script: &str) -> Fallible<Scratch> {
    let folder = Scratch::new()?;
    folder.write("job.sql", script)?;
    Ok(folder)
}

fn output(folder: &Scratch, arguments: &str) -> Fallible<String> {
    Ok(Process::run(&mut flow(folder, arguments))?.assert(0, &[]).stdout.clone())
}

fn files(path: &str, format: &str) -> String {
    format!("WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = '{format}')")
}

#[test]
fn each_format_is_written_as_flink_writes_it_and_reads_back() -> Fallible {
    let columns =
        "(n DECIMAL(5, 2), s STRING, ts TIMESTAMP(3), ltz TIMESTAMP_LTZ(3), tags ARRAY<INT>, f DOUBLE)";
    let row = "SELECT 1.5, 'a,\"b\"', TIMESTAMP '2026-01-31 09:30:00.120', TO_TIMESTAMP_LTZ(0, 3), ARRAY[1, 2], CAST(NULL AS DOUBLE)";
    let json = r#"{"n":1.50,"s":"a,\"b\"","ts":"2026-01-31 09:30:00.12","ltz":"1970-01-01 00:00:00Z","tags":[1,2],"f":null}"#;
    for (format, line) in [
        ("json", json.to_owned()),
        ("csv", r#"1.50,"a,""b""","2026-01-31 09:30:00.12","1970-01-01 00:00:00Z",1;2,"#.to_owned()),
        ("debezium-json", format!(r#"{{"before":null,"after":{json},"op":"c"}}"#)),
    ] {
        let table = format!("CREATE TABLE t {columns} {};", files("out", format));
        let folder = with_script(&format!("{table} INSERT INTO t {row};"))?;
        output(&folder, "run job.sql")?;
        folder.committed("out")?.assert_values([line]);
        folder.write("read.sql", format!("{table} SELECT * FROM t;"))?;
        assert_eq!(
            output(&folder, "run read.sql")?,
            "+I[1.50, a,\"b\", 2026-01-31 09:30:00.120, 1970-01-01 00:00:00.000, [1, 2], null]\n"
        );
    }
    Ok(())
}

#[test]
fn partitioned_folders_are_written_marked_and_read() -> Fallible {
    let options = "'connector' = 'filesystem', 'path' = 'out', 'format' = 'raw', 'sink.partition-commit.policy.kind' = 'success-file'";
    let table = format!(
        "CREATE TABLE t (line STRING, place STRING, n INT) PARTITIONED BY (place, n) WITH ({options});"
    );
    let folder = with_script(&format!(
        "{table} INSERT INTO t VALUES ('a', '../up', 1), ('', '../up', 1), ('b', NULL, 2);"
    ))?;
    output(&folder, "run job.sql")?;
    folder.committed("out/place=..%2Fup/n=1")?.assert_unordered(["a", ""].map(str::to_owned));
    assert!(folder.path("out/place=__DEFAULT_PARTITION__/n=2/_SUCCESS").exists());
    folder.write("read.sql", format!("{table} SELECT * FROM t;"))?;
    let mut lines: Vec<_> = output(&folder, "run read.sql")?.lines().map(str::to_owned).collect();
    lines.sort();
    assert_eq!(lines, ["+I[, ../up, 1]", "+I[a, ../up, 1]", "+I[b, null, 2]"]);
    Ok(())
}

#[test]
fn an_unread_column_is_not_parsed_and_what_the_script_drops_is_counted() -> Fallible {
    let table = |more| {
        format!(
            "CREATE TABLE t (n INT, bad INT) WITH ('connector' = 'filesystem', 'path' = 'in.json', 'format' = 'json'{more});"
        )
    };
    let folder = with_script(&format!("{} SELECT n FROM t;", table("")))?;
    folder.write("in.json", "{\"n\":1,\"bad\":\"x\"}\n")?;
    assert_eq!(output(&folder, "run job.sql")?, "+I[1]\n");
    folder.append("in.json", "{\n")?;
    folder.write(
        "lenient.sql",
        format!("{} SELECT * FROM t;", table(", 'json.ignore-parse-errors' = 'true'")),
    )?;
    let run = Process::run(&mut flow(&folder, "run lenient.sql"))?;
    assert_eq!(run.assert(0, &["1 bad row", "has made null: 1"]).stdout, "+I[1, null]\n");
    Ok(())
}

#[test]
fn a_header_and_a_time_with_a_zone_get_the_advice_that_helps() -> Fallible {
    for (kind, text, advice) in
        [("INT", "n\n1\n", "flow-csv"), ("TIMESTAMP(3)", "2026-01-31T09:00:00Z\n", "TIMESTAMP_LTZ")]
    {
        let folder = with_script(&format!(
            "CREATE TABLE t (n {kind}) WITH ('connector' = 'filesystem', 'path' = 'in.csv', 'format' = 'csv'); SELECT n FROM t;"
        ))?;
        folder.write("in.csv", text)?;
        Process::run(&mut flow(&folder, "run job.sql"))?.assert(1, &[advice]);
    }
    Ok(())
}

#[test]
fn a_killed_script_resumes_with_one_query_edited_and_the_other_keeps_its_state() -> Fallible {
    let script = |rate: u32, second: &str| {
        format!(
            "SET 'table.exec.mini-batch.enabled' = 'false';
             CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '{rate}',
               'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '3000');
             CREATE TABLE total (n BIGINT) {};
             CREATE TABLE other (n BIGINT) WITH ('connector' = 'blackhole');
             INSERT INTO total SELECT SUM(n) FROM numbers;
             INSERT INTO other SELECT {second} FROM numbers;",
            files("out", "debezium-json")
        )
    };
    let folder = with_script(&script(50, "MAX(n)"))?;
    let running = Process::start(&mut flow(&folder, "run job.sql --checkpoint-every 20ms"))?;
    wait_until("it has committed", || Ok(folder.committed("out")?.messages().len() > 10))?;
    running.kill()?;
    assert_mentions(output(&folder, "inspect .flow/job")?, &["total.aggregate"]);

    folder.write("job.sql", script(1_000_000, "MIN(n)"))?;
    Process::run(&mut flow(&folder, "run job.sql"))?
        .assert(2, &["--drop-state other.aggregate", "max(numbers.n)", "min(numbers.n)"]);
    let checked = output(&folder, "check job.sql --checkpoints .flow/job --drop-state other.aggregate")?;
    assert!(
        checked.lines().any(|line| line.starts_with("kept") && line.contains("total.aggregate")),
        "{checked}"
    );
    output(&folder, "run job.sql --drop-state other.aggregate --workers 3")?;
    let changes = folder.committed("out")?.values();
    assert_eq!(changes.len(), 2 * 3000 - 1);
    assert!(changes.contains(&r#"{"before":null,"after":{"n":4501500},"op":"c"}"#.to_owned()));
    Ok(())
}

#[test]
fn delivered_files_are_read_whole_and_neither_they_nor_a_table_hold_windows_back() -> Fallible {
    let watched = |path| files(path, "csv").replace(')', ", 'source.monitor-interval' = '1 s')");
    let folder = with_script(&format!(
        "CREATE TABLE names (n INT PRIMARY KEY NOT ENFORCED, name STRING) {};
         CREATE TABLE ticks (n INT, ts TIMESTAMP(3), seen AS PROCTIME(), WATERMARK FOR ts AS ts) {};
         CREATE VIEW named AS SELECT name, ts FROM ticks t JOIN names FOR SYSTEM_TIME AS OF t.seen ON t.n = names.n;
         SELECT name, COUNT(*) FROM named GROUP BY name, TUMBLE(ts, INTERVAL '1' MINUTE);",
        watched("names"),
        watched("ticks")
    ))?;
    folder.write("names/1.csv", "1,one\n")?;
    folder.write("ticks/1.csv", "1,2026-01-31 09:00:00\n1,2026-01-31 09:00:01")?;
    folder.write("ticks/2.csv", "1,2026-01-31 09:05:00\n")?;
    let running = Process::start(&mut flow(&folder, "run job.sql"))?;
    wait_until("a window has ended", || Ok(!running.stdout()?.is_empty()))?;
    assert_eq!(running.terminate()?.assert(0, &[]).stdout, "+I[one, 2]\n");

    // Once the stream has ended, its last window does too, though the table goes on.
    folder.write(
        "ended.sql",
        std::fs::read_to_string(folder.path("job.sql"))?.replace(&watched("ticks"), &files("ticks", "csv")),
    )?;
    let running = Process::start(&mut flow(&folder, "run ended.sql --checkpoint-every 50ms"))?;
    wait_until("both windows have ended", || Ok(running.stdout()?.lines().count() == 2))?;
    running.terminate()?.assert(0, &[]);
    folder.write("names/2.csv", "2,two\n")?;
    let running = Process::start(&mut flow(&folder, "run ended.sql --checkpoint-every 50ms -v"))?;
    wait_until("it has a checkpoint", || Ok(running.stderr()?.matches("checkpoint").count() > 2))?;
    assert_eq!(running.terminate()?.assert(0, &["read 1 row from `names`"]).stdout, "");
    Ok(())
}

#[test]
fn a_script_is_checked_drawn_and_explained() -> Fallible {
    let folder = with_script(&format!(
        "\u{feff}CREATE TABLE t (k INT, v INT) {};\r\nSELECT k, COUNT(*) FROM t GROUP BY k",
        files("absent", "json")
    ))?;
    assert_mentions(output(&folder, "check job.sql")?, &["source t: { k: int32 }", "sink select"]);
    assert_mentions(output(&folder, "graph job.sql")?, &["flowchart", "select.aggregate-by-k"]);
    assert_mentions(
        output(&folder, "explain job.sql")?,
        &["count(true) by k [updates] [UNBOUNDED STATE", "reading k\n"],
    );
    folder.append("job.sql", " HAVING v > 1")?;
    Process::run(&mut flow(&folder, "check job.sql"))?.assert(2, &["job.sql:2:45: `v` has many values"]);
    Ok(())
}

#[test]
fn statements_for_a_pipe_print_json_lines() -> Fallible {
    let folder = with_script("CREATE VIEW v (n) AS VALUES (1), (2);")?;
    let run = |statements: &str| Process::run(flow(&folder, "sql job.sql -e").arg(statements));
    assert_eq!(
        run("SELECT n, n * 1.5 AS n FROM v WHERE n > 1; DESCRIBE v")?.assert(0, &[]).stdout,
        "{\"n\":2,\"n0\":3.0}\nn INT\n"
    );
    assert_mentions(
        &run("SELECT SUM(n) AS total FROM v")?.assert(0, &[]).stdout,
        &[r#"{"total":3,"$change":"+U"}"#],
    );
    let endless = "CREATE TABLE t (n INT) WITH ('connector' = 'datagen'); SELECT n FROM t LIMIT 2";
    assert_eq!(run(endless)?.assert(0, &[]).json_lines()?.len(), 2);
    run("SELECT m FROM v")?.assert(2, &["line 1, column 8"]);
    Ok(())
}

#[test]
fn the_shell_completes_shows_a_table_outlives_a_mistake_and_remembers() -> Fallible {
    let folder = Scratch::new()?;
    let typed = "CREATE VIEW numbers (n) AS\r VALUES (20), (22);\rSELECT oops;\rSELECT SUM(n) AS total FROM numb\t;\rSET 'password' = 'hunter2';\rquit\r";
    // A shell that is busy throws away what is typed, so each line waits for its prompt.
    let typist = r#"IFS=$'\r'; prompts=1; for line in $TYPED; do
        until [ "$(grep -o 'flow> ' screen | wc -l)" -ge $prompts ]; do sleep 0.05; done
        seen=$(grep -o '2004h' screen | wc -l); printf '%s\r' "$line"
        case "$line" in *';') until [ "$(grep -o '2004h' screen | wc -l)" -gt $seen ]; do sleep 0.05; done;; esac
    done | script -qfec "$FLOW sql" screen"#;
    folder.write("screen", "")?;
    let mut command = folder.command("bash", "-c");
    command
        .arg(typist)
        .envs([("TYPED", typed), ("FLOW", env!("CARGO_BIN_EXE_flow")), ("TERM", "xterm")])
        .env("HOME", folder.path(""));
    assert_mentions(
        &Process::run(&mut command)?.assert(0, &[]).stdout,
        &["there is no column `oops`", " total\r\n───────\r\n 42\r\n1 row"],
    );
    let history = std::fs::read_to_string(folder.path(".flow_sql_history"))?;
    assert!(history.contains("FROM numbers;") && !history.contains("hunter2"), "{history}");
    Ok(())
}

#[test]
fn one_key_with_very_many_rows_stays_within_the_budget() -> Fallible {
    let rows = "CREATE TABLE t (n BIGINT, v STRING) WITH ('connector' = 'datagen', 'rows-per-second' = '100000000', 'fields.v.length' = '2000',
        'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '40000');
        CREATE TABLE sink (v STRING) WITH ('connector' = 'blackhole');";
    for query in [
        "SELECT CAST(COUNT(DISTINCT v) AS STRING) FROM t",
        "SELECT a.v FROM t a JOIN t b ON b.n = 40000",
        "SELECT v FROM (SELECT n, MAX(v) AS v FROM t GROUP BY n) ORDER BY n LIMIT 3",
    ] {
        let folder = with_script(&format!("{rows} INSERT INTO sink {query};"))?;
        Process::run(&mut flow(&folder, "run job.sql --memory 32MiB --workers 2"))?
            .assert(0, &["read 40000 rows"])
            .usage
            .assert_within_budget(32.0);
    }
    Ok(())
}

#[test]
fn a_test_needs_no_variables_for_the_addresses_and_logins_of_what_it_replaces() -> Fallible {
    let kafka = "'connector' = 'kafka', 'topic' = '${UNSET}', 'properties.bootstrap.servers' = '${UNSET}',
        'properties.sasl.jaas.config' = '${UNSET}', 'format' = 'avro-confluent',
        'avro-confluent.url' = '${UNSET}', 'avro-confluent.basic-auth.user-info' = '${UNSET}'";
    let sinks = [
        kafka,
        "'connector' = 'jdbc', 'url' = '${UNSET}', 'table-name' = '${UNSET}', 'password' = '${UNSET}'",
        "'connector' = 'filesystem', 'path' = '${UNSET}', 'format' = 'json', 's3.secret-key' = '${UNSET}'",
        "'connector' = 'webhook', 'url' = '${UNSET}', 'headers.Authorization' = '${UNSET}'",
    ];
    for sink in sinks {
        let copy = |source: &str| {
            format!(
                "CREATE TABLE numbers (n INT) WITH ({source}); CREATE TABLE copied (n INT) WITH ({sink});
                INSERT INTO copied SELECT n FROM numbers;"
            )
        };
        let folder = with_script(&copy(kafka))?;
        folder.write(
            "cases.yaml",
            "{ script: job.sql, given: { numbers: [{ n: 1 }] }, expect: { copied: [{ n: 1 }] } }",
        )?;
        Process::run(&mut flow(&folder, "test cases.yaml"))?.assert(0, &[]);

        folder.write("job.sql", copy("'connector' = 'datagen'"))?;
        Process::run(&mut flow(&folder, "check job.sql"))?.assert(2, &["the variable UNSET is not set"]);
    }
    Ok(())
}
