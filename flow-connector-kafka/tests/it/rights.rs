//! Logins by OAuth, and the manual's table of ACLs on a broker that enforces them.

use flow_connector_kafka::{Cluster, KafkaSink, KafkaSource};
use flow_core::Fallible;
use flow_operators::KeyedOperators;
use flow_runtime::Pipeline;
use flow_testkit::{KafkaBroker, Scratch, TopicRecord, assert_mentions, wait_until};

use crate::{options, read_all, topic, write_all};

/// A user with just these rights, and the server that gives out its tokens.
fn user(name: &str, rights: &[&str]) -> Fallible<(Cluster, flow_testkit::WebServer)> {
    let broker = KafkaBroker::shared()?;
    broker.allow(name, rights)?;
    let (address, properties, provider) = broker.login_by_oauth(name)?;
    let cluster = properties
        .into_iter()
        .try_fold(Cluster::new(address), |all, (name, value)| all.property(name, value))?;
    Ok((cluster, provider))
}

#[test]
fn a_source_needs_only_to_read_its_topic_and_its_group() -> Fallible {
    let (allowed, other) = (topic(1)?, topic(1)?);
    allowed.write([TopicRecord::new(0, "1")])?;
    let (cluster, _provider) =
        user("reader", &[&format!("topic:{}:Read", allowed.name()), "group:readers:Read"])?;
    read_all(KafkaSource::json::<i32>(cluster.clone(), allowed.name()))?.assert_values([1]);
    read_all(KafkaSource::json::<i32>(cluster.clone(), allowed.name()).group("readers"))?.assert_values([1]);
    wait_until("the group has its offset", || Ok(allowed.committed_by("readers", 0)? == Some(1)))?;
    assert_mentions(
        read_all(KafkaSource::json::<i32>(cluster, other.name())).unwrap_err(),
        &[other.name(), "authorization"],
    );
    Ok(())
}

#[test]
fn a_sink_needs_each_of_the_rights_that_the_manual_lists() -> Fallible {
    let out = topic(2)?;
    let of_topic = ["Write", "Read"].map(|right| format!("topic:{}:{right}", out.name()));
    let all = [&of_topic[0], &of_topic[1], "transactional_id:flow-*:Write", "group:flow-*:Read"];
    let write = |name: &str, rights: &[&str]| {
        let (cluster, _provider) = user(name, rights)?;
        Fallible::Ok(write_all([1, 2], KafkaSink::json(cluster, out.name()), &Scratch::new()?))
    };
    for lacking in 0..all.len() {
        let rights = [&all[..lacking], &all[lacking + 1..]].concat();
        let error = write(&format!("lacks-{lacking}"), &rights)?.err().ok_or(all[lacking])?;
        assert_mentions(error.to_string().to_lowercase(), &["authorization"]);
    }
    out.texts()?.assert_empty();
    let (cluster, _provider) = user("writer", &all)?;
    let (flow, folder) = (Pipeline::new("job"), Scratch::new()?);
    flow.source("in", flow_testkit::TestSource::new([1, 2]))
        .sink("out", KafkaSink::json(cluster, out.name()));
    flow.run(options(&folder))?;
    out.texts()?.assert_unordered(["1", "2"].map(str::to_owned));
    Ok(())
}

#[test]
fn slots_need_their_own_topics_and_groups() -> Fallible {
    let (input, out) = (topic(2)?, topic(1)?);
    input.write((0..4).map(|n| TopicRecord::new(n % 2, n.to_string())))?;
    let of_topics = [format!("topic:{}:Read", input.name()), format!("topic:{}:Read,Write", out.name())];
    let own = ["topic:flow-*:Create,Delete,Read,Write", "group:flow-*:Read", "transactional_id:flow-*:Write"];
    let (cluster, _provider) = user("slots", &[&[&*of_topics[0], &of_topics[1]][..], &own].concat())?;
    let (flow, folder) = (Pipeline::new("slots-with-rights"), Scratch::new()?);
    flow.source("in", KafkaSource::json::<i32>(cluster.clone(), input.name()).stop_at_end(true))
        .key_by(|n| n % 2)
        .reduce("sums", |a, b| a + b)
        .sink("out", KafkaSink::json(cluster, out.name()));
    flow.run(options(&folder).slots(2))?;
    assert_eq!(out.read()?.len(), 4);
    Ok(())
}

#[test]
fn a_wrong_client_secret_is_an_error_at_the_start() -> Fallible {
    let (cluster, _provider) = user("anyone", &["topic:none:Read"])?;
    let cluster = cluster.property("sasl.oauthbearer.client.secret", "not-the-secret")?;
    let error = read_all(KafkaSource::json::<i32>(cluster, topic(1)?.name())).unwrap_err().to_string();
    assert_mentions(&error, &["invalid_client"]);
    assert!(!error.contains("not-the-secret"));
    Ok(())
}
