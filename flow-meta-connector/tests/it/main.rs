//! The connector on a real broker: what the handler got, what was sent, and what was committed.

mod attributes;
mod deletes;
mod example;
mod failures;
mod lookups;
mod query;
mod rules;
mod script;
mod sync;

use flow_core::Fallible;
use flow_meta_connector::{
    Configuration, ConnectorError, ConnectorErrorKind, ConnectorObject, Filter, MetaConnector, Page,
    SyncToken,
};
use flow_testkit::{KafkaBroker, TestClock, Topic, TopicRecord, assert_mentions};
use serde_json::{Value as Json, json};

const NOW: &str = "2026-01-31T12:00:00Z";

struct Topics {
    input: Topic,
    output: Topic,
}

impl Topics {
    fn new(partitions: i32) -> Fallible<Self> {
        let broker = KafkaBroker::shared()?;
        Ok(Self { input: broker.topic(partitions, &[])?, output: broker.topic(1, &[])? })
    }

    /// Each partition `p` has the users `p0`, `p1` and so on.
    fn with_users(partitions: i32, each: usize) -> Fallible<Self> {
        let topics = Self::new(partitions)?;
        let user = |partition, index| {
            TopicRecord::new(partition, json!({ "id": format!("{partition}{index}") }).to_string())
        };
        topics.input.write(
            (0..partitions).flat_map(|partition| (0..each).map(move |index| user(partition, index))),
        )?;
        Ok(topics)
    }

    fn configuration(&self) -> Configuration {
        let schema = json!({ "type": "object", "properties": { "age": { "type": "integer" }, "mail": { "format": "email" } } });
        let configuration =
            Configuration::new(self.input.brokers(), self.input.name(), "manager", schema, "id");
        configuration.producer_name_of_topic(self.output.name()).auto_commit(true).poll_timeout_ms(30_000)
    }

    fn committed(&self, partition: i32) -> Fallible<Option<i64>> {
        self.input.committed_by("manager", partition)
    }

    fn sent(&self) -> Fallible<Vec<Json>> {
        self.output.read()?.iter().map(|record| Ok(serde_json::from_str(&record.text())?)).collect()
    }
}

fn connector(configuration: Configuration) -> Fallible<MetaConnector> {
    Ok(MetaConnector::new(configuration)?.clock(TestClock::at(NOW.parse()?)))
}

fn query(configuration: Configuration, filter: Option<&Filter>) -> Fallible<Vec<ConnectorObject>> {
    let (connector, mut objects) = (connector(configuration)?, Vec::new());
    connector.execute_query(connector.object_class(), filter, |object| {
        objects.push(object);
        Ok(true)
    })?;
    Ok(objects)
}

/// Sorted, and with spaces between.
fn uids(configuration: Configuration, filter: Option<&Filter>) -> Fallible<String> {
    let mut uids: Vec<_> =
        query(configuration, filter)?.iter().map(|object| object.uid().to_owned()).collect();
    uids.sort();
    Ok(uids.join(" "))
}

/// A version of the user `id`, keyed by that.
fn user(id: &str, age: i64) -> TopicRecord {
    TopicRecord::new(0, json!({ "id": id, "age": age }).to_string()).with_key(id)
}

fn tombstone(key: &str) -> TopicRecord {
    TopicRecord::default().with_key(key)
}

/// Each change as `Delete a`, and the last token.
fn changes(
    connector: &MetaConnector,
    token: Option<&SyncToken>,
) -> Result<(Vec<String>, SyncToken), ConnectorError> {
    let mut changes = Vec::new();
    let last = connector.sync(token, |delta| {
        changes.push(format!("{:?} {}", delta.kind, delta.object.uid()));
        Ok(true)
    })?;
    Ok((changes, last))
}

/// The UIDs of a page with spaces between, and the next page.
fn page(
    connector: &MetaConnector,
    filter: Option<&Filter>,
    page: &Page,
) -> Result<(String, Option<Page>), ConnectorError> {
    let mut uids = Vec::new();
    let next = connector.list(filter, page, |object| {
        uids.push(object.uid().to_owned());
        Ok(true)
    })?;
    Ok((uids.join(" "), next))
}

fn everyone(connector: &MetaConnector) -> Result<String, ConnectorError> {
    Ok(page(connector, None, &Page::all())?.0)
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T, ConnectorError>, kind: ConnectorErrorKind, mentions: &[&str]) {
    let Err(error) = outcome else { panic!("it should have failed with {mentions:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    assert_mentions(error, mentions);
}
