//! Finds fraud in generated payments, gets another rule while it runs, is killed on the way, resumes, and checks its alerts: `cargo xtask demo`.

mod payments;

use std::path::Path;
use std::process::Command;

use flow_connector_file::{FileSink, FileSource};
use flow_core::{Fallible, Span, Timestamp};
use flow_examples::fraud::{self, Alert, CardEvent, RuleChange};
use flow_runtime::{Location, OutOfOrder, Phase, Pipeline, RunOptions, StepStatus};
use flow_testkit::{Process, Scratch, wait_until};
use serde_json::json;

fn main() -> Fallible {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [folder, workers] => job(Path::new(folder), workers.parse()?),
        _ => demo(),
    }
}

fn job(folder: &Path, workers: usize) -> Fallible {
    let flow = Pipeline::new("fraud");
    let events = flow.source("cards", FileSource::json::<CardEvent>(folder.join("cards.jsonl")));
    // Slowed down, so that there is time to kill it.
    let events = events.event_time(|event| event.at, OutOfOrder::seconds(5)).max_rate(10_000.0);
    let changes =
        flow.source("changes", FileSource::json::<RuleChange>(folder.join("rules.jsonl")).follow(true));
    let changes = changes.event_time(|change| change.at, OutOfOrder::NEVER);
    let alerts = fraud::alerts(&events)?.union(&fraud::alerts_by_rules(&events, &changes));
    alerts.sink("alerts", FileSink::json(folder.join("alerts")));
    let options =
        RunOptions::new(Location::folder(folder.join("checkpoints"))).checkpoint_every(Span::millis(200));
    let job = flow.start(options.workers(workers).state_dir(folder))?;
    // The rules are followed for ever, so it is stopped once all events have been matched.
    let has_ended = |step: &StepStatus| {
        step.keys.is_none() || step.watermark == Some(Timestamp::MAX) && step.keys == Some(0)
    };
    wait_until("all events are matched", || {
        let status = job.monitor().status();
        Ok(status.phase == Phase::Ended
            || status.step("added").is_some_and(|step| step.keys.is_some())
                && status.steps.iter().all(has_ended))
    })?;
    job.stopper().stop();
    let summary = job.wait()?;
    println!(
        "resumed from checkpoint {} and read the other {} events",
        summary.resumed_from().unwrap_or(0),
        summary.read()["cards"]
    );
    Ok(())
}

fn demo() -> Fallible {
    let (folder, (events, planted)) = (Scratch::new()?, payments::generate());
    let lines =
        events.iter().map(|event| Ok(serde_json::to_string(event)? + "\n")).collect::<Fallible<String>>()?;
    folder.write("cards.jsonl", lines)?;
    println!("Generated {} card events, with {} frauds among them.", events.len(), planted.len());

    let start = |workers: &str| {
        Process::start(Command::new(std::env::current_exe()?).arg(folder.path("")).arg(workers))
    };
    let committed = || {
        folder
            .committed("alerts")?
            .values()
            .iter()
            .map(|line| Ok(serde_json::from_str(line)?))
            .collect::<Fallible<Vec<Alert>>>()
    };
    folder.write("rules.jsonl", "")?;
    let mut first = start("2")?;
    wait_until("the first alert is out", || Ok(!first.is_running()? || !committed()?.is_empty()))?;
    let rule = json!({ "steps": [{ "name": "payment", "where": { "cents_above": 150_000 } }] });
    folder.append(
        "rules.jsonl",
        format!("{}\n", json!({ "id": "big_ticket", "rule": rule, "at": payments::RULE_BEGINS })),
    )?;
    println!("Added the rule big_ticket to the running job, from {} on.", payments::RULE_BEGINS);
    wait_until("a third of the alerts are out", || {
        Ok(!first.is_running()? || committed()?.len() * 3 >= planted.len())
    })?;
    let killed = first.kill()?;
    if killed.status.is_some() {
        return Err(format!("the job ended before it could be killed: {}", killed.stderr).into());
    }
    println!("Ran the job on 2 workers, and killed it with SIGKILL after {} alerts.", committed()?.len());
    let second = start("3")?.wait()?;
    print!("Ran it again on 3 workers: it {}{}", second.stdout, second.stderr);

    let alerts = committed()?;
    for rule in ["card_testing", "impossible_travel", "never_paid", "big_ticket"] {
        let found: Vec<_> = alerts.iter().filter(|alert| alert.rule == rule).collect();
        found.first().into_iter().for_each(|one| {
            println!("  {:>3} x {rule:<18} such as card {}, events {:?}", found.len(), one.card, one.events)
        });
    }
    let first_of_rule =
        alerts.iter().filter(|alert| alert.rule == "big_ticket").min_by_key(|alert| &alert.events);
    let first_of_rule = first_of_rule.ok_or("the added rule has raised no alert")?;
    println!("The added rule's first alert: card {}, events {:?}.", first_of_rule.card, first_of_rule.events);
    let lost = planted.iter().filter(|fraud| !alerts.contains(fraud)).count();
    let extra = alerts.len() + lost - planted.len();
    println!("{} alerts for {} frauds: {lost} lost, {extra} repeated or false.", alerts.len(), planted.len());
    if lost + extra == 0 { Ok(()) } else { Err("the alerts are not the frauds".into()) }
}
