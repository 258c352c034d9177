use flow_connector_file::{FileSink, FileSource};
use flow_core::{Result, Span, Timestamp};
use flow_operators::{KeyedOperators, Sum, Windows};
use flow_runtime::{Location, OutOfOrder, Pipeline, RunOptions};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Payment { card: String, cents: i64, at: Timestamp }

pub(crate) fn main() -> Result<()> {
    let flow = Pipeline::new("card-totals");
    flow.source("payments", FileSource::json::<Payment>("cards.jsonl"))
        .event_time(|p| p.at, OutOfOrder::seconds(5))
        .key_by(|p| p.card.clone())
        .window("totals", Windows::tumbling(Span::minutes(1)), Sum::of(|p: &Payment| p.cents))
        .sink("out", FileSink::json("totals"));
    flow.run(RunOptions::new(Location::folder("checkpoints"))).map(drop)
}
