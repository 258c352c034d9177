//! The connector on a real broker. Output is always read back as a reader of committed records sees it.

mod crash_points;
mod limits;
mod markers;
mod mishaps;
mod plain;
mod rights;
mod security;
mod sink;
mod slots;
mod source;

use flow_connector_kafka::{KafkaSink, KafkaSource};
use flow_core::{Fallible, Record, Result, Span};
use flow_runtime::{Location, Pipeline, RunOptions, RunningJob, StateBackend};
use flow_testkit::{KafkaBroker, Scratch, TestSink, TestSource, Topic};

const NUMBERS: u64 = 300;

fn topic(partitions: i32) -> Fallible<Topic> {
    KafkaBroker::shared()?.topic(partitions, &[])
}

fn options(folder: &Scratch) -> RunOptions {
    let options = RunOptions::new(Location::folder(folder.path("checkpoints")));
    options.state(StateBackend::Memory).workers(2).checkpoint_every(Span::millis(50))
}

fn start_reading<T: Record>(
    source: KafkaSource<T>,
    folder: &Scratch,
    out: &TestSink<T>,
) -> Result<RunningJob> {
    let flow = Pipeline::new("read");
    flow.source("in", source).sink("out", out.clone());
    flow.start(options(folder))
}

fn read_all<T: Record>(source: KafkaSource<T>) -> Fallible<flow_testkit::TestOutput<T>> {
    let (folder, out) = (Scratch::new()?, TestSink::new());
    start_reading(source.stop_at_end(true), &folder, &out)?.wait()?;
    Ok(out.output())
}

fn write_all<T: Record + Sync>(
    records: impl IntoIterator<Item = T>,
    sink: KafkaSink<T>,
    folder: &Scratch,
) -> Result<()> {
    let flow = Pipeline::new("write");
    flow.source("in", TestSource::new(records)).sink("out", sink);
    flow.run(options(folder)).map(drop)
}

fn number_sink(topic: &Topic) -> KafkaSink<u64> {
    KafkaSink::json(topic.brokers(), topic.name()).key(|number: &u64| (number % 6).to_string())
}

/// Writes the numbers below `NUMBERS` to each sink, over several checkpoints.
fn start_numbers(sinks: impl IntoIterator<Item = KafkaSink<u64>>, folder: &Scratch) -> Result<RunningJob> {
    let flow = Pipeline::new("numbers");
    let numbers = flow
        .source("in", TestSource::partitioned((0..3).map(|first| (first..NUMBERS).step_by(3))))
        .max_rate(600.0);
    sinks.into_iter().enumerate().for_each(|(index, sink)| numbers.sink(&format!("out{index}"), sink));
    flow.start(options(folder))
}
