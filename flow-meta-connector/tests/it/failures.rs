//! `test`, and the kinds of errors.

use std::net::TcpListener;

use flow_core::Fallible;
use flow_meta_connector::{Configuration, ConnectorErrorKind, MetaConnector, ObjectClass};
use flow_testkit::KafkaBroker;
use serde_json::json;

use crate::{Topics, assert_fails, connector};

fn at(address: &str, topic: &str) -> Configuration {
    Configuration::new(address, topic, "only-tested", json!({}), "id")
}

#[test]
fn test_leaves_no_offset_no_group_and_no_topic_behind() -> Fallible {
    let (topics, broker) = (Topics::with_users(2, 1)?, KafkaBroker::shared()?);
    let configuration = || at(&broker.address(), topics.input.name()).auto_commit(true);
    connector(configuration().producer_name_of_topic("never-made"))?.test()?;
    assert_fails(
        connector(at(&broker.address(), "never-made"))?.test(),
        ConnectorErrorKind::Configuration,
        &["`never-made`"],
    );
    assert_fails(
        connector(configuration().consumer_partition_of_topic("1-2"))?.test(),
        ConnectorErrorKind::Configuration,
        &["partition 2"],
    );
    assert!(
        !broker.topics()?.contains(&"never-made".to_owned())
            && !broker.groups()?.contains(&"only-tested".to_owned())
    );
    assert_eq!(topics.input.committed_by("only-tested", 0)?, None);
    Ok(())
}

#[test]
fn a_broker_that_refuses_is_silent_or_rejects_the_login_gives_the_kind_that_says_so() -> Fallible {
    let (silent, refusing) =
        (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    let (secure, login) = KafkaBroker::shared()?.login("SCRAM-SHA-256", "not-the-password");
    let wrong_login = login
        .into_iter()
        .fold(at(&secure, "in"), |configuration, (name, value)| configuration.kafka_property(name, value));
    assert!(!format!("{wrong_login:?}").contains("not-the-password"));
    for (configuration, kind) in [
        (at(&refusing.to_string(), "in").request_timeout_ms(1000), ConnectorErrorKind::ConnectionFailed),
        (at(&silent.local_addr()?.to_string(), "in").request_timeout_ms(1000), ConnectorErrorKind::Timeout),
        (wrong_login.request_timeout_ms(6000), ConnectorErrorKind::Credentials),
    ] {
        let connector = connector(configuration)?;
        assert_fails(connector.test(), kind, &["cannot reach Kafka at 127.0.0.1"]);
        assert_fails(connector.execute_query(&ObjectClass::account(), None, |_| Ok(true)), kind, &[]);
    }
    Ok(())
}

#[test]
fn a_schema_with_an_outside_reference_is_refused_without_a_fetch() -> Fallible {
    let (server, folder) = (TcpListener::bind("127.0.0.1:0")?, flow_testkit::Scratch::new()?);
    server.set_nonblocking(true)?;
    folder.write("other.json", "{}")?;
    for target in [
        format!("http://{}/other.json", server.local_addr()?),
        format!("file://{}", folder.path("other.json").display()),
        "other.json".to_owned(),
    ] {
        let configuration = Configuration::new(
            "127.0.0.1:1",
            "in",
            "g",
            json!({ "properties": { "a": { "$ref": target } } }),
            "id",
        );
        assert_fails(
            MetaConnector::new(configuration.relative_to(folder.path(""))),
            ConnectorErrorKind::Configuration,
            &["`messageSchema`", "must point inside"],
        );
    }
    assert!(server.accept().is_err());
    Ok(())
}

#[test]
fn a_wrong_setting_is_refused_by_name() -> Fallible {
    let usual = || at("127.0.0.1:1", "in");
    for (configuration, mention) in [
        (usual().producer_name_of_topic("in"), "`producerNameOfTopic` must differ"),
        (usual().verification_result_topic("in"), "`verificationResultTopic` must differ"),
        (usual().consumer_partition_of_topic("3-1"), "`consumerPartitionOfTopic`"),
        (usual().consumer_max_records(0), "`consumerMaxRecords`"),
        (usual().date_max_age_sec(5), "`dateField`"),
        (usual().date_field("at").date_format("yyyy-MM-dd"), "strftime"),
        (usual().verification_schema("missing.json"), "missing.json"),
        (
            usual().version_rule(flow_meta_connector::VersionRule::new("v").min("2").max("1.9")),
            "no version can meet",
        ),
        (usual().kafka_property("enable.auto.commit", "true"), "enable.auto.commit"),
    ] {
        assert_fails(MetaConnector::new(configuration), ConnectorErrorKind::Configuration, &[mention]);
    }
    assert_fails(
        connector(usual())?.execute_query(&ObjectClass::new("__GROUP__"), None, |_| Ok(true)),
        ConnectorErrorKind::Unsupported,
        &["__GROUP__"],
    );
    Ok(())
}
