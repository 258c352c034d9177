//! What happens to topics and brokers under a job: they are made anew, truncated, trimmed, held back and moved.

use std::ops::Range;

use flow_connector_kafka::{Cluster, KafkaSink, KafkaSource};
use flow_core::{ErrorKind, Fallible, ReadFrom, Span, Timestamp};
use flow_operators::{Count, KeyedOperators, Windows};
use flow_runtime::{OutOfOrder, Pipeline};
use flow_testkit::{
    KafkaBroker, Scratch, TestSink, TestSource, Topic, TopicRecord, assert_mentions, wait_until,
};

use crate::{options, start_reading, topic, write_all};

fn records(partition: i32, numbers: Range<i64>) -> impl Iterator<Item = TopicRecord> {
    numbers.map(move |number| TopicRecord::new(partition, number.to_string()))
}

fn source(topic: &Topic) -> KafkaSource<i64> {
    KafkaSource::json(topic.brokers(), topic.name())
}

/// Runs until `out` has so many records in all, and stops.
fn read_until(count: usize, source: KafkaSource<i64>, folder: &Scratch, out: &TestSink<i64>) -> Fallible {
    let running = start_reading(source, folder, out)?;
    out.wait_for(count)?;
    running.stopper().stop();
    Ok(running.wait().map(drop)?)
}

fn failure(source: KafkaSource<i64>, folder: &Scratch, out: &TestSink<i64>) -> Fallible<String> {
    let outcome = start_reading(source, folder, out).and_then(|running| running.wait());
    Ok(outcome.err().ok_or("it did not fail")?.to_string())
}

/// The source with the `skip_lost` that an error has suggested.
fn skipping(source: KafkaSource<i64>, error: &str) -> Fallible<KafkaSource<i64>> {
    let (_, rest) = error.split_once("skip_lost: [").ok_or(error)?;
    let (losses, _) = rest.split_once(']').ok_or(error)?;
    Ok(losses.split(", ").fold(source, KafkaSource::skip_lost))
}

#[test]
fn a_topic_that_was_made_anew_is_never_read_from_the_old_offset() -> Fallible {
    let (topic, folder, out) = (topic(2)?, Scratch::new()?, TestSink::new());
    topic.write(records(0, 0..3))?;
    read_until(3, source(&topic), &folder, &out)?;
    topic.recreate(KafkaBroker::shared()?, 1)?;
    topic.write(records(0, 3..10))?;
    let error = failure(source(&topic), &folder, &out)?;
    assert_mentions(&error, &[topic.name(), "made anew"]);

    let running = start_reading(skipping(source(&topic), &error)?, &folder, &out)?;
    out.wait_for(10)?;
    topic.recreate(KafkaBroker::shared()?, 1)?;
    assert_mentions(running.wait().unwrap_err(), &["made anew"]);
    out.output().assert_values(0..10);
    Ok(())
}

#[test]
fn only_the_ranges_that_retention_took_are_skipped_and_only_once() -> Fallible {
    let (topic, folder, out) = (topic(3)?, Scratch::new()?, TestSink::new());
    (0..3).try_for_each(|partition| topic.write(records(partition, 0..1)))?;
    read_until(3, source(&topic), &folder, &out)?;
    (0..3).try_for_each(|partition| topic.write(records(partition, 1..3)))?;
    (0..2).try_for_each(|partition| topic.delete_before(partition, 2))?;
    let error = failure(source(&topic), &folder, &out)?;
    read_until(7, skipping(source(&topic), &error)?, &folder, &out)?;
    out.output().assert_unordered([0, 0, 0, 1, 2, 2, 2]);

    topic.write(records(0, 3..5))?;
    topic.delete_before(0, 4)?;
    assert_mentions(failure(skipping(source(&topic), &error)?, &folder, &out)?, &["offsets 3 to 3"]);
    Ok(())
}

#[test]
fn a_log_that_was_truncated_and_has_grown_again_is_noticed_and_a_moved_broker_is_found() -> Fallible {
    let (mut broker, folder, out) = (KafkaBroker::start(0)?, Scratch::new()?, TestSink::new());
    let (topic, whole) = (broker.topic(1, &[])?, broker.topic(1, &[])?);
    topic.write(records(0, 0..3))?;
    let kept = broker.first_segment(topic.name(), 0).metadata()?.len();
    topic.write(records(0, 3..6))?;
    read_until(6, source(&topic), &folder, &out)?;
    let (other_folder, other_out) = (Scratch::new()?, TestSink::new());
    whole.write_in_transaction(records(0, 0..2), true)?;
    read_until(2, source(&whole), &other_folder, &other_out)?;

    broker.kill()?;
    std::fs::File::options().write(true).open(broker.first_segment(topic.name(), 0))?.set_len(kept)?;
    broker.restart()?;
    topic.write(records(0, 6..12))?;
    assert_mentions(failure(source(&topic), &folder, &out)?, &["up to offset 6", "truncated", "--read-from"]);

    let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let both = format!("{},127.0.0.1:{port}", broker.address());
    let flow = Pipeline::new("read");
    flow.source("in", KafkaSource::json::<i64>(both.as_str(), topic.name())).sink("out", out.clone());
    let running = flow.start(options(&folder).read_from("in", format!("{}/0@3", topic.name()).parse()?))?;
    out.wait_for(12)?;
    broker.restart_on(port)?;
    broker.existing_topic(topic.name()).write(records(0, 12..13))?;
    out.wait_for(13)?;
    running.stopper().stop();
    running.wait()?;
    out.output().assert_values(0..13);

    // A new leader epoch alone is no truncation.
    let whole = broker.existing_topic(whole.name());
    whole.write(records(0, 2..3))?;
    read_until(3, source(&whole), &other_folder, &other_out)
}

#[test]
fn a_bounded_read_waits_for_the_records_behind_an_open_transaction() -> Fallible {
    let (topic, folder, out) = (topic(1)?, Scratch::new()?, TestSink::new());
    topic.write(records(0, 0..2))?;
    let commit = topic.write_and_hold(records(0, 2..4))?;
    topic.write(records(0, 4..6))?;
    let running = start_reading(source(&topic).stop_at_end(true), &folder, &out)?;
    out.wait_for(2)?;
    commit()?;
    topic.write(records(0, 6..8))?;
    running.wait()?;
    out.output().assert_values(0..6);
    Ok(())
}

#[test]
fn a_partition_behind_an_open_transaction_is_not_idle() -> Fallible {
    let (topic, folder, flow) = (topic(2)?, Scratch::new()?, Pipeline::new("job"));
    let (seen, counts) = (TestSink::new(), TestSink::new());
    let commit = topic.write_and_hold(records(1, 0..2))?;
    let times = flow
        .source("in", source(&topic))
        .event_time(|time| Timestamp::from_seconds(*time), OutOfOrder::default());
    let times = times.idle_after(Span::millis(20));
    times.sink("seen", seen.clone());
    let windows = times.key_by(|_| ()).window("counts", Windows::tumbling(Span::seconds(10)), Count);
    windows.map(|count| count.value).sink("out", counts.clone());
    let running = flow.start(options(&folder))?;
    // Each round takes a checkpoint, which is longer than `idle_after`.
    for round in 1..=5 {
        topic.write(records(0, round * 10..round * 10 + 1))?;
        seen.wait_for(round as usize)?;
    }
    commit()?;
    counts.wait_for(1)?;
    running.stopper().stop();
    running.wait()?;
    assert_eq!(counts.output().values()[0], 2);
    Ok(())
}

#[test]
fn a_source_is_read_again_from_a_time_once() -> Fallible {
    let (topic, folder, out) = (topic(1)?, Scratch::new()?, TestSink::new());
    topic.write(records(0, 1..5).zip(1..).map(|(mut record, second)| {
        record.timestamp = second * 1000;
        record
    }))?;
    for place in [None, Some(3), Some(3)] {
        let flow = Pipeline::new("read");
        flow.source("in", source(&topic).stop_at_end(true)).sink("out", out.clone());
        let place = place.map(|second| ReadFrom::Time(Timestamp::from_seconds(second)));
        flow.run(place.into_iter().fold(options(&folder), |options, place| options.read_from("in", place)))?;
    }
    out.output().assert_values([1, 2, 3, 4, 3, 4]);
    Ok(())
}

#[test]
fn a_job_that_has_lost_its_checkpoints_notices_its_own_output() -> Fallible {
    let topic = topic(1)?;
    let sink = || KafkaSink::<u64>::json(topic.brokers(), topic.name());
    write_all(0..3, sink(), &Scratch::new()?)?;
    let error = write_all(0..3, sink(), &Scratch::new()?).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert_mentions(error, &[topic.name(), "--fresh", "id_prefix"]);

    write_all(3..5, sink().id_prefix("other-"), &Scratch::new()?)?;
    let (flow, folder) = (Pipeline::new("write"), Scratch::new()?);
    flow.source("in", TestSource::new(5..6)).sink("out", sink());
    flow.run(options(&folder).fresh(true))?;
    wait_until("all is committed", || Ok(topic.read()?.len() >= 6))?;
    topic.texts()?.assert_unordered((0..6).map(|number| number.to_string()));
    Ok(())
}

#[test]
fn settings_for_tls_or_a_login_need_a_protocol() -> Fallible {
    for (name, value) in [("ssl.ca.location", "ca.pem"), ("sasl.username", "flow")] {
        let cluster = Cluster::new(KafkaBroker::shared()?.address()).property(name, value)?;
        let error = failure(KafkaSource::json(cluster, "any"), &Scratch::new()?, &TestSink::new())?;
        assert_mentions(error, &[name, "security.protocol"]);
    }
    Ok(())
}

#[test]
fn a_rejected_record_keeps_its_bytes() -> Fallible {
    let (topic, folder, flow, bad) = (topic(1)?, Scratch::new()?, Pipeline::new("job"), TestSink::new());
    let values: [&[u8]; 3] = [b"\xff\x00\xfe", b"plain", b"base64:AAAA"];
    topic.write(values.map(|value| TopicRecord::new(0, value)))?;
    flow.source("in", source(&topic).stop_at_end(true))
        .errors()
        .map(|row| row.bytes())
        .sink("bad", bad.clone());
    flow.run(options(&folder))?;
    bad.output().assert_values(values.map(<[u8]>::to_vec));
    Ok(())
}
