//! One run of a pipeline: taking the job over, restoring it, and seeing it to its end.
//!
//! Whatever can be refused is refused before the claim. After the claim, all output that the checkpoint covers is
//! committed before any row is read.

mod claim;
mod finished;
mod host;
mod lifecycle;
mod memories;
mod observer;
mod outline;
mod partitions;
mod prepare;
mod restore;
mod review;
mod rewind;
mod slot_share;
mod summary;
mod trial;

pub(crate) use claim::{ClaimError, Claimant, open_savepoint};
pub(crate) use finished::{Difference, NotTheFinishedJob};
pub use host::Host;
pub(crate) use lifecycle::{finish_sinks, run_once};
pub(crate) use outline::{fingerprint, identity};
pub(crate) use prepare::{check_sinks, prepare};
pub(crate) use review::Review;
pub use review::{Finding, Verdict};
pub(crate) use slot_share::check_partitions_can_be_shared;
pub use summary::{Ending, Summary};
