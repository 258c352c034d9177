//! Logins, and what is refused at the start.

use flow_connector_kafka::{Cluster, KafkaSink, KafkaSource};
use flow_core::{ErrorKind, Fallible};
use flow_testkit::{KafkaBroker, Scratch, assert_mentions};

use crate::{read_all, topic, write_all};

fn secure(mechanism: &str, password: &str) -> Fallible<Cluster> {
    let (address, properties) = KafkaBroker::shared()?.login(mechanism, password);
    Ok(properties
        .into_iter()
        .try_fold(Cluster::new(address), |cluster, (name, value)| cluster.property(name, value))?)
}

#[test]
fn scram_and_plain_work_over_tls_and_the_password_is_not_stored() -> Fallible {
    for mechanism in ["SCRAM-SHA-256", "PLAIN"] {
        let (cluster, out, folder) = (secure(mechanism, KafkaBroker::PASSWORD)?, topic(1)?, Scratch::new()?);
        write_all([1, 2], KafkaSink::json(cluster.clone(), out.name()), &folder)?;
        read_all(KafkaSource::json::<i32>(cluster.clone(), out.name()))?.assert_values([1, 2]);
        assert!(!format!("{cluster:?}").contains(KafkaBroker::PASSWORD));
        for file in folder.files("")? {
            assert!(
                !String::from_utf8_lossy(&std::fs::read(folder.path(file))?).contains(KafkaBroker::PASSWORD)
            );
        }
    }
    Ok(())
}

#[test]
fn a_wrong_login_or_address_or_a_missing_topic_is_an_error_at_the_start() -> Fallible {
    let (existing, nobody) =
        (topic(1)?, std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string());
    let cases = [
        (secure("SCRAM-SHA-256", "not-the-password")?, existing.name(), "Authentication failed"),
        (Cluster::new(&nobody), existing.name(), "Connection refused"),
        (Cluster::new(existing.brokers()), "no-such-topic", "cannot use topic `no-such-topic`"),
    ];
    // Each waits for its answer, so they do so side by side.
    std::thread::scope(|scope| {
        for (cluster, name, mention) in &cases {
            let check = |outcome: Fallible| {
                let text = format!("{:?}", outcome.err());
                assert_mentions(&text, &[mention]);
                assert!(!text.contains("not-the-password"));
            };
            scope.spawn(move || check(read_all(KafkaSource::json::<i32>(cluster.clone(), name)).map(drop)));
            let write = || Ok(write_all([1], KafkaSink::json(cluster.clone(), name), &Scratch::new()?)?);
            scope.spawn(move || check(write()));
        }
    });
    Ok(())
}

#[test]
fn properties_that_are_unknown_or_would_break_a_guarantee_are_refused() -> Fallible {
    for (name, mention) in [
        ("isolation.level", "guarantees"),
        ("topic.acks", "guarantees"),
        ("enable.idempotence", "guarantees"),
        ("transactional.id", "guarantees"),
        ("group.id", "`group`"),
        ("sasl.pasword", "No such configuration property"),
    ] {
        let error = Cluster::new("127.0.0.1:1").property(name, "hunter2").err().ok_or(name)?;
        assert_eq!((error.kind(), error.to_string().contains("hunter2")), (ErrorKind::Invalid, false));
        assert_mentions(error, &[name, mention]);
    }
    Ok(())
}
