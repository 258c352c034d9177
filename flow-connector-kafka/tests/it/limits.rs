//! A broker's quotas and a topic's limits slow a job down, and do nothing worse.

use flow_connector_kafka::{Cluster, Guarantee, KafkaSink, KafkaSource};
use flow_core::{Fallible, Span, Timestamp};
use flow_operators::{Count, KeyedOperators, Windows};
use flow_runtime::{OutOfOrder, Pipeline};
use flow_testkit::{KafkaBroker, Scratch, TestSink, TopicRecord};

use crate::{options, topic, write_all};

#[test]
fn batches_fit_a_topic_that_takes_only_small_ones() -> Fallible {
    for guarantee in [Guarantee::ExactlyOnce, Guarantee::AtLeastOnce] {
        let out = KafkaBroker::shared()?.topic(1, &[("max.message.bytes", "65536")])?;
        let sink = KafkaSink::json(out.brokers(), out.name()).guarantee(guarantee);
        write_all((0..10_000).map(|n| format!("{n:0200}")), sink, &Scratch::new()?)?;
        assert_eq!(out.read()?.len(), 10_000);
    }
    Ok(())
}

#[test]
fn output_that_a_quota_stretches_past_a_transactions_time_limit_is_committed() -> Fallible {
    let out = topic(1)?;
    KafkaBroker::shared()?.set_quota("slow-writer", "producer_byte_rate=300000")?;
    let cluster = Cluster::new(out.brokers())
        .property("client.id", "slow-writer")?
        .property("transaction.timeout.ms", "5000")?;
    let flow = Pipeline::new("write");
    let records = flow_testkit::TestSource::new((0..800).map(|n| format!("{n:010000}")));
    flow.source("in", records).sink("out", KafkaSink::json(cluster, out.name()));
    flow.run(options(&Scratch::new()?).checkpoint_every(Span::hours(1)))?;
    assert_eq!(out.read()?.len(), 800);
    Ok(())
}

#[test]
fn a_partition_that_a_quota_holds_back_is_not_idle() -> Fallible {
    let input = topic(2)?;
    KafkaBroker::shared()?.set_quota("slow-reader", "consumer_byte_rate=300000")?;
    // The first partition is read at once, and is far ahead in event time.
    let slow = (0..600).map(|at| TopicRecord::new(1, format!("{at:10000}")));
    input.write(slow.chain([TopicRecord::new(0, "1000000")]))?;
    let (flow, out) = (Pipeline::new("read"), TestSink::new());
    let cluster = Cluster::new(input.brokers()).property("client.id", "slow-reader")?;
    flow.source("in", KafkaSource::json::<i64>(cluster, input.name()).stop_at_end(true))
        .event_time(|&at| Timestamp::from_millis(at), OutOfOrder::NEVER)
        .idle_after(Span::millis(100))
        .key_by(|_| 0)
        .window("counts", Windows::tumbling(Span::seconds(1)), Count)
        .map(|window| window.value)
        .sink("out", out.clone());
    flow.run(options(&Scratch::new()?))?;
    out.output().assert_values([600, 1]);
    Ok(())
}
