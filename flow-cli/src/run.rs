//! Runs a pipeline as a command: `flow run`, or the `main` of a job in Rust.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use flow_core::{Clock, Error, ErrorKind, Result, Span, SystemClock};
use flow_runtime::{Ending, Location, Pipeline, RunOptions, StateBackend, Summary};
use flow_spec::Registry;

use crate::arguments::{RunArguments, RunFlags, Start, State};
use crate::console::{is_closed_pipe, logs_json, tell};
use crate::live::{Door, Owners, Token};
use crate::program::Program;
use crate::units::{self, counted};
use crate::watch::{Listener, Progress, Reports};

#[derive(Debug, thiserror::Error)]
#[error(
    "the reader of standard output has gone, so the job has stopped before its other sinks had all their rows; run it \
     again with a reader that stays, and it resumes"
)]
struct ReaderHasGone;

/// A pipeline, and what its flags cannot say.
pub(crate) struct Job {
    pub(crate) pipeline: Pipeline,
    /// Where `.flow` goes.
    pub(crate) folder: PathBuf,
    /// What tells it from other pipelines, beyond its steps' names and state.
    pub(crate) fingerprint: String,
}

impl Job {
    fn checkpoints(&self, flags: &RunFlags) -> Result<Location> {
        match &flags.checkpoints {
            Some(url) => Location::parse(url),
            None => Ok(Location::folder(self.folder.join(".flow").join(self.pipeline.name()))),
        }
    }

    pub(crate) fn options(&self, flags: &RunFlags) -> Result<RunOptions> {
        let options = options(flags, self.checkpoints(flags)?);
        #[cfg(feature = "kafka")]
        let options = cluster_of_slots(flags)?.into_iter().fold(options, RunOptions::slots_through);
        starting(options, &flags.start, self.fingerprint.clone())
    }
}

#[cfg(feature = "kafka")]
fn cluster_of_slots(flags: &RunFlags) -> Result<Option<flow_connector_kafka::Cluster>> {
    #[derive(Debug, thiserror::Error)]
    #[error("write `--slots-property NAME=VALUE`")]
    struct NoName;

    let Some(brokers) = &flags.slots_through else { return Ok(None) };
    let with_all = flags.slots_property.iter().try_fold(brokers.as_str().into(), |cluster, pair| {
        let (name, value) = pair.split_once('=').ok_or_else(|| Error::invalid(NoName))?;
        flow_connector_kafka::Cluster::property(cluster, name, value)
    });
    with_all.map(Some)
}

pub(crate) fn run_document(arguments: &RunArguments, registry: &Registry) -> Result<()> {
    run(&arguments.flags, || {
        let program = Program::load(&arguments.job)?;
        let folder = arguments.job.parent().unwrap_or(Path::new("")).to_owned();
        Ok(Job { pipeline: program.compile(registry)?, folder, fingerprint: program.fingerprint()? })
    })
}

/// It calls `build` only once it listens for signals, so that one during a slow start is a stop too.
pub(crate) fn run(flags: &RunFlags, build: impl FnOnce() -> Result<Job>) -> Result<()> {
    let signals = crate::signals::listen(flags.checkpoint_time_limit)?;
    let job = build()?;
    let name = job.pipeline.name();
    let checkpoints = job.checkpoints(flags)?;
    let options = job.options(flags)?;
    let sinks_print = job.pipeline.sinks_print();
    let token = flags.live.then(|| Token::new(flags.token_file.as_deref())).transpose()?;
    let mut listener = flags.http.as_deref().map(Listener::bind).transpose()?;
    let address = listener.as_ref().filter(|_| flags.live).map(Listener::address);
    let address = flags.advertise.clone().or(address).unwrap_or_default();
    let started = SystemClock.monotonic();
    let job = job.pipeline.start(match flags.slots {
        Some(slots) => options.slots(slots).revision(flags.revision).address(address.clone()),
        None => options,
    })?;
    let reports = flags.slots.map(|slots| Reports::start(&checkpoints, slots, job.monitor())).transpose()?;
    if let Some(listener) = &mut listener {
        let owners = flags.slots.map(|slots| Owners::new(checkpoints.clone(), slots, address));
        listener.serve(job.monitor(), token.map(|token| Door::new(job.live(), token, owners)), reports);
    }
    let progress = has_line_for_progress(sinks_print.contains(&true)).then(|| Progress::show(job.monitor()));
    drop(signals.send((job.stopper(), job.unwatched_monitor())));
    let summary = match job.wait() {
        Err(error) if is_closed_pipe(&error) && sinks_print.contains(&false) => {
            return Err(Error::new(ErrorKind::Unavailable, ReaderHasGone));
        }
        outcome => outcome?,
    };
    drop(progress);
    report(&name, &checkpoints, &summary, SystemClock.monotonic() - started);
    Ok(())
}

/// Not where rows or JSON go to the same terminal.
fn has_line_for_progress(prints_rows: bool) -> bool {
    std::io::stderr().is_terminal() && !logs_json() && !(prints_rows && std::io::stdout().is_terminal())
}

fn options(arguments: &RunFlags, checkpoints: Location) -> RunOptions {
    let options = RunOptions::new(checkpoints)
        .state(match arguments.state {
            State::Rocksdb => StateBackend::RocksDb,
            State::Memory => StateBackend::Memory,
        })
        .memory(crate::memory::budget_of(arguments.memory.bytes()))
        .checkpoint_every(arguments.checkpoint_every)
        .checkpoint_time_limit(arguments.checkpoint_time_limit)
        .keep_checkpoints(arguments.keep_checkpoints.get());
    let options =
        arguments.workers.map(|workers| workers.get().into()).into_iter().fold(options, RunOptions::workers);
    arguments.state_dir.iter().fold(options, RunOptions::state_dir)
}

/// Adds what a run and a dry run have in common.
pub(crate) fn starting(options: RunOptions, start: &Start, fingerprint: String) -> Result<RunOptions> {
    let mut options =
        options.fresh(start.fresh).reset_watermarks(start.reset_watermarks).fingerprint(fingerprint);
    if let Some(url) = &start.from_savepoint {
        options = options.start_from_savepoint(Location::parse(url)?);
    }
    for (source, place) in &start.read_from {
        options = options.read_from(source, place.clone());
    }
    Ok(start.drop_state.iter().fold(options, RunOptions::drop_state))
}

fn report(name: &str, checkpoints: &Location, summary: &Summary, took: Span) {
    match summary.ending() {
        Ending::AlreadyFinished => {
            return tell(format_args!(
                "`{name}` has already finished (its checkpoints are in {checkpoints}), so nothing was read or written; to run it again, move its output away and add --fresh"
            ));
        }
        Ending::Stopped => tell(format_args!(
            "`{name}` has stopped after {}; the same command resumes it",
            units::roughly(took)
        )),
        _ => tell(format_args!("`{name}` has finished in {}", units::roughly(took))),
    }
    summary
        .read()
        .into_iter()
        .for_each(|(source, rows)| tell(format_args!("  read {} from `{source}`", counted(rows, "row"))));
    summary
        .written()
        .into_iter()
        .for_each(|(sink, rows)| tell(format_args!("  wrote {} to `{sink}`", counted(rows, "row"))));
    if summary.rebalances() > 0 {
        tell(format_args!(
            "  started {} in {}",
            counted(summary.slots_started(), "slot"),
            counted(summary.rebalances(), "rebalance")
        ));
    }
    let any = |(_, count): &(&str, u64)| *count > 0;
    for (step, count) in summary.late().into_iter().filter(any) {
        let fate = if summary.drops_late_rows(step) { "dropped" } else { "sent to its `late` output" };
        tell(format_args!("  {} in `{step}` since the job began, {fate}", counted(count, "late row")));
    }
    for (step, count) in summary.bad().into_iter().filter(any) {
        tell(format_args!("  {} in `{step}`, set aside as the job asks", counted(count, "bad row")));
    }
    for (step, count) in summary.dropped().into_iter().filter(any) {
        tell(format_args!("  {} in `{step}`, to keep within a limit", counted(count, "dropped record")));
    }
    summary.warnings().iter().for_each(|warning| tell(format_args!("  warning: {warning}")));
}
