//! The fraud rules, in Rust and as a document.

use flow_cep::PatternOperator;
use flow_core::{Fallible, TimeDomain, Timestamp};
use flow_examples::fraud::{self, Alert, CardEvent, Kind};
use flow_runtime::{OutOfOrder, Pipeline};
use flow_testkit::{Case, OperatorHarness, PipelineHarness, TestSink, TestSource};

/// The alerts for `pipelines/cards.jsonl`.
pub(crate) fn sample_alerts() -> [Alert; 3] {
    [
        ("card_testing", "4000-1", vec![1, 3, 4, 6]),
        ("impossible_travel", "4000-3", vec![5, 8]),
        ("never_paid", "4000-2", vec![2]),
    ]
    .map(|(rule, card, events)| Alert { rule: rule.into(), card: card.into(), events })
}

#[test]
fn an_unpaid_order_is_reported_when_its_hour_is_over() -> Fallible {
    let mut orders = OperatorHarness::new(|setup| {
        PatternOperator::new(setup, fraud::never_paid()?, TimeDomain::EventTime)
    })?;
    orders.push(
        7,
        0,
        CardEvent {
            id: 1,
            kind: Kind::Order,
            card: "7".into(),
            cents: 500,
            country: "DE".into(),
            at: Timestamp::default(),
        },
    )?;
    orders.advance_watermark(3_599_999)?;
    orders.output().assert_empty();
    orders.advance_watermark(3_600_000)?;
    orders.output().map(|found| found.first_event().id).assert_values([1]);
    Ok(())
}

#[test]
fn the_rust_rules_find_each_fraud_once_through_crashes() -> Fallible {
    let events = std::fs::read_to_string(crate::pipeline("cards.jsonl"))?
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<Vec<CardEvent>, _>>()?;
    let (flow, alerts) = (Pipeline::new("fraud"), TestSink::new());
    let events =
        flow.source("cards", TestSource::new(events)).event_time(|event| event.at, OutOfOrder::seconds(5));
    fraud::alerts(&events)?.sink("alerts", alerts.clone());
    PipelineHarness::new(1).workers(1..=3).crashes(5).run(flow)?;
    alerts.output().assert_unordered(sample_alerts());
    Ok(())
}

#[test]
fn the_documents_cases_pass() -> Fallible {
    let cases = crate::pipeline("fraud.test.yaml");
    assert_eq!(Case::run_all(cases, &flow_cli::connectors(), PipelineHarness::new)?, 3);
    Ok(())
}
