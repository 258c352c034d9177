//! Looking inside a running job.

use flow_core::{BadRow, Computation, Context, Fallible, MapState, Span, Timestamp};
use flow_operators::{Count, KeyedOperators, Windows};
use flow_runtime::{Location, MemoryBudget, OutOfOrder, Pipeline};
use flow_testkit::{TestSink, TestSource, assert_mentions, quick_options, wait_until};
use serde_json::json;

use crate::Totals;

#[test]
fn a_read_finds_each_key_on_its_worker_whether_or_not_it_is_cached() -> Fallible {
    let (flow, out) = (Pipeline::new("job"), TestSink::new());
    let numbers = flow.source("in", TestSource::new((1000..1300).chain(1000..1300)).endless());
    numbers.key_by(|number| *number).process("totals", Totals::new).sink("out", out.clone());
    let job = flow.start(
        quick_options(Location::in_memory()).workers(3).memory(MemoryBudget::new(4096)).stressed(50, true),
    )?;
    let live = job.live();
    out.wait_for(600)?;
    for key in 1000..1300_u64 {
        assert_eq!(
            live.read("totals", &key)?.map(|found| json!(found.state)),
            Some(json!({ "total": 2 * key }))
        );
    }
    assert!(live.read("totals", &7)?.is_none());
    assert_mentions(live.read("total", &7).unwrap_err(), &["no keyed step `total`", "`totals`"]);
    job.stopper().stop();
    job.wait()?;
    assert_mentions(live.read("totals", &1000).unwrap_err(), &["no worker"]);
    Ok(())
}

/// Emits every second number of a key with the one before, and then forgets the key.
struct Pairs(flow_core::ValueState<i64>);

impl Computation for Pairs {
    type Key = i64;
    type Input = i64;
    type Output = (i64, i64);

    fn on_message(&mut self, number: i64, ctx: &mut Context<Self>) -> Fallible {
        match self.0.take(ctx) {
            Some(before) => ctx.emit((before, number)),
            None => self.0.set(ctx, number),
        }
        Ok(())
    }
}

#[test]
fn reads_in_the_middle_of_checkpoints_change_nothing() -> Fallible {
    const KEYS: i64 = 3000;
    for memory in [256 << 10, 64 << 20] {
        let (flow, out) = (Pipeline::new("job"), TestSink::new());
        let numbers = flow.source("in", TestSource::new(0..10 * KEYS));
        let pairs =
            numbers.key_by(|number| number % KEYS).process("pairs", |setup| Ok(Pairs(setup.value("first")?)));
        pairs.sink("out", out.clone());
        let options = quick_options(Location::in_memory()).workers(1).memory(MemoryBudget::new(memory));
        let job = flow.start(options.stressed(1000, true))?;
        let (live, monitor, mut keys) = (job.live(), job.monitor(), (0..).map(|n| n * 7 % KEYS));
        while monitor.status().phase != flow_runtime::Phase::Ended {
            for key in keys.by_ref().take(100) {
                // A read fails before the worker has started, and after it has ended.
                let first =
                    live.read("pairs", &key).ok().flatten().and_then(|found| found.state["first"].as_i64());
                assert!(first.is_none_or(|first| first % (2 * KEYS) == key), "{key} has {first:?}");
            }
        }
        job.wait()?;
        out.output()
            .assert_unordered((0..10 * KEYS).filter(|n| n % (2 * KEYS) < KEYS).map(|n| (n, n + KEYS)));
    }
    Ok(())
}

/// Keeps all numbers under one key, each with a timer.
struct Hoard(MapState<i64, String>, flow_core::ValueState<Vec<i64>>);

impl Computation for Hoard {
    type Key = ();
    type Input = i64;
    type Output = ();

    fn on_message(&mut self, number: i64, ctx: &mut Context<Self>) -> Fallible {
        self.0.insert(ctx, number, "x".repeat(200))?;
        self.1.or_default(ctx).extend([i64::MAX; 10]);
        ctx.set_timer(Timestamp::from_seconds(number + 1));
        ctx.emit(());
        Ok(())
    }
}

#[test]
fn a_read_of_a_large_key_is_cut_short_and_says_so() -> Fallible {
    let (flow, out) = (Pipeline::new("job"), TestSink::new());
    let numbers = flow
        .source("in", TestSource::new(0..4000).endless())
        .event_time(|_| Timestamp::default(), OutOfOrder::NEVER);
    numbers
        .key_by(|_| ())
        .process("hoard", |setup| Ok(Hoard(setup.map("map")?, setup.value("value")?)))
        .sink("out", out.clone());
    let job = flow.start(quick_options(Location::in_memory()))?;
    out.wait_for(4000)?;
    let found = job.live().read("hoard", &())?.ok_or("the key is gone")?;
    assert_eq!(
        (found.cut_short, found.timers.len()),
        (["map", "value", "timers"].map(String::from).to_vec(), 1000)
    );
    assert!((500..1500).contains(&found.state["map"].as_object().map_or(0, |entries| entries.len())));
    Ok(())
}

#[test]
fn a_tap_picks_among_all_rows_keeps_few_and_sees_those_that_are_set_aside() -> Fallible {
    let (flow, source, out) = (Pipeline::new("job"), TestSource::live(1), TestSink::new());
    let times = flow
        .source("times", source.clone())
        .event_time(|time: &i64| Timestamp::from_millis(*time), OutOfOrder::NEVER);
    times.errors().sink("errors", TestSink::<BadRow>::new());
    times.tappable("times").sink("out", out.clone());
    times.key_by(|_| ()).window("counts", Windows::tumbling(Span::millis(10)), Count);
    let job = flow.start(quick_options(Location::in_memory()).workers(2))?;
    let live = job.live();
    let (all, rare, late) =
        (live.tap("times")?, live.tap_where("times", |time: &i64| *time == 900)?, live.tap("counts.late")?);
    (100..1000).chain(0..30).for_each(|time| source.push(0, time));
    source.push_bad_row(0, "it is torn", &"{".repeat(10_000));
    wait_until("all are set aside", || {
        let rows = live.set_aside();
        Ok(rows.len() == 21 && rows.iter().any(|row| row.row == 29))
    })?;

    let values = |sample: flow_runtime::Sample| {
        (Vec::from_iter(sample.records.into_iter().map(|row| row.value)), sample.has_gaps)
    };
    assert_eq!(values(all.take()), ((100..300).map(|time| json!(time)).collect(), true));
    assert_eq!((values(all.take()), values(rare.take())), ((vec![], false), (vec![json!(900)], false)));
    assert_eq!(values(late.take()).0.len(), 30);
    let (bad, late): (Vec<_>, Vec<_>) = live.set_aside().into_iter().partition(|row| row.output == "errors");
    assert_eq!(Vec::from_iter(late.iter().map(|row| row.time.as_millis())), Vec::from_iter(10..30));
    assert!(
        bad[0].step == "times"
            && bad[0].row.to_string().contains("it is torn")
            && bad[0].row.to_string().len() < 5000
    );
    assert_mentions(live.tap_where("times", |_: &String| true).unwrap_err(), &["carries i64"]);
    assert_mentions(live.tap("time").unwrap_err(), &["`times`"]);
    Ok(())
}
