//! The examples as real processes.

use std::process::Command;

use flow_core::Fallible;
use flow_examples::fraud::Alert;
use flow_examples::wait_click::JoinedAction;
use flow_testkit::{Process, Scratch, TestOutput, assert_mentions, wait_until};

fn run(document: &str, folder: &Scratch) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_example-flow"));
    command
        .args(["run", &crate::pipeline(document), "--checkpoint-every", "50ms", "--checkpoints"])
        .arg(folder.path("checkpoints"));
    command.arg("--state-dir").arg(folder.path("")).env("IN", folder.path("")).env("OUT", folder.path("out"));
    command
}

#[test]
fn word_count_counts() -> Fallible {
    let finished = Process::run(&mut run("word-count.yaml", &Scratch::new()?))?;
    let lines = TestOutput::from(finished.assert(0, &[]).stdout.lines().collect::<Vec<_>>());
    lines.assert_unordered([
        r#"{"word":"flow","count":1}"#,
        r#"{"word":"state","count":1}"#,
        r#"{"word":"flow","count":2}"#,
    ]);
    Ok(())
}

#[test]
fn the_fraud_document_raises_the_same_alerts_as_the_rust_rules() -> Fallible {
    let finished = Process::run(&mut run("fraud.yaml", &Scratch::new()?))?;
    let alerts = finished
        .assert(0, &[])
        .stdout
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<Vec<Alert>, _>>()?;
    TestOutput::from(alerts).assert_unordered(crate::fraud::sample_alerts());
    Ok(())
}

#[test]
fn the_demo_loses_and_repeats_nothing() -> Fallible {
    assert_mentions(
        &Process::run(&mut Command::new(env!("CARGO_BIN_EXE_demo")))?.assert(0, &[]).stdout,
        &["0 lost, 0 repeated"],
    );
    Ok(())
}

#[test]
fn wait_click_gives_the_same_rows_after_a_kill() -> Fallible {
    let (folder, mut expected) = (Scratch::new()?, Vec::new());
    for number in 0..3000_u64 {
        let (hit_id, hit_time) = (format!("h{number}"), number * 100);
        let fields = format!(r#""hit_id":"{hit_id}","hit_time":{hit_time}"#);
        folder.append("hits.jsonl", format!("{{{fields},\"hit_payload\":\"p\"}}\n"))?;
        let (show_time, click_time) = (hit_time + 10, (number % 3 == 0).then_some(hit_time + 900));
        for (is_click, time) in [(false, show_time)].into_iter().chain(click_time.map(|time| (true, time))) {
            folder.append(
                "actions.jsonl",
                format!("{{{fields},\"is_click\":{is_click},\"action_time\":{time}}}\n"),
            )?;
        }
        expected.push(serde_json::to_string(&JoinedAction {
            hit_id,
            hit_time,
            is_click: click_time.is_some(),
            show_time,
            click_time,
            hit_payload: "p".into(),
        })?);
    }
    let slow = Process::start(run("wait-click.yaml", &folder).env("RATE", "200"))?;
    wait_until("some rows are committed", || Ok(!folder.committed("out")?.messages().is_empty()))?;
    assert_eq!(slow.kill()?.status, None);
    Process::run(run("wait-click.yaml", &folder).args(["--workers", "3"]))?.assert(0, &["resuming"]);
    folder.committed("out")?.assert_unordered(expected);
    Ok(())
}

#[test]
fn daily_takings_are_exact_across_a_change_of_clocks_and_a_kill() -> Fallible {
    // Midnight in New York on 6 March 2026. Its clocks go forward two days later.
    const START: i64 = 1_772_773_200;
    let folder = Scratch::new()?;
    let items = r#"[{"quantity": 1, "price": 0.10}, {"quantity": 2, "price": 0.10}]"#;
    for at in (START..START + (4 * 24 + 23) * 3600).step_by(120) {
        let payment = format!(r#"{{"at": {at}, "status": "settled"}}"#);
        folder.append(
            "orders.jsonl",
            format!("{{\"shop\": {{\"id\": \"a\"}}, \"payment\": {payment}, \"items\": {items}}}\n"),
        )?;
    }
    let slow = Process::start(run("daily-takings.yaml", &folder).env("RATE", "500"))?;
    wait_until("a day is committed", || Ok(!folder.committed("out")?.messages().is_empty()))?;
    assert_eq!(slow.kill()?.status, None);
    Process::run(&mut run("daily-takings.yaml", &folder))?.assert(0, &["resuming"]);
    let line = |(day, hours): (u8, u32)| {
        format!(r#"{{"shop":"a","day":"2026-03-{day:02}","hours":{hours},"total":{}.00}}"#, hours * 9)
    };
    folder.committed("out")?.assert_unordered([(6, 24), (7, 24), (8, 23), (9, 24), (10, 24)].map(line));
    Ok(())
}
