//! The graph, the metrics and the health of a job.

use std::sync::{Arc, Barrier};

use flow_core::{BadRow, BatchingSink, Fallible, Span, Timestamp};
use flow_operators::{Count, KeyedOperators, Windows};
use flow_runtime::{Location, MemoryBudget, Monitor, OutOfOrder, Pipeline};
use flow_testkit::{TestSink, TestSource, assert_mentions, metric, quick_options, wait_until};

use crate::Totals;

fn wait_for(monitor: &Monitor, name: &str, step: &str, holds: impl Fn(f64) -> bool) -> Fallible {
    let label = if step.is_empty() { String::new() } else { format!("step=\"{step}\"") };
    wait_until(name, || Ok(metric(&monitor.metrics(), name, &[&label]).is_some_and(&holds)))
        .map_err(|error| format!("{error} of `{step}` is right in:\n{}", monitor.metrics()).into())
}

#[test]
fn the_graph_has_named_steps_and_no_name_becomes_markup() {
    let flow = Pipeline::new("job");
    let (odd_name, numbers) = ("a \"b\" <i>", |name| flow.source(name, TestSource::new([1_u64])));
    let both = numbers("left").union(&numbers(odd_name).map(|n| n + 1));
    let totals =
        both.try_filter_map("totals", |n, _| Ok(Some(n))).key_by(|n| *n).process("totals", Totals::new);
    totals.sink("totals", TestSink::new());
    totals.side_output::<u64>("odd").sink("odd", TestSink::new());
    let expected = r#"flowchart LR
    step0(["left"])
    step1(["a #34;b#34; #60;i#62;"])
    step2["totals"]
    step3[("totals")]
    step4[("odd")]
    step0 --> step2
    step1 --> step2
    step2 --> step3
    step2 -.->|"odd"| step4
"#;
    assert_eq!(flow.to_mermaid(), expected);
}

#[test]
fn metrics_count_each_steps_rows_once_and_show_its_time_and_state() -> Fallible {
    let (flow, out) = (Pipeline::new("a \"job\"\n"), TestSink::new());
    let times =
        flow.source("times", TestSource::new([1000, 1500, 13, 2500, 7, 9000, 9001, 42_i64]).endless());
    let checked = times.event_time(|&at| Timestamp::from_millis(at), OutOfOrder::NEVER).try_filter_map(
        "counts",
        |at, _| {
            if at == 13 {
                Err(BadRow::new("here", "unlucky", "").into())
            } else {
                Ok(Some(at).filter(|&at| at != 42))
            }
        },
    );
    checked.errors().sink("errors", TestSink::new());
    checked
        .key_by(|at| at % 2)
        .window("counts", Windows::tumbling(Span::seconds(1)), Count)
        .sink("out", out.clone());
    let job = flow.start(quick_options(Location::in_memory()).workers(2))?;
    let monitor = job.monitor();
    for (name, step, expected) in [
        ("flow_rows_in_total", "times", 8.0),
        ("flow_rows_out_total", "times", 8.0),
        ("flow_rows_in_total", "counts", 8.0),
        ("flow_rows_out_total", "counts", 2.0),
        ("flow_rows_in_total", "out", 2.0),
        ("flow_late_rows_total", "counts", 1.0),
        ("flow_bad_rows_total", "counts", 1.0),
        ("flow_watermark_timestamp_seconds", "counts", 9.001),
        ("flow_partition_watermark_timestamp_seconds", "times", 9.001),
        ("flow_state_keys", "counts", 2.0),
        ("flow_pending_commits", "out", 0.0),
        ("flow_workers", "", 2.0),
        ("flow_checkpoint_failures_total", "", 0.0),
    ] {
        wait_for(&monitor, name, step, |value| value == expected)?;
    }
    for name in ["flow_state_size_bytes", "flow_state_cache_bytes", "flow_watermark_lag_seconds"] {
        wait_for(&monitor, name, "counts", |value| value > 0.0)?;
    }
    for name in
        ["flow_checkpoints_total", "flow_checkpoint_size_bytes", "flow_checkpoint_uploaded_bytes_total"]
    {
        wait_for(&monitor, name, "", |value| value > 0.0)?;
    }
    assert_mentions(monitor.metrics(), &[r#"{pipeline="a \"job\"\n"}"#, "# TYPE flow_rows_in_total counter"]);
    monitor.health()?;
    job.stopper().stop();
    job.wait()?;
    assert_mentions(monitor.health().unwrap_err(), &["has ended"]);
    Ok(())
}

#[test]
fn commits_that_fail_are_counted_and_stay_pending() -> Fallible {
    let flow = Pipeline::new("job");
    let numbers = flow.source("in", TestSource::new([1]).endless());
    numbers.sink("out", TestSink::new().failing(1.0, 0));
    numbers.sink("sound", TestSink::new());
    let job = flow.start(quick_options(Location::in_memory()))?;
    wait_for(&job.monitor(), "flow_commit_failures_total", "", |failures| failures > 1.0)?;
    wait_for(&job.monitor(), "flow_pending_commits", "out", |pending| pending == 1.0)?;
    wait_for(&job.monitor(), "flow_pending_commits", "sound", |pending| pending == 0.0)?;
    assert_mentions(job.monitor().status().checkpoints.troubles.concat(), &["cannot commit: step `out`"]);
    wait_until("it is unhealthy", || Ok(job.monitor().health().is_err()))?;
    assert_mentions(job.monitor().readiness().unwrap_err(), &["the commits of sink `out` keep failing"]);
    // A restart is no answer to an outage.
    Ok(job.monitor().liveness()?)
}

#[test]
fn a_stuck_step_shows_as_back_pressure_failed_checkpoints_and_bad_health() -> Fallible {
    let (flow, gate) = (Pipeline::new("job"), Arc::new(Barrier::new(2)));
    let (waiting, first) = (gate.clone(), std::sync::Once::new());
    let stuck = BatchingSink::new(move |_: Vec<u64>| {
        first.call_once(|| _ = waiting.wait());
        Ok(())
    });
    // All rows go to one worker, which gets stuck, and so the other finds its queue full.
    let numbers =
        flow.source("in", TestSource::partitioned([vec![0_u64; 100_000], vec![0; 100_000]]).endless());
    numbers.key_by(|n| *n).process("totals", Totals::new).sink("out", stuck);
    let options = quick_options(Location::in_memory()).workers(2).memory(MemoryBudget::new(1));
    let job = flow.start(options.checkpoint_time_limit(Span::seconds(1)))?;
    let monitor = job.monitor();
    wait_for(&monitor, "flow_back_pressure_seconds_total", "in", |seconds| seconds > 0.5)?;
    wait_for(&monitor, "flow_checkpoint_failures_total", "", |failures| failures > 0.0)?;
    wait_until("it is unhealthy", || {
        Ok(monitor.health().is_err_and(|error| error.to_string().contains("stuck")))
    })?;
    // It waits for its sink, which a restart would not change.
    monitor.liveness()?;
    gate.wait();
    wait_until("it is healthy again", || Ok(monitor.health().is_ok()))
}

#[test]
fn a_worker_that_is_stuck_in_a_step_asks_for_a_restart() -> Fallible {
    let (flow, gate) = (Pipeline::new("job"), Arc::new(Barrier::new(2)));
    let waiting = gate.clone();
    flow.source("in", TestSource::new([1]).endless())
        .map(move |_| waiting.wait().is_leader())
        .sink("out", TestSink::new());
    let job = flow.start(quick_options(Location::in_memory()).checkpoint_time_limit(Span::millis(200)))?;
    wait_until("it is not alive", || Ok(job.monitor().liveness().is_err()))?;
    gate.wait();
    wait_until("it is ready again", || Ok(job.monitor().readiness().is_ok()))
}
