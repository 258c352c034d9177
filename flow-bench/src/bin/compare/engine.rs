//! Runs one engine once.

use std::fs::File;
use std::process::{Command, Stdio};

use clap::ValueEnum;
use flow_checkpoint::{Location, list_checkpoints};
use flow_core::{Clock, Fallible, SystemClock};
use serde::{Deserialize, Serialize};
use wait4::Wait4;

use crate::flink::Flink;
use crate::run::{Run, Usage, failed};
use crate::workload::Workload;

const HERE: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Engine {
    Flow,
    FlowSql,
    FlowTyped,
    FlinkRocksdb,
    FlinkHeap,
    Limit,
}

impl std::fmt::Display for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

impl Engine {
    pub(crate) fn is_flink(self) -> bool {
        matches!(self, Self::FlinkRocksdb | Self::FlinkHeap)
    }

    pub(crate) fn can_run(self, workload: Workload) -> bool {
        !workload.is_nexmark() || self == Self::Flow || self.is_flink()
    }

    /// Flink runs in `jvm`, which is started if there is none.
    pub(crate) fn run(self, run: &Run<'_>, jvm: &mut Option<Flink>) -> Fallible<Usage> {
        run.prepare()?;
        let usage = if self.is_flink() {
            let flink = match jvm {
                Some(flink) => flink,
                none => none.insert(Flink::start(run)?),
            };
            flink.run(run, if self == Self::FlinkRocksdb { "rocksdb" } else { "hashmap" })?
        } else {
            self.run_process(run)?
        };
        Ok(Usage { checkpoints: usage.checkpoints.map(|all| all.saturating_sub(1)), ..usage })
    }

    fn run_process(self, run: &Run<'_>) -> Fallible<Usage> {
        let (mut command, log) = (self.command(run)?, File::create(run.folder.join("log"))?);
        command.current_dir(run.folder).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let started = SystemClock.now();
        let ended =
            command.spawn().and_then(|mut child| child.wait4()).map_err(|error| failed(&command, error))?;
        let seconds = (SystemClock.now() - started).to_duration().as_secs_f64();
        if !ended.status.success() {
            return Err(failed(&command, std::fs::read_to_string(run.folder.join("log"))?).into());
        }
        let checkpoints = match self {
            Self::Limit => None,
            _ => list_checkpoints(&Location::folder(run.checkpoints()))?.last().map(|last| last.checkpoint),
        };
        let used = ended.rusage;
        let cpu_seconds = (used.utime + used.stime).as_secs_f64();
        Ok(Usage { seconds, cpu_seconds, peak_mib: (used.maxrss >> 20) as f64, checkpoints })
    }

    fn command(self, run: &Run<'_>) -> Fallible<Command> {
        let &Run { workload, arguments, inputs, .. } = run;
        let (name, interval) = (workload.to_string(), format!("{}ms", run.interval.as_millis()));
        let mut command = Command::new(match self {
            Self::Limit => arguments.limit.clone(),
            Self::FlowTyped => std::env::current_exe()?.with_file_name("typed"),
            _ => std::env::current_exe()?.with_file_name("flow"),
        });
        let job = match self {
            _ if workload.is_nexmark() => "job.sql".to_owned(),
            Self::FlowSql => format!("{HERE}/pipelines/{name}.sql"),
            _ => format!("{HERE}/pipelines/{name}.yaml"),
        };
        match self {
            Self::Limit => command.arg(name).args([inputs, &run.out()]),
            Self::FlowTyped => command
                .arg(name)
                .args([inputs, &run.out(), &run.checkpoints()])
                .args([&interval, &arguments.memory]),
            _ => command
                .args(["run", &job, "--workers", "2"])
                .args(["--checkpoint-every", &interval, "--memory", &arguments.memory, "--checkpoints"])
                .arg(run.checkpoints())
                .envs([("IN", inputs), ("OUT", &run.out())]),
        };
        Ok(command)
    }
}
