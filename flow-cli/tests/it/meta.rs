//! `flow meta`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, Process, Scratch, Topic, TopicRecord, assert_mentions};
use serde_json::{Value as Json, json};

use crate::job::{flow, json_lines};

fn configured(topic: &Topic, more: &str) -> Fallible<Scratch> {
    let folder = Scratch::new()?;
    folder.write("etc/user.json", r#"{"required": ["id"]}"#)?;
    let kafka = format!(
        "bootstrapServers: {}\nconsumerNameOfTopic: {}\nconsumerGroupId: cli",
        topic.brokers(),
        topic.name()
    );
    folder.write(
        "etc/meta.yaml",
        format!(
            "{kafka}\nmessageSchema: user.json\nuniqueAttribute: id\npollTimeoutMs: ${{UNSET:-30000}}\n{more}"
        ),
    )?;
    Ok(folder)
}

#[test]
fn the_commands_print_json_and_exit_by_the_kind_of_error() -> Fallible {
    let topic = KafkaBroker::shared()?.topic(2, &[])?;
    topic.write(
        [(0, r#"{"id": "a", "v": "1.10"}"#), (1, r#"{"id": "b", "v": "1.9"}"#)]
            .map(|(partition, value)| TopicRecord::new(partition, value)),
    )?;
    let folder =
        configured(&topic, "consumerPartitionOfTopic: 0-1\nversionRules: [{ field: v, min: 1.10 }]")?;
    let run = |arguments| Process::run(&mut flow(&folder, arguments));
    run("meta test etc/meta.yaml")?.assert(0, &["ok"]);
    assert_eq!(
        json_lines(&folder, "meta query etc/meta.yaml --partition 1")?[0]["attributes"]["meta.errorCode"],
        json!(["VERSION"])
    );
    folder.write(
        "ack.json",
        r#"{"commands": [{"command": "SEEK", "partition": 1, "offset": 1}, {"command": "COMMIT"}]}"#,
    )?;
    assert_eq!(
        json_lines(&folder, "meta script etc/meta.yaml ack.json")?[0][1],
        json!({ "command": "COMMIT", "offsets": { "1": 1 } })
    );
    let synced = json_lines(&folder, "meta sync etc/meta.yaml")?;
    let token = &json_lines(&folder, "meta latest-token etc/meta.yaml")?[0]["token"];
    assert_eq!(
        (&synced[0]["object"]["uid"], &synced[1]),
        (&json!("a"), &json!({ "token": token, "more": false }))
    );
    assert_eq!(json_lines(&folder, "meta schema etc/meta.yaml")?[0]["objectClass"], "__ACCOUNT__");
    assert_mentions(run("meta script-schema")?.stdout, &["SEND_VERIFICATION_RESULT"]);

    run("meta script etc/meta.yaml ack.json --language groovy")?
        .assert(1, &["Script language not supported"]);
    run("meta script etc/meta.yaml etc/user.json")?.assert(2, &["KafkaExecutor.json"]);
    folder.append("etc/meta.yaml", "\nautoComit: true")?;
    run("meta test etc/meta.yaml")?.assert(2, &["meta.yaml:9", "did you mean `autoCommit`?"]);
    Ok(())
}

#[test]
fn a_process_killed_at_the_third_of_five_records_gets_it_again() -> Fallible {
    let topic = KafkaBroker::shared()?.topic(1, &[])?;
    // The third is more than a pipe holds, so the process is stuck in its handler there.
    topic.write((1..=5).map(|id| {
        TopicRecord::new(
            0,
            json!({ "id": id, "padding": "x".repeat(if id == 3 { 500_000 } else { 0 }) }).to_string(),
        )
    }))?;
    let folder = configured(&topic, "autoCommit: true")?;
    let mut child = flow(&folder, "meta query etc/meta.yaml").stdout(Stdio::piped()).spawn()?;
    let mut output = BufReader::new(child.stdout.take().ok_or("it has no output")?);
    output
        .skip_until(b'\n')
        .and_then(|_| output.skip_until(b'\n'))
        .and_then(|_| output.fill_buf().map(drop))?;
    child.kill().and_then(|()| child.wait())?;
    let uids: Vec<_> =
        json_lines(&folder, "meta query etc/meta.yaml")?.iter().map(|object| object["uid"].clone()).collect();
    assert!(uids.ends_with(&["3", "4", "5"].map(Json::from)), "{uids:?}");
    assert_eq!(topic.committed_by("cli", 0)?, Some(5));
    Ok(())
}

#[test]
fn a_failure_is_logged_as_well_as_returned() -> Fallible {
    let topic = KafkaBroker::shared()?.topic(1, &[])?;
    topic.write([TopicRecord::new(0, r#"{"secret": "s3cr3t"}"#)])?;
    let folder = configured(&topic, "consumerPartitionOfTopic: '7'")?;
    Process::run(&mut flow(&folder, "meta test etc/meta.yaml"))?
        .assert(2, &["ERROR test failed", "error: ", "partition 7"]);

    let folder = configured(&topic, "autoCommit: true\nproducerNameOfTopic: nowhere")?;
    folder.write("send.json", r#"{"commands": [{"command": "SEND_MESSAGE", "message": "hello"}]}"#)?;
    for (arguments, logged) in [
        ("meta query etc/meta.yaml", "ERROR execute_query failed"),
        ("meta script etc/meta.yaml send.json", "ERROR run_script_on_resource failed"),
    ] {
        Process::run(&mut flow(&folder, arguments))?.assert(2, &[logged, "error: ", "`nowhere`"]);
    }
    assert_eq!(topic.committed_by("cli", 0)?, None);

    let folder = configured(&topic, "autoCommit: true")?;
    let only_logged = Process::run(&mut flow(&folder, "meta query etc/meta.yaml"))?;
    assert!(!only_logged.assert(0, &["WARN invalid record", "SCHEMA"]).stderr.contains("s3cr3t"));
    assert_eq!(topic.committed_by("cli", 0)?, Some(1));
    Ok(())
}

#[test]
fn a_closed_pipe_ends_a_query_quietly_and_commits_nothing_more() -> Fallible {
    let topic = KafkaBroker::shared()?.topic(1, &[])?;
    topic.write([TopicRecord::new(0, r#"{"id": "a"}"#)])?;
    let (folder, (reader, writer)) = (configured(&topic, "autoCommit: true")?, std::io::pipe()?);
    drop(reader);
    let output = flow(&folder, "meta query etc/meta.yaml").stdout(writer).output()?;
    assert_eq!(
        (output.status.code(), output.stderr, topic.committed_by("cli", 0)?),
        (Some(0), Vec::new(), None)
    );
    Ok(())
}

#[test]
fn deletes_lookups_and_pages_have_their_commands() -> Fallible {
    let topic = KafkaBroker::shared()?.topic(1, &[])?;
    topic.write(
        ["a", "b", "c", "d"].map(|id| TopicRecord::new(0, json!({ "id": id }).to_string()).with_key(id)),
    )?;
    topic
        .write([TopicRecord::default().with_key("b"), TopicRecord::new(0, r#"{"id": "d", "gone": true}"#)])?;
    let folder = configured(&topic, "deleteWhen: { field: gone, values: [true] }\nconsumerMaxRecords: 5")?;
    let lines = |arguments: &str| {
        json_lines(&folder, &arguments.replacen(' ', " etc/meta.yaml ", 1).replacen("", "meta ", 1))
    };

    let first = lines("sync ")?;
    assert_eq!((&first[0]["type"], &first[0]["uid"]), (&json!("CREATE_OR_UPDATE"), &json!("a")));
    assert_eq!(first[4], json!({ "type": "DELETE", "uid": "b", "token": first[5]["token"] }));
    assert_eq!(first[5]["more"], true);
    let second = lines(&format!("sync --token {}", first[5]["token"].as_str().ok_or("no token")?))?;
    assert_eq!((&second[0]["type"], &second[1]["more"]), (&json!("DELETE"), &json!(false)));

    assert_eq!(lines("query --uid c")?[0]["uid"], "c");
    assert!(lines("query --uid b")?.is_empty());
    assert_eq!(lines("list ")?.len(), 2);
    assert_eq!(lines("list --page-size 1")?[1], json!({ "next": "a" }));
    let last = lines("list --page-size 1 --after a")?;
    assert_eq!((&last[0]["uid"], &last[1]), (&json!("c"), &json!({ "next": null })));
    Ok(())
}

#[test]
fn serve_answers_each_line_and_ends_with_its_input() -> Fallible {
    let folder = Scratch::new()?;
    let configuration = json!({
        "bootstrapServers": "127.0.0.1:1", "consumerNameOfTopic": "in", "consumerGroupId": "g",
        "messageSchema": {}, "uniqueAttribute": "id", "requestTimeoutMs": 300_000,
    });
    let configure =
        |protocol| json!({ "operation": "configure", "protocol": protocol, "configuration": configuration });
    let serve = |input: String| {
        folder.write("input", input)?;
        Process::run(flow(&folder, "meta serve").stdin(std::fs::File::open(folder.path("input"))?))
    };
    let (schema, test) = (json!({ "operation": "schema" }), json!({ "operation": "test" }));
    let answers = serve(format!("oops\n{schema}\n{}\n{}\n{schema}\n", configure(2), configure(1)))?
        .assert(0, &[])
        .json_lines()?;
    for (answer, mention) in answers.iter().zip(["cannot be read", "must be `configure`", "one release"]) {
        assert_mentions(&answer["error"], &["configuration", mention]);
    }
    assert_eq!(answers[4]["result"]["objectClass"], "__ACCOUNT__");
    let misplaced = json!({ "operation": "configure", "protocol": 1, "configuration": { "kafkaProperties": "sasl.password=s3cr3t" } });
    let refusal = serve(format!("{misplaced}\n"))?.stdout;
    assert!(refusal.contains("`kafkaProperties`") && !refusal.contains("s3cr3t"), "{refusal}");
    serve("x".repeat(17 << 20))?.assert(2, &["longer than"]);
    // This request would wait for five minutes, which is longer than the test does.
    assert_eq!(serve(format!("{}\n{test}\n", configure(1)))?.assert(1, &[]).json_lines()?.len(), 1);
    Ok(())
}
