//! Resuming with a changed pipeline.

use std::marker::PhantomData;

use flow_core::{Computation, Context, Data, ErrorKind, Fallible, KeyType, Result, ValueState};
use flow_runtime::{Location, Pipeline, Stream};
use flow_testkit::{PipelineHarness, TestSink, TestSource, assert_mentions};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Before {
    seen: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct WithOptional {
    seen: u32,
    note: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct WithRequired {
    seen: u32,
    note: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct WithText {
    seen: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Renamed {
    count: Option<u32>,
}

/// Emits whether its key had state.
struct Remembers<K, S>(ValueState<S>, PhantomData<K>);

impl<K: KeyType, S: Data + Default> Computation for Remembers<K, S> {
    type Key = K;
    type Input = u8;
    type Output = bool;

    fn on_message(&mut self, _: u8, ctx: &mut Context<Self>) -> Fallible {
        ctx.emit(self.0.get(ctx).is_some());
        self.0.set(ctx, S::default());
        Ok(())
    }
}

fn remembers<K: KeyType + Default, S: Data + Default>(
    step: &'static str,
) -> impl Fn(&Stream<u8>) -> Stream<bool> {
    move |input| {
        (*input
            .key_by(|_| K::default())
            .process(step, |setup| Ok(Remembers::<K, S>(setup.value("memory")?, PhantomData))))
        .clone()
    }
}

/// Stops the old job after one row, runs the new one, and says whether that found the state.
fn upgrade(new: impl Fn(&Stream<u8>) -> Stream<bool>, may_drop: &'static str) -> Result<bool> {
    let (checkpoints, out) = (Location::in_memory(), TestSink::new());
    let job = |steps: &dyn Fn(&Stream<u8>) -> Stream<bool>| {
        let flow = Pipeline::new("job");
        steps(&flow.source("in", TestSource::new([1, 2]))).sink("out", out.clone());
        flow
    };
    let harness = PipelineHarness::new(1).workers(1..=3).checkpoints(&checkpoints);
    harness.clone().stop_after_rows(1).run(job(&remembers::<u8, Before>("step")))?;
    let outcome = harness.options(move |options| options.drop_state(may_drop)).run(job(&new));
    assert_eq!(out.output().messages().len(), if outcome.is_ok() { 2 } else { 1 });
    outcome.map(|_| out.output().values()[1])
}

#[test]
fn a_new_step_or_a_new_optional_field_keeps_the_state() -> Fallible {
    assert!(upgrade(remembers::<u8, WithOptional>("step"), "")?);
    let with_new_step = |input: &Stream<u8>| {
        drop(remembers::<u8, Before>("new step")(input));
        remembers::<u8, Before>("step")(input)
    };
    assert!(upgrade(with_new_step, "step")?);
    Ok(())
}

#[test]
fn a_change_that_would_lose_state_is_refused_with_both_sides_until_it_is_allowed() -> Fallible {
    type Steps = Box<dyn Fn(&Stream<u8>) -> Stream<bool>>;
    let changes: [(Steps, &str, &[&str]); 5] = [
        (Box::new(remembers::<String, Before>("step")), "step", &["`key`", "integer", "string"]),
        (
            Box::new(remembers::<u8, WithText>("step")),
            "step/memory",
            &["{ seen: integer }", "{ seen: string }"],
        ),
        (Box::new(remembers::<u8, WithRequired>("step")), "step/memory", &["`note`", "`#[serde(default)]`"]),
        (Box::new(remembers::<u8, Renamed>("step")), "step/memory", &["lose the field `seen`"]),
        (Box::new(remembers::<u8, Before>("renamed")), "step", &["the state of `step`"]),
    ];
    for (new, to_drop, mentions) in changes {
        let refusal = upgrade(&new, "").unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Invalid);
        assert_mentions(refusal, &[mentions, &[&format!("--drop-state {to_drop}`")]].concat());
        assert!(!upgrade(&new, to_drop)?);
    }
    Ok(())
}
