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
    let other_person = || TopicRecord::new(1, r#"{"id": "ada"}"#).keyed("7");
    for evidence_comes_first in [true, false] {
        let topics = Topics::new(2)?;
        let long_lived = connector(topics.configuration())?;
        topics.input.write([TopicRecord::new(0, r#"{"id": 7}"#)])?;
        topics.input.write(evidence_comes_first.then(other_person))?;
        let token = long_lived.latest_sync_token()?;
        topics.input.write([tombstone("7")])?;
        assert_eq!(long_lived.lookup("7")?.is_some(), evidence_comes_first);
        topics.input.write((!evidence_comes_first).then(other_person))?;

        let (seen, _) = changes(&connector(topics.configuration())?, Some(&token))?;
        assert!(!seen.iter().any(|change| change.starts_with("Delete")), "{seen:?}");
        assert_mentions(&topics.sent()?[0], &["NULL_VALUE", "keys are not UIDs", ":1:0"]);
        assert_eq!(everyone(&long_lived)?, "7 ada");
    }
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
