//! Memory, open files and reads stay within their bounds, whatever the input. `cargo xtask measure strain` has larger sizes.

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, Process, Scratch, TopicRecord, Usage, wait_until};

use crate::job::flow;

const SMALL: &str = "--memory 32MiB --workers 2";

/// A job that gives the rows of `in` to one computation. `source` goes among the source's keys.
fn job(source: &str, computation: &str, rows: u64, row: impl Fn(u64) -> String) -> Fallible<Scratch> {
    let folder = Scratch::new()?;
    folder.write("in/rows.jsonl", (0..rows).map(|n| row(n) + "\n").collect::<String>())?;
    let source = format!("file: {{ path: in }}, schema: {{ k: int64, v: string, at: timestamp }}, {source}");
    let sinks = "sinks: { out: { from: c, file: { path: out } } }";
    folder.write(
        "job.yaml",
        format!("sources: {{ in: {{ {source} }} }}\ncomputations: {{ c: {{ {computation} }} }}\n{sinks}"),
    )?;
    Ok(folder)
}

fn run(folder: &Scratch, options: &str) -> Fallible<Usage> {
    Ok(Process::run(&mut flow(folder, &format!("run job.yaml {options}")))?.assert(0, &[]).usage)
}

fn run_for_checkpoints(folder: &Scratch, options: &str, checkpoints: u64) -> Fallible<Usage> {
    let mut running = Process::start(&mut flow(folder, &format!("run job.yaml {options}")))?;
    let last = std::path::PathBuf::from(format!(".flow/job/manifests/{checkpoints:020}"));
    wait_until("it has taken so many checkpoints", || {
        Ok(!running.is_running()? || folder.files(".flow/job/manifests")?.last() >= Some(&last))
    })?;
    Ok(running.terminate()?.assert(0, &["has stopped"]).usage)
}

#[test]
fn heavy_rows_that_wait_for_the_watermark_are_weighed() -> Fallible {
    for computation in [
        "from: in, key: k, dedupe: { within: 1h }, select: [k]",
        "from: in, key: k, pattern: { within: 1s, steps: [{ name: a, where: v <> '' }] }, select: [k]",
    ] {
        let row = |n| format!(r#"{{"k":{n},"v":"{n:020000}","at":{n}}}"#);
        let folder = job("time: { column: at, out_of_order: 1m }", computation, 5000, row)?;
        run(&folder, SMALL)?.assert_within_budget(32.0);
        assert_eq!(folder.committed("out")?.messages().len(), 5000);
    }
    Ok(())
}

#[test]
fn keys_with_many_partial_matches_are_weighed() -> Fallible {
    let steps = "[{ name: a }, { name: b, where: k < 0 }]";
    let computation =
        format!("from: in, key: k, pattern: {{ within: 1d, steps: {steps} }}, select: [k, a.v]");
    let row = |n| format!(r#"{{"k":{},"v":"{n:02000}","at":{n}}}"#, n / 20 % 400);
    let usage = run(&job("time: { column: at }", &computation, 40_000, row)?, SMALL)?;
    usage.assert_within_budget(32.0);
    Ok(())
}

#[test]
fn a_backlog_on_many_partitions_is_fetched_a_few_at_a_time() -> Fallible {
    let (topic, folder) = (KafkaBroker::shared()?.topic(60, &[])?, Scratch::new()?);
    topic.write((0..30_000).map(|n| TopicRecord::new(n % 60, format!("{n:06000}"))))?;
    let kafka = format!("brokers: '{}', topic: {}, stop: end, format: bytes", topic.brokers(), topic.name());
    folder.write(
        "job.yaml",
        format!("sources: {{ in: {{ kafka: {{ {kafka} }}, schema: {{ v: bytes }}, max_rate: 6000 }} }}"),
    )?;
    let finished = Process::run(&mut flow(&folder, &format!("run job.yaml {SMALL}")))?;
    let usage = finished.assert(0, &["read 30000 rows"]).usage;
    usage.assert_within_budget(32.0);
    Ok(())
}

#[test]
fn a_window_that_gains_keys_shares_one_allowance_of_open_files() -> Fallible {
    let computation = "from: in, key: k, window: { tumbling: 1d }, select: [k, count(*) AS n]";
    let folder = job("time: { column: at }, max_rate: 2000", computation, 500_000, |n| {
        format!(r#"{{"k":{n},"at":{n}}}"#)
    })?;
    let usage = run_for_checkpoints(&folder, "--workers 8 --checkpoint-every 20ms", 90)?;
    assert!(usage.descriptors < 450, "{usage:?}");
    Ok(())
}

#[test]
fn frequent_checkpoints_do_not_add_threads_and_their_memory() -> Fallible {
    let computation = "from: in, key: k, window: { session: 10s }, select: [k, count(*) AS n]";
    let row = |n| format!(r#"{{"k":{},"at":{n}}}"#, n % 300);
    let folder = job("time: { column: at }, max_rate: 1000", computation, 200_000, row)?;
    let usage = run_for_checkpoints(&folder, &format!("{SMALL} --checkpoint-every 1ms"), 400)?;
    assert!(usage.threads < 24, "{usage:?}");
    usage.assert_within_budget(32.0);
    Ok(())
}

#[test]
fn a_large_aggregate_is_not_read_back_for_every_few_rows() -> Fallible {
    const ROWS: u64 = 60_000;
    let value = |n| format!("\"{:030}\"", n % (ROWS / 3 * 2));
    let list = format!("[{}]", (0..ROWS).map(value).collect::<Vec<_>>().join(","));
    for (aggregate, expected) in [("count(DISTINCT v)", (ROWS / 3 * 2).to_string()), ("list(v)", list)] {
        let computation = format!("from: in, window: {{ tumbling: 1d }}, select: [{aggregate} AS n]");
        let folder =
            job("time: { column: at }", &computation, ROWS, |n| format!(r#"{{"v":{},"at":{n}}}"#, value(n)))?;
        let usage = run(&folder, "--memory 2MiB --workers 1")?;
        assert!(usage.bytes_read < 30 * 50 * ROWS, "{aggregate}: {usage:?}");
        folder.committed("out")?.assert_values([format!(r#"{{"n":{expected}}}"#)]);
    }
    Ok(())
}

#[test]
fn files_that_are_closed_for_want_of_room_still_go_idle() -> Fallible {
    let folder = job(
        "time: { column: at, idle_after: 300ms }",
        "from: in, window: { tumbling: 1s }, select: [count(*) AS n]",
        0,
        |_| String::new(),
    )?;
    folder.write(
        "job.yaml",
        std::fs::read_to_string(folder.path("job.yaml"))?.replace("path: in", "path: in, follow: true"),
    )?;
    (0..200).try_for_each(|n| folder.write(format!("in/{n}.jsonl"), "{\"at\":0}\n"))?;
    folder.append("in/0.jsonl", "{\"at\":5000}\n")?;
    let running = Process::start(&mut flow(&folder, "run job.yaml --workers 1 --checkpoint-every 50ms"))?;
    wait_until("all others are idle", || Ok(!folder.committed("out")?.messages().is_empty()))?;
    running.terminate()?.assert(0, &[]);
    folder.committed("out")?.assert_values([r#"{"n":200}"#.to_owned()]);
    Ok(())
}

#[test]
fn following_many_quiet_files_does_not_read_them_again_and_forgets_those_that_go() -> Fallible {
    const FILES: u64 = 2000;
    let folder = job("time: { column: at }", "from: in", 0, |_| String::new())?;
    folder.write(
        "job.yaml",
        std::fs::read_to_string(folder.path("job.yaml"))?.replace("path: in", "path: in, follow: true"),
    )?;
    (0..FILES)
        .try_for_each(|n| folder.write(format!("in/{n}.jsonl"), format!("{{\"k\":{n},\"at\":0}}\n")))?;
    let running = Process::start(&mut flow(&folder, "run job.yaml --workers 2 --checkpoint-every 200ms"))?;
    let wait_for_rows = |rows| {
        wait_until("the rows are committed", || Ok(folder.committed("out")?.messages().len() as u64 == rows))
    };
    wait_for_rows(FILES)?;
    for n in 1..=3 {
        folder.append(format!("in/{}.jsonl", 500 * n), "{\"at\":1}\n")?;
        wait_for_rows(FILES + n)?;
    }
    let usage = Usage::of(running.id()).ok_or("it has ended")?;
    assert!(usage.reads < 30 * FILES, "{usage:?}");

    (0..FILES).try_for_each(|n| std::fs::remove_file(folder.path(format!("in/{n}.jsonl"))))?;
    wait_until("the manifest has shrunk", || {
        let newest = folder.files(".flow/job/manifests")?.pop().unwrap_or_default();
        Ok(folder.path(newest).metadata().is_ok_and(|manifest| (100..5000).contains(&manifest.len())))
    })?;
    running.terminate()?.assert(0, &[]);
    Ok(())
}
