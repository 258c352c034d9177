//! `sync` and `schema`.

use flow_core::Fallible;
use flow_meta_connector::{Configuration, ConnectorErrorKind, MetaConnector, SyncToken};
use flow_testkit::TopicRecord;
use serde_json::json;

use crate::{Topics, assert_fails, connector};

#[test]
fn each_objects_token_goes_on_after_it_and_nothing_is_committed() -> Fallible {
    let topics = Topics::with_users(2, 2)?;
    topics.input.write([TopicRecord::default()])?;
    let connector = connector(topics.configuration())?;
    let (mut token, mut seen) = (None::<SyncToken>, Vec::new());
    for _ in 0..4 {
        let mut is_first = true;
        connector.sync(token.clone().as_ref(), |delta| {
            if is_first {
                seen.push(delta.object.uid().to_owned());
                token = Some(delta.token.to_string().as_str().into());
            }
            Ok(std::mem::take(&mut is_first))
        })?;
    }
    seen.sort();
    assert_eq!(seen, ["00", "01", "10", "11"]);
    let last = connector.sync(token.as_ref(), |_| Err("all have been seen".into()))?;
    assert_eq!(last, connector.latest_sync_token()?);
    assert_eq!([topics.committed(0)?, topics.committed(1)?], [None, None]);
    Ok(())
}

#[test]
fn a_stored_token_of_version_1_is_read_and_a_foreign_one_refused() -> Fallible {
    let topics = Topics::with_users(2, 2)?;
    let (connector, topic, mut seen) = (connector(topics.configuration())?, topics.input.name(), Vec::new());
    let last = connector.sync(Some(&format!("1:{topic}:0=2,1=1").as_str().into()), |delta| {
        seen.push(delta.object.uid().to_owned());
        Ok(true)
    })?;
    assert_eq!((seen, last.to_string()), (vec!["11".to_owned()], format!("1:{topic}:0=2,1=2")));
    for token in ["1:other:0=1".to_owned(), format!("2:{topic}:0=1"), format!("1:{topic}:0=-1")] {
        assert_fails(
            connector.sync(Some(&token.as_str().into()), |_| Ok(true)),
            ConnectorErrorKind::Configuration,
            &["not a sync token"],
        );
    }
    Ok(())
}

#[test]
fn the_schema_has_the_attributes_that_objects_get() -> Fallible {
    let schema = json!({
        "required": ["id", "user"],
        "properties": { "id": { "type": "string" }, "tags": { "items": { "enum": ["a"] } }, "user": { "$ref": "#/$defs/user" } },
        "$defs": { "user": { "required": ["age"], "properties": { "age": { "type": ["integer", "null"] }, "boss": { "$ref": "#/$defs/user" } } } },
    });
    let mut described =
        MetaConnector::new(Configuration::new("127.0.0.1:1", "in", "g", schema, "id"))?.schema().attributes;
    assert_eq!(described.extract_if(.., |name, _| name.starts_with("meta.")).count(), 6);
    let attribute = |kind, required, many| json!({ "type": kind, "required": required, "multiValued": many });
    assert_eq!(
        json!(described),
        json!({ "id": attribute("string", true, false), "tags": attribute("string", false, true), "user.age": attribute("integer", true, false) })
    );
    Ok(())
}
