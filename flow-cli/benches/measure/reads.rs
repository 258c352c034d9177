//! How long a live read of one key takes while the job runs as fast as it can.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use flow_core::Fallible;
use flow_testkit::{Process, Scratch, http, metric, wait_until};

use crate::probes::{percentiles, seconds};

const TOKEN: &str = "a-token-for-the-benchmark";
const KEYS: usize = 100_000;
const READS: usize = 3000;

fn script() -> String {
    format!(
        "CREATE TABLE payments (card INT, cents BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000',
           'fields.card.min' = '1', 'fields.card.max' = '{KEYS}', 'fields.cents.min' = '1', 'fields.cents.max' = '1000');
         CREATE TABLE totals (card INT, cents BIGINT, payments BIGINT) WITH ('connector' = 'blackhole');
         INSERT INTO totals SELECT card, SUM(cents), COUNT(*) FROM payments GROUP BY card;"
    )
}

/// What `flow inspect` sends, without the cost of starting a process.
fn read(address: &str, key: usize) -> Fallible {
    let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
    let body = format!(r#"{{"key": {{"step": "totals", "key": ["{key}"]}}}}"#);
    let head = format!("Host: {address}\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {}", body.len());
    stream.write_all(format!("POST /live HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes())?;
    stream.read_to_string(&mut answer)?;
    if answer.contains("\"current\"") { Ok(()) } else { Err(answer.into()) }
}

pub(crate) fn measure() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("job.sql", script())?;
    let mut run =
        folder.command(env!("CARGO_BIN_EXE_flow"), "run job.sql --workers 2 --http 127.0.0.1:0 --live");
    let job = Process::start(run.env("FLOW_TOKEN", TOKEN))?;
    wait_until("it listens", || Ok(job.stderr()?.contains("/\n")))?;
    let log = job.stderr()?;
    let address = log.split_once("http://").and_then(|(_, rest)| rest.split_once('/')).ok_or(log.clone())?.0;
    let rows = || {
        Fallible::Ok(
            metric(&http(address, "GET /metrics")?.1, "flow_rows_in_total", &["source"]).unwrap_or(0.0),
        )
    };
    wait_until("every key has state", || Ok(rows()? > 40.0 * KEYS as f64))?;
    let (started, before, mut latencies) = (seconds(), rows()?, Vec::new());
    for index in 0..READS {
        // A read is timed from when it was due, so that a pause of the job counts against all that it holds up.
        let due = started + index as f64 / 100.0;
        std::thread::sleep(Duration::from_secs_f64((due - seconds()).max(0.0)));
        read(address, 1 + index * 31 % KEYS)?;
        latencies.push(seconds() - due);
    }
    let rate = (rows()? - before) / (seconds() - started);
    println!(
        "100 reads a second of {KEYS} keys, while the job takes {rate:.0} rows a second: {}",
        percentiles(latencies)
    );
    Ok(())
}
