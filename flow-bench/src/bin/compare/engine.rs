//! Runs one engine once.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::ValueEnum;
use flow_checkpoint::{Location, list_checkpoints};
use flow_core::{Clock, Fallible, Span, SystemClock};
use wait4::Wait4;

use crate::Arguments;
use crate::workload::{Workload, script};

const HERE: &str = env!("CARGO_MANIFEST_DIR");
const FLINK: &str = "2.3.0";

#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, serde::Serialize, serde::Deserialize,
)]
pub(crate) enum Engine {
    Flow,
    FlowSql,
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
    /// Those before the last, which only ends the job. None for an engine that takes none.
    pub(crate) checkpoints: Option<u64>,
}

pub(crate) struct Run<'a> {
    pub(crate) workload: Workload,
    pub(crate) arguments: &'a Arguments,
    pub(crate) inputs: &'a Path,
    /// It is emptied first, and the output is left in its `out`.
    pub(crate) folder: &'a Path,
    pub(crate) interval: Span,
    pub(crate) is_checked: bool,
}

impl std::fmt::Display for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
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
            checkpoints: runs.iter().filter_map(|run| run.checkpoints).min(),
        }
    }
}

impl Engine {
    pub(crate) fn is_flink(self) -> bool {
        matches!(self, Self::FlinkRocksdb | Self::FlinkHeap)
    }

    pub(crate) fn can_run(self, workload: Workload) -> bool {
        !workload.is_nexmark() || self == Self::Flow || self.is_flink()
    }

    pub(crate) fn run(self, run: &Run<'_>) -> Fallible<Usage> {
        let folder = run.folder;
        if folder.exists() {
            std::fs::remove_dir_all(folder)?;
        }
        std::fs::create_dir(folder)?;
        if let Workload::Nexmark(query) = run.workload {
            std::os::unix::fs::symlink(run.inputs, folder.join("in"))?;
            std::fs::write(folder.join("job.sql"), script(query, run.is_checked)?)?;
        }
        let (mut command, log) = (self.command(run)?, File::create(folder.join("log"))?);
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
            checkpoints: self.checkpoints(folder)?.map(|all| all.saturating_sub(1)),
        })
    }

    fn checkpoints(self, folder: &Path) -> Fallible<Option<u64>> {
        Ok(match self {
            Self::Flow | Self::FlowSql | Self::FlowTyped => {
                list_checkpoints(&Location::folder(folder.join("checkpoints")))?
                    .last()
                    .map(|last| last.checkpoint)
            }
            Self::FlinkRocksdb | Self::FlinkHeap => {
                Some(std::fs::read_to_string(folder.join("log"))?.matches("Completed checkpoint").count()
                    as u64)
            }
            Self::Limit => None,
        })
    }

    fn command(
        self,
        &Run { workload, arguments, inputs, folder, interval, .. }: &Run<'_>,
    ) -> Fallible<Command> {
        let (out, checkpoints, name) = (folder.join("out"), folder.join("checkpoints"), workload.to_string());
        let interval = format!("{}ms", interval.as_millis());
        let job = if workload.is_nexmark() {
            "job.sql".to_owned()
        } else {
            format!("{HERE}/pipelines/{name}.{}", if self == Self::FlowSql { "sql" } else { "yaml" })
        };
        let mut command = Command::new(match self {
            Self::Flow | Self::FlowSql => std::env::current_exe()?.with_file_name("flow"),
            Self::FlowTyped => std::env::current_exe()?.with_file_name("typed"),
            Self::FlinkRocksdb | Self::FlinkHeap => "java".into(),
            Self::Limit => arguments.limit.clone(),
        });
        match self {
            Self::Flow | Self::FlowSql => command
                .args(["run", &job, "--workers", "2"])
                .args(["--checkpoint-every", &interval, "--memory", &arguments.memory, "--checkpoints"])
                .arg(checkpoints)
                .envs([("IN", inputs), ("OUT", &out)]),
            Self::FlowTyped => {
                command.arg(name).args([inputs, &out, &checkpoints]).args([&interval, &arguments.memory])
            }
            Self::FlinkRocksdb | Self::FlinkHeap => {
                let backend = if self == Self::FlinkRocksdb { "rocksdb" } else { "hashmap" };
                let mut classes = vec![arguments.cache.join("peer"), jars(&arguments.cache).join("*")];
                // It has a service that changes how files are opened, which only scripts need.
                classes.extend(workload.is_nexmark().then(|| Path::new(HERE).join("flink")));
                command
                    .args(["-XX:+UseParallelGC", "-XX:+UseTransparentHugePages", "-Xms1g", "-Xmx4g"])
                    .arg(format!("-Dlog4j.configurationFile={HERE}/flink/log4j2.properties"))
                    .args([&format!("-Djava.io.tmpdir={}", folder.display()), "-cp"])
                    .arg(std::env::join_paths(classes)?);
                if workload.is_nexmark() {
                    command
                        .args([
                            "Script",
                            &job,
                            &format!("{HERE}/flink"),
                            &format!("state.backend.type={backend}"),
                        ])
                        .arg(format!("execution.checkpointing.dir=file://{}", checkpoints.display()));
                } else {
                    command.args(["Peer", &name]).args([inputs, &out, &checkpoints]).arg(backend);
                }
                command.arg(format!("execution.checkpointing.interval={interval}"))
            }
            Self::Limit => command.arg(name).args([inputs, &out]),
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
    let (sources, classes) =
        (["Peer", "Script"].map(|name| format!("{HERE}/flink/{name}.java")), cache.join("peer"));
    Ok(call(
        Command::new("javac")
            .args(["-proc:none", "-cp"])
            .arg(jars(cache).join("*"))
            .arg("-d")
            .arg(classes)
            .args(sources),
    )?)
}
