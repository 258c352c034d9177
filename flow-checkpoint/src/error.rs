//! What can go wrong with checkpoints.

use std::path::PathBuf;

use flow_core::{BoxError, Error, ErrorKind, Span};

#[derive(Debug, thiserror::Error)]
pub(crate) enum CheckpointError {
    #[error("cannot use {location} for checkpoints: {reason}")]
    Location { location: String, reason: String },
    #[error("cannot {action} {file}: {source}")]
    Storage { action: &'static str, file: String, source: BoxError },
    #[error("cannot use the local file {}: {source}", path.display())]
    Local { path: PathBuf, source: std::io::Error },
    #[error(
        "the checkpoint file {file} {fault}. Restore it from a backup; going on from anything older would repeat \
         output, so that takes `--fresh`, with a savepoint or without"
    )]
    Damaged { file: String, fault: String },
    #[error(
        "the checkpoint file {file} is of format version {version}, and this release reads up to {known}; use a newer one"
    )]
    Newer { file: String, version: u32, known: u32 },
    #[error("another process has taken this job over (it wrote {file}), so this one stops")]
    Replaced { file: String },
    #[error(
        "another process keeps writing checkpoints to {location} faster than this one can take over; stop it first"
    )]
    Contended { location: String },
    #[error(
        "{location} overwrites a file when asked to write it only if it is new (it ignores `If-None-Match`), so two \
         processes could both commit the job's output; use a store that honours that header, or a folder"
    )]
    NoFencing { location: String },
    #[error(
        "the job keeps replacing its checkpoints in {location} faster than they can be copied; allow this command to write \
     there, raise the job's `--keep-checkpoints`, or stop the job"
    )]
    Outrun { location: String },
    #[error("checkpoint {checkpoint} took longer than {limit}")]
    TimedOut { checkpoint: u64, limit: Span },
    #[error("{location} holds no checkpoint")]
    Empty { location: String },
    #[error(
        "{location} holds a job with slots, whose checkpoints are of different moments; ask the running job for a savepoint, with `flow savepoint` or `SavepointRequest`"
    )]
    Shared { location: String },
    #[error("{location} is not empty; give a savepoint a new place")]
    Occupied { location: String },
}

impl From<CheckpointError> for Error {
    fn from(error: CheckpointError) -> Self {
        use CheckpointError::*;
        let kind = match error {
            Location { .. } | NoFencing { .. } | Empty { .. } | Shared { .. } | Occupied { .. } => {
                ErrorKind::Invalid
            }
            Storage { .. } | Local { .. } | Contended { .. } | Outrun { .. } | TimedOut { .. } => {
                ErrorKind::Unavailable
            }
            Damaged { .. } | Newer { .. } => ErrorKind::Damaged,
            Replaced { .. } => ErrorKind::Replaced,
        };
        Self::new(kind, error)
    }
}
