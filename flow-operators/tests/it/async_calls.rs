//! `map_async`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use flow_core::{Fallible, Span};
use flow_operators::{AsyncOptions, StreamOperators};
use flow_runtime::{Location, Pipeline, RunOptions};
use flow_testkit::{TestSink, TestSource, assert_mentions, quick_options};
use tokio::sync::Semaphore;

fn one_worker(checkpoints: &Location) -> RunOptions {
    quick_options(checkpoints.clone()).workers(1)
}

#[test]
fn results_keep_their_order_and_calls_their_bound() -> Fallible {
    let (flow, out, counts) = (Pipeline::new("job"), TestSink::new(), Arc::new([0, 0].map(AtomicUsize::new)));
    let seen = counts.clone();
    let call = move |n: u64| {
        let counts = seen.clone();
        async move {
            counts[1].fetch_max(counts[0].fetch_add(1, SeqCst) + 1, SeqCst);
            tokio::time::sleep(Duration::from_millis(n * 7 % 5)).await;
            counts[0].fetch_sub(1, SeqCst);
            Ok(n)
        }
    };
    flow.source("in", TestSource::new(0..100))
        .map_async("call", AsyncOptions::new(4), call)
        .sink("out", out.clone());
    flow.run(one_worker(&Location::in_memory()))?;
    out.output().assert_values(0..100);
    assert!((2..=4).contains(&counts[1].load(SeqCst)));
    Ok(())
}

#[test]
fn calls_under_way_at_a_checkpoint_are_made_again_and_others_overtake_them() -> Fallible {
    let (checkpoints, out, gate) = (Location::in_memory(), TestSink::new(), Arc::new(Semaphore::new(0)));
    let start = |workers| {
        let (flow, gate) = (Pipeline::new("job"), gate.clone());
        let call = move |n: u8| {
            let gate = gate.clone();
            async move { Ok(if n == 1 { gate.acquire().await.map(|_| n)? } else { n }) }
        };
        flow.source("in", TestSource::new([1, 2, 3]))
            .map_async("call", AsyncOptions::new(8).unordered().time_limit(Span::hours(1)), call)
            .sink("out", out.clone());
        flow.start(one_worker(&checkpoints).workers(workers))
    };
    let job = start(1)?;
    out.wait_for(2)?;
    job.stopper().stop();
    job.wait()?;
    gate.add_permits(1);
    start(2)?.wait()?;
    out.output().assert_unordered([1, 2, 3]);
    Ok(())
}

#[test]
fn a_call_is_retried_and_one_that_never_answers_becomes_a_bad_row() -> Fallible {
    let (flow, out, bad, attempts) =
        (Pipeline::new("job"), TestSink::new(), TestSink::new(), Arc::new(AtomicUsize::new(0)));
    let call = move |hangs: bool| {
        let fails = !hangs && attempts.fetch_add(1, SeqCst) < 2;
        async move {
            if hangs {
                std::future::pending::<()>().await;
            }
            if fails { Err("not yet".into()) } else { Ok("answer") }
        }
    };
    let calls = flow.source("in", TestSource::new([false, true])).map_async(
        "call",
        AsyncOptions::new(2).time_limit(Span::millis(20)).retries(2, Span::TICK),
        call,
    );
    calls.sink("out", out.clone());
    calls.errors().sink("bad", bad.clone());
    flow.run(one_worker(&Location::in_memory()))?;
    out.output().assert_values(["answer"]);
    assert_mentions(format!("{:?}", bad.output()), &["longer than 20ms", "raw: \"true\""]);
    Ok(())
}
