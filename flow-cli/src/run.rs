//! `flow run`.

use std::io::IsTerminal;

use flow_core::{Clock, Error, ErrorKind, Result, Span, SystemClock};
use flow_runtime::{Ending, Location, RunOptions, StateBackend, Summary};
use flow_spec::{Document, Registry};

use crate::arguments::{RunArguments, Start, State};
use crate::console::{is_closed_pipe, logs_json, tell};
use crate::fingerprint::fingerprint;
use crate::units::{self, counted};
use crate::watch::{Listener, Progress};

#[derive(Debug, thiserror::Error)]
#[error(
    "the reader of standard output has gone, so the job has stopped before its other sinks had all their rows; run it \
     again with a reader that stays, and it resumes"
)]
struct ReaderHasGone;

pub(crate) fn run(arguments: &RunArguments, registry: &Registry) -> Result<()> {
    let signals = crate::signals::listen(arguments.checkpoint_time_limit)?;
    let document = Document::load(&arguments.document)?;
    let (pipeline, name) = (document.compile(registry)?, document.name()?);
    let checkpoints = match &arguments.checkpoints {
        Some(url) => Location::parse(url)?,
        None => Location::folder(arguments.document.with_file_name(".flow").join(&name)),
    };
    let options = starting(options(arguments, checkpoints.clone()), &arguments.start, &document)?;
    let (mut listener, started) =
        (arguments.http.as_deref().map(Listener::bind).transpose()?, SystemClock.monotonic());
    let job = pipeline.start(match arguments.slots {
        Some(slots) => options.slots(slots).revision(arguments.revision),
        None => options,
    })?;
    listener.iter_mut().for_each(|listener| listener.serve(job.monitor(), arguments.slots.is_some()));
    let progress = has_line_for_progress(&document).then(|| Progress::show(job.monitor()));
    drop(signals.send((job.stopper(), job.unwatched_monitor())));
    let summary = match job.wait() {
        Err(error) if is_closed_pipe(&error) && sinks_print(&document).contains(&false) => {
            return Err(Error::new(ErrorKind::Unavailable, ReaderHasGone));
        }
        outcome => outcome?,
    };
    drop(progress);
    report(&name, &checkpoints, &summary, SystemClock.monotonic() - started);
    Ok(())
}

/// For each sink, whether it is standard output.
fn sinks_print(document: &Document) -> Vec<bool> {
    let tree: serde_json::Value = document.read().unwrap_or_default();
    let sinks = tree["sinks"].as_object().into_iter().flat_map(|sinks| sinks.values());
    sinks.map(|sink| sink.get("stdout").is_some()).collect()
}

/// Not where rows or JSON go to the same terminal.
fn has_line_for_progress(document: &Document) -> bool {
    let prints_rows = sinks_print(document).contains(&true);
    std::io::stderr().is_terminal() && !logs_json() && !(prints_rows && std::io::stdout().is_terminal())
}

fn options(arguments: &RunArguments, checkpoints: Location) -> RunOptions {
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
pub(crate) fn starting(options: RunOptions, start: &Start, document: &Document) -> Result<RunOptions> {
    let mut options = options
        .fresh(start.fresh)
        .reset_watermarks(start.reset_watermarks)
        .fingerprint(fingerprint(document)?);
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
        tell(format_args!("  {} in `{step}`, sent to its `errors` output", counted(count, "bad row")));
    }
    for (step, count) in summary.dropped().into_iter().filter(any) {
        tell(format_args!("  {} in `{step}`, to keep within a limit", counted(count, "dropped record")));
    }
    summary.warnings().iter().for_each(|warning| tell(format_args!("  warning: {warning}")));
}
