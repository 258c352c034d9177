//! What reaches the topic.

use flow_connector_kafka::{Cluster, Guarantee, KafkaSink, KafkaSource, Refused};
use flow_core::{Fallible, Timestamp};
use flow_testkit::{KafkaBroker, Scratch, TestOutput, assert_mentions};

use crate::{NUMBERS, number_sink, read_all, start_numbers, topic, write_all};

#[test]
fn keys_headers_timestamps_and_tombstones_arrive() -> Fallible {
    for guarantee in [Guarantee::ExactlyOnce, Guarantee::AtLeastOnce] {
        let out = topic(1)?;
        let sink = KafkaSink::new(out.brokers(), out.name(), |value: &Option<&str>, record| {
            record.header("from", Some(b"test"));
            record.timestamp(Timestamp::from_millis(1234));
            value.inspect(|value| record.value().extend(value.bytes()));
            Ok(())
        });
        write_all([Some("a"), Some(""), None], sink.key(|_| "k").guarantee(guarantee), &Scratch::new()?)?;
        let seen = TestOutput::from(out.read()?)
            .map(|one| (one.key.clone(), one.headers.clone(), one.timestamp, one.value.clone()));
        let expected = |value: Option<&str>| {
            (Some("k".into()), vec![("from".into(), "test".into())], 1234, value.map(Vec::from))
        };
        seen.assert_values([Some("a"), Some(""), None].map(expected));
    }
    Ok(())
}

#[test]
fn keys_land_where_the_java_producer_puts_them() -> Fallible {
    const PRODUCER: &str = r#"
        import org.apache.kafka.clients.producer.*;
        import org.apache.kafka.common.serialization.StringSerializer;
        public class Keys {
            public static void main(String[] arguments) {
                var settings = java.util.Map.<String, Object>of("bootstrap.servers", arguments[0]);
                try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                    for (int n = 0; n < 200; n++) {
                        producer.send(new ProducerRecord<>(arguments[1], "\u00e9".repeat(n % 5) + (n == 0 ? "" : n), ""));
                    }
                }
            }
        }"#;
    let (by_java, by_flow, folder) = (topic(7)?, topic(7)?, Scratch::new()?);
    folder.write("Keys.java", PRODUCER)?;
    KafkaBroker::shared()?.java(&[
        &folder.path("Keys.java").to_string_lossy(),
        by_java.brokers(),
        by_java.name(),
    ])?;
    let expected: Vec<_> = by_java
        .read()?
        .into_iter()
        .map(|record| (record.key.unwrap_or_default(), record.partition))
        .collect();
    assert_eq!(expected.len(), 200);
    let keys = expected.iter().map(|(key, _)| key.clone());
    write_all(keys, KafkaSink::json(by_flow.brokers(), by_flow.name()).key(Vec::clone), &folder)?;
    TestOutput::from(by_flow.read()?)
        .map(|record| (record.key.clone().unwrap_or_default(), record.partition))
        .assert_unordered(expected);
    Ok(())
}

#[test]
fn every_codec_is_written_and_read() -> Fallible {
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let (out, texts) = (topic(1)?, vec!["flow ".repeat(100); 50]);
        let cluster = Cluster::new(out.brokers()).property("compression.type", codec)?;
        write_all(texts.clone(), KafkaSink::json(cluster, out.name()), &Scratch::new()?)?;
        read_all(KafkaSource::json::<String>(out.brokers(), out.name()))?.assert_values(texts);
    }
    Ok(())
}

#[test]
fn at_least_once_writes_everything_in_order() -> Fallible {
    let out = topic(3)?;
    start_numbers([number_sink(&out).guarantee(Guarantee::AtLeastOnce)], &Scratch::new()?)?.wait()?;
    out.assert_numbers(NUMBERS)
}

#[test]
fn a_batch_too_large_for_memory_and_for_one_transaction_arrives_whole() -> Fallible {
    let out = topic(1)?;
    let texts = || (0..400).map(|index| format!("{index:03}").repeat(33_333));
    write_all(texts(), KafkaSink::json(out.brokers(), out.name()), &Scratch::new()?)?;
    assert!(out.texts()?.values().into_iter().eq(texts().map(|text| format!("\"{text}\""))));
    Ok(())
}

#[test]
fn a_record_that_is_too_large_stops_the_job_until_it_is_skipped_on_purpose() -> Fallible {
    // The first is beyond the client's limit, and the second only beyond the topic's.
    for size in [2_000_000, 5000] {
        let (out, folder) =
            (KafkaBroker::shared()?.topic(1, &[("max.message.bytes", "2000")])?, Scratch::new()?);
        let texts = || ["a".to_owned(), "b".to_owned(), "x".repeat(size), "c".to_owned()];
        let sink = || KafkaSink::json(out.brokers(), out.name()).key(|text: &String| text[..1].to_owned());
        let error = write_all(texts(), sink(), &folder).err().ok_or("it was taken")?;
        assert_mentions(error, &["does not take", "with the key \"x\"", "`refused: skip`"]);
        write_all(texts(), sink().refused(Refused::Skip), &folder)?;
        out.texts()?.assert_values(["\"a\"", "\"b\"", "\"c\""].map(String::from));
    }
    Ok(())
}

#[test]
fn a_record_for_a_partition_that_the_topic_lacks_is_refused_too() -> Fallible {
    let (out, folder) = (topic(2)?, Scratch::new()?);
    let sink = || {
        KafkaSink::new(out.brokers(), out.name(), |partition: &i32, record| {
            record.partition(*partition);
            record.value().extend(partition.to_string().bytes());
            Ok(())
        })
    };
    assert_mentions(write_all([0, 2, 1], sink(), &folder).err().ok_or("it was taken")?, &["`refused: skip`"]);
    write_all([0, 2, 1], sink().refused(Refused::Skip), &folder)?;
    out.texts()?.assert_unordered(["0", "1"].map(String::from));
    Ok(())
}

#[test]
fn a_topic_with_a_low_limit_takes_any_number_of_small_records() -> Fallible {
    let out = KafkaBroker::shared()?.topic(1, &[("max.message.bytes", "2000")])?;
    write_all(0..NUMBERS, number_sink(&out), &Scratch::new()?)?;
    out.assert_numbers(NUMBERS)
}
