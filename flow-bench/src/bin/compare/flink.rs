//! Flink, in a JVM that stays warm for all runs of one workload.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use flow_core::Fallible;
use tempfile::TempDir;

use crate::run::{Run, Usage, failed};

const HERE: &str = env!("CARGO_MANIFEST_DIR");
const FLINK: &str = "2.3.0";

/// A process of `Session.java`.
pub(crate) struct Flink {
    command: Command,
    process: Child,
    jobs: ChildStdin,
    answers: BufReader<ChildStdout>,
    /// It has the log and Flink's temporary files.
    home: TempDir,
    checkpoints: usize,
}

impl Flink {
    pub(crate) fn start(run: &Run<'_>) -> Fallible<Self> {
        let (cache, mut command) = (&run.arguments.cache, Command::new("java"));
        let home = tempfile::tempdir_in(cache)?;
        let mut classes = vec![cache.join("peer"), jars(cache).join("*")];
        // It has a service that changes how files are opened, which only scripts need.
        classes.extend(run.workload.is_nexmark().then(|| Path::new(HERE).join("flink")));
        command
            .args(["-XX:+UseParallelGC", "-XX:+UseTransparentHugePages", "-Xms1g", "-Xmx4g"])
            .arg(format!("-Dlog4j.configurationFile={HERE}/flink/log4j2.properties"))
            .args([&format!("-Djava.io.tmpdir={}", home.path().display()), "-cp"])
            .arg(std::env::join_paths(classes)?)
            .arg("Session")
            .current_dir(run.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(home.path().join("log"))?);
        let mut process = command.spawn().map_err(|error| failed(&command, error))?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (jobs, answers) = pipes.ok_or_else(|| failed(&command, "it has no pipes"))?;
        Ok(Self { command, process, jobs, answers: BufReader::new(answers), home, checkpoints: 0 })
    }

    pub(crate) fn run(&mut self, run: &Run<'_>, backend: &str) -> Fallible<Usage> {
        let [inputs, out, checkpoints] =
            [run.inputs, &run.out(), &run.checkpoints()].map(|path| path.display().to_string());
        let job = if run.workload.is_nexmark() {
            let options =
                format!("state.backend.type={backend}\texecution.checkpointing.dir=file://{checkpoints}");
            format!("Script\tjob.sql\t{HERE}/flink\t{options}")
        } else {
            format!("Peer\t{}\t{inputs}\t{out}\t{checkpoints}\t{backend}", run.workload)
        };
        writeln!(self.jobs, "{job}\texecution.checkpointing.interval={}ms", run.interval.as_millis())?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        let log = std::fs::read_to_string(self.home.path().join("log"))?;
        let figures: Vec<f64> = answer.split_whitespace().map_while(|figure| figure.parse().ok()).collect();
        let [seconds, cpu_seconds, peak_mib] = figures[..] else {
            return Err(failed(&self.command, answer + &log).into());
        };
        let before = std::mem::replace(&mut self.checkpoints, log.matches("Completed checkpoint").count());
        Ok(Usage { seconds, cpu_seconds, peak_mib, checkpoints: Some((self.checkpoints - before) as u64) })
    }
}

impl Drop for Flink {
    fn drop(&mut self) {
        // It may have ended already, by a failure that has been reported.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn jars(cache: &Path) -> PathBuf {
    cache.join(format!("flink-{FLINK}/pyflink/lib"))
}

/// Takes Flink's jars from its own package on PyPI, which has the whole distribution, and compiles the jobs.
pub(crate) fn prepare(cache: &Path) -> Fallible {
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
        (["Peer", "Script", "Session"].map(|name| format!("{HERE}/flink/{name}.java")), cache.join("peer"));
    Ok(call(
        Command::new("javac")
            .args(["-proc:none", "-cp"])
            .arg(jars(cache).join("*"))
            .arg("-d")
            .arg(classes)
            .args(sources),
    )?)
}
