//! One run of a pipeline: taking the job over, restoring it, and seeing it to its end.

mod claim;
mod controls;
mod launch;
mod observer;
mod options;
mod restore;
mod stored;
mod summary;
mod threads;

pub(crate) use claim::check_sinks_are_unused;
pub use controls::{Controls, Stopper};
pub use launch::{Host, run_job};
pub(crate) use launch::{first_directory, run_once};
pub use options::RunOptions;
pub(crate) use restore::{Consent, Restored, RestoredStep};
pub(crate) use stored::{StoredPartition, StoredSource, StoredStep};
pub use summary::{CheckpointStats, Ending, Summary};
pub(crate) use summary::{Counted, Counter, Counters};
pub use threads::RunningJob;
