//! `flow inspect` and `flow tap` on a running job.

use std::process::Command;

use flow_core::Fallible;
use flow_testkit::{
    Finished, KafkaBroker, Process, Scratch, TopicRecord, assert_mentions, http, metric, wait_until,
};
use serde_json::{Value as Json, json};

use crate::job::{TOKEN, flow, listening, serve, wait_for_metric};

fn client(folder: &Scratch, arguments: &str) -> Command {
    let mut command = flow(folder, arguments);
    command.env("FLOW_TOKEN", TOKEN);
    command
}

fn ask(folder: &Scratch, arguments: &str) -> Fallible<Finished> {
    Process::run(&mut client(folder, arguments))
}

fn answers(folder: &Scratch, arguments: &str) -> Fallible<Vec<Json>> {
    ask(folder, arguments)?.assert(0, &[]).json_lines()
}

/// Returns once the tap is open.
fn tap(folder: &Scratch, arguments: &str, condition: &str) -> Fallible<Process> {
    let mut process = Process::start(client(folder, &format!("tap {arguments} --where")).arg(condition))?;
    wait_until("it taps", || Ok(!process.is_running()? || process.stderr()?.contains("tapping")))?;
    Ok(process)
}

const DOCUMENT: &str = "
sources:
  payments:
    file: { path: in.jsonl, follow: true }
    schema: { card: string, shop: int64, cents: int64, at: timestamp }
    time: { column: at, out_of_order: 0s }
computations:
  large: { from: payments, where: cents > 100, select: [card, cents] }
  totals: { from: payments, key: [card, shop], window: { tumbling: 1m }, select: [sum(cents) AS cents] }
sinks:
  bad: { from: payments.errors, file: { path: bad } }
";

fn payment(card: &str, cents: i64, at: i64) -> String {
    format!("{}\n", json!({ "card": card, "shop": 7, "cents": cents, "at": at }))
}

#[test]
fn a_key_a_stream_and_the_rows_that_were_set_aside_can_be_read_with_the_token() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("job.yaml", DOCUMENT)?;
    folder.write(
        "in.jsonl",
        [payment("12", 5, 120_000), payment("12", 6, 121_000), payment("old", 1, 1000), "{torn\n".to_owned()]
            .concat(),
    )?;
    let (_job, address) = serve(&folder, "--workers 2 --live")?;
    wait_for_metric(&address, "flow_late_rows_total", &["\"totals\""], 1.0)?;

    let found = answers(&folder, &format!("inspect {address} --computation totals --key 12 --key 7"))?;
    assert_eq!(
        (&found[0]["key"], &found[0]["state"]["panes"]["1970-01-01T00:02:00.000Z"][0]),
        (&json!(["12", 7]), &json!(11))
    );
    assert_eq!(found[0]["timers"][0]["trigger"], "1970-01-01T00:03:00.000Z");
    ask(&folder, &format!("inspect http://{address}/ --computation totals --key 13 --key 7"))?
        .assert(1, &["nothing for the key 13, 7"]);
    ask(&folder, &format!("inspect {address} --computation total --key 1"))?
        .assert(2, &["did you mean `totals`"]);
    ask(&folder, &format!("inspect {address} --computation totals"))?.assert(2, &["add `--key`"]);
    assert_mentions(
        &ask(&folder, &format!("inspect {address}"))?.stdout,
        &["totals", "panes", "large", "totals.late"],
    );
    assert_eq!(answers(&folder, &format!("inspect {address} --late"))?[0]["row"]["card"], "old");
    let bad = answers(&folder, &format!("inspect {address} --bad --computation payments"))?;
    assert_eq!((bad.len(), &bad[0]["row"]["raw"]), (1, &json!("{torn")));

    let tapping = tap(&folder, &format!("{address} large -n 1"), "card = 'rare'")?;
    folder.append(
        "in.jsonl",
        payment("usual", 500, 130_000).repeat(3000)
            + &payment("rare", 5, 130_000)
            + &payment("rare", 900, 130_000),
    )?;
    assert_eq!(tapping.wait()?.assert(0, &[]).json_lines()?, [json!({ "card": "rare", "cents": 900 })]);
    tap(&folder, &format!("{address} large"), "cent > 1")?.wait()?.assert(2, &["in `--where`", "`cents`"]);
    tap(&folder, &format!("{address} larg"), "true")?.wait()?.assert(2, &["did you mean `large`"]);
    assert!(!http(&address, "GET /")?.1.contains("torn"));
    Ok(())
}

#[test]
fn the_door_is_shut_unless_asked_for_and_its_token_can_be_replaced() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("job.yaml", DOCUMENT)?;
    folder.write("in.jsonl", "")?;
    let run = "run job.yaml --http 127.0.0.1:0 --live";
    Process::run(flow(&folder, run).env_remove("FLOW_TOKEN"))?.assert(2, &["need a token"]);
    Process::run(flow(&folder, run).env("FLOW_TOKEN", "short"))?.assert(2, &["at least 16"]);
    let (shut, address) = serve(&folder, "")?;
    ask(&folder, &format!("inspect {address}"))?.assert(2, &["start it with `--live`"]);
    shut.terminate()?;
    ask(&folder, &format!("inspect {address}"))?.assert(1, &["does not answer"]);

    folder.write("token", format!("{TOKEN}\r\n"))?;
    let (job, address) = serve(&folder, "--live --token-file token")?;
    ask(&folder, &format!("inspect {address}"))?.assert(0, &[]);
    assert_eq!(http(&address, "POST /live")?.0, 401);
    folder.write("token", "another-token-altogether")?;
    ask(&folder, &format!("tap {address} large"))?.assert(2, &["the token is not the job's"]);
    ask(&folder, &format!("inspect {address} --token-file token"))?.assert(0, &[]);
    assert!(!job.terminate()?.stderr.contains("-token-"));
    Ok(())
}

#[test]
fn with_slots_any_process_leads_to_the_current_row_of_an_aggregate() -> Fallible {
    let (folder, topic) = (Scratch::new()?, KafkaBroker::shared()?.topic(2, &[])?);
    let pay = |cents: i32| {
        topic.write(
            (0..8).map(|card| TopicRecord::new(card % 2, format!(r#"{{"card": {card}, "cents": {cents}}}"#))),
        )
    };
    let script = format!(
        "CREATE TABLE payments (card INT, cents INT) WITH ('connector' = 'kafka', 'topic' = '{}', 'format' = 'json',
           'properties.bootstrap.servers' = '{}', 'scan.startup.mode' = 'earliest-offset');
         CREATE TABLE totals (card INT, euros INT, payments BIGINT) WITH ('connector' = 'blackhole');
         INSERT INTO totals SELECT card, SUM(cents) / 100 AS euros, COUNT(*) AS payments FROM payments GROUP BY card;",
        topic.name(),
        topic.brokers()
    );
    folder.write("looked-into.sql", script)?;
    let start = || {
        listening(&mut flow(
            &folder,
            "run looked-into.sql --slots 2 --workers 1 --checkpoint-every 200ms --http 127.0.0.1:0 --live",
        ))
    };
    let ((_first, address), (second, other)) = (start()?, start()?);
    let workers =
        |address: &str| Fallible::Ok(metric(&http(address, "GET /metrics")?.1, "flow_workers", &[]));
    wait_until("each has a slot", || Ok([workers(&address)?, workers(&other)?] == [Some(1.0); 2]))?;
    let tapping = tap(&folder, &format!("{address} payments -n 2"), "card < 2")?;
    pay(300)?;
    pay(400)?;
    assert_eq!(tapping.wait()?.assert(0, &[]).json_lines()?.len(), 2);

    let wait_for_rows = |address: &str| {
        (0..8).try_for_each(|card| {
            wait_until("the row is right", || {
                let found = ask(&folder, &format!("inspect {address} --computation totals --key {card}"))?
                    .json_lines()?;
                Ok(found
                    .first()
                    .is_some_and(|key| key["current"] == json!({ "card": card, "euros": 7, "payments": 2 })))
            })
        })
    };
    wait_for_rows(&address)?;
    wait_for_rows(&other)?;
    second.terminate()?;
    wait_for_rows(&address)
}
