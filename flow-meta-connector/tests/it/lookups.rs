//! Lookups and listings.

use std::collections::BTreeMap;

use flow_core::{Fallible, Span, Timestamp};
use flow_meta_connector::{ConnectorErrorKind, Filter, MetaConnector, Page};
use flow_testkit::{KafkaBroker, TestClock, TopicRecord, for_seeds};
use serde_json::json;

use crate::{NOW, Topics, assert_fails, connector, everyone, page, tombstone, uids, user};

fn age_of(connector: &MetaConnector, uid: &str) -> Fallible<Option<i64>> {
    Ok(connector.lookup(uid)?.and_then(|object| object.attribute("age")?.first()?.as_i64()))
}

#[test]
fn a_filter_on_the_uid_finds_who_was_acknowledged_or_lies_further_on() -> Fallible {
    let topics = Topics::new(1)?;
    topics.input.write((0..1200).map(|id| user(&id.to_string(), 1)).chain([TopicRecord::new(0, "oops")]))?;
    topics.input.commit_for("manager", 0, 100)?;
    let filter = Filter::or([Filter::uid("5"), Filter::equal_to("__UID__", 1199), Filter::uid("absent")]);
    assert_eq!(uids(topics.configuration(), Some(&filter))?, "1199 5");
    assert_eq!((topics.committed(0)?, topics.sent()?), (Some(100), vec![]));
    Ok(())
}

#[test]
fn lookups_and_pages_follow_a_model_as_the_topic_grows() {
    for_seeds(2, |random| {
        let topics = Topics::new(3)?;
        let connector = connector(topics.configuration())?;
        let mut model = BTreeMap::new();
        for _ in 0..4 {
            let mut records = Vec::new();
            for age in 0..40 {
                let number = random.number(0..=25);
                let id = number.to_string();
                let mut record = match random.size(0..=3) {
                    0 => {
                        model.remove(&id);
                        tombstone(&id)
                    }
                    1 => {
                        TopicRecord::new(0, json!({ "id": id, "age": "invalid" }).to_string()).with_key(&*id)
                    }
                    _ => {
                        model.insert(id.clone(), age);
                        user(&id, age)
                    }
                };
                record.partition = number as i32 % 3;
                records.push(record);
            }
            topics.input.write(records)?;
            let uid = random.number(0..=25).to_string();
            assert_eq!(age_of(&connector, &uid)?, model.get(&uid).copied());

            let size = random.size(3..=9);
            let mut next = Some(Page::of_size(size));
            for expected in Vec::from_iter(model.keys().cloned()).chunks(size) {
                let (found, after) = page(&connector, None, &next.ok_or("it has ended early")?)?;
                assert_eq!(found, expected.join(" "));
                next = after;
            }
            assert_eq!(next, None);
        }
        Ok(())
    });
}

#[test]
fn a_handler_may_look_others_up_and_one_that_stops_gets_that_identity_again() -> Fallible {
    let topics = Topics::new(1)?;
    topics.input.write([user("a", 1), user("b", 2), user("c", 1)])?;
    let connector = connector(topics.configuration())?;
    let rest =
        connector.list(None, &Page::all(), |object| Ok(age_of(&connector, object.uid())? == Some(1)))?;
    assert_eq!(page(&connector, None, &rest.ok_or("it has ended")?)?, ("b c".to_owned(), None));
    assert_eq!(
        page(&connector, Some(&Filter::equal_to("age", 1)), &Page::of_size(2))?,
        ("a c".to_owned(), None)
    );
    Ok(())
}

#[test]
fn between_partitions_the_later_timestamp_counts_and_within_one_the_later_offset() -> Fallible {
    let topics = Topics::new(2)?;
    let at = |partition, timestamp, mut record: TopicRecord| {
        (record.partition, record.timestamp) = (partition, timestamp);
        record
    };
    topics.input.write([
        at(0, 20, user("a", 2)),
        at(1, 10, user("a", 1)),
        at(0, 20, user("b", 1)),
        at(0, 10, user("b", 2)),
    ])?;
    let connector = connector(topics.configuration())?;
    assert_eq!([age_of(&connector, "a")?, age_of(&connector, "b")?], [Some(2); 2]);
    Ok(())
}

#[test]
fn an_identity_does_not_vanish_when_its_date_grows_old() -> Fallible {
    let topics = Topics::new(1)?;
    let written = NOW.parse::<Timestamp>()? - Span::days(30);
    let dated = |age, date: Timestamp| {
        let mut record =
            TopicRecord::new(0, json!({ "id": "a", "age": age, "at": date.to_string() }).to_string());
        record.timestamp = written.as_millis();
        record
    };
    // The second was stale when it was written.
    topics.input.write([dated(1, written), dated(2, written - Span::days(1))])?;
    assert_eq!(
        age_of(&connector(topics.configuration().date_field("at").date_max_age_sec(60))?, "a")?,
        Some(1)
    );
    Ok(())
}

#[test]
fn after_retention_nobody_is_called_absent_who_may_exist() -> Fallible {
    let topics = Topics::new(1)?;
    topics.input.write([user("expired", 1), user("kept", 1), tombstone("deleted")])?;
    let long_lived = connector(topics.configuration())?;
    assert_eq!(everyone(&long_lived)?, "expired kept");
    topics.input.delete_before(0, 1)?;
    topics.input.write([user("new", 1)])?;
    // It could not know the first if it read the whole topic again.
    assert_eq!(everyone(&long_lived)?, "expired kept new");

    let later = connector(topics.configuration())?;
    assert_eq!([age_of(&later, "kept")?, age_of(&later, "deleted")?], [Some(1), None]);
    assert_fails(
        later.lookup("expired"),
        ConnectorErrorKind::RecordsLost,
        &["before 1", "`allowPartialTopic`"],
    );
    assert_fails(everyone(&later), ConnectorErrorKind::RecordsLost, &["`allowPartialTopic`"]);
    assert_eq!(everyone(&connector(topics.configuration().allow_partial_topic(true))?)?, "kept new");
    Ok(())
}

#[test]
fn the_index_is_begun_again_where_reading_on_could_miss_something() -> Fallible {
    let (topics, clock) = (Topics::new(1)?, TestClock::default());
    let connector =
        MetaConnector::new(topics.configuration().allow_partial_topic(true))?.clock(clock.clone());
    topics.input.write([user("a", 1)])?;
    assert_eq!(everyone(&connector)?, "a");

    topics.input.recreate(KafkaBroker::shared()?, 1)?;
    topics.input.write([user("b", 1), user("c", 1)])?;
    assert_eq!(everyone(&connector)?, "b c");

    topics.input.write([tombstone("b"), user("d", 1), user("e", 1)])?;
    topics.input.delete_before(0, 3)?;
    assert_eq!(everyone(&connector)?, "d e");

    // By now, compaction could have removed a tombstone that it has not seen.
    topics.input.delete_before(0, 4)?;
    clock.advance(Span::hours(13));
    assert_eq!(everyone(&connector)?, "e");
    Ok(())
}

#[test]
fn nobody_is_called_absent_while_an_open_transaction_hides_the_end() -> Fallible {
    let topics = Topics::new(1)?;
    topics.input.write([user("before", 1)])?;
    let commit = topics.input.write_and_hold([user("held", 1)])?;
    topics.input.write([user("behind", 1)])?;
    let impatient = connector(topics.configuration().request_timeout_ms(3000))?;
    assert_eq!(age_of(&impatient, "before")?, Some(1));
    assert_fails(impatient.lookup("behind"), ConnectorErrorKind::Timeout, &["open transaction"]);
    commit()?;
    assert_eq!(everyone(&connector(topics.configuration())?)?, "before behind held");
    Ok(())
}

#[test]
fn compaction_harms_a_listing_only_where_it_may_have_removed_somebody() -> Fallible {
    let eager = [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0"), ("segment.ms", "1")];
    let invalid = TopicRecord::new(0, "oops").with_key("a");
    let sharing_a_key = TopicRecord::new(0, r#"{"id": "b"}"#).with_key("a");
    let mut all = Vec::new();
    for second in [user("a", 2), invalid, sharing_a_key] {
        let topics = Topics { input: KafkaBroker::shared()?.topic(1, &eager)?, ..Topics::new(1)? };
        // Each write starts a segment, and the last segment is never compacted.
        [user("a", 1), second, user("z", 1)]
            .into_iter()
            .try_for_each(|record| topics.input.write([record]))?;
        all.push(topics);
    }
    for topics in &all {
        flow_testkit::wait_until("it is compacted", || Ok(topics.input.read()?.len() == 2))?;
    }
    let listing = |index: usize| -> Fallible<_> { Ok(everyone(&connector(all[index].configuration())?)) };
    assert_eq!(listing(0)??, "a z");
    assert_fails(listing(1)?, ConnectorErrorKind::RecordsLost, &["nothing of \"a\" but the invalid record"]);
    assert_fails(listing(2)?, ConnectorErrorKind::RecordsLost, &["keys that are not UIDs"]);
    Ok(())
}
