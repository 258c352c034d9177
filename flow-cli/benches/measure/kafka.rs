//! An exactly-once copy from topic to topic, against a bare loop; and its latency.

use std::time::Duration;

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, Process, Scratch, Topic, TopicRecord};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::probes::{at_rate, cost_of, load_of, percentiles, seconds};

const RECORDS: u32 = 3_000_000;
const PARTITIONS: i32 = 4;
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn measure() -> Fallible {
    let broker = KafkaBroker::start(0)?;
    let input = broker.topic(PARTITIONS, &[])?;
    let record = |n: u32| {
        TopicRecord::new(n as i32 % PARTITIONS, format!("{n:0200}")).with_key((n % 1000).to_string())
    };
    input.write((0..RECORDS).map(record))?;
    let (mut bare, mut exactly_once) = (f64::MAX, f64::MAX);
    for _ in 0..3 {
        bare = bare.min(copy_barely(&input, &broker.topic(PARTITIONS, &[])?)?);
        let folder = job(&input, &broker.topic(PARTITIONS, &[])?, "stop: end", "exactly_once")?;
        exactly_once =
            exactly_once.min(cost_of([crate::flow_run(&folder, "--checkpoint-every 1s")])?.seconds);
    }
    let [bare, exactly_once] = [bare, exactly_once].map(|seconds| f64::from(RECORDS) / seconds);
    println!(
        "copying {RECORDS} records of 200 bytes, best of three: a bare loop {bare:.0} a second, exactly once {exactly_once:.0} ({:.0}%)",
        exactly_once / bare * 100.0
    );
    // The copies leave a gigabyte for the kernel to write, which would hold up the checkpoints that are timed next.
    std::process::Command::new("sync").status()?;
    latency(&broker, "exactly_once")?;
    latency(&broker, "at_least_once")
}

fn job(input: &Topic, output: &Topic, more: &str, guarantee: &str) -> Fallible<Scratch> {
    let kafka =
        |topic: &Topic| format!("brokers: '{}', topic: {}, format: bytes", topic.brokers(), topic.name());
    let (folder, input, output) = (Scratch::new()?, kafka(input), kafka(output));
    let document = format!(
        "sources: {{ in: {{ kafka: {{ {input}, metadata: {{ key: key }}, {more} }}, schema: {{ key: bytes, value: bytes }} }} }}\n\
         sinks: {{ out: {{ from: in, kafka: {{ {output}, key: key, guarantee: {guarantee} }} }} }}"
    );
    folder.write("job.yaml", document)?;
    Ok(folder)
}

/// With the same tuning as the source has.
fn reader(topic: &Topic) -> Fallible<BaseConsumer> {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", topic.brokers())
        .set("group.id", "bare")
        .set("enable.auto.commit", "false");
    let consumer: BaseConsumer =
        config.set("fetch.queue.backoff.ms", "10").set("fetch.wait.max.ms", "50").create()?;
    let mut all = TopicPartitionList::new();
    (0..PARTITIONS)
        .try_for_each(|partition| all.add_partition_offset(topic.name(), partition, Offset::Beginning))?;
    consumer.assign(&all)?;
    Ok(consumer)
}

fn writer(topic: &Topic) -> Fallible<BaseProducer> {
    Ok(ClientConfig::new().set("bootstrap.servers", topic.brokers()).set("linger.ms", "2").create()?)
}

fn copy_barely(input: &Topic, output: &Topic) -> Fallible<f64> {
    let (started, consumer, producer) = (seconds(), reader(input)?, writer(output)?);
    for index in 0..RECORDS {
        let record = consumer.poll(PATIENCE).ok_or("the input ended early")??;
        let (key, value) = record.key().zip(record.payload()).ok_or("a record is incomplete")?;
        while producer.send(BaseRecord::to(output.name()).key(key).payload(value)).is_err() {
            producer.poll(Duration::from_millis(1));
        }
        if index.is_multiple_of(64) {
            producer.poll(Duration::ZERO);
        }
    }
    producer.flush(PATIENCE)?;
    Ok(seconds() - started)
}

fn latency(broker: &KafkaBroker, guarantee: &str) -> Fallible {
    const RATE: u32 = 1000;
    let (input, output) = (broker.topic(PARTITIONS, &[])?, broker.topic(PARTITIONS, &[])?);
    let folder = job(&input, &output, "start: earliest", guarantee)?;
    let running = Process::start(&mut crate::flow_run(&folder, "--checkpoint-every 100ms"))?;
    let (consumer, producer) = (reader(&output)?, writer(&input)?);
    let reading = std::thread::spawn(move || {
        let latency = |_| {
            let record = consumer.poll(PATIENCE).ok_or("the output ended early")??;
            Ok(seconds() - f64::from_le_bytes(record.payload().unwrap_or_default().try_into()?))
        };
        (0..20 * RATE).map(latency).collect::<Fallible<Vec<_>>>()
    });
    at_rate(20 * RATE, RATE, |now| {
        let bytes = now.to_le_bytes();
        producer
            .send(BaseRecord::to(input.name()).key(&bytes).payload(&bytes))
            .map_err(|(error, _)| error)?;
        producer.poll(Duration::ZERO);
        Ok(())
    })?;
    let latencies = reading.join().or(Err("the reader panicked"))??;
    println!(
        "{RATE} records a second with a checkpoint every 100 ms, {guarantee}, to a committed read: {}",
        percentiles(latencies)
    );
    running.terminate()?.assert(0, &["stopped"]);
    let idle = Process::start(&mut crate::flow_run(&folder, ""))?;
    std::thread::sleep(Duration::from_secs(3));
    println!("the same job with default settings, idle: {:.1}% of a core", load_of(idle.id()));
    Ok(())
}
