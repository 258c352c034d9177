//! Wait-click with external state, under its pipeline document.

use flow_core::{Fallible, Row, Schema, Timestamp};
use flow_examples::wait_click::{Action, Hit, JoinedAction};
use flow_testkit::{ComputationHarness, Document, Request};

pub(crate) const KEY: (&str, u64) = ("h1", 1000);
pub(crate) const CLOSES_AT: i64 = 11_000;

fn harness() -> Fallible<ComputationHarness> {
    Ok(ComputationHarness::builder()
        .registry(flow_examples::registry())
        .spec(Document::load(crate::pipeline("wait-click.yaml"))?)
        .build()?)
}

pub(crate) fn hit() -> Hit {
    Hit { hit_id: "h1".into(), hit_time: 1000, hit_payload: "shoes".into() }
}

pub(crate) fn action(is_click: bool, action_time: u64) -> Action {
    Action { hit_id: "h1".into(), hit_time: 1000, is_click, action_time }
}

pub(crate) fn joined(click_time: Option<u64>) -> JoinedAction {
    JoinedAction {
        hit_id: "h1".into(),
        hit_time: 1000,
        is_click: click_time.is_some(),
        show_time: 1500,
        click_time,
        hit_payload: "shoes".into(),
    }
}

#[test]
fn a_hit_stores_its_payload_and_sets_the_timer() -> Fallible {
    let response = harness()?.process(Request::new("join").message("hit", 1000, hit()))?;

    let join: Row = response.state().get("join-state", KEY)?.ok_or("no state")?;
    assert_eq!(join.get::<&str>("hit_payload")?, "shoes");
    assert_eq!(
        response.timers().iter().map(|timer| timer.trigger).collect::<Vec<_>>(),
        [Timestamp::from_millis(CLOSES_AT)]
    );
    assert!(response.messages().is_empty());
    Ok(())
}

#[test]
fn a_timer_over_prepared_state_emits_and_resets() -> Fallible {
    let schema =
        Schema::parse([("hit_payload", "string"), ("show_time", "uint64"), ("click_time", "uint64")])?;
    let join = Row::builder(schema).set("hit_payload", "shoes").set("show_time", 1500).build()?;
    let response = harness()?.process(
        Request::new("join").external_state("join-state", KEY, join).timer("timer", KEY, CLOSES_AT),
    )?;

    response.stream("joined_action")?.assert_timed([(CLOSES_AT, joined(None))]);
    assert!(response.state().is_reset("join-state", KEY));
    Ok(())
}

#[test]
fn a_late_message_leaves_no_trace() -> Fallible {
    let behind_the_watermark =
        Request::new("join").watermark("hit", 1001).watermark("action", 1001).message("hit", 1000, hit());
    let past_the_wait = Request::new("join").message("action", CLOSES_AT, action(true, 11_000));
    for request in [behind_the_watermark, past_the_wait] {
        let response = harness()?.process(request)?;
        assert!(
            response.modified().is_empty() && response.timers().is_empty() && response.messages().is_empty()
        );
    }
    Ok(())
}

#[test]
fn hit_show_click_and_timer_as_four_requests() -> Fallible {
    let harness = harness()?;
    let hit = harness.process(Request::new("join").message("hit", 1000, hit()))?;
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

#[test]
fn rows_serve_in_place_of_typed_messages() -> Fallible {
    let harness = harness()?;
    let row = |stream| {
        harness
            .stream_schema(stream)
            .map(|schema| Row::builder(schema).set("hit_id", "h1").set("hit_time", 1000))
    };
    let (hit, show) = (
        row("hit")?.set("hit_payload", "shoes").build()?,
        row("action")?.set("is_click", false).set("action_time", 1500).build()?,
    );
    let response = harness.process(
        Request::new("join")
            .message("hit", 1000, hit)
            .message("action", 1500, show)
            .timer("timer", KEY, CLOSES_AT),
    )?;

    assert_eq!(response.messages()[0].payload::<Row>()?.get::<u64>("show_time")?, 1500);
    Ok(())
}
