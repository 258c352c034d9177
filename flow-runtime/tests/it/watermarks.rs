//! Lateness, idleness and partitions that run ahead.

use flow_core::{Computation, Context, Fallible, Span, Timestamp};
use flow_operators::{Count, KeyedOperators, Windows};
use flow_runtime::{Location, OutOfOrder, Pipeline, SourceStream};
use flow_testkit::{PipelineHarness, TestSink, TestSource, for_seeds, quick_options};

fn timed(flow: &Pipeline, source: TestSource<i64>, out_of_order: i64) -> SourceStream<i64> {
    flow.source("times", source)
        .event_time(|time| Timestamp::from_millis(*time), OutOfOrder::by(Span::millis(out_of_order)))
}

/// Emits each time with how far it is ahead of the watermark.
struct Lead;

impl Computation for Lead {
    type Key = i64;
    type Input = i64;
    type Output = (i64, Span);

    fn on_message(&mut self, time: i64, ctx: &mut Context<Self>) -> Fallible {
        ctx.emit((time, ctx.time() - ctx.watermark()));
        Ok(())
    }
}

#[test]
fn with_one_partition_lateness_is_that_of_a_watermark_after_every_row() {
    for_seeds(60, |random| {
        let times: Vec<i64> = (0..150).map(|index| index * 3 + random.number(0..=25)).collect();
        let (flow, late) = (Pipeline::new("job"), TestSink::new());
        let leads = timed(&flow, TestSource::new(times.clone()), 5)
            .key_by(|time| time % 5)
            .process("lead", |_| Ok(Lead));
        leads.filter(|(_, lead)| *lead < Span::ZERO).sink("late", late.clone());
        PipelineHarness::new(random.seed()).workers(1..=4).crashes(3).run(flow)?;

        let lead = |index: usize| {
            Some((times[index], Span::millis(times[index] - (times[..index].iter().max()? - 5))))
        };
        late.output()
            .assert_unordered((0..times.len()).filter_map(lead).filter(|(_, lead)| *lead < Span::ZERO));
        Ok(())
    });
}

#[test]
fn an_idle_partition_stops_holding_the_watermark_back() -> Fallible {
    let (flow, counts) = (Pipeline::new("job"), TestSink::new());
    let times = timed(&flow, TestSource::partitioned([vec![1, 2, 150], vec![]]).endless(), 0)
        .idle_after(Span::millis(50));
    times
        .key_by(|_| ())
        .window("counts", Windows::tumbling(Span::millis(100)), Count)
        .map(|count| count.value)
        .sink("out", counts.clone());
    let job = flow.start(quick_options(Location::in_memory()).workers(2))?;
    counts.wait_for(1)?;
    job.stopper().stop();
    job.wait()?;
    counts.output().assert_values([2]);
    Ok(())
}

#[test]
fn a_partition_that_is_slow_to_be_read_is_not_idle() {
    for_seeds(10, |random| {
        let flow = Pipeline::new("job");
        let times = timed(&flow, TestSource::partitioned([0..100, 1000..1100]), 0)
            .idle_after(Span::TICK)
            .max_rate(20.0);
        times.key_by(|_| ()).window("counts", Windows::tumbling(Span::millis(10)), Count);
        assert_eq!(PipelineHarness::new(random.seed()).workers(2..=2).run(flow)?.summary.late()["counts"], 0);
        Ok(())
    });
}

#[test]
fn a_partition_that_runs_ahead_is_held_back() -> Fallible {
    let (flow, leads) = (Pipeline::new("job"), TestSink::new());
    let (dense, sparse) = ((0..20_000).collect::<Vec<_>>(), (0..2000).map(|index| index * 10).collect());
    timed(&flow, TestSource::partitioned([dense, sparse]), 0)
        .key_by(|_| 0)
        .process("lead", |_| Ok(Lead))
        .sink("out", leads.clone());
    PipelineHarness::new(3).workers(2..=2).options(|options| options.stressed(5, false)).run(flow)?;
    let furthest =
        leads.output().values().into_iter().filter(|(time, _)| *time > 5000).map(|(_, lead)| lead).max();
    assert!(furthest < Some(Span::millis(4000)), "a row was {furthest:?} ahead");
    Ok(())
}

fn counting(source: TestSource<i64>) -> Pipeline {
    let flow = Pipeline::new("job");
    timed(&flow, source, 0).idle_after(Span::millis(20)).key_by(|_| ()).window(
        "counts",
        Windows::tumbling(Span::millis(10)),
        Count,
    );
    flow
}

#[test]
fn rows_that_came_to_idle_partitions_while_the_job_was_down_are_not_late() -> Fallible {
    let harness = PipelineHarness::new(0).checkpoints(&Location::in_memory());
    // The paced partition keeps the job running until the others are idle.
    let before = Pipeline::new("job");
    let quiet = TestSource::partitioned([vec![0; 3], vec![], vec![], vec![]]).endless();
    timed(&before, quiet, 0).idle_after(Span::millis(20)).max_rate(0.1).key_by(|_| ()).window(
        "counts",
        Windows::tumbling(Span::millis(10)),
        Count,
    );
    harness.clone().stop_after_rows(3).run(before)?;
    let grown =
        TestSource::partitioned([0; 4].map(|_| [0, 0, 0].into_iter().chain((1..50).map(|step| step * 100))));
    assert_eq!(
        harness.options(|options| options.stressed(20, false)).run(counting(grown))?.summary.late()["counts"],
        0
    );
    Ok(())
}

#[test]
fn more_input_for_a_step_whose_time_has_ended_is_refused() -> Fallible {
    let (checkpoints, saved) = (Location::in_memory(), Location::in_memory());
    PipelineHarness::new(0).checkpoints(&checkpoints).run(counting(TestSource::new([1])))?;
    futures::executor::block_on(flow_runtime::savepoint(&checkpoints, &saved))?;
    let run = |may_drop: &'static str| {
        let saved = saved.clone();
        PipelineHarness::new(0)
            .options(move |options| options.start_from_savepoint(saved.clone()).drop_state(may_drop))
            .run(counting(TestSource::partitioned([[1], [500]])))
    };
    flow_testkit::assert_mentions(run("").unwrap_err(), &["`times`", "would be late", "--drop-state counts"]);
    assert_eq!(run("counts")?.summary.late()["counts"], 0);
    Ok(())
}
