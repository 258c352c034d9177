//! Alerts on devices that fall silent: in `flow test`, and on a real broker.

use flow_core::{Clock, Fallible, Span, SystemClock};
use flow_testkit::{
    Browser, Case, KafkaBroker, PipelineHarness, Process, Scratch, TopicRecord, assert_mentions, http,
    metric, wait_until,
};

use crate::job::{flow, serve, wait_for_metric};

fn document(name: &str, source: &str, idle_after: &str, within: &str) -> String {
    format!(
        "
name: {name}
sources:
  beats:
    {source}
    schema: {{ device: string, at: timestamp }}
    time: {{ column: at, out_of_order: 0s, idle_after: {idle_after} }}
computations:
  silent:
    from: beats
    key: [device]
    pattern: {{ within: {within}, steps: [{{ name: last }}, {{ name: next, follow: not_followed_by }}] }}
    select: [device, last.at AS since]"
    )
}

#[test]
fn a_case_can_move_the_watermark_go_idle_stop_and_expect_some_columns() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("job.yaml", document("job", "file: { path: in.jsonl }", "1m", "5m"))?;
    let case = |more: &str, stop: bool, expected: &str| {
        let beats = "{ device: a, at: '2026-01-31 09:00:00' }, { device: b, at: '2026-01-31 09:02:00' }";
        format!(
            "- {{ pipeline: job.yaml, given: {{ beats: [{beats}, {more}] }}, stop: {stop}, partial: true, expect: {{ silent: [{expected}] }} }}\n"
        )
    };
    let (a, both) = ("{ device: a }", "{ device: a }, { device: b }");
    let cases = [
        case("", true, ""),
        case("", false, both),
        case("{ $watermark: '2026-01-31 09:04:59' }", true, ""),
        case("{ $watermark: '2026-01-31 09:05:00' }", true, a),
        case("{ $idle: 239s }", true, ""),
        case("{ $idle: 2m }, { $idle: 2m }", true, a),
        case("{ $idle: 1h }", true, both),
        case("{ $idle: 4m }, { device: b, at: '2026-01-31 09:06:30' }, { $idle: 2m }", true, a),
    ];
    folder.write("cases.yaml", cases.concat())?;
    let shakes: [fn(PipelineHarness) -> PipelineHarness; 3] = [
        |harness| harness,
        |harness| harness.workers(1..=3).crashes(3),
        PipelineHarness::restore_after_every_row,
    ];
    for (seed, shake) in (0..12).zip(shakes.iter().cycle()) {
        assert_eq!(
            Case::run_all(folder.path("cases.yaml"), &flow_cli::connectors(), |_| shake(
                PipelineHarness::new(seed)
            ))?,
            8
        );
    }
    folder.write(
        "wrong.yaml",
        case("{ $idle: 1h }", true, "{ device: a }, { device: c }") + &case("{ $idle: soon }", true, ""),
    )?;
    let failed = Process::run(&mut flow(&folder, "test wrong.yaml"))?;
    assert_mentions(&failed.assert(1, &["2 of 2"]).stdout, &[r#"{"device":"c"}"#, "`{ $idle: DURATION }`"]);
    Ok(())
}

#[test]
fn every_silent_device_gets_its_alert_and_none_does_while_the_broker_is_down() -> Fallible {
    const WITHIN: Span = Span::seconds(8);
    let (mut broker, mut browser) = (KafkaBroker::start(0)?, Browser::start()?);
    let topic = broker.topic(3, &[])?;
    let source = format!("kafka: {{ brokers: '{}', topic: {} }}", topic.brokers(), topic.name());
    let start = |name: &str, options: &str| {
        let folder = Scratch::new()?;
        folder.write("job.yaml", document(name, &source, "1s", &WITHIN.to_string()))?;
        let (process, address) = serve(&folder, options)?;
        wait_for_metric(&address, "flow_workers", &[], 2.0)?;
        Fallible::Ok((address, process, folder))
    };
    let jobs = [start("alone", "--workers 2")?, start("shared", "--slots 2")?];
    let wait_for_all = |name, value| {
        jobs.iter().try_for_each(|(address, ..)| wait_for_metric(address, name, &["\"silent\""], value))
    };
    let beat = |now: flow_core::Timestamp| {
        topic.write((0..5).map(|device| {
            TopicRecord::new(device % 2, format!(r#"{{"device": "{device}", "at": "{now}"}}"#))
        }))
    };
    let began = SystemClock.now();
    beat(began)?;
    wait_for_all("flow_rows_in_total", 5.0)?;
    for (address, ..) in &jobs {
        browser.open(&format!("http://{address}/"))?;
        browser.wait_for(
            "main",
            &["running", "Source beats is idle", "goes on by the clock", &format!("{}/2", topic.name())],
        )?;
    }
    assert_mentions(browser.text("main")?, &["2 slots · 1 process"]);
    wait_for_all("flow_rows_out_total", 5.0)?;
    assert!(SystemClock.now() - began >= WITHIN);

    beat(SystemClock.now())?;
    wait_for_all("flow_rows_in_total", 10.0)?;
    broker.kill()?;
    let killed = SystemClock.now();
    browser.open(&format!("http://{}/", jobs[0].0))?;
    browser.wait_for("main", &["held up", "is not known to be caught up"])?;
    wait_until(
        "the alerts would be long due",
        || Ok(SystemClock.now() > killed + WITHIN + Span::seconds(6)),
    )?;
    for (address, ..) in &jobs {
        assert_eq!(
            metric(&http(address, "GET /metrics")?.1, "flow_rows_out_total", &["\"silent\""]),
            Some(5.0)
        );
    }
    Ok(())
}
