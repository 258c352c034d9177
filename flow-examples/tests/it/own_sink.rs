//! The manual's sink of one's own is exactly once.

#[rustfmt::skip]
#[path = "../../src/bin/snippets/own_sink.rs"]
#[expect(dead_code, reason = "another test runs its `main`")]
mod program;

use std::sync::Arc;

use flow_checkpoint::WriteAheadSink;
use flow_core::Fallible;
use flow_runtime::Pipeline;
use flow_testkit::{PipelineHarness, TestSource, check_fencing, check_sink, for_seeds};
use program::{Balances, Payment};

fn balances() -> Fallible<Balances> {
    let memory = redb::backends::InMemoryBackend::new();
    Ok(Balances(Arc::new(redb::Database::builder().create_with_backend(memory)?)))
}

fn payments(count: i64, cards: i64) -> Vec<Payment> {
    (0..count).map(|n| Payment { card: (n % cards).to_string(), cents: 1 }).collect()
}

#[test]
fn it_keeps_the_contract_of_a_sink() -> Fallible {
    let out = balances()?;
    check_sink(|| WriteAheadSink::new(out.clone()), payments(9, 9), || out.read())?;
    let out = balances()?;
    check_fencing(|| WriteAheadSink::new(out.clone()), &payments(3, 3), || out.read())
}

#[test]
fn balances_are_exact_through_crashes_and_old_owners() {
    for_seeds(20, |random| {
        let flow = Pipeline::new("job");
        let out = balances()?;
        flow.source("in", TestSource::new(payments(300, 3))).sink("out", WriteAheadSink::new(out.clone()));
        PipelineHarness::new(random.seed()).workers(1..=3).crashes(4).old_owners(1).run(flow)?;
        assert_eq!(out.read()?.iter().map(|balance| balance.cents).collect::<Vec<_>>(), [100; 3]);
        Ok(())
    });
}
