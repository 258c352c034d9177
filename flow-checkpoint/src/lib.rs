//! Checkpoints: when to take them, where they are stored, who may write them, and committing sinks' work
//! once they are durable. What is inside a snapshot is none of this crate's business.
//!
//! A [`Checkpointer`] gives a loop of your own exactly-once output, through the same sinks as a job's.
//! `examples/number_lines.rs` is a whole program. Checkpoints go to a [`Location`], which may be a [`Storage`] of your own.

#[doc(hidden)]
mod chain;
mod checkpointer;
#[doc(hidden)]
mod coordinator;
#[doc(hidden)]
mod copies;
mod error;
#[doc(hidden)]
mod executor;
#[doc(hidden)]
mod files;
mod listing;
#[doc(hidden)]
mod manifest;
mod parts;
mod retention;
mod savepoint;
#[doc(hidden)]
mod session;
mod spill;
mod storage;
mod threads;
mod write_ahead;
mod writing;

/// What a [`Storage`] holds.
pub use bytes::Bytes;
pub use checkpointer::{Checkpointer, CheckpointerBuilder, SinkHandle};
/// What the calls of a [`Storage`] return.
pub use futures::future::BoxFuture;
pub use listing::{CheckpointInfo, list_checkpoints};
pub use savepoint::{Savepoint, savepoint};
pub use spill::Spill;
pub use storage::{Location, PathIsTaken, Storage};
pub use write_ahead::{
    Destination, Marker, MissingMarker, Outcome, Refused, Transaction, WriteAhead, WriteAheadSink,
};

/// What the runtime and the simulation need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::chain::{Chain, Writer, check_claim, claim_of, kept_checkpoints, newest};
    pub use crate::coordinator::{Action, Coordinator, Event, Policy};
    pub use crate::copies::LocalCopies;
    pub use crate::executor::{Executor, blocking};
    pub use crate::files::download;
    pub use crate::manifest::{DataFile, Manifest, Piece, Sharing, Status, Work};
    pub use crate::savepoint::{check_takes_savepoint, import_savepoint, save_together};
    pub use crate::session::{
        Attached, Attempt, Committer, Participants, PendingPiece, Report, Session, Settled, attached,
    };
    pub use crate::storage::{MemoryStorage, slot_folder, slot_storage};
}
