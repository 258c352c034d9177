//! The steps that a closure is enough for.

use flow_core::{Aggregate, BadRow, Fallible, Span, Timestamp};
use flow_operators::{BoxedAggregate, DoubleSum, Join, JoinKind, KeyedOperators, Windows};
use flow_runtime::{KeyedStream, OutOfOrder, Pipeline};
use flow_testkit::{PipelineHarness, TestSink, TestSource, assert_mentions};

/// Each number is also its time, and its key is whether it is odd.
fn keyed(flow: &Pipeline, name: &str, numbers: impl IntoIterator<Item = i64>) -> KeyedStream<i64, i64> {
    let source = flow.source(name, TestSource::new(numbers));
    source.event_time(|&n| Timestamp::from_millis(n), OutOfOrder::NEVER).key_by(|n| n % 2)
}

fn run(flow: Pipeline) -> flow_core::Result<()> {
    PipelineHarness::new(3).workers(1..=2).crashes(3).run(flow).map(drop)
}

#[test]
fn reduce_emits_each_keys_running_result() -> Fallible {
    let (flow, out) = (Pipeline::new("job"), TestSink::new());
    keyed(&flow, "in", 1..=6).reduce("sum", |a, b| a + b).sink("out", out.clone());
    run(flow)?;
    out.output().assert_unordered([1, 4, 9, 2, 6, 12]);
    Ok(())
}

#[test]
fn a_closures_state_outlives_a_bad_row_and_goes_when_it_is_taken() -> Fallible {
    let (flow, out, errors) = (Pipeline::new("job"), TestSink::new(), TestSink::new());
    let pairs =
        keyed(&flow, "in", [1, 3, 5, 7, 9]).process_fn("pairs", |number, time, waiting: &mut Option<i64>| {
            if time.as_millis() == 3 {
                return Err(BadRow::new("here", "it is three", "3").into());
            }
            let first = waiting.take();
            *waiting = first.is_none().then_some(number);
            Ok(first.map(|first| (first, number)))
        });
    pairs.sink("out", out.clone());
    pairs.errors().map(|row| row.error).sink("errors", errors.clone());
    run(flow)?;
    out.output().assert_values([(1, 5), (7, 9)]);
    errors.output().assert_values(["it is three".to_owned()]);
    Ok(())
}

#[test]
fn inner_and_left_joins_give_the_sides_that_are_there() -> Fallible {
    let (flow, inner, outer) = (Pipeline::new("job"), TestSink::new(), TestSink::new());
    let (left, right) = (keyed(&flow, "left", [1, 2]), keyed(&flow, "right", [3, 50]));
    let within = || Join::between(Span::ZERO, Span::millis(5));
    left.inner_join("inner", &right, within(), |l, r| Ok((*l, *r))).sink("pairs", inner.clone());
    left.left_join("outer", &right, within(), |l, r| Ok((*l, r.copied()))).sink("all", outer.clone());
    run(flow)?;
    inner.output().assert_values([(1, 3)]);
    outer.output().assert_unordered([(1, Some(3)), (2, None)]);
    Ok(())
}

#[test]
fn a_join_of_another_kind_than_its_method_is_refused() -> Fallible {
    let flow = Pipeline::new("job");
    let join = Join::between(Span::ZERO, Span::ZERO).kind(JoinKind::Full);
    keyed(&flow, "left", [1]).left_join("both", &keyed(&flow, "right", [1]), join, |_, _| Ok(()));
    assert_mentions(run(flow).err().ok_or("it ran")?, &["`both`", "`kind`"]);
    Ok(())
}

#[test]
fn doubles_add_up_under_a_type_with_a_name_and_do_not_overflow_silently() -> Fallible {
    let (flow, out) = (Pipeline::new("job"), TestSink::new());
    let halves: BoxedAggregate<i64, f64, f64> = BoxedAggregate::new(DoubleSum::of(|&n: &i64| n as f64 / 2.0));
    let sums =
        keyed(&flow, "in", [1, 3, 5]).window("sums", Windows::tumbling(Span::seconds(1)), halves.clone());
    sums.map(|result| result.value).sink("out", out.clone());
    run(flow)?;
    out.output().assert_values([4.5]);
    assert_mentions(
        halves.merge(&mut f64::MAX.clone(), &f64::MAX).err().ok_or("it was added")?,
        &["overflow"],
    );
    Ok(())
}
