//! Avro through a registry, and Debezium's JSON. The loops have Avro written out by hand for this one schema.

use std::hint::black_box;
use std::io::Read;
use std::time::Duration;

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, RegistryServer, Topic, TopicRecord};
use integer_encoding::{VarIntReader, VarIntWriter};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::{Bench, COLUMNS, Payment, payment};

const PATIENCE: Duration = Duration::from_secs(60);

fn config(topic: &Topic) -> ClientConfig {
    ClientConfig::new().set("bootstrap.servers", topic.brokers()).clone()
}

fn table(topic: &Topic, format: &str) -> String {
    format!(
        "CREATE TABLE t ({COLUMNS}) WITH ('connector' = 'kafka', 'topic' = '{}', 'properties.bootstrap.servers' = '{}',
        'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset', 'format' = {format});",
        topic.name(),
        topic.brokers()
    )
}

fn consume(topic: &Topic, count: i64, decode: impl Fn(&[u8]) -> Fallible<Payment>) -> Fallible {
    let consumer: BaseConsumer =
        config(topic).set("group.id", "bare").set("fetch.queue.backoff.ms", "1").create()?;
    let mut start = TopicPartitionList::new();
    start.add_partition_offset(topic.name(), 0, Offset::Beginning)?;
    consumer.assign(&start)?;
    for _ in 0..count {
        black_box(decode(
            consumer.poll(PATIENCE).ok_or("no record has come")??.payload().unwrap_or_default(),
        )?);
    }
    Ok(())
}

fn produce_avro(bench: &Bench, topic: &Topic) -> Fallible {
    let producer: BaseProducer = config(topic).set("enable.idempotence", "true").create()?;
    let mut message = Vec::new();
    bench.for_batches(1000, |batch| {
        for Payment { id, customer, card, amount } in batch {
            message.splice(.., [0, 0, 0, 0, 1]);
            // Each field may be null, so each starts with the branch of its union.
            for number in [1, id, 1, customer, 1, card.len() as i64] {
                message.write_varint(number)?;
            }
            message.extend(card.bytes().chain([2]).chain(amount.to_le_bytes()));
            while producer.send(BaseRecord::<(), _>::to(topic.name()).payload(&message)).is_err() {
                producer.poll(Duration::from_millis(1));
            }
        }
        producer.poll(Duration::ZERO);
        Ok(())
    })?;
    Ok(producer.flush(PATIENCE)?)
}

fn decode_avro(message: &[u8]) -> Fallible<Payment> {
    let mut body = &message[5..];
    let mut after_branch = || body.read_varint::<i64>().and_then(|_| body.read_varint::<i64>());
    let (id, customer, len) = (after_branch()?, after_branch()?, after_branch()?);
    let card = std::io::read_to_string(body.by_ref().take(len.unsigned_abs()))?;
    Ok(Payment { id, customer, card, amount: f64::from_le_bytes(body[1..].try_into()?) })
}

#[derive(serde::Deserialize)]
struct Change {
    after: Payment,
}

pub(super) fn measure(bench: &Bench) -> Fallible {
    let (broker, registry) = (KafkaBroker::start(0)?, RegistryServer::start()?);
    let avro = format!("'avro-confluent', 'avro-confluent.url' = '{}'", registry.url());
    let (ours, theirs) = (broker.topic(1, &[])?, broker.topic(1, &[])?);
    let mut topics = vec![broker.topic(1, &[])?, broker.topic(1, &[])?, ours.clone()];
    let write = || {
        Ok(table(&topics.pop().ok_or("it has run too often")?, &avro)
            + "INSERT INTO t SELECT * FROM payments;")
    };
    bench.compare("Avro through the registry, write", write, || produce_avro(bench, &theirs))?;
    let read = |topic, format| Ok(table(topic, format) + "INSERT INTO nowhere SELECT * FROM t;");
    bench.compare(
        "Avro through the registry, read",
        || read(&ours, &avro),
        || consume(&ours, bench.rows, decode_avro),
    )?;

    let changes = broker.topic(1, &[])?;
    let source = r#""source":{"connector":"postgresql","ts_ms":1769851800000,"db":"shop","schema":"public","table":"payments","lsn":1}"#;
    let change =
        |id| format!(r#"{{"before":null,"after":{},{source},"op":"c"}}"#, serde_json::json!(payment(id)));
    changes.write((0..bench.rows).map(|id| TopicRecord::new(0, change(id))))?;
    let decode = |message: &[u8]| Ok(serde_json::from_slice::<Change>(message)?.after);
    bench.compare(
        "Debezium's JSON, read",
        || read(&changes, "'debezium-json'"),
        || consume(&changes, bench.rows, decode),
    )
}
