//! What is read, from where, and until when.

use flow_connector_kafka::{KafkaSource, Start};
use flow_core::{ErrorKind, Fallible, Span, Timestamp};
use flow_operators::{Count, KeyedOperators, Windows};
use flow_runtime::{OutOfOrder, Pipeline};
use flow_testkit::{Scratch, TestSink, Topic, TopicRecord, assert_mentions, wait_until};

use crate::{options, read_all, start_reading, topic};

/// Each has its own value as its timestamp.
fn numbers(partition: i32, numbers: impl IntoIterator<Item = i64>) -> impl Iterator<Item = TopicRecord> {
    numbers.into_iter().map(move |number| {
        let mut record = TopicRecord::new(partition, number.to_string());
        record.timestamp = number;
        record
    })
}

fn source(topic: &Topic) -> KafkaSource<i64> {
    KafkaSource::json(topic.brokers(), topic.name())
}

fn wait_for<T: flow_core::Record>(count: usize, out: &TestSink<T>) -> Fallible {
    out.wait_for(count)
}

#[test]
fn a_bounded_read_ends_on_a_commit_marker_an_aborted_transaction_or_an_empty_partition() -> Fallible {
    let input = topic(4)?;
    input.write_in_transaction(numbers(0, 1..4), true)?;
    input.write(numbers(1, 4..6))?;
    input.write_in_transaction(numbers(1, 100..105).chain(numbers(2, 105..110)), false)?;
    read_all(source(&input))?.assert_unordered(1..6);
    Ok(())
}

#[test]
fn a_bounded_read_keeps_the_end_of_its_first_start() -> Fallible {
    let (input, folder, out) = (topic(1)?, Scratch::new()?, TestSink::new());
    input.write(numbers(0, 1..11))?;
    let flow = Pipeline::new("read");
    flow.source("in", source(&input).stop_at_end(true)).sink("out", out.clone());
    flow.run(options(&folder).stressed(1, false).stop_after_rows(3))?;
    input.grow_to(2)?;
    input.write(numbers(0, 11..15).chain(numbers(1, 15..20)))?;
    start_reading(source(&input).stop_at_end(true), &folder, &out)?.wait()?;
    out.output().assert_values(1..11);
    Ok(())
}

#[test]
fn each_start_position_is_honoured() -> Fallible {
    let input = topic(2)?;
    input.write(numbers(0, [10, 20, 30]).chain(numbers(1, [15])))?;
    input.commit_for("starts", 0, 2)?;
    for (start, expected) in [
        (Start::Committed, vec![15, 30]),
        (Start::Earliest, vec![10, 15, 20, 30]),
        (Start::Latest, vec![]),
        (Start::At(Timestamp::from_millis(16)), vec![20, 30]),
    ] {
        read_all(source(&input).group("starts").start(start))?.assert_unordered(expected);
    }
    wait_until("the group has the checkpoint's offsets", || Ok(input.committed_by("starts", 0)? == Some(3)))
}

#[test]
fn latest_is_fixed_at_the_first_start_and_new_partitions_are_read_from_their_first_record() -> Fallible {
    let (input, folder, out) = (topic(1)?, Scratch::new()?, TestSink::new());
    input.write(numbers(0, [1]))?;
    let start = || start_reading(source(&input).group("latest").start(Start::Latest), &folder, &out);
    let job = start()?;
    wait_until("it has a checkpoint", || Ok(input.committed_by("latest", 0)? == Some(1)))?;
    job.stopper().stop();
    job.wait()?;
    input.grow_to(2)?;
    input.write(numbers(0, [2]).chain(numbers(1, [3])))?;
    let _job = start()?;
    wait_for(2, &out)?;
    input.grow_to(3)?;
    input.write(numbers(2, [4]))?;
    wait_for(3, &out)?;
    out.output().assert_unordered([2, 3, 4]);
    Ok(())
}

#[test]
fn several_topics_are_read_with_all_that_their_records_carry() -> Fallible {
    let (first, second) = (topic(1)?, topic(2)?);
    let mut tombstone = TopicRecord::default();
    (tombstone.partition, tombstone.key, tombstone.timestamp) = (1, Some("k".into()), 7);
    tombstone.headers = vec![("h".into(), "v".into())];
    first.write(numbers(0, [5]))?;
    second.write([tombstone])?;
    let source = KafkaSource::new(first.brokers(), first.name(), |record| {
        let (place, time) = (
            format!("{}/{}@{}", record.topic(), record.partition(), record.offset()),
            record.timestamp().map(Timestamp::as_millis),
        );
        Ok(format!(
            "{place} {time:?} {:?} {:?} {:?}",
            record.key(),
            record.value(),
            record.headers()?.collect::<Vec<_>>()
        ))
    });
    read_all(source.and_topic(second.name()))?.assert_unordered([
        format!("{}/0@0 Some(5) None Some([53]) []", first.name()),
        format!("{}/1@0 Some(7) Some([107]) None [(\"h\", Some([118]))]", second.name()),
    ]);
    Ok(())
}

#[test]
fn a_record_that_does_not_decode_is_named_by_topic_partition_and_offset() -> Fallible {
    let input = topic(1)?;
    input.write(numbers(0, [1]).chain([TopicRecord::new(0, "{oops")]))?;
    let error = read_all(source(&input)).err().ok_or("it was read")?;
    assert_mentions(error, &[&format!("topic {}, partition 0, offset 1", input.name()), "{oops"]);
    Ok(())
}

#[test]
fn offsets_lost_to_retention_stop_the_job_and_are_named() -> Fallible {
    let (input, folder, out) = (topic(1)?, Scratch::new()?, TestSink::new());
    input.write(numbers(0, 1..4))?;
    let job = start_reading(source(&input), &folder, &out)?;
    wait_for(3, &out)?;
    job.stopper().stop();
    job.wait()?;
    input.write(numbers(0, 4..11))?;
    input.delete_before(0, 8)?;
    let error = start_reading(source(&input), &folder, &out)?.wait().err().ok_or("it went on")?;
    assert_eq!(error.kind(), ErrorKind::Input);
    assert_mentions(error, &[&format!("offsets 3 to 7 of {}/0", input.name())]);
    Ok(())
}

#[test]
fn an_empty_partition_holds_the_watermark_back_until_it_is_idle() -> Fallible {
    let (input, folder, out) = (topic(2)?, Scratch::new()?, TestSink::new());
    input.write(numbers(0, [100, 200, 1500]))?;
    let start = |idle_after| {
        let flow = Pipeline::new("counts");
        let events = flow
            .source("in", source(&input).group("idle"))
            .event_time(|&at| Timestamp::from_millis(at), OutOfOrder::NEVER);
        let counts = events.idle_after(idle_after).key_by(|_| 0).window(
            "counts",
            Windows::tumbling(Span::seconds(1)),
            Count,
        );
        counts.map(|window| window.value).sink("out", out.clone());
        flow.start(options(&folder))
    };
    let job = start(Span::hours(1))?;
    wait_until("all is read", || Ok(input.committed_by("idle", 0)? == Some(3)))?;
    job.stopper().stop();
    job.wait()?;
    out.output().assert_empty();
    let _job = start(Span::millis(100))?;
    wait_for(1, &out)?;
    out.output().assert_values([2]);
    Ok(())
}

#[test]
fn a_new_job_stores_its_start_without_waiting_for_the_interval() -> Fallible {
    let (input, folder, flow) = (topic(1)?, Scratch::new()?, Pipeline::new("read"));
    input.write(numbers(0, 1..4))?;
    flow.source("in", source(&input).start(Start::Latest).group("latest")).sink("out", TestSink::new());
    let _job = flow.start(options(&folder).checkpoint_every(Span::hours(1)))?;
    wait_until("a checkpoint has the start", || Ok(input.committed_by("latest", 0)? == Some(3)))
}
