//! Mistakes in using a checkpointer.

use flow_core::{Error, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub(super) enum CheckpointerError {
    #[error("two sinks are named `{name}`; output is found by name, so each needs its own")]
    SameName { name: String },
    #[error("{location} holds {what}; give this checkpointer a place of its own")]
    Foreign { location: String, what: String },
    #[error(
        "the checkpoint has uncommitted output of a sink `{name}`; add that sink until a claim has committed it"
    )]
    UnknownSink { name: String },
    #[error(
        "the checkpoint holds a piece of the kind `{kind}` that this release cannot read; use the release that wrote it"
    )]
    Unreadable { kind: String },
    #[error(
        "a checkpoint's contents may have {limit} bytes, and these have {bytes}; keep state of that size elsewhere"
    )]
    TooLarge { bytes: usize, limit: usize },
    #[error("an earlier checkpoint has failed; claim the location again, and go on from what is restored")]
    FailedBefore,
    #[error(
        "it takes no records, since its checkpointer has not claimed yet, has failed or is gone, or a write has failed"
    )]
    NotWriting,
}

impl From<CheckpointerError> for Error {
    fn from(error: CheckpointerError) -> Self {
        use CheckpointerError::*;
        let kind = match error {
            SameName { .. } | Foreign { .. } | UnknownSink { .. } | TooLarge { .. } => ErrorKind::Invalid,
            Unreadable { .. } => ErrorKind::Damaged,
            FailedBefore | NotWriting => ErrorKind::Failed,
        };
        Self::new(kind, error)
    }
}
