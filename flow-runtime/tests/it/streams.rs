//! The methods of streams, where bad rows go, and a pipeline whose ends are replaced.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flow_checkpoint::Checkpointer;
use flow_core::{BadRow, Computation, Context, ErrorKind, Fallible, Timer, Timestamp};
use flow_runtime::{Location, OutOfOrder, Phase, Pipeline, StepKind, Stream};
use flow_testkit::{PipelineHarness, TestSink, TestSource, assert_mentions, quick_options};

use crate::Totals;

fn bad(number: u64) -> flow_core::BoxError {
    BadRow::new("here", "it is unlucky", number.to_string()).into()
}

#[test]
fn filter_map_inspect_and_a_union_of_three() -> Fallible {
    let (flow, out, seen) = (Pipeline::new("job"), TestSink::new(), Arc::new(AtomicU64::new(0)));
    let [a, b, c] = [("a", 0..4), ("b", 4..8), ("c", 8..12)]
        .map(|(name, numbers)| Stream::from(flow.source(name, TestSource::<u64>::new(numbers))));
    let counter = seen.clone();
    a.union_all([&b, &c])
        .inspect(move |_| _ = counter.fetch_add(1, Relaxed))
        .filter_map(|number| number.is_multiple_of(3).then_some(number / 3))
        .sink("out", out.clone());
    PipelineHarness::new(1).workers(2..=2).run(flow)?;
    out.output().assert_unordered(0..4);
    assert_eq!(seen.load(Relaxed), 12);
    Ok(())
}

#[test]
fn try_map_and_try_key_by_set_bad_rows_aside_through_crashes() -> Fallible {
    let (flow, out, errors) = (Pipeline::new("job"), TestSink::new(), TestSink::new());
    let checked = flow
        .source("in", TestSource::new(1..=5))
        .try_map("check", |n| if n == 2 { Err(bad(n)) } else { Ok(n) });
    let keyed = checked.try_key_by("key", |&n| if n == 4 { Err(bad(n)) } else { Ok(0) });
    checked.errors().union(&keyed.errors()).map(|row| row.raw).sink("errors", errors.clone());
    Stream::from(keyed.process("totals", Totals::new)).sink("out", out.clone());
    PipelineHarness::new(1).crashes(3).run(flow)?;
    out.output().assert_values([1, 4, 9]);
    errors.output().assert_unordered(["2", "4"].map(String::from));
    Ok(())
}

/// Finds 1 unlucky as a message, 2 when it is fed back, and 3 in a timer. It emits the rest.
struct Superstitious;

impl Computation for Superstitious {
    type Key = u64;
    type Input = u64;
    type Output = u64;

    fn on_message(&mut self, number: u64, ctx: &mut Context<Self>) -> Fallible {
        match (number, ctx.runtime().iteration()) {
            (1, _) | (2, 1) => return Err(bad(number)),
            (2, _) => ctx.feed_back(number),
            (3, _) => ctx.set_timer(Timestamp::MAX),
            _ => ctx.emit(number),
        }
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut Context<Self>) -> Fallible {
        Err(bad(ctx.key()?))
    }
}

#[test]
fn a_bad_row_from_a_computation_goes_to_its_errors_or_fails_the_job() -> Fallible {
    let run = |errors: Option<TestSink<BadRow>>| {
        let (flow, out) = (Pipeline::new("job"), TestSink::new());
        let step =
            flow.source("in", TestSource::new(0..5)).key_by(|n| *n).process("step", |_| Ok(Superstitious));
        step.sink("out", out.clone());
        errors.into_iter().for_each(|errors| step.errors().sink("errors", errors));
        PipelineHarness::new(1).run(flow).map(|_| out.output())
    };
    let errors = TestSink::new();
    run(Some(errors.clone()))?.assert_values([0, 4]);
    errors.output().map(|row| row.raw.clone()).assert_values(["1", "2", "3"].map(String::from));
    let error = run(None).err().ok_or("it ran")?;
    assert_eq!(error.kind(), ErrorKind::Input);
    assert_mentions(error, &["`step`", "it is unlucky", "`errors` stream"]);
    Ok(())
}

#[test]
fn a_replaced_source_keeps_its_event_time_and_mistakes_are_named() -> Fallible {
    let (flow, real, stand_in) = (Pipeline::new("job"), TestSink::<i64>::new(), TestSink::<i64>::new());
    flow.source("numbers", TestSource::new([1]).endless())
        .event_time(|&n| Timestamp::from_millis(n), OutOfOrder::NEVER)
        .sink("out", real.clone());
    let refusal = |outcome: flow_core::Result<()>| outcome.err().ok_or("it was taken");
    assert_mentions(
        refusal(flow.replace_source("number", TestSource::new([0_i64])))?,
        &["no source `number`", "`numbers`"],
    );
    assert_mentions(
        refusal(flow.replace_source("numbers", TestSource::new(['a'])))?,
        &["carries i64", "char"],
    );
    assert_mentions(
        refusal(flow.replace_sink("out", TestSink::<char>::new()))?,
        &["sink `out` carries i64", "char"],
    );

    flow.replace_source("numbers", TestSource::new([7_i64, 8]))?;
    flow.replace_sink("out", stand_in.clone())?;
    PipelineHarness::new(1).crashes(1).run(flow)?;
    stand_in.output().assert_timed([(7, 7), (8, 8)]);
    real.output().assert_empty();
    Ok(())
}

#[test]
fn progress_reads_as_values_while_a_live_source_is_fed() -> Fallible {
    let (flow, source, out) = (Pipeline::new("job"), TestSource::live(1), TestSink::new());
    let numbers = flow.source("numbers", source.clone());
    numbers.sink("numbers", out.clone());
    numbers.errors().sink("errors", TestSink::new());
    let job = flow.start(quick_options(Location::in_memory()))?;
    let monitor = job.monitor();
    source.push_bad_row(0, "it is torn", "{");
    source.push(0, 1);
    out.wait_for(1)?;
    let status = monitor.status();
    let step = status.step("numbers").ok_or("no such step")?;
    assert_eq!((step.kind, step.rows_out, step.bad), (StepKind::Source, 1, 1));
    assert!(status.checkpoints.durable > 0);

    source.end();
    job.wait()?;
    assert_eq!(monitor.status().phase, Phase::Ended);
    Ok(())
}

#[test]
fn a_job_and_a_checkpointer_refuse_each_others_checkpoints() -> Fallible {
    let run = |location: &Location| {
        let flow = Pipeline::new("same");
        flow.source("in", TestSource::new([1]));
        flow.run(quick_options(location.clone()))
    };
    let (of_job, of_loop) = (Location::in_memory(), Location::in_memory());
    run(&of_job)?;
    Checkpointer::builder("same").claim(&of_loop)?.close([])?;
    assert_mentions(run(&of_loop).err().ok_or("it ran")?, &["`Checkpointer`"]);
    assert_mentions(
        Checkpointer::builder("same").claim(&of_job).err().ok_or("it was claimed")?,
        &["the pipeline `same`"],
    );
    Ok(())
}

#[test]
fn a_boxed_error_keeps_its_kind_through_a_question_mark() {
    let through = |error: flow_core::BoxError| -> flow_core::Result<()> { Err(error)? };
    let kinds = [flow_core::Error::invalid("wrong").into(), "other".into()]
        .map(|error| through(error).unwrap_err().kind());
    assert_eq!(kinds, [ErrorKind::Invalid, ErrorKind::Failed]);
}
