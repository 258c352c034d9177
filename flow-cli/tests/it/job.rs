//! One job that most tests of the binary run: a copy of its input, and sums in windows.

use std::collections::BTreeMap;
use std::process::Command;

use flow_core::Fallible;
use flow_testkit::{Process, Scratch, http, metric, wait_until};

pub(crate) const DOCUMENT: &str = "
name: job
sources:
  events:
    file: { path: in }
    schema: { id: int64, key: int64, at: timestamp }
    time: { column: at }
    max_rate: ${RATE:-1e9}
computations:
  ids: { from: events, select: [id] }
  sums: { from: events, key: [key], window: { tumbling: 1s }, select: [key, sum(id) AS total] }
sinks:
  ids: { from: ids, file: { path: out/ids } }
  sums: { from: sums, file: { path: out/sums, roll: { size: 1KiB } } }
";

pub(crate) fn flow(folder: &Scratch, arguments: &str) -> Command {
    folder.command(env!("CARGO_BIN_EXE_flow"), arguments)
}

pub(crate) fn json_lines(folder: &Scratch, arguments: &str) -> Fallible<Vec<serde_json::Value>> {
    Process::run(&mut flow(folder, arguments))?.assert(0, &[]).json_lines()
}

pub(crate) struct Job {
    pub(crate) folder: Scratch,
    rows: i64,
}

impl Job {
    pub(crate) fn new(rows: i64) -> Fallible<Self> {
        let folder = Scratch::new()?;
        folder.write("job.yaml", DOCUMENT)?;
        for file in 0..3 {
            let lines = (file..rows)
                .step_by(3)
                .map(|id| format!("{{\"id\":{id},\"key\":{},\"at\":{id}}}\n", id % 97));
            folder.write(format!("in/{file}.jsonl"), lines.collect::<String>())?;
        }
        Ok(Self { folder, rows })
    }

    pub(crate) fn command(&self, options: &str) -> Command {
        flow(&self.folder, &format!("run job.yaml --checkpoint-every 20ms {options}"))
    }

    /// Starts it slowly enough that it does not finish, and waits until it has committed more.
    pub(crate) fn start_slowly(&self, command: &mut Command) -> Fallible<Process> {
        let (before, mut process) = (self.committed_ids()?, Process::start(command.env("RATE", "200"))?);
        wait_until("it has committed more", || {
            Ok(!process.is_running()? || self.committed_ids()? > before + 30)
        })?;
        if process.is_running()? { Ok(process) } else { Err(process.wait()?.stderr.into()) }
    }

    pub(crate) fn committed_ids(&self) -> Fallible<usize> {
        Ok(self.folder.committed("out/ids")?.messages().len())
    }

    #[track_caller]
    pub(crate) fn assert_output_is_whole(&self) -> Fallible {
        let mut sums = BTreeMap::new();
        (0..self.rows).for_each(|id| *sums.entry((id % 97, id / 1000)).or_insert(0) += id);
        self.folder
            .committed("out/ids")?
            .assert_unordered((0..self.rows).map(|id| format!("{{\"id\":{id}}}")));
        self.folder.committed("out/sums")?.assert_unordered(
            sums.iter().map(|((key, _), total)| format!("{{\"key\":{key},\"total\":{total}}}")),
        );
        Ok(())
    }
}

pub(crate) const TOKEN: &str = "a-token-for-the-tests";

/// Starts a command that has `--http`, and returns where it listens.
pub(crate) fn listening(command: &mut Command) -> Fallible<(Process, String)> {
    let mut process = Process::start(command.env("FLOW_TOKEN", TOKEN))?;
    wait_until("it listens", || Ok(!process.is_running()? || process.stderr()?.contains("/\n")))?;
    let log = process.stderr()?;
    let address =
        log.split_once("is at http://").and_then(|(_, rest)| rest.split_once('/')).ok_or(log.clone())?.0;
    Ok((process, address.to_owned()))
}

/// Starts `job.yaml` on a free port.
pub(crate) fn serve(folder: &Scratch, options: &str) -> Fallible<(Process, String)> {
    listening(&mut flow(
        folder,
        &format!("run job.yaml --checkpoint-every 200ms --http 127.0.0.1:0 {options}"),
    ))
}

/// Waits until a metric with these labels has `value`.
pub(crate) fn wait_for_metric(address: &str, name: &str, labels: &[&str], value: f64) -> Fallible {
    let metrics = || Fallible::Ok(http(address, "GET /metrics")?.1);
    let waited = wait_until(name, || {
        std::thread::sleep(std::time::Duration::from_millis(50));
        Ok(metric(&metrics()?, name, labels) == Some(value))
    });
    waited.map_err(|error| {
        format!("{error} of {labels:?} is {value} in {}", metrics().unwrap_or_default()).into()
    })
}
