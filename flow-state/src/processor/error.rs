//! What can go wrong with a processor and its snapshots.

use std::path::{Path, PathBuf};

use flow_core::{Error, ErrorKind, did_you_mean};

#[derive(Debug, thiserror::Error)]
pub(super) enum ProcessorError {
    #[error("there is no {what} `{name}`; {hint}")]
    Unknown { what: &'static str, name: String, hint: String },
    #[error("a processor needs at least one input")]
    NoInputs,
    #[error(
        "the input has ended, here or before the snapshot, so this message's timers could not wait; start a new processor"
    )]
    AfterEnd,
    #[error("an earlier call has failed, so the state may be half changed; go on from the last snapshot")]
    FailedBefore,
    #[error(
        "the setting `{setting}` is {stored} in the snapshot and {now} in the computation; undo the change, or start \
         without the snapshot"
    )]
    Setting { setting: String, stored: String, now: String },
    #[error(
        "`{state}` is {stored} in the snapshot and {now} in the computation{detail}; undo the change, or lose what is \
         stored with `drop_state(\"{state}\")`"
    )]
    State { state: String, stored: String, now: String, detail: String },
    #[error("cannot use {} for a snapshot: {source}; check its disk and rights", path.display())]
    Io { path: PathBuf, source: std::io::Error },
    #[error("the snapshot's file {} {fault}; restore the folder from a backup, or empty it to start over", path.display())]
    Damaged { path: PathBuf, fault: &'static str },
    #[error("the snapshot {} is of format version {version}, which this release cannot read; use a newer one", path.display())]
    Newer { path: PathBuf, version: u32 },
}

impl ProcessorError {
    pub(super) fn unknown<'a>(what: &'static str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
        Self::Unknown { what, name: name.to_owned(), hint: did_you_mean(name, known) }.into()
    }

    pub(super) fn io(path: &Path) -> impl Fn(std::io::Error) -> Self {
        |source| Self::Io { path: path.to_owned(), source }
    }
}

impl From<ProcessorError> for Error {
    fn from(error: ProcessorError) -> Self {
        use ProcessorError::*;
        let kind = match error {
            Unknown { .. } | NoInputs | AfterEnd | Setting { .. } | State { .. } => ErrorKind::Invalid,
            FailedBefore => ErrorKind::Failed,
            Io { .. } => ErrorKind::Unavailable,
            Damaged { .. } | Newer { .. } => ErrorKind::Damaged,
        };
        Self::new(kind, error)
    }
}
