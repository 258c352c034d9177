//! Whether a job may write to a folder, or would repeat rows that have been committed there.

use std::fs::File;
use std::path::PathBuf;

use flow_core::{Fallible, JobOrigin, SinkContext, SinkStart};

use super::folder::Folder;
use super::ledger::Ledger;
use super::part::{self, PartId};
use crate::error::FileError;

/// What a new job finds in its folder. Returns the jobs that it may take the folder over from.
pub(super) fn check_start(folder: &Folder, start: &SinkStart) -> Fallible<Vec<String>> {
    let ledger = Ledger::of(folder);
    let receipts = ledger.receipts()?;
    match start.origin() {
        JobOrigin::Nothing if start.is_fresh() => {}
        JobOrigin::Nothing => {
            check_idle(folder, &ledger.jobs()?)?;
            // A job that has committed nothing keeps its entry, so that it is refused should it come back.
            return if receipts.is_empty() { Ok(Vec::new()) } else { Err(used_before(folder)) };
        }
        JobOrigin::Savepoint { checkpoint, .. } => {
            if let Some(example) = first_committed(folder, |part| part.checkpoint > *checkpoint)? {
                return Err(FileError::PastSavepoint { folder: folder.0.clone(), example }.boxed());
            }
        }
        _ => return Ok(Vec::new()),
    }
    let mut jobs = ledger.jobs()?;
    check_idle(folder, &jobs)?;
    jobs.extend(receipts.iter().map(|receipt| receipt.job().to_owned()));
    Ok(jobs)
}

/// The job as a whole was checked when it began, perhaps by another process. So a slot takes the folder over from any job
/// whose output comes before its own checkpoint, or from all if it has none.
pub(super) fn predecessors_of_slot(folder: &Folder, context: &SinkContext) -> Fallible<Vec<String>> {
    let (ledger, resumed) = (Ledger::of(folder), context.resumed_from());
    let (mut jobs, receipts) = (ledger.jobs()?, ledger.receipts()?);
    jobs.extend(receipts.iter().map(|receipt| receipt.job().to_owned()));
    let has_gone_on = |job: &str| receipts.iter().any(|one| one.job() == job && one.checkpoint > resumed);
    jobs.retain(|job| !is_same_job(job, context.job_id()) && (resumed == 0 || !has_gone_on(job)));
    Ok(jobs)
}

/// The id of a slot is that of its job, and then its number.
fn is_same_job(one: &str, other: &str) -> bool {
    const DIGITS: usize = 16;
    one.get(..DIGITS).unwrap_or(one) == other.get(..DIGITS).unwrap_or(other)
}

pub(super) fn check_unused(folder: &Folder) -> Fallible {
    check_no_output(folder, |_| true)
}

/// Enters the job in the folder's ledger, unless another job is there.
pub(super) fn enter(folder: &Folder, context: &SinkContext, predecessors: &[String]) -> Fallible<File> {
    folder.create()?;
    // Jobs that start at once take turns here, so that one of them wins.
    let turn = File::open(&folder.0).map_err(FileError::writing(&folder.0))?;
    let _ = turn.lock();
    let (ledger, job) = (Ledger::of(folder), context.job_id());
    check_idle(
        folder,
        &ledger.jobs()?.into_iter().filter(|other| !is_same_job(other, job)).collect::<Vec<_>>(),
    )?;
    check_not_ahead(folder, context)?;
    if context.resumed_from() == 0 {
        check_no_output(folder, |name| {
            PartId::of_committed(name).is_none_or(|part| !is_same_job(part.job(), job))
        })?;
    }
    let is_stranger =
        |other: &str| !is_same_job(other, job) && !predecessors.iter().any(|known| known == other);
    if ledger.receipts()?.iter().any(|receipt| is_stranger(receipt.job())) {
        return Err(used_before(folder));
    }
    // From here on, the ledger is the new job's, also if that crashes in a moment.
    predecessors.iter().try_for_each(|other| ledger.forget_job(other))?;
    ledger.enter(job)
}

/// Refuses to resume from a checkpoint that is older than the job's own output. Claims say nothing here: where older
/// checkpoints have been restored, their numbers are used again.
fn check_not_ahead(folder: &Folder, context: &SinkContext) -> Fallible {
    let (owner, checkpoint) = (part::owner(context), context.resumed_from());
    let is_ahead = |part: &PartId| part.owner == owner && part.checkpoint > checkpoint;
    match first_committed(folder, is_ahead)? {
        Some(file) => Err(FileError::Ahead { file, checkpoint }.boxed()),
        None => Ok(()),
    }
}

/// Clears the ledger of a job that has finished, unless a stopped job could still come back and repeat its rows.
pub(super) fn leave(folder: &Folder, context: &SinkContext) -> Fallible {
    let ledger = Ledger::of(folder);
    let jobs = ledger.jobs()?;
    if jobs.iter().all(|job| is_same_job(job, context.job_id())) {
        jobs.iter()
            .map(String::as_str)
            .chain([context.job_id()])
            .try_for_each(|job| ledger.forget_job(job))?;
        ledger.remove_if_empty();
    }
    Ok(())
}

fn check_no_output(folder: &Folder, counts: impl Fn(&str) -> bool) -> Fallible {
    match folder.committed()?.into_iter().find(|name| counts(name)) {
        Some(example) => Err(FileError::Used { folder: folder.0.clone(), example }.boxed()),
        None => Ok(()),
    }
}

fn check_idle(folder: &Folder, jobs: &[String]) -> Fallible {
    match jobs.iter().any(|job| Ledger::of(folder).is_running(job)) {
        true => Err(FileError::Busy { folder: folder.0.clone() }.boxed()),
        false => Ok(()),
    }
}

fn used_before(folder: &Folder) -> flow_core::BoxError {
    FileError::UsedBefore { folder: folder.0.clone(), ledger: Ledger::of(folder).0.0 }.boxed()
}

/// A committed file that `is_wanted`, or else the ledger if it remembers one.
fn first_committed(folder: &Folder, is_wanted: impl Fn(&PartId) -> bool) -> Fallible<Option<PathBuf>> {
    let ledger = Ledger::of(folder);
    let file = folder
        .committed()?
        .into_iter()
        .find(|name| PartId::of_committed(name).is_some_and(|part| is_wanted(&part)));
    let is_remembered = ledger.receipts()?.iter().any(is_wanted);
    Ok(file.map(|name| folder.path(&name)).or(is_remembered.then_some(ledger.0.0)))
}
