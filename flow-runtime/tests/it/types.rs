//! Keys and state that would not come back from their bytes as they went in.

use std::collections::{BTreeMap, HashMap};
use std::marker::PhantomData;

use flow_core::{Computation, Context, Data, Fallible, KeyType, Result, ValueState};
use flow_runtime::{Location, Pipeline};
use flow_testkit::{PipelineHarness, TestSink, TestSource, assert_mentions};
use serde::{Deserialize, Serialize};

/// Stores its value under the key of each message.
struct Stores<K, S>(ValueState<S>, S, PhantomData<K>);

impl<K: KeyType, S: Data> Computation for Stores<K, S> {
    type Key = K;
    type Input = u8;
    type Output = ();

    fn on_message(&mut self, _: u8, ctx: &mut Context<Self>) -> Fallible {
        self.0.set(ctx, self.1.clone());
        Ok(())
    }
}

fn run<K: KeyType + Sync, S: Data + Sync>(key: K, state: S, harness: PipelineHarness) -> Result<()> {
    let flow = Pipeline::new("job");
    flow.source("in", TestSource::new([1, 2]))
        .key_by(move |_| key.clone())
        .process("step", move |setup| Ok(Stores(setup.value("memory")?, state.clone(), PhantomData)))
        .sink("out", TestSink::new());
    harness.run(flow).map(drop)
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Skipping {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    user: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    device: Option<u8>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    User(u8),
    Device(u8),
}

#[test]
fn a_key_that_could_merge_or_split_is_refused_and_others_are_not() -> Fallible {
    let harness = || PipelineHarness::new(0);
    assert_mentions(run(Skipping::default(), 0, harness()).unwrap_err(), &["Skipping"]);
    assert_mentions(run(Untagged::Device(1), 0, harness()).unwrap_err(), &["Untagged"]);
    assert_mentions(run(HashMap::<u8, u8>::new(), 0, harness()).unwrap_err(), &["HashMap"]);
    Ok(run((BTreeMap::from([(1, 2)]), Some("a".to_owned())), Skipping::default(), harness())?)
}

#[test]
fn state_that_turns_into_other_state_is_refused() {
    assert_mentions(run(0, Untagged::Device(1), PipelineHarness::new(0)).unwrap_err(), &["Untagged"]);
}

#[test]
fn a_field_that_is_removed_inside_a_variant_is_not_lost_in_silence() -> Fallible {
    #[derive(Clone, Serialize, Deserialize)]
    enum Before {
        Open { since: u8, cents: u8 },
    }
    #[derive(Clone, Serialize, Deserialize)]
    enum After {
        Open { since: u8 },
    }
    let harness = PipelineHarness::new(0).checkpoints(&Location::in_memory());
    run(0, Before::Open { since: 1, cents: 2 }, harness.clone().stop_after_rows(1))?;
    assert_mentions(
        run(0, After::Open { since: 1 }, harness).unwrap_err(),
        &["`cents`", "--drop-state step/memory"],
    );
    Ok(())
}
