//! The connector with no job around it, and against the contracts of a source and of a sink.

use flow_connector_kafka::{KafkaRecord, KafkaSink, KafkaSource, KafkaWriter};
use flow_core::{Fallible, SourceReader, Span, Timestamp};
use flow_testkit::{
    KafkaBroker, Process, Scratch, TestOutput, TopicRecord, assert_mentions, check_sink, check_source,
    wait_until,
};

use crate::topic;

#[test]
fn what_a_writer_sends_is_read_back_whole_with_its_offset() -> Fallible {
    let topic = topic(1)?;
    let mut records = [
        KafkaRecord::new("a").with_key("k").with_header("h", "1"),
        KafkaRecord::new(""),
        KafkaRecord::tombstone("k"),
    ];
    records[0].headers.push(("h".to_owned(), None));
    records.iter_mut().for_each(|record| record.timestamp = Some(Timestamp::from_millis(1234)));
    let mut writer = KafkaWriter::open(topic.brokers(), topic.name())?;
    records.iter().try_for_each(|record| writer.send(record))?;
    drop(writer);

    let source = KafkaSource::records(topic.brokers(), topic.name()).stop_at_end(true);
    let mut reader = SourceReader::open(source, None)?;
    let mut read = Vec::new();
    while !reader.is_finished() {
        for received in reader.poll(Span::seconds(1))? {
            read.push(received.map(|received| (received.offset, received.record))?);
        }
    }
    TestOutput::from(read).assert_values((0..).zip(records));
    Ok(())
}

#[test]
fn a_writer_reports_a_missing_topic_and_a_refused_record() -> Fallible {
    let small = KafkaBroker::shared()?.topic(1, &[("max.message.bytes", "2000")])?;
    assert_mentions(KafkaWriter::open(small.brokers(), "absent").err().ok_or("it opened")?, &["`absent`"]);
    let mut writer = KafkaWriter::open(small.brokers(), small.name())?;
    writer.send(&KafkaRecord::new(vec![0; 5000]))?;
    assert_mentions(writer.flush().err().ok_or("it was taken")?, &["too large"]);
    Ok(())
}

#[test]
fn the_source_and_the_sink_keep_their_contracts() -> Fallible {
    let topic = topic(2)?;
    let committed = || topic.read()?.iter().map(|record| Ok(record.text().parse()?)).collect();
    check_sink(|| KafkaSink::json(topic.brokers(), topic.name()), 0..6_u64, committed)?;
    check_source(|| KafkaSource::json::<u64>(topic.brokers(), topic.name()).stop_at_end(true))?
        .assert_unordered(0..6);
    Ok(())
}

#[test]
fn the_example_copies_each_record_once_though_it_is_killed() -> Fallible {
    let (broker, folder) = (KafkaBroker::shared()?, Scratch::new()?);
    let orders = broker.named_topic("orders", 1, &[])?;
    let copies = broker.named_topic("orders-copy", 1, &[])?;
    let mut tombstone = TopicRecord::new(0, "").with_key("a");
    tombstone.value = None;
    for (count, record) in (1..).zip([TopicRecord::new(0, "new").with_key("a"), tombstone]) {
        orders.write([record])?;
        let mut run = Process::start(folder.example("mirror")?.env("BROKERS", broker.address()))?;
        wait_until("it is copied", || Ok(!run.is_running()? || copies.read()?.len() >= count))?;
        assert_eq!(run.kill()?.stderr, "");
    }
    let origin = |place: &str| vec![("origin".to_owned(), Vec::from(place))];
    TestOutput::from(copies.read()?)
        .map(|copy| (copy.value.clone(), copy.headers.clone()))
        .assert_values([(Some("new".into()), origin("0@0")), (None, origin("0@1"))]);
    Ok(())
}
