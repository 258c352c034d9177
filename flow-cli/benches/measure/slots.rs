//! What slots cost against one process, how long output stalls when a process dies, and what a slow one does to the others.

use std::process::Command;
use std::time::Duration;

use flow_core::Fallible;
use flow_testkit::{
    KafkaBroker, Process, S3Server, Scratch, Topic, TopicRecord, Usage, http, metric, wait_until,
};

use crate::probes::{Cost, cost_of, seconds};

const ROWS: u64 = 4_000_000;

/// A sum of doubles depends on the order of its rows, so they are not combined before the shuffle.
const UNCOMBINED: &str = "sum(CAST(cents AS double))";

const DOCUMENT: &str = r#"
name: ${NAME}
sources:
  in:
    kafka: { brokers: '${BROKERS}', topic: '${IN}', stop: end }
    schema: { user: int64, cents: int64, at: timestamp }
    time: { column: at }
    max_rate: ${RATE:-1e9}
computations:
  totals: { from: in, key: user, window: { tumbling: 1s }, select: [user, "${TOTAL:-sum(cents)} AS cents"] }
sinks:
  out: { from: totals, kafka: { brokers: '${BROKERS}', topic: '${OUT}' } }
"#;

struct Setting {
    broker: KafkaBroker,
    s3: S3Server,
    folder: Scratch,
    input: Topic,
}

pub(crate) fn measure() -> Fallible {
    let (broker, s3, folder) = (KafkaBroker::start(0)?, S3Server::start()?, Scratch::new()?);
    let input = broker.topic(4, &[])?;
    let row = |n: u64| {
        format!(r#"{{"user":{},"cents":{},"at":{},"extra":"{:100}"}}"#, n % 101, n % 997, n / 10, "")
    };
    input.write((0..ROWS).map(|n| TopicRecord::new((n % 4) as i32, row(n))))?;
    folder.write("job.yaml", DOCUMENT)?;
    let setting = Setting { broker, s3, folder, input };
    for total in ["sum(cents)", UNCOMBINED].into_iter().flat_map(|total| [total; 3]) {
        report(&format!("{total}, one process with 2 workers"), &setting.cost::<1>("--workers 2", total)?);
        report(
            &format!("{total}, two processes with 2 slots"),
            &setting.cost::<2>("--slots 2 --workers 1", total)?,
        );
    }
    setting.slow_slot()?;
    (0..3).try_for_each(|_| {
        setting.stall().map(|stall| println!("from a kill to the next window: {stall:.1} s"))
    })
}

fn report(what: &str, cost: &Cost) {
    let [rate, per_core] = [cost.seconds, cost.cpu_seconds].map(|seconds| ROWS as f64 / seconds);
    println!(
        "{what}: {rate:.0} rows a second, {per_core:.0} for each second of processor time, {} MiB",
        cost.peak_mib
    );
}

impl Setting {
    fn command(&self, output: &Topic, options: &str) -> Command {
        let mut command =
            crate::flow_run(&self.folder, &format!("--checkpoints s3://flow/{} {options}", output.name()));
        command.envs(self.s3.environment()).env("BROKERS", self.input.brokers()).env("IN", self.input.name());
        command.env("NAME", output.name()).env("OUT", output.name());
        command
    }

    fn cost<const PROCESSES: usize>(&self, options: &str, total: &str) -> Fallible<Cost> {
        let (output, options) = (self.broker.topic(1, &[])?, format!("{options} --checkpoint-every 1s"));
        let mut commands = [(); PROCESSES].map(|()| self.command(&output, &options));
        commands.iter_mut().for_each(|command| _ = command.env("TOTAL", total));
        cost_of(commands)
    }

    /// One of two processes is frozen for nine tenths of the time.
    fn slow_slot(&self) -> Fallible {
        let output = self.broker.topic(1, &[])?;
        let start = || {
            let mut command =
                self.command(&output, "--slots 2 --workers 1 --checkpoint-every 250ms --http 127.0.0.1:0");
            let process = Process::start(command.env("TOTAL", UNCOMBINED).env("RATE", "100000"))?;
            wait_until("it has joined", || Ok(process.stderr()?.contains("holding")))?;
            let log = process.stderr()?;
            let address = log.split("http://").nth(1).and_then(|rest| rest.split('/').next());
            Fallible::Ok((address.ok_or("it has no page")?.to_owned(), process))
        };
        let ((quick_address, quick), (slow_address, mut slow)) = (start()?, start()?);
        wait_until("both have a slot", || Ok(slow.stderr()?.contains("holding 1 of 2")))?;
        let rows_in = |step: &str| {
            let of = |address: &String| {
                let metrics = http(address, "GET /metrics")?.1;
                Fallible::Ok(
                    metric(&metrics, "flow_rows_in_total", &[&format!("step=\"{step}\"")]).unwrap_or(0.0),
                )
            };
            Fallible::Ok([of(&quick_address)?, of(&slow_address)?])
        };
        let began = seconds();
        for _ in 0..8 {
            for _ in 0..25 {
                slow.pause()?;
                std::thread::sleep(Duration::from_millis(180));
                slow.resume()?;
                std::thread::sleep(Duration::from_millis(20));
            }
            let ([by_quick, by_slow], taken) = (rows_in("in")?, rows_in("totals")?);
            let [quick_mib, slow_mib] =
                [&quick, &slow].map(|process| Usage::of(process.id()).unwrap_or_default().resident_mib);
            println!(
                "slowed for {:.0} s: {by_quick} and {by_slow} rows read, {} on their way, {quick_mib:.0} and {slow_mib:.0} MiB",
                seconds() - began,
                by_quick + by_slow - taken[0] - taken[1]
            );
        }
        Ok(())
    }

    /// With default settings. Output counts as flowing once it has grown after the survivor took all slots.
    fn stall(&self) -> Fallible<f64> {
        let output = self.broker.topic(1, &[])?;
        let start = || Process::start(self.command(&output, "--slots 4").env("RATE", "10000"));
        let (survivor, victim) = (start()?, start()?);
        let grows = || {
            let before = output.read()?.len();
            wait_until("there is more output", || {
                std::thread::sleep(Duration::from_millis(100));
                Ok(output.read()?.len() > before)
            })
        };
        grows()?;
        let (logged, killed_at) = (survivor.stderr()?.len(), seconds());
        victim.kill()?;
        wait_until("all slots have moved", || Ok(survivor.stderr()?[logged..].contains("holding 4 of 4")))?;
        grows().map(|()| seconds() - killed_at)
    }
}
