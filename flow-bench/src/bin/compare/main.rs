//! Runs the same workloads on Flow, Flink and a hand-written limit, checks that they agree, and prints a table.
//! `cargo xtask bench` builds the engines and calls this. `docs/performance.md` gives the method.

mod engine;
mod generate;
mod output;
mod report;

use std::fs::File;
use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};
use flow_core::{Fallible, Span};

use engine::{Engine, Usage};
use output::Digest;
use report::Outcome;

const TINY_EVENTS: u64 = 1000;

#[derive(Parser)]
#[command(name = "cargo xtask bench", about = "Flow against Flink and a hand-written limit")]
struct Arguments {
    /// Events for each workload
    #[arg(long, default_value_t = 5_000_000, value_parser = clap::value_parser!(u64).range(TINY_EVENTS + 1..))]
    events: u64,
    /// Report the median of so many runs
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Workloads [default: all]
    #[arg(long, num_args = 1..)]
    only: Vec<Workload>,
    /// Engines [default: all]
    #[arg(long, num_args = 1..)]
    engines: Vec<Engine>,
    /// Flow's checkpoint interval. Flink's is always 5s
    #[arg(long, default_value = "5s")]
    checkpoint_every: Span,
    /// Flow's memory budget
    #[arg(long, default_value = "1GiB")]
    memory: String,
    /// Also draw the rates into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Where Flink and the inputs go
    #[arg(long, hide = true)]
    cache: PathBuf,
    #[arg(long, hide = true)]
    limit: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Workload {
    Filter,
    Sliding,
    Session,
    ClickJoin,
    Fraud,
    WideState,
}

impl Workload {
    fn sources(self) -> &'static [&'static str] {
        match self {
            Self::Filter | Self::Sliding | Self::Session => &["bids"],
            Self::ClickJoin => &["hits", "actions"],
            Self::Fraud => &["payments"],
            Self::WideState => &["visits"],
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{workload}: the output of {engine} ({rows} rows) differs from that of {reference} ({wanted} rows)")]
struct Disagreement {
    workload: String,
    engine: String,
    rows: u64,
    reference: String,
    wanted: u64,
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

fn chosen<T: ValueEnum + PartialEq>(given: &[T]) -> Vec<T> {
    T::value_variants().iter().filter(|one| given.is_empty() || given.contains(one)).cloned().collect()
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
    std::fs::create_dir_all(&arguments.cache)?;
    if chosen(&arguments.engines).iter().any(|engine| engine.is_flink()) {
        engine::prepare_flink(&arguments.cache)?;
    }
    let scratch = tempfile::tempdir_in(&arguments.cache)?;
    let (workloads, mut outcomes) = (chosen(&arguments.only), Vec::new());
    let sources: Vec<_> = workloads.iter().flat_map(|workload| workload.sources()).copied().collect();
    generate::generate(&scratch.path().join("tiny"), TINY_EVENTS, &sources)?;
    generate::generate(&scratch.path().join("full"), arguments.events, &sources)?;
    for workload in workloads {
        outcomes.extend(measure(workload, arguments, scratch.path())?);
    }
    println!("{}", report::table(&outcomes));
    println!("{} events, median of {}. All outputs are equal.", arguments.events, arguments.runs);
    Ok(arguments.chart.iter().try_for_each(|path| std::fs::write(path, report::chart(&outcomes)))?)
}

fn measure(workload: Workload, arguments: &Arguments, scratch: &Path) -> Fallible<Vec<Outcome>> {
    let (folder, mut reference, mut outcomes) = (scratch.join("run"), None, Vec::new());
    for engine in chosen(&arguments.engines) {
        let run = |inputs: &str| {
            warm(workload, &scratch.join(inputs))?;
            engine.run(workload, arguments, &scratch.join(inputs), &folder)
        };
        let start_up = Usage::median((0..3).map(|_| run("tiny")).collect::<Fallible<_>>()?);
        let mut runs = Vec::new();
        for _ in 0..arguments.runs {
            let (usage, digest) = (run("full")?, Digest::of(&folder.join("out"))?);
            eprintln!("{}: {} took {:.2} s", name(workload), name(engine), usage.seconds);
            let (first, wanted) = *reference.get_or_insert((engine, digest));
            if digest != wanted {
                let (workload, engine, reference) = (name(workload), name(engine), name(first));
                return Err(Disagreement {
                    workload,
                    engine,
                    rows: digest.rows,
                    reference,
                    wanted: wanted.rows,
                }
                .into());
            }
            runs.push(usage);
        }
        let whole = Usage::median(runs);
        outcomes.push(Outcome {
            workload,
            engine,
            events_a_second: (arguments.events - TINY_EVENTS) as f64
                / (whole.seconds - start_up.seconds).max(1e-3),
            cpu_seconds: whole.cpu_seconds - start_up.cpu_seconds,
            peak_mib: whole.peak_mib,
        });
    }
    Ok(outcomes)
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
