//! Finds fraud in generated payments, is killed on the way, resumes, and checks its alerts: `cargo xtask demo`.

mod payments;

use std::path::Path;
use std::process::Command;

use flow_connector_file::{FileSink, FileSource};
use flow_core::{Fallible, Span};
use flow_examples::fraud::{self, Alert, CardEvent};
use flow_runtime::{Location, OutOfOrder, Pipeline, RunOptions};
use flow_testkit::{Process, Scratch, wait_until};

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
    fraud::alerts(&events)?.sink("alerts", FileSink::json(folder.join("alerts")));
    let options =
        RunOptions::new(Location::folder(folder.join("checkpoints"))).checkpoint_every(Span::millis(200));
    let summary = flow.run(options.workers(workers).state_dir(folder))?;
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
    let mut first = start("2")?;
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
    for rule in ["card_testing", "impossible_travel", "never_paid"] {
        let found: Vec<_> = alerts.iter().filter(|alert| alert.rule == rule).collect();
        found.first().into_iter().for_each(|one| {
            println!("  {:>3} x {rule:<18} such as card {}, events {:?}", found.len(), one.card, one.events)
        });
    }
    let lost = planted.iter().filter(|fraud| !alerts.contains(fraud)).count();
    let extra = alerts.len() + lost - planted.len();
    println!("{} alerts for {} frauds: {lost} lost, {extra} repeated or false.", alerts.len(), planted.len());
    if lost + extra == 0 { Ok(()) } else { Err("the alerts are not the frauds".into()) }
}
