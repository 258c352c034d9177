//! Checkpoints: when to take them, where they are stored, who may write them, and committing sinks' work
//! once they are durable. What is inside a snapshot is none of this crate's business.
//!
//! Users pick a [`Location`] and may make a [savepoint()]. `flow-runtime` has both too.

#[doc(hidden)]
mod chain;
#[doc(hidden)]
mod coordinator;
#[doc(hidden)]
mod copies;
mod error;
#[doc(hidden)]
mod executor;
#[doc(hidden)]
mod files;
#[doc(hidden)]
mod manifest;
mod parts;
mod retention;
mod savepoint;
#[doc(hidden)]
mod session;
mod spill;
mod storage;
mod writing;

pub use savepoint::{Savepoint, savepoint};
pub use spill::Spill;
pub use storage::Location;

/// What the runtime and the simulation need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::chain::{Chain, Writer, check_claim, kept_checkpoints, newest};
    pub use crate::coordinator::{Action, Coordinator, Event, Policy};
    pub use crate::copies::LocalCopies;
    pub use crate::executor::{Executor, blocking};
    pub use crate::files::download;
    pub use crate::manifest::{DataFile, Manifest, Piece, Sharing, Status, Work};
    pub use crate::savepoint::import_savepoint;
    pub use crate::session::{
        Attached, Attempt, Committer, Participants, PendingPiece, Report, Session, Settled,
    };
    pub use crate::storage::{MemoryStorage, Storage, slot_storage};
}
