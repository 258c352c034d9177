//! Copies the topic `orders` to `orders-copy` exactly once, with keys, headers and tombstones, and notes in a header where each
//! record came from. The variable `BROKERS` names the cluster.

use flow_checkpoint::{Checkpointer, Location};
use flow_connector_kafka::{KafkaSink, KafkaSource};
use flow_core::{Clock, Fallible, SourceReader, Span, SystemClock};

fn main() -> Fallible {
    let brokers = std::env::var("BROKERS")?;
    let mut builder = Checkpointer::builder("mirror");
    let copies = builder.sink("copies", KafkaSink::records(brokers.as_str(), "orders-copy"));
    let mut checkpointer = builder.claim(&Location::folder("checkpoints"))?;

    let orders = KafkaSource::records(brokers.as_str(), "orders");
    let mut reader = SourceReader::open(orders, checkpointer.restored())?;
    loop {
        let due = SystemClock.monotonic() + Span::seconds(1);
        while SystemClock.monotonic() < due {
            for received in reader.poll(Span::millis(100))? {
                let received = received?;
                let origin = format!("{}@{}", received.partition, received.offset);
                copies.write(SystemClock.now(), received.record.with_header("origin", origin))?;
            }
        }
        checkpointer.checkpoint(reader.positions())?;
    }
}
