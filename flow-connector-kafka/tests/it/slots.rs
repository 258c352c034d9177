//! A typed job with slots. The command's tests have the crashes.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, RwLock};

use flow_connector_kafka::{KafkaSink, KafkaSource};
use flow_core::{BatchingSink, Computation, Context, Error, ErrorKind, Fallible, Span, Timestamp};
use flow_operators::{Count, KeyedOperators, Windows};
use flow_runtime::{OutOfOrder, Pipeline, RunningJob};
use flow_testkit::{Scratch, TestSource, Topic, TopicRecord, assert_mentions, wait_until};

use crate::{options, topic};

/// Counts each second's events by key, and then that second's keys.
fn start(name: &str, source: KafkaSource<i64>, output: &Topic, folder: &Scratch) -> Fallible<RunningJob> {
    let (flow, second) = (Pipeline::new(name), || Windows::tumbling(Span::seconds(1)));
    let events = flow.source("in", source).event_time(|&at| Timestamp::from_millis(at), OutOfOrder::NEVER);
    let by_key = events
        .key_by(|at| at % 10)
        .window("events", second(), Count)
        .map(|count| count.window.end().as_millis());
    by_key
        .key_by(|end| *end)
        .window("keys", second(), Count)
        .map(|keys| (keys.key, keys.value))
        .sink("out", KafkaSink::json(output.brokers(), output.name()));
    Ok(flow.start(options(folder).slots(3))?)
}

fn events(times: std::ops::Range<i64>) -> impl Iterator<Item = TopicRecord> {
    times.map(|at| TopicRecord::new((at % 2) as i32, at.to_string()))
}

#[test]
fn a_bounded_job_ends_on_every_process() -> Fallible {
    let (input, output, folder) = (topic(2)?, topic(1)?, Scratch::new()?);
    input.write(events(0..2003))?;
    let process = || {
        start("bounded", KafkaSource::json(input.brokers(), input.name()).stop_at_end(true), &output, &folder)
    };
    let (first, second) = (process()?, process()?);
    assert!(first.wait()?.slots_started() + second.wait()?.slots_started() >= 3);
    output.texts()?.assert_unordered(["[1000,10]", "[2000,10]", "[3000,3]"].map(String::from));
    Ok(())
}

#[test]
fn watermarks_cross_two_shuffles_past_a_slot_with_no_partition_and_survive_a_stop() -> Fallible {
    let (input, output, folder) = (topic(2)?, topic(1)?, Scratch::new()?);
    for (times, closed) in [(0..1005, 1), (1005..2005, 2)] {
        input.write(events(times))?;
        let job = start("endless", KafkaSource::json(input.brokers(), input.name()), &output, &folder)?;
        wait_until("a window has closed", || Ok(output.read()?.len() >= closed))?;
        job.stopper().stop();
        job.wait()?;
    }
    output.texts()?.assert_values(["[1000,10]", "[2000,10]"].map(String::from));
    Ok(())
}

#[test]
fn a_slot_that_keeps_failing_makes_its_process_unhealthy() -> Fallible {
    let (input, folder, down) = (topic(1)?, Scratch::new()?, Arc::new(AtomicBool::new(false)));
    let (flow, is_down) = (Pipeline::new("failing"), down.clone());
    let sink = BatchingSink::new(move |_: Vec<i64>| match is_down.load(SeqCst) {
        true => Err(Error::new(ErrorKind::Unavailable, "the database is down").into()),
        false => Ok(()),
    });
    flow.source("in", KafkaSource::json::<i64>(input.brokers(), input.name())).sink("out", sink);
    let job = flow.start(options(&folder).slots(1).checkpoint_time_limit(Span::seconds(5)))?;
    let monitor = job.monitor();
    wait_until("it has a checkpoint", || Ok(monitor.status().checkpoints.durable > 0))?;
    down.store(true, SeqCst);
    wait_until("it is unhealthy", || {
        input.write([TopicRecord::new(0, "1")])?;
        Ok(monitor.health().is_err())
    })?;
    assert_mentions(monitor.status().checkpoints.troubles.concat(), &["slot 0", "the database is down"]);
    down.store(false, SeqCst);
    wait_until("it is healthy again", || Ok(monitor.health().is_ok()))
}

#[test]
fn sources_wait_for_a_slot_that_is_stuck() -> Fallible {
    const ROWS: u64 = 100_000;
    let (output, folder, gate) = (topic(1)?, Scratch::new()?, Arc::new(RwLock::new(())));
    let (flow, closed, own) = (Pipeline::new("stuck"), gate.write().or(Err("it is poisoned"))?, gate.clone());
    // Only the first slot has a partition, and only the second gets stuck.
    flow.source("in", TestSource::new(0..ROWS))
        .max_rate(10_000.0)
        .key_by(|number| *number)
        .process("pass", move |_| Ok(Gated(own.clone())))
        .sink("out", KafkaSink::json(output.brokers(), output.name()));
    let job = flow.start(options(&folder).slots(2))?;
    let monitor = job.monitor();
    let read = || monitor.status().step("in").map_or(0, |source| source.rows_in);
    wait_until("the source waits", || Ok(monitor.status().slow_slots == [1].into()))?;
    let checkpoints = || monitor.status().checkpoints.durable;
    let pass_checkpoints = || {
        let before = checkpoints();
        wait_until("the first slot has taken more checkpoints", || Ok(checkpoints() > before + 5))
    };
    pass_checkpoints()?;
    let held_at = read();
    pass_checkpoints()?;
    assert!(read() == held_at && held_at < ROWS, "it has read {held_at} rows, and then {}", read());
    drop(closed);
    job.wait()?;
    output.texts()?.assert_unordered((0..ROWS).map(|number| number.to_string()));
    Ok(())
}

struct Gated(Arc<RwLock<()>>);

impl Computation for Gated {
    type Key = u64;
    type Input = u64;
    type Output = u64;

    fn on_message(&mut self, number: u64, ctx: &mut Context<Self>) -> Fallible {
        if ctx.runtime().subtask() % 2 == 1 {
            drop(self.0.read());
        }
        ctx.emit(number);
        Ok(())
    }
}
