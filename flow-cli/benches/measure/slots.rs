//! What slots cost against one process, and how long output stalls when a process dies.

use std::process::Command;
use std::time::Duration;

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, Process, S3Server, Scratch, Topic, TopicRecord, wait_until};

use crate::probes::{Cost, cost_of, seconds};

const ROWS: u64 = 4_000_000;

const DOCUMENT: &str = "
name: ${NAME}
sources:
  in:
    kafka: { brokers: '${BROKERS}', topic: '${IN}', stop: end }
    schema: { user: int64, cents: int64, at: timestamp }
    time: { column: at }
    max_rate: ${RATE:-1e9}
computations:
  totals: { from: in, key: user, window: { tumbling: 1s }, select: [user, sum(cents) AS cents] }
sinks:
  out: { from: totals, kafka: { brokers: '${BROKERS}', topic: '${OUT}' } }
";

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
    for _ in 0..2 {
        report("one process with 2 workers", &setting.cost::<1>("--workers 2")?);
        report("two processes with 2 slots", &setting.cost::<2>("--slots 2")?);
    }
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

    fn cost<const PROCESSES: usize>(&self, options: &str) -> Fallible<Cost> {
        let (output, options) = (self.broker.topic(1, &[])?, format!("{options} --checkpoint-every 1s"));
        cost_of([(); PROCESSES].map(|()| self.command(&output, &options)))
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
