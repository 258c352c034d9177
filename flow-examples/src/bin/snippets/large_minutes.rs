use std::path::PathBuf;

use flow_connector_file::{FileSink, FileSource};
use flow_core::{Fallible, Span, Timestamp};
use flow_operators::{KeyedOperators, Sum, Windows};
use flow_runtime::{OutOfOrder, Pipeline};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Payment { card: String, cents: i64, at: Timestamp }

/// Reports the minutes in which a card has spent too much
#[derive(clap::Args)]
struct Flags {
    /// The payments, as JSON lines
    input: PathBuf,
    /// The most that a card may spend in a minute
    #[arg(long, default_value_t = 50_000)]
    limit: i64,
}

fn pipeline(Flags { input, limit }: Flags) -> Fallible<Pipeline> {
    let flow = Pipeline::new("large-minutes");
    flow.source("payments", FileSource::json::<Payment>(input))
        .event_time(|p| p.at, OutOfOrder::seconds(5))
        .key_by(|p| p.card.clone())
        .window("totals", Windows::tumbling(Span::minutes(1)), Sum::of(|p: &Payment| p.cents))
        .filter_map(move |total| (total.value > limit).then_some((total.key, total.value)))
        .sink("alerts", FileSink::json("alerts"));
    Ok(flow)
}

pub(crate) fn main() -> std::process::ExitCode {
    flow_cli::run_with(pipeline)
}

#[test]
fn only_a_minute_above_the_limit_is_reported() -> Fallible {
    use flow_testkit::{PipelineHarness, TestSink, TestSource};

    let flow = pipeline(Flags { input: "unused".into(), limit: 10 })?;
    let payment = |(second, cents)| Payment { card: "a".into(), cents, at: Timestamp::from_seconds(second) };
    flow.replace_source("payments", TestSource::new([(1, 6), (59, 6), (60, 6)].map(payment)))?;
    let alerts = TestSink::new();
    flow.replace_sink("alerts", alerts.clone())?;
    PipelineHarness::new(1).workers(1..=3).crashes(3).run(flow)?;
    alerts.output().assert_values([("a".to_owned(), 12_i64)]);
    Ok(())
}
