//! Checkpoints keep coming behind slow steps and slow stores, and cost an idle job next to nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use flow_core::{Computation, Context, Fallible, Span, TimeDomain, Timer, TimerStream, Timestamp};
use flow_operators::{Count, KeyedOperators, Windows};
use flow_runtime::{Location, OutOfOrder, Pipeline, RunOptions, RunningJob, savepoint};
use flow_testkit::{
    DistantStore, PipelineHarness, TestSink, TestSource, assert_mentions, metric, quick_options, wait_until,
};

use crate::Totals;

fn two_stateful_steps(rows: u64, rate: f64, out: &TestSink<u64>) -> Pipeline {
    let flow = Pipeline::new("job");
    let numbers = flow.source("in", TestSource::new(1000..1000 + rows).endless()).max_rate(rate);
    numbers
        .key_by(|n| *n)
        .process("first", Totals::new)
        .key_by(|n| n + 1)
        .process("second", Totals::new)
        .sink("out", out.clone());
    flow
}

fn checkpoints(job: &RunningJob) -> usize {
    metric(&job.monitor().metrics(), "flow_checkpoints_total", &[]).unwrap_or(0.0) as usize
}

fn wait_for_checkpoints(job: &RunningJob, more: usize) -> Fallible {
    let wanted = checkpoints(job) + more;
    wait_until("more checkpoints have come", || Ok(checkpoints(job) >= wanted))
}

/// Takes a millisecond for each row, and counts them.
fn slowly<T>(handled: &Arc<AtomicUsize>) -> impl Fn(T) -> T + use<T> {
    let handled = handled.clone();
    move |row| {
        std::thread::sleep(Duration::from_millis(1));
        handled.fetch_add(1, Relaxed);
        row
    }
}

/// Output is committed at checkpoints alone, so this is the most that went through between two of them.
fn most_uncommitted<T: flow_core::Record>(
    handled: &AtomicUsize,
    out: &TestSink<T>,
    total: usize,
) -> Fallible<usize> {
    let mut most = 0;
    wait_until("all is committed", || {
        let (handled, committed) = (handled.load(Relaxed), out.output().messages().len());
        most = most.max(handled.saturating_sub(committed));
        Ok(committed == total)
    })?;
    Ok(most)
}

#[test]
fn a_barrier_does_not_wait_behind_all_that_a_slow_step_has_queued() -> Fallible {
    let (flow, out, handled) = (Pipeline::new("job"), TestSink::new(), Arc::default());
    let numbers = flow.source("in", TestSource::new(1000..7000_u64).endless());
    // With this key, the rows go to the worker that does not read them.
    numbers.key_by(|_| 1).process("totals", Totals::new).map(slowly(&handled)).sink("out", out.clone());
    let _job = flow.start(quick_options(Location::in_memory()).workers(2))?;
    let most = most_uncommitted(&handled, &out, 6000)?;
    assert!(most < 2000, "{most}");
    Ok(())
}

#[test]
fn a_barrier_does_not_wait_for_a_long_burst_of_timers() -> Fallible {
    let (flow, out, handled) = (Pipeline::new("job"), TestSink::new(), Arc::default());
    flow.source("in", TestSource::new(0..6000_u64))
        .event_time(|_| Timestamp::from_millis(0), OutOfOrder::NEVER)
        .key_by(|n| *n)
        .window("counts", Windows::tumbling(Span::seconds(1)), Count)
        .map(slowly(&handled))
        .sink("out", out.clone());
    let job = flow.start(quick_options(Location::in_memory()).workers(1))?;
    let most = most_uncommitted(&handled, &out, 6000)?;
    assert!(most < 2000, "{most}");
    Ok(job.wait().map(drop)?)
}

#[test]
fn checkpoints_go_on_after_the_wall_clock_has_stepped_back() -> Fallible {
    let (flow, out, most) = (Pipeline::new("job"), TestSink::new(), Arc::new(AtomicUsize::new(0)));
    let (committed, noted) = (out.clone(), most.clone());
    let note = move |n: usize| noted.fetch_max(n - committed.output().messages().len(), Relaxed);
    flow.source("in", TestSource::new(0..600).pausing(1, 10)).map(note).sink("out", out);
    let harness = PipelineHarness::new(1).wall_clock_step(Span::hours(-1));
    harness.options(|options| options.checkpoint_every(Span::millis(200))).run(flow)?;
    assert!(most.load(Relaxed) < 100, "{most:?} rows waited for one checkpoint");
    Ok(())
}

#[test]
fn a_checkpoint_of_many_workers_takes_few_round_trips() -> Fallible {
    let store = DistantStore::default().at(Duration::from_millis(100));
    let job = two_stateful_steps(100_000, 2000.0, &TestSink::new())
        .start(quick_options(store.location()).workers(16))?;
    wait_for_checkpoints(&job, 8)?;
    let manifests = store.traffic().manifests;
    assert!(manifests.windows(2).all(|pair| pair[1] - pair[0] < 20), "{manifests:?}");
    Ok(())
}

#[test]
fn an_idle_job_asks_little_of_the_store_stays_healthy_and_notices_its_successor() -> Fallible {
    let (store, out) = (DistantStore::default(), TestSink::new());
    let job = two_stateful_steps(500, 1e9, &out).start(quick_options(store.location()).workers(16))?;
    out.wait_for(500)?;
    wait_for_checkpoints(&job, 20)?;
    let before = (checkpoints(&job), store.traffic().requests);
    wait_for_checkpoints(&job, 100)?;
    let (requests, intervals) = (store.traffic().requests - before.1, checkpoints(&job) - before.0);
    assert!(requests <= 2 * intervals, "{requests} requests in {intervals} intervals");
    job.monitor().readiness()?;

    let _successor = two_stateful_steps(500, 1e9, &out).start(quick_options(store.location()))?;
    assert_mentions(job.wait().unwrap_err(), &["taken"]);
    Ok(())
}

#[test]
fn a_slow_savepoint_beside_a_busy_job_is_copied_once() -> Fallible {
    let (store, saved) = (DistantStore::default(), Location::in_memory());
    let options = quick_options(store.location()).workers(4).keep_checkpoints(1);
    let job = two_stateful_steps(1_000_000, 2000.0, &TestSink::new()).start(options)?;
    wait_for_checkpoints(&job, 5)?;
    // Clean-up runs once a second, and the copy takes several.
    let (client, target) =
        (store.at(Duration::from_millis(5)), DistantStore::default().at(Duration::from_millis(1500)));
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    runtime.block_on(savepoint(&client.location(), &target.location()))?;
    assert!(target.traffic().round_trips < 20, "{:?}", target.traffic());
    let from = target.at(Duration::ZERO).location();
    let resumed = two_stateful_steps(1_000_000, 2000.0, &TestSink::new())
        .start(quick_options(saved).start_from_savepoint(from))?;
    wait_for_checkpoints(&resumed, 1)
}

/// Sets a hundred timers for each key, half an hour ahead by the wall clock.
struct Alarms(TimerStream);

impl Computation for Alarms {
    type Key = u64;
    type Input = u64;
    type Output = u64;

    fn on_message(&mut self, key: u64, ctx: &mut Context<Self>) -> Fallible {
        let first = ctx.now() + Span::minutes(30);
        for later in (0..100).filter(|_| key > 0) {
            self.0.set(ctx, first + Span::millis(later));
        }
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut Context<Self>) -> Fallible {
        ctx.emit(ctx.key()?);
        Ok(())
    }
}

#[test]
fn timers_that_are_due_at_a_restart_do_not_make_workers_wait_for_each_other() -> Fallible {
    let (checkpoints, out) = (Location::in_memory(), TestSink::new());
    let job = |keys: TestSource<u64>| {
        let flow = Pipeline::new("job");
        // The key stays the same, so each worker's results all go to that worker.
        flow.source("in", keys)
            .key_by(|key| *key)
            .process("alarms", |setup| Ok(Alarms(setup.timers("alarm", TimeDomain::WallClock)?)))
            .key_by(|key| *key)
            .process("totals", Totals::new)
            .sink("out", out.clone());
        flow
    };
    let harness = PipelineHarness::new(0).workers(2..=2).checkpoints(&checkpoints);
    // The timers are set while the clock is an hour behind, so the second run finds them all due.
    let slow_keys = TestSource::new(0..=16).pausing(1, 200);
    harness.clone().wall_clock_step(Span::hours(-1)).stop_after_rows(17).run(job(slow_keys))?;
    out.output().assert_empty();
    harness.options(RunOptions::impatient).run(job(TestSource::new(0..=16)))?;
    assert_eq!(out.output().messages().len(), 1600);
    Ok(())
}
