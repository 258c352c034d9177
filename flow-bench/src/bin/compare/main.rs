//! Runs the same workloads on Flow, Flink and a hand-written limit, checks that they agree, and prints a table.
//! `cargo xtask bench` builds the engines and calls this. `docs/performance.md` gives the method.

mod engine;
mod flink;
mod generate;
mod output;
mod report;
mod results;
mod run;
mod workload;

use std::fs::File;
use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};
use flow_core::{Fallible, Span};

use engine::Engine;
use flink::Flink;
use output::Digest;
use results::{Outcome, Results};
use run::{Run, Usage};
use workload::Workload;

const TINY_EVENTS: u64 = 1000;
/// Nexmark's timed runs keep no output, so the answers are compared on an input of this size.
const SMALL_EVENTS: u64 = 100_000;
const SHORTEST_INTERVAL: Span = Span::millis(10);
const FEWEST_CHECKPOINTS: u64 = 5;

#[derive(Parser)]
#[command(name = "cargo xtask bench", about = "Flow against Flink and a hand-written limit")]
struct Arguments {
    /// Events for each workload [default: 5 million, and 2 million for Nexmark]
    #[arg(long, value_parser = clap::value_parser!(u64).range(TINY_EVENTS + 1..))]
    events: Option<u64>,
    /// Report the median of so many runs
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Workloads, such as `fraud` or `q7`, or the sets `own` and `nexmark` [default: all]
    #[arg(long, num_args = 1..)]
    only: Vec<String>,
    /// Engines [default: all]
    #[arg(long, num_args = 1..)]
    engines: Vec<Engine>,
    /// The checkpoint interval. A run that completes fewer than five is repeated with a shorter one
    #[arg(long, default_value = "2s")]
    checkpoint_every: Span,
    /// Flow's memory budget
    #[arg(long, default_value = "1GiB")]
    memory: String,
    /// Also draw the rates into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Keep the results in this file, and compare with those that it has from other engines
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    /// Where Flink and the inputs go
    #[arg(long, hide = true)]
    cache: PathBuf,
    #[arg(long, hide = true)]
    limit: PathBuf,
}

impl Arguments {
    fn events(&self, workload: Workload) -> u64 {
        self.events.unwrap_or(if workload.is_nexmark() { 2_000_000 } else { 5_000_000 })
    }

    fn engines(&self) -> impl Iterator<Item = Engine> {
        Engine::value_variants()
            .iter()
            .copied()
            .filter(|one| self.engines.is_empty() || self.engines.contains(one))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{workload}: the output of {engine} ({rows} rows) differs from that of {reference} ({wanted} rows)")]
struct Disagreement {
    workload: String,
    engine: String,
    rows: i64,
    reference: String,
    wanted: i64,
}

fn main() -> std::process::ExitCode {
    compare(&Arguments::parse()).map_or_else(
        |error| {
            eprintln!("bench: {error}");
            std::process::ExitCode::FAILURE
        },
        |()| std::process::ExitCode::SUCCESS,
    )
}

fn compare(arguments: &Arguments) -> Fallible {
    let workloads = Workload::named(&arguments.only)?;
    std::fs::create_dir_all(&arguments.cache)?;
    if arguments.engines().any(Engine::is_flink) {
        flink::prepare(&arguments.cache)?;
    }
    let mut results = arguments.results.as_deref().map_or_else(|| Ok(Results::default()), Results::read)?;
    let (scratch, mut outcomes) = (tempfile::tempdir_in(&arguments.cache)?, Vec::new());
    for workload in workloads {
        let (name, events) = (workload.to_string(), arguments.events(workload));
        let reference = results.of(&name, events).first().map(|one| (one.engine, one.output));
        let mut trial = Trial { workload, arguments, scratch: scratch.path(), reference, jvm: None };
        for engine in arguments.engines().filter(|engine| engine.can_run(workload)) {
            results.add(trial.measure(engine)?);
            arguments.results.iter().try_for_each(|path| results.write(path))?;
        }
        outcomes.extend(results.of(&name, events));
    }
    println!("{}", report::table(&outcomes));
    println!("The median of {}. All outputs are equal.", arguments.runs);
    Ok(arguments.chart.iter().try_for_each(|path| std::fs::write(path, report::chart(&outcomes)))?)
}

/// One workload, on one engine after the other.
struct Trial<'a> {
    workload: Workload,
    arguments: &'a Arguments,
    scratch: &'a Path,
    /// The first engine, and its output.
    reference: Option<(Engine, Digest)>,
    jvm: Option<Flink>,
}

impl Trial<'_> {
    fn measure(&mut self, engine: Engine) -> Fallible<Outcome> {
        let (workload, is_nexmark) = (self.workload, self.workload.is_nexmark());
        let (events, mut interval) = (self.arguments.events(workload), self.arguments.checkpoint_every);
        // This also warms Flink's JVM.
        self.run(engine, SMALL_EVENTS, interval, is_nexmark)?;
        let (mut start_ups, mut runs) = (Vec::new(), Vec::new());
        while runs.len() < self.arguments.runs.into() {
            // A JVM starts each job sooner than the last, so every run has a start-up of its own.
            let start_up = self.run(engine, TINY_EVENTS, interval, false)?;
            let usage = self.run(engine, events, interval, !is_nexmark)?;
            eprintln!("{workload}: {engine} took {:.2} s, with a checkpoint every {interval}", usage.seconds);
            // A run that ends before its checkpoints would not pay for them. Each engine gets about as many for the same input.
            let has_too_few = usage.checkpoints.is_some_and(|count| count < FEWEST_CHECKPOINTS);
            if has_too_few && interval > SHORTEST_INTERVAL {
                let eighth = ((usage.seconds - start_up.seconds) * 1000.0 / 8.0) as i64;
                interval = Span::millis(eighth.min(interval.as_millis() * 2 / 3)).max(SHORTEST_INTERVAL);
            } else {
                start_ups.push(start_up);
                runs.push(usage);
            }
        }
        self.jvm = None;
        let (start_up, whole) = (Usage::median(start_ups), Usage::median(runs));
        Ok(Outcome {
            workload: workload.to_string(),
            is_nexmark,
            engine,
            events,
            output: self.reference.map(|(_, digest)| digest).unwrap_or_default(),
            events_a_second: (events - TINY_EVENTS) as f64 / (whole.seconds - start_up.seconds).max(1e-3),
            cpu_seconds: whole.cpu_seconds - start_up.cpu_seconds,
            peak_mib: whole.peak_mib,
            checkpoints: whole.checkpoints,
        })
    }

    fn run(&mut self, engine: Engine, events: u64, interval: Span, is_checked: bool) -> Fallible<Usage> {
        let (workload, inputs, folder) =
            (self.workload, self.scratch.join(events.to_string()), self.scratch.join("run"));
        workload.generate(&inputs, events)?;
        warm(workload, &inputs)?;
        let run = Run {
            workload,
            arguments: self.arguments,
            inputs: &inputs,
            folder: &folder,
            interval,
            is_checked,
        };
        let usage = engine.run(&run, &mut self.jvm)?;
        if is_checked {
            let digest = Digest::of(&run.out())?;
            let (first, wanted) = *self.reference.get_or_insert((engine, digest));
            if digest != wanted {
                let (workload, engine, reference) =
                    (workload.to_string(), engine.to_string(), first.to_string());
                return Err(Disagreement {
                    workload,
                    engine,
                    rows: digest.rows,
                    reference,
                    wanted: wanted.rows,
                }
                .into());
            }
        }
        Ok(usage)
    }
}

/// Reads a workload's input once, so that no engine pays for being the first.
fn warm(workload: Workload, inputs: &Path) -> std::io::Result<()> {
    for source in workload.sources() {
        for file in inputs.join(source).read_dir()? {
            std::io::copy(&mut File::open(file?.path())?, &mut std::io::sink())?;
        }
    }
    Ok(())
}
