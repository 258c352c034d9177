//! `sync` and its tokens.

use flow_core::Fallible;
use flow_meta_connector::{ConnectorErrorKind, SyncToken};
use flow_testkit::{KafkaBroker, TopicRecord};

use crate::{Topics, assert_fails, changes, connector, user};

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
    assert_eq!((seen, last), (vec!["11".to_owned()], connector.latest_sync_token()?));
    for token in ["1:other:0=1".to_owned(), format!("3:{topic}::0=1"), format!("1:{topic}:0=-1")] {
        assert_fails(
            connector.sync(Some(&token.as_str().into()), |_| Ok(true)),
            ConnectorErrorKind::Configuration,
            &["not a sync token"],
        );
    }
    Ok(())
}

#[test]
fn invalid_records_give_only_error_messages_and_the_token_says_when_there_is_more() -> Fallible {
    let topics = Topics::new(1)?;
    topics.input.write([user("a", 1), TopicRecord::new(0, r#"{"id": "a", "age": "old"}"#), user("b", 1)])?;
    let connector = connector(topics.configuration().consumer_max_records(2))?;
    let (first, token) = changes(&connector, None)?;
    assert!(first == ["CreateOrUpdate a"] && token.has_more());
    let (second, token) = changes(&connector, Some(&token))?;
    assert!(second == ["CreateOrUpdate b"] && !token.has_more());
    assert_eq!(Vec::from_iter(topics.sent()?.iter().map(|message| &message["code"])), ["SCHEMA"]);
    Ok(())
}

/// The token that the error offers.
fn way_on(
    connector: &flow_meta_connector::MetaConnector,
    token: &SyncToken,
    mention: &str,
) -> Fallible<SyncToken> {
    assert_fails(changes(connector, Some(token)), ConnectorErrorKind::RecordsLost, &[mention]);
    let message = changes(connector, Some(token)).err().ok_or("it went on")?.to_string();
    Ok(message.rsplit(' ').next().ok_or("it is empty")?.into())
}

#[test]
fn a_token_behind_retention_or_of_an_earlier_topic_fails_and_offers_a_way_on() -> Fallible {
    let topics = Topics::new(1)?;
    let connector = connector(topics.configuration())?;
    topics.input.write([user("a", 1)])?;
    let token = connector.latest_sync_token()?;
    topics.input.write([user("b", 1), user("c", 1)])?;
    topics.input.delete_before(0, 2)?;
    let (rest, token) = changes(&connector, Some(&way_on(&connector, &token, "offsets 1 to 1")?))?;
    assert_eq!(rest, ["CreateOrUpdate c"]);

    topics.input.recreate(KafkaBroker::shared()?, 1)?;
    way_on(&connector, &format!("1:{}:0=3", topics.input.name()).as_str().into(), "truncated")?;
    topics.input.write(["d", "e", "f", "g"].map(|id| user(id, 1)))?;
    assert_eq!(changes(&connector, Some(&way_on(&connector, &token, "made anew")?))?.0.len(), 4);
    Ok(())
}

#[test]
fn a_partition_that_is_newer_than_the_token_is_read_from_its_start_whatever_the_group_has() -> Fallible {
    let topics = Topics::new(1)?;
    let connector = connector(topics.configuration())?;
    let token = connector.latest_sync_token()?;
    topics.input.grow_to(2)?;
    topics.input.write([TopicRecord::new(1, r#"{"id": "a"}"#)])?;
    topics.input.commit_for("manager", 1, 1)?;
    assert_eq!(changes(&connector, Some(&token))?.0, ["CreateOrUpdate a"]);
    Ok(())
}
