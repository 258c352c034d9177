//! Lets a test aim a crash at the middle of a job, however short the job is.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Holds the sources at a given row until a checkpoint has some of their rows, and tells how far the job has got. All
/// processes of one simulated job share it.
#[derive(Debug, Default)]
pub struct Tripwire {
    /// None if sources are never held.
    pub(crate) hold_after_rows: Option<usize>,
    /// Rows a second for each source, so that a short job is still reading when a savepoint is asked for.
    pub max_rate: Option<f64>,
    /// A planted bug, for the simulation to find: a slot keeps the keys that a savepoint has brought for its neighbours.
    pub keeps_other_slots_keys: bool,
    pub(crate) rows_read: AtomicUsize,
    /// Of the last run. It may or may not have been stored.
    pub(crate) first_checkpoint_with_rows: std::sync::Mutex<Option<u64>>,
    pub(crate) has_checkpointed_rows: AtomicBool,
    pub(crate) input_has_ended: AtomicBool,
    pub(crate) has_finished: AtomicBool,
}

impl Tripwire {
    /// Holds the sources once they have read so many rows.
    pub fn holding_after(rows: usize) -> Self {
        Self { hold_after_rows: Some(rows), ..Self::default() }
    }

    /// Counts rows that were read again too.
    pub fn rows_read(&self) -> usize {
        self.rows_read.load(SeqCst)
    }

    /// Whether a start would now resume with some rows behind it and work ahead of it.
    pub fn is_mid_job(&self) -> bool {
        self.has_checkpointed_rows.load(SeqCst) && !self.has_finished.load(SeqCst)
    }

    /// Whether any process has read to the end.
    pub fn input_has_ended(&self) -> bool {
        self.input_has_ended.load(SeqCst)
    }
}
