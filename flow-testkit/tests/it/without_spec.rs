//! A typed computation with two inputs, in both harnesses and with no document.

use flow_core::{Computation, Context, Fallible, Output, Setup, StepConfig, ValueState};
use flow_testkit::{ComputationHarness, OperatorHarness, Request, assert_mentions};

/// Adds payments to a balance, takes refunds from it, and tells of an overdraft.
struct Balance {
    limit: i64,
    cents: ValueState<i64>,
    overdrawn: Output<i64>,
}

impl Balance {
    fn new(setup: &mut Setup<Self>) -> Fallible<Self> {
        setup.input("payments", |cents: i64| cents);
        setup.input("refunds", |cents: i64| cents);
        Ok(Self {
            limit: setup.parameter("limit")?,
            cents: setup.value("cents")?,
            overdrawn: setup.output("overdrawn")?,
        })
    }
}

impl Computation for Balance {
    type Key = String;
    type Input = i64;
    type Output = i64;

    fn on_message(&mut self, cents: i64, ctx: &mut Context<Self>) -> Fallible {
        let change = if ctx.stream() == Some("refunds") { -cents } else { cents };
        assert!(ctx.watermark_of("payments") >= Some(ctx.watermark()) && ctx.watermark_of("other").is_none());
        let balance = self.cents.update(ctx, |balance| *balance += change);
        if balance < self.limit {
            self.overdrawn.emit(ctx, balance);
        }
        ctx.emit(balance);
        Ok(())
    }
}

fn config() -> StepConfig {
    StepConfig::new().parameter("limit", 0)
}

#[test]
fn a_function_needs_no_spec_but_its_messages_need_keys() -> Fallible {
    let harness = ComputationHarness::builder().function("balance", Balance::new).config(config()).build()?;
    let response = harness.process(
        Request::new("balance").internal_state("cents", "a", 5).keyed_message("refunds", "a", 0, 7_i64),
    )?;
    response.stream::<i64>("output")?.assert_values([-2]);
    response.stream::<i64>("overdrawn")?.assert_values([-2]);
    assert_eq!(response.state().get("cents", "a")?, Some(-2));
    let keyless = harness.process(Request::new("balance").message("payments", 0, 1_i64));
    assert_mentions(keyless.err().ok_or("it ran")?, &["`keyed_message`"]);
    Ok(())
}

#[test]
fn a_spec_may_be_a_tree_that_is_parsed_already() -> Fallible {
    let source = serde_json::json!({ "file": { "path": "in" }, "schema": { "cents": "int64" } });
    let spec = flow_testkit::Document::from_json(&serde_json::json!({ "sources": { "payments": source } }))?;
    let harness = ComputationHarness::builder().registry(flow_testkit::Registry::new()).spec(spec).build()?;
    assert_eq!(harness.stream_schema("payments")?.to_string(), "{ cents: int64 }");
    Ok(())
}

#[test]
fn the_operator_harness_tells_inputs_and_their_watermarks_apart() -> Fallible {
    let mut harness =
        OperatorHarness::builder(Balance::new).config(config()).inputs(["payments", "refunds"]).build()?;
    harness.push_to("payments", "a".into(), 0, 5)?;
    harness.push_to("refunds", "a".into(), 0, 2)?;
    harness.advance_watermark_of("payments", 20)?;
    harness.advance_watermark_of("refunds", 10)?;
    harness.output().assert_values([5, 3]);
    assert_eq!(harness.output().watermarks(), [flow_core::Timestamp::from_millis(10)]);
    Ok(())
}
