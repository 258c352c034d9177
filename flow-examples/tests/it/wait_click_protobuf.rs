//! Wait-click again: on untyped streams, with protobuf internal state, under a YTsaurus Flow spec.

use flow_core::{
    Computation, Context, Fallible, Proto, Row, Schema, Setup, Span, Timer, Timestamp, ValueState,
};
use flow_testkit::{ComputationHarness, Document, Registry, Request};
use prost::Message;

use crate::wait_click::{CLOSES_AT, action, hit, joined};

/// The hash only routes, so any will do.
const KEY: (u64, &str, u64) = (0, "h1", 1000);

#[derive(Clone, PartialEq, Message)]
struct Join {
    #[prost(string, optional, tag = "1")]
    hit_payload: Option<String>,
    #[prost(uint64, optional, tag = "2")]
    show_time: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    click_time: Option<u64>,
}

struct WaitClick {
    wait: Span,
    joins: ValueState<Proto<Join>>,
    joined: Schema,
}

impl WaitClick {
    fn new(setup: &mut Setup<Self>) -> Fallible<Self> {
        Ok(Self {
            wait: setup.parameter("wait_for_actions")?,
            joins: setup.value("join-state")?,
            joined: setup.schema("joined_action")?,
        })
    }
}

impl Computation for WaitClick {
    type Key = (String, u64);
    type Input = Row;
    type Output = Row;

    fn on_message(&mut self, row: Row, ctx: &mut Context<Self>) -> Fallible {
        let closes_at = Timestamp::from_millis(row.get::<u64>("hit_time")?.try_into()?) + self.wait;
        if ctx.is_late() || ctx.time() >= closes_at {
            return Ok(());
        }
        match ctx.stream() {
            Some("hit") => self.joins.or_default(ctx).hit_payload = row.get("hit_payload")?,
            _ if row.get("is_click")? => self.joins.or_default(ctx).click_time = row.get("action_time")?,
            _ => self.joins.or_default(ctx).show_time = row.get("action_time")?,
        }
        ctx.set_timer(closes_at);
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut Context<Self>) -> Fallible {
        if let Some(Proto(Join { hit_payload: Some(payload), show_time: Some(shown), click_time })) =
            self.joins.take(ctx)
        {
            let (hit_id, hit_time) = ctx.key()?;
            let row = Row::builder(self.joined)
                .set("hit_id", hit_id)
                .set("hit_time", hit_time)
                .set("hit_payload", payload)
                .set("show_time", shown);
            ctx.emit(row.set("is_click", click_time.is_some()).set("click_time", click_time).build()?);
        }
        Ok(())
    }
}

fn harness() -> Fallible<ComputationHarness> {
    let spec = Document::load(crate::pipeline("wait-click.yson"))?;
    Ok(ComputationHarness::builder()
        .registry(Registry::new().function("join", WaitClick::new))
        .spec(spec)
        .build()?)
}

#[test]
fn a_hit_stores_its_payload_and_sets_the_timer() -> Fallible {
    let response = harness()?.process(Request::new("join").message("hit", 1000, hit()))?;

    let stored = Join { hit_payload: Some("shoes".into()), ..Join::default() };
    assert_eq!(response.state().protobuf_bytes("join-state", KEY), Some(stored.encode_to_vec()));
    assert_eq!(response.timers()[0].trigger.as_millis(), CLOSES_AT);
    Ok(())
}

#[test]
fn a_timer_over_prepared_state_emits_and_resets() -> Fallible {
    let harness = harness()?;
    let key = Row::builder(harness.group_by_schema("join")?)
        .set("hash", 0)
        .set("hit_id", "h1")
        .set("hit_time", 1000)
        .build()?;
    let join = Join { hit_payload: Some("shoes".into()), show_time: Some(1500), click_time: None };
    let response = harness.process(
        Request::new("join")
            .protobuf_state("/join-state", &key, &join.encode_to_vec())
            .timer("timer", KEY, CLOSES_AT),
    )?;

    response.stream("joined_action")?.assert_values([joined(None)]);
    assert!(response.modified().is_reset("join-state", key));
    Ok(())
}

#[test]
fn a_late_message_leaves_no_trace() -> Fallible {
    let response = harness()?.process(
        Request::new("join").watermark("hit", 1001).watermark("action", 1001).message("hit", 1000, hit()),
    )?;
    assert!(response.modified().is_empty() && response.timers().is_empty());
    Ok(())
}

#[test]
fn hit_show_click_and_timer_as_four_requests() -> Fallible {
    let harness = harness()?;
    let hit = harness.process(Request::new("join").keyed_message("hit", KEY, 1000, hit()))?;
    let show = harness.process(Request::new("join").state(hit.state()).message(
        "action",
        1500,
        action(false, 1500),
    ))?;
    let click = harness.process(Request::new("join").state(show.state()).message(
        "action",
        4000,
        action(true, 4000),
    ))?;
    let timer = harness.process(Request::new("join").state(click.state()).timer("timer", KEY, CLOSES_AT))?;

    timer.stream("joined_action")?.assert_values([joined(Some(4000))]);
    Ok(())
}
