//! One run of a pipeline: taking the job over, restoring it, and seeing it to its end.

mod claim;
mod controls;
mod dry_run;
mod finished;
mod launch;
mod observer;
mod options;
mod outline;
mod partitions;
mod prepare;
mod restore;
mod review;
mod rewind;
mod stored;
mod summary;
mod threads;
mod trial;
mod tripwire;

pub(crate) use claim::ClaimError;
pub use controls::{Controls, Stopper};
pub(crate) use finished::{Difference, NotTheFinishedJob};
pub(crate) use launch::run_once;
pub use launch::{Host, run_job};
pub use options::RunOptions;
pub(crate) use outline::fingerprint;
pub use outline::{Aspect, Description};
pub(crate) use prepare::{check_sinks, prepare};
pub(crate) use restore::{Restored, RestoredStep};
pub(crate) use review::Review;
pub use review::{Finding, Verdict};
pub(crate) use stored::{Stored, StoredPartition, StoredSource, StoredState, StoredStep, UNION};
pub use summary::{CheckpointStats, Ending, Summary};
pub use threads::RunningJob;
pub(crate) use threads::{Threads, dry_run};
pub use tripwire::Tripwire;
