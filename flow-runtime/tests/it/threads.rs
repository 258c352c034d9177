//! Jobs on threads of their own.

use flow_core::{ErrorKind, Fallible};
use flow_runtime::{Ending, Location, MemoryBudget, Pipeline, RunOptions};
use flow_testkit::{TestSink, TestSource, assert_mentions, quick_options};

use crate::Totals;

fn options(checkpoints: &Location) -> RunOptions {
    quick_options(checkpoints.clone()).workers(3)
}

#[test]
fn a_panic_fails_the_job_with_the_name_of_its_step() {
    let flow = Pipeline::new("job");
    flow.source("numbers", TestSource::new(0..100_000_u64).endless())
        .key_by(|n| n % 7)
        .process("totals", Totals::new);
    let error = flow.run(options(&Location::in_memory())).unwrap_err();
    assert_eq!((error.kind(), error.step()), (ErrorKind::Failed, Some("totals")));
    assert_mentions(error, &["a cursed number"]);
}

#[test]
fn workers_that_send_to_each_other_through_full_queues_do_not_deadlock() -> Fallible {
    let (flow, out) = (Pipeline::new("job"), TestSink::new());
    let many = flow
        .source("numbers", TestSource::partitioned([0..20_u64, 20..40, 40..60]))
        .flat_map(|n| (0..2000).map(move |copy| 1000 + n * 2000 + copy));
    many.key_by(|n| *n)
        .process("first", Totals::new)
        .key_by(|n| n + 1)
        .process("second", Totals::new)
        .sink("out", out.clone());
    flow.run(options(&Location::in_memory()).memory(MemoryBudget::new(1)))?;
    out.output().assert_unordered(1000..121_000);
    Ok(())
}

#[test]
fn a_job_is_stopped_awaited_resumed_and_then_stays_finished() -> Fallible {
    let (checkpoints, out) = (Location::in_memory(), TestSink::new());
    let start = |source: TestSource<u64>| {
        let flow = Pipeline::new("job");
        flow.source("numbers", source).key_by(|_| 0).process("totals", Totals::new).sink("out", out.clone());
        flow.start(options(&checkpoints))
    };
    let job = start(TestSource::new([1, 2]).endless())?;
    out.wait_for(2)?;
    job.stopper().stop();
    assert_eq!(
        tokio::runtime::Builder::new_current_thread().build()?.block_on(job)?.ending(),
        Ending::Stopped
    );
    assert_eq!(start(TestSource::new([1, 2, 3]))?.wait()?.read()["numbers"], 1);
    assert_eq!(start(TestSource::new([1, 2, 3, 4]))?.wait()?.ending(), Ending::AlreadyFinished);
    out.output().assert_values([1, 3, 6]);
    Ok(())
}
