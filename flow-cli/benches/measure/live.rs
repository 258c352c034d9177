//! Latency from standard input, through a keyed step, to standard output; and the load of that job when idle.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use flow_core::Fallible;
use flow_testkit::Scratch;

use crate::probes::{at_rate, load_of, percentiles, seconds};

const RATE: u32 = 10_000;
const ROWS: u32 = 20 * RATE;

const DOCUMENT: &str = "
sources:
  in: { file: { path: '-', format: jsonl }, schema: { key: int64, sent: double } }
computations:
  each: { from: in, key: key, window: { count: 1 }, select: max(sent) AS sent }
sinks:
  out: { from: each, stdout: {} }
";

#[derive(serde::Deserialize)]
struct Output {
    sent: f64,
}

pub(crate) fn measure() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("job.yaml", DOCUMENT)?;
    let mut job =
        crate::flow_run(&folder, "--workers 2").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) = job.stdin.take().zip(job.stdout.take()).ok_or("the job has no pipes")?;
    let reading = std::thread::spawn(|| {
        let latency =
            |line: std::io::Result<String>| Ok(seconds() - serde_json::from_str::<Output>(&line?)?.sent);
        BufReader::new(output).lines().take(ROWS as usize).map(latency).collect::<Fallible<Vec<_>>>()
    });
    let mut keys = (0..1000).cycle();
    at_rate(ROWS, RATE, |now| {
        Ok(input
            .write_all(format!("{{\"key\":{},\"sent\":{now}}}\n", keys.next().unwrap_or(0)).as_bytes())?)
    })?;
    let latencies = reading.join().or(Err("the reader panicked"))??;
    println!("{RATE} rows a second, from a pipe to a pipe: {}", percentiles(latencies));
    println!("the same job, idle: {:.1}% of a core", load_of(job.id()));
    drop(input);
    Ok(job.wait().map(drop)?)
}
