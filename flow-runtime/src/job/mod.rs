//! One run of a pipeline: taking the job over, restoring it, and seeing it to its end.

mod claim;
mod controls;
mod launch;
mod observer;
mod options;
mod partitions;
mod restore;
mod stored;
mod summary;
mod threads;

pub(crate) use claim::{ClaimError, check_sinks_are_unused};
pub use controls::{Controls, Stopper};
pub(crate) use launch::run_once;
pub use launch::{Host, run_job};
pub use options::RunOptions;
pub(crate) use partitions::first_directory;
pub(crate) use restore::{Consent, Restored, RestoredStep};
pub(crate) use stored::{Stored, StoredPartition, StoredSource, StoredState, StoredStep, UNION};
pub use summary::{CheckpointStats, Ending, Summary};
pub use threads::RunningJob;
pub(crate) use threads::Threads;
