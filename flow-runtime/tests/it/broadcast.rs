//! Broadcast state.

use flow_core::{
    BadRow, BroadcastChange, BroadcastState, Computation, Context, EventQueue, Fallible, Setup, Timer,
    Timestamp,
};
use flow_runtime::{Location, OutOfOrder, Pipeline, Stream};
use flow_testkit::{
    ComputationHarness, OperatorHarness, PipelineHarness, Request, TestSink, TestSource, assert_mentions,
    for_seeds, quick_options, wait_until,
};

/// A time, a key and its value.
type Change = (i64, i64, Option<String>);

/// Gives each time the name that its last digit has then. It refuses the name `bad`.
struct Names {
    names: BroadcastState<i64, String>,
    waiting: EventQueue<i64>,
}

impl Names {
    fn new(setup: &mut Setup<Self>) -> Fallible<Self> {
        Ok(Self { names: setup.broadcast("names")?, waiting: setup.event_queue("waiting")? })
    }
}

impl Computation for Names {
    type Key = i64;
    type Input = i64;
    type Output = (i64, Option<String>);

    fn on_message(&mut self, time: i64, ctx: &mut Context<Self>) -> Fallible {
        Ok(self.waiting.push(ctx, time)?)
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        while let Some(time) = self.waiting.pop(ctx, timer)?.map(|message| message.value) {
            ctx.emit((time, self.names.get(ctx, &(time % 10)).cloned()));
        }
        Ok(())
    }

    fn on_broadcast(&mut self, change: BroadcastChange<'_>, _: &mut Context<Self>) -> Fallible {
        match self.names.entry_in(change) {
            Some((_, Some(name))) if name == "bad" => Err(BadRow::new("here", "a bad name", name).into()),
            _ => Ok(()),
        }
    }
}

fn times(flow: &Pipeline, source: TestSource<i64>) -> Stream<i64> {
    flow.source("times", source).event_time(|time| Timestamp::from_millis(*time), OutOfOrder::NEVER).into()
}

fn changes(flow: &Pipeline, source: TestSource<Change>) -> Stream<(i64, Option<String>)> {
    let changes = flow
        .source("changes", source)
        .event_time(|change| Timestamp::from_millis(change.0), OutOfOrder::NEVER);
    changes.map(|(_, key, name)| (key, name))
}

type Named = (i64, Option<String>);

fn job(events: TestSource<i64>, names: TestSource<Change>) -> (Pipeline, TestSink<Named>, TestSink<BadRow>) {
    let (flow, out, errors) = (Pipeline::new("job"), TestSink::new(), TestSink::new());
    let named = times(&flow, events)
        .key_by(|time| time % 7)
        .with_broadcast("names", &changes(&flow, names))
        .process("named", Names::new);
    named.sink("out", out.clone());
    named.errors().sink("errors", errors.clone());
    (flow, out, errors)
}

fn name(text: &str) -> Option<String> {
    Some(text.to_owned())
}

#[test]
fn timers_see_the_entries_of_their_time_through_crashes_rescaling_and_slots() {
    for_seeds(60, |random| {
        let change = |index: i64| {
            (
                index * 5,
                random.number(0..=9),
                random.pick(&[None, name("a"), name("b"), name("c"), name("bad")]),
            )
        };
        let all: Vec<Change> = (0..30).map(change).collect();
        let (even, odd): (Vec<_>, _) = all.iter().cloned().partition(|change| change.0 % 2 == 0);
        let events = TestSource::partitioned([0, 1].map(|first| (first..160).step_by(2)));
        let (flow, out, errors) = job(events, TestSource::partitioned([even, odd]));
        let harness = PipelineHarness::new(random.seed()).workers(1..=4).crashes(4);
        if random.chance(0.3) { harness.slots(3) } else { harness }.run(flow)?;

        let (bad, good): (Vec<_>, Vec<_>) = all.into_iter().partition(|change| change.2 == name("bad"));
        let at = |time| {
            good.iter()
                .rfind(|change| change.0 <= time && change.1 == time % 10)
                .and_then(|change| change.2.clone())
        };
        out.output().assert_unordered((0..160).map(|time| (time, at(time))));
        assert_eq!(errors.output().messages().len(), bad.len());
        Ok(())
    });
}

#[test]
fn a_quiet_stream_of_changes_holds_nothing_back_moves_nothing_on_and_loses_no_late_change() -> Fallible {
    let (events, names) = (
        TestSource::new([10, 11]).endless(),
        TestSource::new([(5, 0, name("a")), (900, 1, name("x"))]).endless(),
    );
    let (flow, out, _) = job(events.clone(), names.clone());
    let running = flow.start(quick_options(Location::in_memory()).workers(2))?;
    let monitor = running.monitor();
    out.wait_for(1)?;
    names.push(0, (1, 0, name("late")));
    wait_until("the change is read", || {
        Ok(monitor.status().step("changes").is_some_and(|source| source.rows_in == 3))
    })?;
    let durable = monitor.status().checkpoints.durable;
    wait_until("it has arrived", || Ok(monitor.status().checkpoints.durable > durable + 2))?;
    [20, 21].into_iter().for_each(|time| events.push(0, time));
    out.wait_for(3)?;
    out.output().assert_unordered([(10, name("a")), (11, None), (20, name("late"))]);
    Ok(())
}

#[test]
fn a_change_may_be_planned_for_centuries_ahead_and_the_job_still_resumes() -> Fallible {
    let planned = TestSource::new([(0, 0, name("a")), (20_000_000_000_000, 0, None), (5, 1, name("b"))]);
    let (flow, out, errors) = job(TestSource::new([10, 11]), planned);
    PipelineHarness::new(0).restore_after_every_row().run(flow)?;
    out.output().assert_unordered([(10, name("a")), (11, name("b"))]);
    assert_eq!(errors.output().messages().len(), 0);
    Ok(())
}

#[test]
fn a_checkpoint_has_one_copy_and_no_value_that_the_watermark_has_left_behind() -> Fallible {
    let (location, large) = (Location::in_memory(), |letter: &str| name(&letter.repeat(10_000)));
    let (flow, ..) = job(
        TestSource::new(0..200),
        TestSource::new([(0, 0, large("a")), (5, 0, large("b")), (6, 1, large("c")), (7, 1, None)]),
    );
    PipelineHarness::new(0).workers(4..=4).checkpoints(&location).stop_after_rows(190).run(flow)?;
    let newest = futures::executor::block_on(flow_checkpoint::engine::newest(&*location.open()?))?;
    let bytes: usize =
        newest.iter().flat_map(|(_, manifest)| &manifest.pieces).map(|piece| piece.contents.len()).sum();
    assert!((10_000..15_000).contains(&bytes), "{bytes}");
    Ok(())
}

#[test]
fn entries_outlive_the_keyed_state_and_are_never_dropped_unasked() -> Fallible {
    let harness = PipelineHarness::new(0).checkpoints(&Location::in_memory());
    let names = || TestSource::new([(0, 0, name("a"))]);
    harness.clone().stop_after_rows(5).run(job(TestSource::new(0..20), names()).0)?;

    let without = Pipeline::new("job");
    times(&without, TestSource::new(0..20));
    changes(&without, names());
    let refusal =
        harness.clone().options(|options| options.drop_state("named/waiting")).run(without).unwrap_err();
    assert_mentions(refusal, &["`names` is broadcast state", "--drop-state named/names"]);

    let (flow, out) = (Pipeline::new("job"), TestSink::new());
    let by_text = times(&flow, TestSource::new(0..20))
        .key_by(|time| time % 2)
        .with_broadcast("names", &changes(&flow, names()));
    let rekeyed = by_text.process("named", |setup| {
        setup.setting("key", "another");
        Names::new(setup)
    });
    rekeyed.filter(|(time, _)| *time == 10).sink("out", out.clone());
    rekeyed.errors().sink("errors", TestSink::new());
    harness.options(|options| options.drop_state("named").drop_state("out")).run(flow)?;
    out.output().assert_values([(10, name("a"))]);
    Ok(())
}

#[test]
fn a_change_past_the_limit_is_a_bad_row_and_removals_make_room() -> Fallible {
    let (mut harness, large) = (OperatorHarness::new(Names::new)?, || name(&"a".repeat(9 << 20)));
    for (key, value) in [(0, large()), (1, large()), (0, None), (2, large())] {
        harness.broadcast("names", 0, key, value)?;
    }
    (0..3).try_for_each(|time| harness.push(0, time, time))?;
    harness.end_input()?;
    harness.output().map(|(_, name)| name.is_some()).assert_values([false, false, true]);
    assert_mentions(&harness.output().side_output::<BadRow>("errors").values()[0], &["`names`", "16 MiB"]);
    Ok(())
}

#[test]
fn a_request_can_give_entries() -> Fallible {
    let harness = ComputationHarness::builder().function("named", Names::new).build()?;
    let request = Request::new("named")
        .broadcast("names", 3, "c")
        .keyed_message("input", 0, 13, 13_i64)
        .timer("waiting", 0, 14);
    harness.process(request)?.stream("output")?.assert_values([(13_i64, name("c"))]);
    Ok(())
}

#[test]
fn a_stream_that_is_missing_misnamed_or_of_another_type_is_refused() {
    type Keyed = flow_runtime::KeyedStream<i64, i64>;
    let refusal = |feed: &dyn Fn(&Pipeline, Stream<i64>) -> Keyed| {
        let flow = Pipeline::new("job");
        feed(&flow, times(&flow, TestSource::new([]))).process("named", Names::new);
        PipelineHarness::new(0).run(flow).unwrap_err()
    };
    assert_mentions(
        refusal(&|_, times| times.key_by(|time| *time)),
        &["`names` needs one stream", "with_broadcast"],
    );
    let misnamed = refusal(&|flow, times| {
        times.key_by(|time| *time).with_broadcast("nmes", &changes(flow, TestSource::new([])))
    });
    assert_mentions(misnamed, &["no broadcast state `nmes`", "`names`"]);
    let mistyped = refusal(&|_, times| {
        times.key_by(|time| *time).with_broadcast("names", &times.map(|time| (time, Some(time))))
    });
    assert_mentions(mistyped, &["(i64, Option<String>)", "(i64, Option<i64>)"]);
}
