//! Writes the job's input, in bursts, and reads its output.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use flow_core::engine::Locking;
use flow_core::{Clock, Fallible, SystemClock};
use flow_testkit::Topic;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::model::{Digest, Model, PARTITIONS};

const TICK: Duration = Duration::from_millis(20);
const VISITS_A_TICK: usize = 10;
/// For the first 3 s of every 30, there are ten times as many.
const BURST_TIMES: usize = 10;

fn client(topic: &Topic) -> ClientConfig {
    ClientConfig::new().set("bootstrap.servers", topic.brokers()).clone()
}

/// Returns the number of events, and the output that they must give.
pub(crate) fn write(topic: &Topic, is_over: &AtomicBool) -> Fallible<(u64, Digest)> {
    let producer: BaseProducer = client(topic).set("enable.idempotence", "true").create()?;
    let send = |partition, event: &str| {
        producer
            .send(BaseRecord::<(), _>::to(topic.name()).partition(partition).payload(event))
            .map_err(|(error, _)| error)
    };
    let (mut model, now) = (Model::default(), || SystemClock.monotonic().as_millis());
    while !is_over.load(Relaxed) {
        let at = now();
        for _ in 0..VISITS_A_TICK * if at % 30_000 < 3000 { BURST_TIMES } else { 1 } {
            let (partition, events) = model.visit(at);
            events.iter().try_for_each(|event| send(partition, event))?;
        }
        while producer.in_flight_count() > 50_000 {
            producer.poll(TICK);
        }
        producer.poll(TICK);
    }
    let (last, expected) = model.end(now());
    (0..PARTITIONS).try_for_each(|partition| send(partition, &last))?;
    producer.flush(Duration::from_secs(60))?;
    Ok((model.events, expected))
}

/// Adds the committed records of the topic's one partition to `seen`.
pub(crate) fn read(topic: &Topic, seen: &Mutex<Digest>, is_over: &AtomicBool) -> Fallible {
    let consumer: BaseConsumer =
        client(topic).set("group.id", "soak-check").set("enable.auto.commit", "false").create()?;
    let mut all = TopicPartitionList::new();
    all.add_partition_offset(topic.name(), 0, Offset::Beginning)?;
    consumer.assign(&all)?;
    while !is_over.load(Relaxed) {
        if let Some(record) = consumer.poll(TICK).transpose()? {
            seen.locked().add(record.payload().unwrap_or_default());
        }
    }
    Ok(())
}
