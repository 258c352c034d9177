//! No row is late, and no timer is stuck, unless somebody chose that.

use flow_core::{
    Computation, Context, ErrorKind, Fallible, Setup, Span, StateName, TimeDomain, Timer, Timestamp,
};
use flow_operators::{Count, Join, KeyedOperators, Sum, WindowResult, Windows};
use flow_runtime::{OutOfOrder, Pipeline, StepStream};
use flow_testkit::{PipelineHarness, TestSink, TestSource, assert_mentions, for_seeds};

fn counts(flow: &Pipeline, times: Vec<i64>, bound: OutOfOrder) -> StepStream<WindowResult<i64, u64>> {
    flow.source("times", TestSource::new(times))
        .event_time(|time| Timestamp::from_millis(*time), bound)
        .key_by(|time| time % 3)
        .window("counts", Windows::tumbling(Span::seconds(1)), Count)
}

#[test]
fn with_no_stated_bound_a_late_row_fails_the_job_and_names_the_bound_that_keeps_it() -> Fallible {
    let run = |bound| {
        let flow = Pipeline::new("job");
        counts(&flow, vec![3500, 500], bound);
        PipelineHarness::new(0).run(flow)
    };
    let error = run(OutOfOrder::default()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert_mentions(error, &["`counts`", "`out_of_order` of 3s", "`times`"]);
    assert_eq!(run(OutOfOrder::seconds(3))?.summary.late()["counts"], 0);
    let dropped = run(OutOfOrder::NEVER)?.summary;
    assert_eq!((dropped.late()["counts"], dropped.drops_late_rows("counts")), (1, true));
    Ok(())
}

#[test]
fn late_rows_that_something_reads_need_no_bound() -> Fallible {
    let (flow, late) = (Pipeline::new("job"), TestSink::new());
    counts(&flow, vec![3500, 500], OutOfOrder::default())
        .side_output::<i64>("late")
        .sink("late", late.clone());
    assert!(!PipelineHarness::new(0).run(flow)?.summary.drops_late_rows("counts"));
    late.output().assert_values([500]);
    Ok(())
}

#[test]
fn the_count_of_late_rows_is_exact_through_crashes_and_rescaling() {
    for_seeds(20, |random| {
        let flow = Pipeline::new("job");
        counts(&flow, (1..=40).flat_map(|step| [step * 2000, step]).collect(), OutOfOrder::NEVER);
        let runs = PipelineHarness::new(random.seed()).workers(1..=3).crashes(4).run(flow)?;
        // A crash after the last checkpoint leaves a run that has nothing to do, and counts nothing.
        assert_eq!(runs.summary.late().get("counts").unwrap_or(&40), &40);
        Ok(())
    });
}

#[test]
fn a_row_from_the_far_future_is_bad_by_default() {
    let flow = Pipeline::new("job");
    counts(&flow, vec![0, 6_000_000_000_000], OutOfOrder::NEVER);
    assert_mentions(PipelineHarness::new(0).run(flow).unwrap_err(), &["row 2", "`max_ahead`"]);
}

#[test]
fn after_an_idle_spell_no_result_reaches_the_next_window_late() {
    for_seeds(60, |random| {
        let (flow, totals) = (Pipeline::new("job"), TestSink::new());
        let rows = (0..4).flat_map(|second| (0..4).map(move |key| (key, second * 1000)));
        flow.source("rows", TestSource::new(rows).pausing(random.size(1..=4), 30))
            .event_time(|row| Timestamp::from_millis(row.1), OutOfOrder::default())
            .idle_after(Span::millis(5))
            .key_by(|row| row.0)
            .window("counts", Windows::tumbling(Span::seconds(1)), Count)
            .key_by(|_| ())
            .window(
                "totals",
                Windows::tumbling(Span::seconds(1)),
                Sum::of(|count: &WindowResult<i32, u64>| count.value as i64),
            )
            .map(|total| total.value)
            .sink("out", totals.clone());
        PipelineHarness::new(random.seed()).workers(2..=4).run(flow)?;
        totals.output().assert_values([4; 4]);
        Ok(())
    });
}

#[test]
fn an_idle_step_with_an_open_window_holds_back_the_join_that_it_feeds() -> Fallible {
    let (flow, pairs) = (Pipeline::new("job"), TestSink::new());
    let source = |name, times: TestSource<i64>| {
        flow.source(name, times).event_time(|time| Timestamp::from_millis(*time), OutOfOrder::default())
    };
    let quiet = source("quiet", TestSource::new([0, 5000]).pausing(1, 100)).idle_after(Span::millis(5));
    let counts = quiet.key_by(|_| ()).window("counts", Windows::tumbling(Span::seconds(1)), Count);
    let busy = source("busy", TestSource::new([999, 9000]).pausing(1, 60));
    counts
        .key_by(|_| ())
        .join("pairs", &busy.key_by(|_| ()), Join::between(Span::ZERO, Span::ZERO), |_, right| {
            Ok(right.copied())
        })
        .sink("out", pairs.clone());
    PipelineHarness::new(0).run(flow)?;
    pairs.output().assert_values([Some(999)]);
    Ok(())
}

/// Sets a timer for each message, and emits when it fires.
struct Alarm;

impl Computation for Alarm {
    type Key = ();
    type Input = Timestamp;
    type Output = ();

    fn on_message(&mut self, trigger: Timestamp, ctx: &mut Context<Self>) -> Fallible {
        ctx.set_timer(trigger);
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut Context<Self>) -> Fallible {
        ctx.emit(());
        Ok(())
    }
}

type Declare = fn(&mut Setup<Alarm>) -> flow_core::Result<()>;

fn alarms_without_event_time(declare: Declare, trigger: Timestamp) -> flow_core::Result<usize> {
    let (flow, rung) = (Pipeline::new("job"), TestSink::new());
    flow.source("plain", TestSource::new([trigger]))
        .key_by(|_| ())
        .process("alarm", move |setup| Ok(declare(setup).map(|()| Alarm)?))
        .sink("out", rung.clone());
    PipelineHarness::new(0).run(flow).map(|_| rung.output().messages().len())
}

#[test]
fn what_waits_for_a_watermark_is_refused_on_a_source_without_event_time() -> Fallible {
    let soon = Timestamp::from_millis(5);
    let waits: [(Declare, Timestamp, &str); 4] = [
        (|_| Ok(()), soon, "its timer"),
        (|setup| setup.timers("mine", TimeDomain::EventTime).map(drop), Timestamp::MAX, "`mine`"),
        (|setup| setup.event_queue::<u8>("queue").map(drop), Timestamp::MAX, "`queue`"),
        (
            |setup| {
                setup.value::<u8>(StateName::new("seen").ttl(Span::hours(1), TimeDomain::EventTime)).map(drop)
            },
            Timestamp::MAX,
            "time to live of `seen`",
        ),
    ];
    for (declare, trigger, what) in waits {
        let error = alarms_without_event_time(declare, trigger).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert_mentions(error, &["`alarm`", what, "source `plain` has none"]);
    }
    assert_eq!(alarms_without_event_time(|_| Ok(()), Timestamp::MAX)?, 1);
    let allow: Declare = |setup| {
        setup.allow_no_event_time();
        Ok(())
    };
    assert_eq!(alarms_without_event_time(allow, soon)?, 1);
    Ok(())
}
