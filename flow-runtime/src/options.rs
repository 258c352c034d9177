//! How to run a pipeline.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use flow_checkpoint::Location;
use flow_core::engine::Fleet;
use flow_core::{ReadFrom, Result, SlotCluster, Span};
use flow_state::{MemoryBudget, StateBackend};

use crate::error::GraphError;
use crate::tripwire::Tripwire;

/// How to run a pipeline. Only what goes back or drops state changes its results.
#[derive(Debug, Clone)]
#[must_use]
pub struct RunOptions {
    pub(crate) checkpoints: Option<Location>,
    pub(crate) interval: Span,
    pub(crate) time_limit: Span,
    pub(crate) keep: usize,
    pub(crate) workers: usize,
    pub(crate) key_groups: u16,
    pub(crate) state: StateBackend,
    pub(crate) state_dir: PathBuf,
    pub(crate) memory: MemoryBudget,
    pub(crate) fresh: bool,
    pub(crate) savepoint: Option<Location>,
    pub(crate) may_drop: Vec<String>,
    pub(crate) read_from: BTreeMap<String, ReadFrom>,
    pub(crate) resets_watermarks: bool,
    pub(crate) slots: Option<u16>,
    pub(crate) fleet: Option<Arc<dyn Fleet>>,
    pub(crate) revision: u32,
    pub(crate) address: String,
    pub(crate) fingerprint: String,
    pub(crate) fetch_rows: usize,
    pub(crate) is_impatient: bool,
    pub(crate) checks_every_value: bool,
    pub(crate) always_evict: bool,
    pub(crate) stop_after_rows: Option<usize>,
    pub(crate) stops_at_end: bool,
    pub(crate) tripwire: Option<Arc<Tripwire>>,
}

impl RunOptions {
    /// Keeps checkpoints in `location`, and resumes from the newest one there.
    pub fn new(location: Location) -> Self {
        Self { checkpoints: Some(location), ..Self::without_checkpoints() }
    }

    /// For a run that will never be resumed. Sinks still commit at each interval.
    pub fn without_checkpoints() -> Self {
        Self {
            checkpoints: None,
            interval: Span::seconds(5),
            time_limit: Span::minutes(10),
            keep: 2,
            workers: std::thread::available_parallelism().map_or(1, |cores| cores.get()),
            key_groups: 1024,
            state: StateBackend::default(),
            state_dir: std::env::temp_dir(),
            memory: MemoryBudget::default(),
            fresh: false,
            savepoint: None,
            may_drop: Vec::new(),
            read_from: BTreeMap::new(),
            resets_watermarks: false,
            slots: None,
            fleet: None,
            revision: 1,
            address: String::new(),
            fingerprint: String::new(),
            fetch_rows: 1024,
            is_impatient: false,
            checks_every_value: false,
            always_evict: false,
            stop_after_rows: None,
            stops_at_end: false,
            tripwire: None,
        }
    }

    /// How often to take a checkpoint, and so how soon exactly-once output appears: 5 seconds unless set.
    pub fn checkpoint_every(self, interval: Span) -> Self {
        Self { interval, ..self }
    }

    /// When to give up on a checkpoint and try another: 10 minutes unless set.
    pub fn checkpoint_time_limit(self, time_limit: Span) -> Self {
        Self { time_limit, ..self }
    }

    /// How many of the newest manifests, with their data, clean-up leaves: 2 unless set.
    pub fn keep_checkpoints(self, keep: usize) -> Self {
        Self { keep, ..self }
    }

    /// How many worker threads to run: one for each core unless set. It may differ from run to run.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Into how many groups a new job divides its keys, which is the most workers it can ever have: 1,024 unless
    /// set. A job that exists keeps its own.
    pub fn key_groups(self, key_groups: u16) -> Self {
        Self { key_groups, ..self }
    }

    /// Where state goes that is not in the cache: RocksDB unless set.
    pub fn state(self, state: StateBackend) -> Self {
        Self { state, ..self }
    }

    /// Where the job makes its scratch folder: the system's temporary folder unless set.
    pub fn state_dir(self, state_dir: impl Into<PathBuf>) -> Self {
        Self { state_dir: state_dir.into(), ..self }
    }

    /// The memory to keep to: 1 GiB unless set.
    pub fn memory(self, memory: MemoryBudget) -> Self {
        Self { memory, ..self }
    }

    /// Starts over in place of resuming. Sinks may refuse to mix the output with what they hold.
    pub fn fresh(self, fresh: bool) -> Self {
        Self { fresh, ..self }
    }

    /// Starts from a savepoint. Once the job has checkpoints that descend from it, it resumes from those.
    pub fn start_from_savepoint(self, savepoint: Location) -> Self {
        Self { savepoint: Some(savepoint), ..self }
    }

    /// Lets the job drop what is stored under `STEP`, or `STEP/STATE`, if that has changed or is gone from the
    /// pipeline. It does nothing where nothing changed, so it is safe to leave in place.
    pub fn drop_state(mut self, name: impl Into<String>) -> Self {
        self.may_drop.push(name.into());
        self
    }

    /// Reads `source` from `place`, and not from where the checkpoint has it.
    ///
    /// Sinks get the results of rows that were read before a second time. The watermarks of the source and of the steps
    /// after it start again. Those steps keep their state, unless [`Self::drop_state`] names them. This happens once: a
    /// restart with the same `place` resumes as usual.
    pub fn read_from(mut self, source: impl Into<String>, place: ReadFrom) -> Self {
        self.read_from.insert(source.into(), place);
        self
    }

    /// Lets a stored watermark start again if it is more than `max_ahead` in the future, where every row would be late.
    /// It does nothing to any other, so it is safe to leave in place.
    pub fn reset_watermarks(self, resets_watermarks: bool) -> Self {
        Self { resets_watermarks, ..self }
    }

    /// Shares the job with every process that runs it on the same checkpoints, through the cluster of the first source or
    /// sink that has one. A process divides its [`Self::workers`] among those of the `count` slots that it holds. Another
    /// count takes a savepoint. `docs/deployment.md` is the guide.
    pub fn slots(self, count: u16) -> Self {
        Self { slots: Some(count), ..self }
    }

    /// Makes slots go through this cluster, in place of that of a source or a sink.
    pub fn slots_through(self, cluster: impl SlotCluster) -> Self {
        Self { fleet: Some(Arc::new(cluster)), ..self }
    }

    /// For a job with slots: 1 unless set. A changed pipeline needs a higher one, which ends the processes that have a
    /// lower one.
    pub fn revision(self, revision: u32) -> Self {
        Self { revision, ..self }
    }

    /// What tells one pipeline from another beyond its steps' names and state.
    #[doc(hidden)]
    pub fn fingerprint(self, fingerprint: String) -> Self {
        Self { fingerprint, ..self }
    }

    /// Where other processes of a job with slots can ask this one for live reads.
    #[doc(hidden)]
    pub fn address(self, address: String) -> Self {
        Self { address, ..self }
    }

    /// For tests: once sources have been read to their ends, it stops with event time where it stands.
    #[doc(hidden)]
    pub fn stopping_at_end(self, stops_at_end: bool) -> Self {
        Self { stops_at_end, ..self }
    }

    /// For tests of batch boundaries and eviction.
    #[doc(hidden)]
    pub fn stressed(self, fetch_rows: usize, always_evict: bool) -> Self {
        Self { fetch_rows, always_evict, ..self }
    }

    /// For simulations, where no time passes while timers fire: barriers overtake any timers.
    #[doc(hidden)]
    pub fn impatient(self) -> Self {
        Self { is_impatient: true, ..self }
    }

    /// For tests: whether each value of state is checked, at each use, to come back from storage unchanged.
    #[doc(hidden)]
    pub fn checking_every_value(self, checks_every_value: bool) -> Self {
        Self { checks_every_value, ..self }
    }

    /// For tests: stops once sources have read so many rows. It is exact only on one thread, a row to a fetch.
    #[doc(hidden)]
    pub fn stop_after_rows(self, rows: usize) -> Self {
        Self { stop_after_rows: Some(rows), ..self }
    }

    #[doc(hidden)]
    pub fn tripwire(self, tripwire: Arc<Tripwire>) -> Self {
        Self { tripwire: Some(tripwire), ..self }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let checks = [
            (
                "read_from",
                "left out for a job with slots. Read again as one process, between two savepoints",
                self.slots.is_none() || self.read_from.is_empty(),
            ),
            ("workers", "from 1 to the number of key groups", self.workers >= 1),
            ("slots", "from 1 to 1024", self.slots.is_none_or(|count| (1..=1024).contains(&count))),
            ("key_groups", "at least 1", self.key_groups >= 1),
            ("checkpoint_every", "more than zero", self.interval > Span::ZERO),
            ("checkpoint_time_limit", "more than zero", self.time_limit > Span::ZERO),
            ("keep_checkpoints", "at least 1", self.keep >= 1),
        ];
        match checks.into_iter().find(|(_, _, valid)| !valid) {
            Some((option, wanted, _)) => Err(GraphError::BadOption { option, wanted }.into()),
            None => Ok(()),
        }
    }
}
