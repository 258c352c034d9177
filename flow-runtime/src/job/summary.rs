//! What a run did.

use std::collections::{BTreeMap, BTreeSet};

use crate::monitor::{CheckpointStats, Counted};

/// How a run came to its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// All input was read, and all output is committed.
    Finished,
    /// It was asked to stop, and can be resumed.
    Stopped,
    /// An earlier run had finished, so this one read and wrote nothing new.
    AlreadyFinished,
}

/// What one run of a job did. Counts start from zero at each run, but for that of late rows.
#[derive(Debug, Clone)]
pub struct Summary {
    pub(crate) ending: Ending,
    pub(crate) resumed_from: Option<u64>,
    pub(crate) counts: BTreeMap<(Counted, String), u64>,
    pub(crate) drops_late_rows: BTreeSet<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) checkpoints: Vec<CheckpointStats>,
}

impl Summary {
    pub(crate) fn empty(ending: Ending) -> Self {
        Self {
            ending,
            resumed_from: None,
            counts: BTreeMap::new(),
            drops_late_rows: BTreeSet::new(),
            warnings: Vec::new(),
            checkpoints: Vec::new(),
        }
    }

    /// How it ended.
    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// The checkpoint that it went on from.
    pub fn resumed_from(&self) -> Option<u64> {
        self.resumed_from
    }

    /// The rows that each source read, bad ones included.
    pub fn read(&self) -> BTreeMap<&str, u64> {
        self.of(Counted::Read)
    }

    /// The rows that each sink was given.
    pub fn written(&self) -> BTreeMap<&str, u64> {
        self.of(Counted::Written)
    }

    /// The rows that have come too late for each step since the job began: those of its side outputs named `late` or
    /// `late.SOMETHING`.
    pub fn late(&self) -> BTreeMap<&str, u64> {
        self.of(Counted::Late)
    }

    /// Whether the late rows of `step` are lost, because nothing reads them.
    pub fn drops_late_rows(&self, step: &str) -> bool {
        self.drops_late_rows.contains(step)
    }

    /// The rows that each step sent to its `errors` stream.
    pub fn bad(&self) -> BTreeMap<&str, u64> {
        self.of(Counted::Bad)
    }

    /// What each step gave up to keep within a limit: the records of its side output named `dropped`.
    pub fn dropped(&self) -> BTreeMap<&str, u64> {
        self.of(Counted::Dropped)
    }

    /// For a job with slots, how often this process's share of them changed.
    pub fn rebalances(&self) -> u64 {
        self.of(Counted::Rebalances).into_values().sum()
    }

    /// For a job with slots, how often this process started one.
    #[doc(hidden)]
    pub fn slots_started(&self) -> u64 {
        self.of(Counted::SlotStarts).into_values().sum()
    }

    /// What sources found worth telling.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Its last checkpoints, up to a hundred, oldest first.
    pub fn checkpoints(&self) -> &[CheckpointStats] {
        &self.checkpoints
    }

    fn of(&self, counted: Counted) -> BTreeMap<&str, u64> {
        self.counts
            .iter()
            .filter(|((what, _), _)| *what == counted)
            .map(|((_, step), count)| (step.as_str(), *count))
            .collect()
    }
}
