//! `run_script_on_resource`.

use flow_core::Fallible;
use flow_meta_connector::{Configuration, ConnectorErrorKind, SCRIPT_LANGUAGE, ScriptContext};
use flow_testkit::{KafkaBroker, Topic};
use serde_json::{Value as Json, json};

use crate::{Topics, assert_fails, connector, uids};

fn script(commands: Json) -> ScriptContext {
    ScriptContext::new(SCRIPT_LANGUAGE, json!({ "commands": commands }).to_string())
}

fn verifying(topics: &Topics, results: &Topic) -> Configuration {
    topics
        .configuration()
        .verification_result_topic(results.name())
        .verification_schema(json!({ "required": ["ok"] }))
}

#[test]
fn messages_and_results_go_to_their_topics_with_random_keys() -> Fallible {
    let (topics, results) = (Topics::new(1)?, KafkaBroker::shared()?.topic(1, &[])?);
    let text = r#"{"commands": [
        {"command": "SEND_MESSAGE", "message": { "z": 12345678901234567890123, "a": "x \" y" }},
        {"command": "SEND_MESSAGE", "message": "as it\tis"},
        {"command": "SEND_VERIFICATION_RESULT", "result_verification_message": {"ok": true}}
    ]}"#;
    let done = connector(verifying(&topics, &results))?
        .run_script_on_resource(&ScriptContext::new(SCRIPT_LANGUAGE, text))?;
    topics
        .output
        .texts()?
        .assert_values([r#"{"z":12345678901234567890123,"a":"x \" y"}"#, "as it\tis"].map(String::from));
    results.texts()?.assert_values([r#"{"ok":true}"#.to_owned()]);
    let key = String::from_utf8(topics.output.read()?.remove(1).key.unwrap_or_default())?;
    assert_eq!(
        json!(done[1]),
        json!({ "command": "SEND_MESSAGE", "topic": topics.output.name(), "partition": 0, "offset": 1, "key": key })
    );
    assert_eq!(
        (uuid::Uuid::parse_str(&key)?.get_version_num(), done[2].topic.as_deref()),
        (4, Some(results.name()))
    );
    Ok(())
}

#[test]
fn positions_belong_to_the_script_until_it_commits() -> Fallible {
    let topics = Topics::with_users(2, 3)?;
    let done = connector(topics.configuration())?.run_script_on_resource(&script(json!([
        { "command": "GET_OFFSET" },
        { "command": "SEEK", "partition": 0, "offset": 2 },
        { "command": "COMMIT" },
        { "command": "SEEK", "partition": 1, "offset": 1 },
        { "command": "GET_OFFSET", "partition": 1 },
    ])))?;
    assert_eq!(
        json!(done),
        json!([
            { "command": "GET_OFFSET", "offsets": { "0": 0, "1": 0 } },
            { "command": "SEEK", "partition": 0, "offset": 2 },
            { "command": "COMMIT", "offsets": { "0": 2 } },
            { "command": "SEEK", "partition": 1, "offset": 1 },
            { "command": "GET_OFFSET", "offsets": { "1": 1 } },
        ])
    );
    assert_eq!([topics.committed(0)?, topics.committed(1)?], [Some(2), None]);
    assert_eq!(uids(topics.configuration(), None)?, "02 10 11 12");
    Ok(())
}

#[test]
fn an_invalid_script_has_no_effect_at_all() -> Fallible {
    let (topics, results) = (Topics::with_users(1, 1)?, KafkaBroker::shared()?.topic(1, &[])?);
    let result =
        |message| json!({ "command": "SEND_VERIFICATION_RESULT", "result_verification_message": message });
    let usual = || verifying(&topics, &results);
    for (configuration, last, mention) in [
        (usual(), json!({ "command": "DROP_TOPIC" }), "/commands/3/command"),
        (usual(), json!({ "command": "SEEK", "partition": 0 }), "\"offset\" is a required"),
        (usual(), json!({ "command": "COMMIT", "partition": 0 }), "'partition' was unexpected"),
        (usual(), json!({ "command": "SEEK", "partition": 9, "offset": 0 }), "partition 9"),
        (usual(), json!({ "command": "SEND_MESSAGE", "message": "x".repeat(2_000_000) }), "2000000 bytes"),
        (usual(), result(json!({})), "`verificationSchema`"),
        (usual().verification_result_topic("nowhere"), result(json!({ "ok": 1 })), "`nowhere`"),
        (topics.configuration(), result(json!({})), "`verificationResultTopic`"),
    ] {
        let commands = json!([{ "command": "SEND_MESSAGE", "message": "first" }, { "command": "SEEK", "partition": 0, "offset": 1 }, { "command": "COMMIT" }, last]);
        assert_fails(
            connector(configuration)?.run_script_on_resource(&script(commands)),
            ConnectorErrorKind::Configuration,
            &[mention],
        );
    }
    let run = |language, text| {
        Fallible::Ok(connector(usual())?.run_script_on_resource(&ScriptContext::new(language, text)))
    };
    assert_fails(run(SCRIPT_LANGUAGE, "{")?, ConnectorErrorKind::Configuration, &["line 1"]);
    assert_fails(run("groovy", "{")?, ConnectorErrorKind::Unsupported, &["Script language not supported"]);
    assert_eq!((topics.committed(0)?, topics.output.read()?, results.read()?), (None, vec![], vec![]));
    Ok(())
}

#[test]
fn a_later_failure_says_which_command_failed_and_what_was_done() -> Fallible {
    let (topics, strict) =
        (Topics::new(1)?, KafkaBroker::shared()?.topic(1, &[("max.message.bytes", "500")])?);
    let commands = ["small".to_owned(), "x".repeat(1000), "never".to_owned()]
        .map(|message| json!({ "command": "SEND_MESSAGE", "message": message }));
    let outcome = connector(topics.configuration().producer_name_of_topic(strict.name()))?
        .run_script_on_resource(&script(json!(commands)));
    assert_eq!(outcome.as_ref().err().map(|error| error.commands_done().len()), Some(1));
    assert_fails(
        outcome,
        ConnectorErrorKind::Io,
        &["command 2 (SEND_MESSAGE) failed", "too large", "\"offset\":0"],
    );
    strict.texts()?.assert_values(["small".to_owned()]);
    Ok(())
}
