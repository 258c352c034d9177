//! The typed builder.

use flow_core::{BadRow, Computation, Context, Fallible, Span};
use flow_operators::{Count, KeyedOperators, Windows};
use flow_runtime::Pipeline;
use flow_testkit::{PipelineHarness, TestSink, TestSource, assert_mentions, for_seeds};

use crate::Totals;

#[test]
fn every_kind_of_step_is_exactly_once_through_crashes_and_rescales() {
    for_seeds(30, |random| {
        let (flow, [totals, odd], bad) =
            (Pipeline::new("job"), [(); 2].map(|()| TestSink::new()), TestSink::new());
        let small = flow.source("small", TestSource::partitioned([0..20_u64, 20..40])).filter(|n| *n >= 10);
        let large = flow.source("large", TestSource::new(0..5_u64)).flat_map(|n| [100 + n, 200 + n]);
        let checked = small.union(&large).try_filter_map("check", |n, _| {
            if n == 13 { Err(BadRow::new("here", "unlucky", "13").into()) } else { Ok(Some(n)) }
        });
        checked.errors().map(|bad| bad.raw).sink("bad", bad.clone());
        let step = checked.key_by(|n| *n).process("totals", Totals::new);
        step.sink("totals", totals.clone());
        step.side_output::<u64>("odd").sink("odd", odd.clone());
        PipelineHarness::new(random.seed()).workers(1..=4).crashes(4).run(flow)?;

        let expected = (10..40).chain(100..105).chain(200..205).filter(|n| *n != 13);
        totals.output().assert_unordered(expected.clone());
        odd.output().assert_unordered(expected.filter(|n| n % 2 == 1));
        bad.output().assert_values(["13".to_owned()]);
        Ok(())
    });
}

#[test]
fn mistakes_in_building_name_the_step() {
    let refusal = |build: fn(&flow_runtime::KeyedStream<u64, u64>)| {
        let flow = Pipeline::new("job");
        build(&flow.source("numbers", TestSource::new(0..5_u64)).key_by(|n| *n));
        PipelineHarness::new(0).run(flow).unwrap_err()
    };
    assert_mentions(
        refusal(|keyed| drop(keyed.process("numbers", Totals::new))),
        &["two steps", "`numbers`"],
    );
    assert_mentions(
        refusal(|keyed| drop(keyed.process("sum", Totals::new).side_output::<u64>("od"))),
        &["`sum`", "`od`", "`odd`"],
    );
    assert_mentions(
        refusal(|keyed| drop(keyed.process("sum", Totals::new).side_output::<String>("odd"))),
        &["`sum`", "u64", "String"],
    );
    assert_mentions(
        refusal(|keyed| drop(keyed.window("count", Windows::tumbling(Span::TICK), Count))),
        &["`count`", "event time", "`numbers`"],
    );
}

struct Whereabouts;

impl Computation for Whereabouts {
    type Key = ();
    type Input = u8;
    type Output = (String, usize, usize);

    fn on_message(&mut self, _: u8, _: &mut Context<Self>) -> Fallible {
        Ok(())
    }

    fn open(&mut self, ctx: &mut Context<Self>) -> Fallible {
        let runtime = ctx.runtime();
        ctx.emit((runtime.task_name().to_owned(), runtime.subtask(), runtime.parallelism()));
        Ok(())
    }
}

#[test]
fn each_instance_knows_where_it_runs() -> Fallible {
    let (flow, places) = (Pipeline::new("job"), TestSink::new());
    flow.source("nothing", TestSource::new([]))
        .process_unkeyed("here", |_| Ok(Whereabouts))
        .sink("out", places.clone());
    PipelineHarness::new(0).workers(3..=3).run(flow)?;
    places.output().assert_unordered([0, 1, 2].map(|subtask| ("here".to_owned(), subtask, 3)));
    Ok(())
}
