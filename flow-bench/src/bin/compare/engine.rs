//! Runs one engine once.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use flow_core::{Clock, Fallible, SystemClock};
use wait4::Wait4;

use crate::{Arguments, Workload, name};

const HERE: &str = env!("CARGO_MANIFEST_DIR");
const FLINK: &str = "2.3.0";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Engine {
    Flow,
    FlowTyped,
    FlinkRocksdb,
    FlinkHeap,
    Limit,
}

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) seconds: f64,
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_mib: f64,
}

#[derive(Debug, thiserror::Error)]
#[error("{command} failed: {reason}")]
struct Failed {
    command: String,
    reason: String,
}

fn failed(command: &Command, reason: impl ToString) -> Failed {
    Failed { command: format!("{command:?}"), reason: reason.to_string() }
}

impl Usage {
    pub(crate) fn median(runs: Vec<Self>) -> Self {
        let of = |figure: fn(&Self) -> f64| {
            let mut sorted: Vec<f64> = runs.iter().map(figure).collect();
            sorted.sort_by(f64::total_cmp);
            sorted[sorted.len() / 2]
        };
        Self {
            seconds: of(|run| run.seconds),
            cpu_seconds: of(|run| run.cpu_seconds),
            peak_mib: of(|run| run.peak_mib),
        }
    }
}

impl Engine {
    pub(crate) fn is_flink(self) -> bool {
        matches!(self, Self::FlinkRocksdb | Self::FlinkHeap)
    }

    /// Empties `folder`, and leaves the output in its `out`.
    pub(crate) fn run(
        self,
        workload: Workload,
        arguments: &Arguments,
        inputs: &Path,
        folder: &Path,
    ) -> Fallible<Usage> {
        if folder.exists() {
            std::fs::remove_dir_all(folder)?;
        }
        std::fs::create_dir(folder)?;
        let (mut command, log) =
            (self.command(&name(workload), arguments, inputs, folder)?, File::create(folder.join("log"))?);
        command.current_dir(folder).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let started = SystemClock.now();
        let ended =
            command.spawn().and_then(|mut child| child.wait4()).map_err(|error| failed(&command, error))?;
        let seconds = (SystemClock.now() - started).to_duration().as_secs_f64();
        if !ended.status.success() {
            return Err(failed(&command, std::fs::read_to_string(folder.join("log"))?).into());
        }
        let used = ended.rusage;
        Ok(Usage {
            seconds,
            cpu_seconds: (used.utime + used.stime).as_secs_f64(),
            peak_mib: (used.maxrss >> 20) as f64,
        })
    }

    fn command(
        self,
        workload: &str,
        arguments: &Arguments,
        inputs: &Path,
        folder: &Path,
    ) -> Fallible<Command> {
        let (out, checkpoints, interval) =
            (folder.join("out"), folder.join("checkpoints"), arguments.checkpoint_every.to_string());
        let mut command = Command::new(match self {
            Self::Flow => std::env::current_exe()?.with_file_name("flow"),
            Self::FlowTyped => std::env::current_exe()?.with_file_name("typed"),
            Self::FlinkRocksdb | Self::FlinkHeap => "java".into(),
            Self::Limit => arguments.limit.clone(),
        });
        match self {
            Self::Flow => command
                .args(["run", &format!("{HERE}/pipelines/{workload}.yaml"), "--workers", "2"])
                .args(["--checkpoint-every", &interval, "--memory", &arguments.memory, "--checkpoints"])
                .arg(checkpoints)
                .envs([("IN", inputs), ("OUT", &out)]),
            Self::FlowTyped => {
                command.arg(workload).args([inputs, &out, &checkpoints]).args([&interval, &arguments.memory])
            }
            Self::FlinkRocksdb | Self::FlinkHeap => command
                .args(["-XX:+UseParallelGC", "-XX:+UseTransparentHugePages", "-Xms1g", "-Xmx4g"])
                .args([&format!("-Djava.io.tmpdir={}", folder.display()), "-cp"])
                .arg(std::env::join_paths([arguments.cache.join("peer"), jars(&arguments.cache).join("*")])?)
                .args(["Peer", workload])
                .args([inputs, &out, &checkpoints])
                .arg(if self == Self::FlinkRocksdb { "rocksdb" } else { "hashmap" }),
            Self::Limit => command.arg(workload).args([inputs, &out]),
        };
        Ok(command)
    }
}

fn jars(cache: &Path) -> PathBuf {
    cache.join(format!("flink-{FLINK}/pyflink/lib"))
}

/// Takes Flink's jars from its own package on PyPI, which has the whole distribution, and compiles the jobs.
pub(crate) fn prepare_flink(cache: &Path) -> Fallible {
    let call = |command: &mut Command| match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(failed(command, status)),
        Err(error) => Err(failed(command, error)),
    };
    if !jars(cache).exists() {
        let package = format!("apache-flink-libraries=={FLINK}");
        let install =
            ["-m", "pip", "install", "--quiet", "--no-deps", "--no-cache-dir", &package, "--target"];
        call(Command::new("python3").args(install).arg(cache.join(format!("flink-{FLINK}"))))?;
    }
    let (source, classes) = (format!("{HERE}/flink/Peer.java"), cache.join("peer"));
    Ok(call(
        Command::new("javac")
            .args(["-proc:none", "-cp"])
            .arg(jars(cache).join("*"))
            .arg("-d")
            .arg(classes)
            .arg(source),
    )?)
}
