//! `execute_query`.

use flow_core::Fallible;
use flow_meta_connector::{ConnectorErrorKind, Filter, ObjectClass, VersionRule};
use flow_testkit::{TestOutput, TopicRecord};
use serde_json::json;

use crate::{NOW, Topics, assert_fails, connector, query, uids};

#[test]
fn each_kind_of_record_gets_its_object_and_its_error_message() -> Fallible {
    let topics = Topics::new(1)?;
    let values = [
        "{\"id\": \"secret".to_owned(),
        json!({ "id": "secret", "age": "secret", "mail": "secret", "at": "secret" }).to_string(),
        json!({ "id": "secret", "at": "secret", "v": "secret" }).to_string(),
        json!({ "id": "secret", "at": NOW, "v": "1.8" }).to_string(),
        json!({ "id": " ", "at": NOW, "v": "1.9", "note": "secret" }).to_string(),
        json!({ "id": "u1", "at": NOW, "v": "1.10" }).to_string(),
    ];
    topics
        .input
        .write([TopicRecord::default()].into_iter().chain(values.map(|value| TopicRecord::new(0, value))))?;
    let objects =
        query(topics.configuration().date_field("at").version_rule(VersionRule::new("v").min("1.9")), None)?;

    let (topic, codes) =
        (topics.input.name(), ["NULL_VALUE", "MALFORMED_JSON", "SCHEMA", "DATE", "VERSION", "MAPPING"]);
    let invalid =
        (1..6).map(|offset| (format!("invalid:{topic}:0:{offset}"), false, Some(vec![json!(codes[offset])])));
    TestOutput::from(objects.clone())
        .map(|object| {
            (
                object.uid().to_owned(),
                object.is_valid(),
                object.attribute("meta.errorCode").map(<[_]>::to_vec),
            )
        })
        .assert_values(invalid.chain([("u1".to_owned(), true, None)]));
    let sent = topics.sent()?;
    let paths = |message: &serde_json::Value| {
        message["errors"].as_array().into_iter().flatten().map(|error| error["path"].clone()).collect()
    };
    let expected = [
        json!([""]),
        json!([""]),
        json!(["/age", "/mail"]),
        json!(["/at", "/v"]),
        json!(["/v"]),
        json!(["/id"]),
    ];
    TestOutput::from(sent.clone())
        .map(|message| (message["code"].clone(), paths(message)))
        .assert_values(codes.map(|code| json!(code)).into_iter().zip(expected));
    let errors = [json!({ "path": "", "message": "Record value is null" })];
    assert_eq!(
        sent[0],
        json!({ "id": format!("{topic}:0:0"), "code": "NULL_VALUE", "topic": topic, "partition": 0, "offset": 0, "errors": errors })
    );
    assert!(!format!("{sent:?}{objects:?}").contains("secret"));
    let keys = topics
        .output
        .read()?
        .into_iter()
        .map(|record| Ok(uuid::Uuid::try_parse_ascii(&record.key.unwrap_or_default())?));
    assert_eq!(keys.collect::<Fallible<std::collections::BTreeSet<_>>>()?.len(), 6);
    assert_eq!(topics.committed(0)?, Some(7));
    Ok(())
}

#[test]
fn an_object_is_flat_and_its_payload_cannot_pose_as_the_connector() -> Fallible {
    let topics = Topics::new(1)?;
    let value = json!({
        "id": 7, "user": { "login": "al", "boss": null }, "tags": ["a", "b"], "groups": [{ "name": "x" }, { "name": "y" }],
        "meta": { "offset": 99, "errorCode": "SCHEMA", "created": true },
    });
    topics.input.write([TopicRecord::new(0, value.to_string())])?;
    let attributes = json!({
        "id": [7], "user.login": ["al"], "user.boss": [], "tags": ["a", "b"], "groups.name": ["x", "y"], "meta.created": [true],
        "meta.valid": [true], "meta.topic": [topics.input.name()], "meta.partition": [0], "meta.offset": [0],
    });
    let objects = query(topics.configuration().name_attribute("/user/login"), None)?;
    assert_eq!(
        json!(objects),
        json!([{ "objectClass": "__ACCOUNT__", "uid": "7", "name": "al", "attributes": attributes }])
    );
    Ok(())
}

#[test]
fn a_handler_that_stops_or_fails_on_the_third_record_gets_it_again() -> Fallible {
    for fails in [false, true] {
        let topics = Topics::with_users(1, 5)?;
        let outcome =
            connector(topics.configuration())?.execute_query(&ObjectClass::account(), None, |object| {
                match object.uid() {
                    "02" if fails => Err("the database is down".into()),
                    uid => Ok(uid != "02"),
                }
            });
        if fails {
            assert_fails(outcome, ConnectorErrorKind::Handler, &[":0:2", "the database is down"])
        } else {
            outcome?
        }
        assert_eq!(topics.committed(0)?, Some(2));
        assert_eq!(uids(topics.configuration(), None)?, "02 03 04");
        assert_eq!(uids(topics.configuration(), None)?, "");
    }
    Ok(())
}

#[test]
fn an_error_that_cannot_be_sent_is_returned_and_its_record_is_not_committed() -> Fallible {
    let topics = Topics::with_users(1, 1)?;
    topics.input.write([TopicRecord::new(0, "oops")])?;
    let connector = connector(topics.configuration().producer_name_of_topic("nowhere"))?;
    assert_fails(
        connector.execute_query(&ObjectClass::account(), None, |_| Ok(true)),
        ConnectorErrorKind::Configuration,
        &["`nowhere`"],
    );
    assert_eq!(topics.committed(0)?, Some(1));
    Ok(())
}

#[test]
fn without_auto_commit_or_a_topic_for_errors_a_query_leaves_no_trace() -> Fallible {
    let topics = Topics::with_users(1, 1)?;
    topics.input.write([TopicRecord::new(0, "oops")])?;
    let plain = flow_meta_connector::Configuration::new(
        topics.input.brokers(),
        topics.input.name(),
        "manager",
        json!({}),
        "id",
    );
    assert_eq!(query(plain.poll_timeout_ms(30_000), None)?.len(), 2);
    assert_eq!((topics.committed(0)?, topics.sent()?), (None, vec![]));
    Ok(())
}

#[test]
fn an_offset_past_the_end_is_repaired_on_that_partition_alone() -> Fallible {
    let topics = Topics::with_users(3, 2)?;
    topics.input.commit_for("manager", 0, 50)?;
    topics.input.commit_for("manager", 1, 1)?;
    for (repairs, first) in [(false, 50), (true, 2)] {
        assert_eq!(
            uids(topics.configuration().auto_commit(false).check_offset_value(repairs), None)?,
            "11 20 21"
        );
        assert_eq!(
            [topics.committed(0)?, topics.committed(1)?, topics.committed(2)?],
            [Some(first), Some(1), None]
        );
    }
    Ok(())
}

#[test]
fn a_filter_on_partitions_narrows_the_read_and_any_other_makes_it_read_only() -> Fallible {
    let topics = Topics::with_users(4, 2)?;
    topics.input.write([TopicRecord::new(1, "oops")])?;
    let narrow = || topics.configuration().consumer_partition_of_topic("0, 1-2");
    let by_uid = Filter::and([Filter::ends_with("__UID__", "1"), !Filter::partition(0)]);
    assert_eq!(uids(narrow(), Some(&by_uid))?, "11 21");
    assert_eq!((topics.committed(1)?, topics.sent()?), (None, vec![]));
    assert_eq!(uids(narrow(), Some(&Filter::partition(2)))?, "20 21");
    assert_eq!([topics.committed(0)?, topics.committed(2)?], [None, Some(2)]);
    let outside =
        connector(narrow())?
            .execute_query(&ObjectClass::account(), Some(&Filter::partition(3)), |_| Ok(true));
    assert_fails(outside, ConnectorErrorKind::Configuration, &["partition 3", "[0, 1, 2]"]);
    Ok(())
}

#[test]
fn a_query_ends_at_its_limit_or_at_the_end_that_it_saw_first() -> Fallible {
    let topics = Topics::with_users(1, 3)?;
    topics.input.write_in_transaction([TopicRecord::new(0, "aborted")], false)?;
    assert_eq!(uids(topics.configuration().consumer_max_records(2), None)?, "00 01");
    let mut seen = Vec::new();
    connector(topics.configuration())?.execute_query(&ObjectClass::account(), None, |object| {
        seen.push(object.uid().to_owned());
        topics.input.write([TopicRecord::new(0, r#"{"id": "later"}"#)]).map(|()| true)
    })?;
    assert_eq!((seen, topics.committed(0)?), (vec!["02".to_owned()], Some(5)));
    Ok(())
}

#[test]
fn a_position_lost_to_retention_fails_until_it_is_moved_on_purpose() -> Fallible {
    let topics = Topics::with_users(1, 4)?;
    topics.input.commit_for("manager", 0, 1)?;
    topics.input.delete_before(0, 3)?;
    let connector = connector(topics.configuration())?;
    let advice = ["offsets 1 to 2", "SEEK to offset 3"];
    assert_fails(
        connector.execute_query(&ObjectClass::account(), None, |_| Ok(true)),
        ConnectorErrorKind::RecordsLost,
        &advice,
    );
    assert_fails(connector.sync(None, |_| Ok(true)), ConnectorErrorKind::RecordsLost, &advice[..1]);
    topics.input.commit_for("manager", 0, 3)?;
    assert_eq!(uids(topics.configuration(), None)?, "03");
    Ok(())
}

#[test]
fn tombstones_do_not_count_against_the_limit() -> Fallible {
    let (topics, mut tombstone) = (Topics::new(1)?, TopicRecord::new(0, ""));
    tombstone.value = None;
    topics.input.write([tombstone.clone(), tombstone, TopicRecord::new(0, r#"{"id": "u"}"#)])?;
    assert_eq!(uids(topics.configuration().auto_commit(false).consumer_max_records(1), None)?, "u");
    Ok(())
}

#[test]
fn a_broker_that_restarts_during_a_query_costs_no_record() -> Fallible {
    let mut broker = flow_testkit::KafkaBroker::start(0)?;
    let topics = Topics { input: broker.topic(1, &[])?, output: broker.topic(1, &[])? };
    topics.input.write((0..20).map(|id| TopicRecord::new(0, json!({ "id": id }).to_string())))?;
    let (patient, mut seen) =
        (topics.configuration().auto_commit(false).request_timeout_ms(60_000), Vec::new());
    connector(patient)?.execute_query(&ObjectClass::account(), None, |object| {
        if seen.is_empty() {
            broker.kill()?;
            broker.restart()?;
        }
        seen.push(object.uid().parse::<i32>()?);
        Ok(true)
    })?;
    assert_eq!(seen, Vec::from_iter(0..20));
    Ok(())
}

#[test]
fn a_query_ends_after_a_silence_and_the_next_goes_on_from_there() -> Fallible {
    let topics = Topics::new(1)?;
    let large = json!({ "id": "large", "padding": "x".repeat(100_000) }).to_string();
    for value in [&large, r#"{"id": "small"}"#, "oops"] {
        topics.input.write([TopicRecord::new(0, value)])?;
    }
    // The broker answers a fetch with one batch, and only once it has more bytes than follow the first record.
    let withheld = [
        ("fetch.min.bytes", "50000"),
        ("fetch.wait.max.ms", "120000"),
        ("max.partition.fetch.bytes", "100000"),
    ];
    let impatient =
        withheld.into_iter().fold(topics.configuration().poll_timeout_ms(5000), |all, (name, value)| {
            all.kafka_property(name, value)
        });
    assert_fails(connector(impatient.clone())?.lookup("small"), ConnectorErrorKind::Timeout, &["to its end"]);
    assert_eq!(uids(impatient, None)?, "large");
    assert_eq!((topics.sent()?.len(), topics.committed(0)?), (0, Some(1)));
    assert_eq!(uids(topics.configuration(), None)?, format!("invalid:{}:0:2 small", topics.input.name()));
    assert_eq!((topics.sent()?.len(), topics.committed(0)?), (1, Some(3)));
    Ok(())
}
