//! Tombstones and `deleteWhen`.

use flow_core::Fallible;
use flow_meta_connector::{Configuration, ConnectorErrorKind, MetaConnector};
use flow_testkit::{TopicRecord, assert_mentions};
use serde_json::json;

use crate::{Topics, assert_fails, changes, connector, everyone, tombstone, user};

#[test]
fn a_tombstone_deletes_the_uid_in_its_key_and_one_with_no_key_is_an_error() -> Fallible {
    let topics = Topics::new(1)?;
    // A record with no key shows nothing about keys.
    let keyless = TopicRecord::new(0, r#"{"id": "b"}"#);
    topics.input.write([
        user("a", 1),
        keyless,
        tombstone("a"),
        TopicRecord::default(),
        tombstone("b"),
        user("b", 2),
    ])?;
    let connector = connector(topics.configuration())?;
    let expected = ["CreateOrUpdate a", "CreateOrUpdate b", "Delete a", "Delete b", "CreateOrUpdate b"];
    assert_eq!(changes(&connector, None)?.0, expected);
    assert_eq!((connector.lookup("a")?, everyone(&connector)?), (None, "b".to_owned()));
    assert_eq!(Vec::from_iter(topics.sent()?.iter().map(|message| &message["offset"])), [3]);
    Ok(())
}

#[test]
fn no_tombstone_deletes_once_any_record_shows_that_keys_are_not_uids() -> Fallible {
    // The key 7 is a row's number, and the user 7 is somebody else.
    let other_person = || TopicRecord::new(1, r#"{"id": "ada"}"#).with_key("7");
    for evidence_comes_first in [true, false] {
        let topics = Topics::new(2)?;
        let long_lived = connector(topics.configuration())?;
        topics.input.write([TopicRecord::new(0, r#"{"id": 7}"#)])?;
        topics.input.write(evidence_comes_first.then(other_person))?;
        let token = long_lived.latest_sync_token()?;
        topics.input.write([tombstone("7")])?;
        assert_eq!(long_lived.lookup("7").is_err(), evidence_comes_first);
        topics.input.write((!evidence_comes_first).then(other_person))?;

        let (seen, _) = changes(&connector(topics.configuration())?, Some(&token))?;
        assert!(!seen.iter().any(|change| change.starts_with("Delete")), "{seen:?}");
        assert_mentions(&topics.sent()?[0], &["NULL_VALUE", "keys are not UIDs", ":1:0"]);
        assert_fails(
            everyone(&long_lived),
            ConnectorErrorKind::RecordsLost,
            &["deletes \"7\"", "keys are not UIDs"],
        );

        // A key of its own shows that the tombstone was not for this user.
        topics.input.write([TopicRecord::new(0, r#"{"id": 7}"#).with_key("1"), tombstone("7")])?;
        assert_eq!(everyone(&long_lived)?, "7 ada");
    }
    Ok(())
}

#[test]
fn a_tombstone_is_doubted_for_an_invalid_record_too_and_once_retention_has_left_no_evidence() -> Fallible {
    let topics = Topics::new(1)?;
    topics.input.write([TopicRecord::new(0, r#"{"id": "ada", "age": "old"}"#).with_key("7")])?;
    let token = connector(topics.configuration())?.latest_sync_token()?;
    topics.input.write([tombstone("7")])?;
    for (count, reason) in ["keys are not UIDs", "no record that retention has left"].into_iter().enumerate()
    {
        assert!(changes(&connector(topics.configuration())?, Some(&token))?.0.is_empty());
        assert_mentions(&topics.sent()?[count], &[reason]);
        topics.input.delete_before(0, 1)?;
    }
    Ok(())
}

#[test]
fn a_wrapped_key_or_a_uid_that_connid_takes_for_blank_is_an_error() -> Fallible {
    let topics = Topics::new(1)?;
    topics.input.write(["\0\0\0\x07", "\"ada\"", r#"{"id": "ada"}"#, "{8F2A-11}"].map(tombstone))?;
    topics.input.write([TopicRecord::new(0, r#"{"id": "\u0001"}"#)])?;
    assert_eq!(changes(&connector(topics.configuration())?, None)?.0, ["Delete {8F2A-11}"]);
    assert_eq!(topics.sent()?.len(), 4);
    Ok(())
}

#[test]
fn whichever_partition_is_read_first_the_later_of_a_version_and_a_tombstone_stands() -> Fallible {
    let topics = Topics::new(2)?;
    let at = |partition, timestamp, mut record: TopicRecord| {
        (record.partition, record.timestamp) = (partition, timestamp);
        record
    };
    topics.input.write([
        at(0, 10, user("a", 1)),
        at(0, 10, tombstone("b")),
        at(0, 20, user("c", 1)),
        at(0, 20, tombstone("d")),
    ])?;
    topics.input.write([
        at(1, 20, tombstone("a")),
        at(1, 20, user("b", 1)),
        at(1, 10, tombstone("c")),
        at(1, 10, user("d", 1)),
    ])?;
    let (seen, _) = changes(&connector(topics.configuration())?, None)?;
    let last = |uid| seen.iter().rfind(|change| change.ends_with(uid)).map(String::as_str);
    assert_eq!(
        [" a", " b", " c", " d"].map(last),
        ["Delete a", "CreateOrUpdate b", "CreateOrUpdate c", "Delete d"].map(Some)
    );
    Ok(())
}

#[test]
fn an_event_that_deletes_needs_only_its_uid_and_the_plain_query_still_validates_it() -> Fallible {
    let topics = Topics::new(1)?;
    let events = [
        json!({ "id": "a", "at": crate::NOW }),
        json!({ "id": "a", "event": { "type": "left" } }),
        json!({ "event": { "type": "died" } }),
    ];
    topics.input.write(events.map(|event| TopicRecord::new(0, event.to_string())))?;
    let configuration =
        || topics.configuration().date_field("at").delete_when("/event/type", ["left", "died"]);
    let connector = connector(configuration())?;
    assert_eq!(changes(&connector, None)?.0, ["CreateOrUpdate a", "Delete a"]);
    assert_eq!(topics.sent()?[0]["code"], "MAPPING");
    assert_eq!(connector.lookup("a")?, None);
    assert!(!crate::query(configuration(), None)?[1].is_valid());
    Ok(())
}

#[test]
fn a_rule_that_could_delete_nobody_is_refused() {
    let configuration =
        Configuration::new("127.0.0.1:1", "in", "g", json!({}), "id").delete_when("event", [""; 0]);
    assert_fails(
        MetaConnector::new(configuration),
        ConnectorErrorKind::Configuration,
        &["`deleteWhen`", "`values`"],
    );
}
