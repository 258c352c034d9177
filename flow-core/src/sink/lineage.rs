//! Tells from two jobs' ids whether one may have started from a savepoint of the other.
//!
//! A job's id has 16 digits, and that of a slot has more after those. A job that starts from a savepoint keeps the first 8.

use crate::{Error, Fallible, SinkStart};

const INHERITED: usize = 8;
const OF_JOB: usize = 16;

#[derive(Debug, thiserror::Error)]
#[error(
    "another job has started from a savepoint of this one and has written here since, so resuming these checkpoints would \
     repeat its rows. Run that job with its own `--checkpoints`, or start from a new savepoint of it"
)]
struct Succeeded;

/// The id of a job that goes on from the job `before`, if any.
pub fn job_id(before: Option<&str>, random: u64) -> String {
    let own = format!("{random:016x}");
    format!("{}{}", before.and_then(|id| id.get(..INHERITED)).unwrap_or(&own[..INHERITED]), &own[INHERITED..])
}

#[doc(hidden)]
impl SinkStart {
    /// Says which job resumes, and from which checkpoint.
    pub fn resuming_job(self, job_id: &str, checkpoint: u64) -> Self {
        Self { resumed: Some((job_id.to_owned(), checkpoint)), ..self }
    }

    /// Whether `job` is the one that resumes, or one of its slots.
    pub fn is_of_job(&self, job: &str) -> bool {
        self.shares_digits(job, OF_JOB)
    }

    /// Whether `job` came before or after the one that resumes, by way of savepoints.
    pub fn is_related_to(&self, job: &str) -> bool {
        self.shares_digits(job, INHERITED) && !self.is_of_job(job)
    }

    /// Fails if `job`, which has committed `checkpoint`, has taken over from the one that resumes. Checkpoints' numbers go on
    /// from a savepoint's, so a job that came before has only lower ones.
    pub fn check_not_succeeded_by(&self, job: &str, checkpoint: u64) -> Fallible {
        let is_later = self.resumed.as_ref().is_some_and(|(_, own)| checkpoint > *own);
        if is_later && self.is_related_to(job) { Err(Error::invalid(Succeeded).into()) } else { Ok(()) }
    }

    fn shares_digits(&self, job: &str, count: usize) -> bool {
        let own = self.resumed.as_ref().and_then(|(id, _)| id.get(..count));
        own.is_some_and(|digits| job.starts_with(digits))
    }
}
