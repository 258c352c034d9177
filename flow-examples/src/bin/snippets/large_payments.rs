use flow_connector_kafka::{Cluster, KafkaSink, KafkaSource};
use flow_runtime::{Location, Pipeline, RunOptions};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Payment { card: String, cents: i64 }

pub(crate) fn main() -> flow_core::Fallible {
    let cluster = Cluster::new(std::env::var("BROKERS")?).property("compression.type", "lz4")?;
    let flow = Pipeline::new("large-payments");
    flow.source("in", KafkaSource::json::<Payment>(cluster.clone(), "payments").group("large-payments"))
        .filter(|payment| payment.cents > 50_000)
        .sink("out", KafkaSink::json(cluster, "large-payments").key(|payment: &Payment| payment.card.clone()));
    flow.run(RunOptions::new(Location::folder("checkpoints")))?;
    Ok(())
}
