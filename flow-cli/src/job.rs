//! The command line of a job that is written in Rust.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};
use flow_core::{Error, ErrorKind, Fallible};
use flow_runtime::Pipeline;

use crate::arguments::{JobArguments, NoArguments};
use crate::run::Job;
use crate::{check, console};

/// Runs the pipeline that `build` makes as `flow run` runs a document: with its flags, signals, logs, progress line, `--http`
/// and exit statuses. `--dry-run` says what a run would keep or refuse.
///
/// Checkpoints go to `.flow/NAME` in the current folder, unless `--checkpoints` says otherwise. An error from `build` ends the
/// process with status 2.
pub fn run<F: FnOnce() -> Fallible<Pipeline>>(build: F) -> ExitCode {
    main(crate_of::<F>(), |NoArguments {}| build())
}

/// The same as [`run()`], with flags of your own beside Flow's. Derive `clap::Args` for them, with clap 4.
pub fn run_with<A: Args, F: FnOnce(A) -> Fallible<Pipeline>>(build: F) -> ExitCode {
    main(crate_of::<F>(), build)
}

/// The user's own logs are shown as Flow's are. Their crate is the one that has written the function.
fn crate_of<F>() -> Option<&'static str> {
    std::any::type_name::<F>().split("::").next()
}

fn main<A: Args>(own_crate: Option<&str>, build: impl FnOnce(A) -> Fallible<Pipeline>) -> ExitCode {
    let JobArguments { own, flags, dry_run, logging } = JobArguments::<A>::parse();
    console::start_logging(logging.log_format, logging.verbose, own_crate);
    let build = || {
        let pipeline = build(own).map_err(|error| Error::from_boxed(error, ErrorKind::Invalid))?;
        Ok(Job { pipeline, folder: PathBuf::new(), fingerprint: String::new() })
    };
    console::exit_with(if dry_run {
        build().and_then(|job| {
            let options = job.options(&flags)?;
            check::report(&job.pipeline.dry_run(&options)?)
        })
    } else {
        crate::run::run(&flags, build)
    })
}
