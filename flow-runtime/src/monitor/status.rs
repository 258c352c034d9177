//! A job at one moment, as the metrics, the status page and the progress line show it.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use flow_core::engine::Locking;
use flow_core::{Clock, Lag, RuleStatus, Span, SystemClock, Timestamp};

use serde::{Deserialize, Serialize};

use super::MonitorState;
use super::counters::Counted;
use super::readings::{RunReading, SourceTime, TaskReading, Work};
use crate::mark::Mark;
use crate::topology::{Outlet, Step, StepKind};

/// Of a source's partitions, only so many are shown one by one: those furthest behind.
const MAX_PARTITIONS: usize = 1000;

/// How far a run has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Phase {
    /// It is taking the job over and restoring state, or has no slot.
    Starting,
    /// Its workers are at work.
    Running,
    /// It has finished, stopped or failed.
    Ended,
}

/// A job at one moment, from [`Monitor::status`](crate::Monitor::status). Counts are of this run, unless they say otherwise.
///
/// Its serialized form is for the processes of one job, and may change in any release.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The pipeline's name.
    pub pipeline: String,
    /// The moment, by the wall clock.
    pub at: Timestamp,
    /// The same by the [monotonic](Clock::monotonic) clock, for rates.
    pub monotonic_at: Timestamp,
    /// How far the run has got.
    pub phase: Phase,
    /// Whether it has been asked to stop.
    pub is_stopping: bool,
    /// How many workers it has. In a job with slots, those of this process.
    pub workers: usize,
    /// The slots that this process runs.
    pub slots: BTreeSet<u16>,
    /// The slots that have so many rows before them that this process's sources wait.
    #[doc(hidden)]
    pub slow_slots: BTreeSet<u16>,
    /// When the worker that has been busy for longest last finished a turn.
    #[doc(hidden)]
    pub slowest_turn: Option<Timestamp>,
    /// Its memory budget, in bytes.
    pub memory_budget: usize,
    /// Its named steps, each after those that it reads.
    pub steps: Vec<StepStatus>,
    /// Its checkpoints.
    pub checkpoints: CheckpointStatus,
}

/// How a job's checkpoints are going.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckpointStatus {
    /// How many have become durable.
    pub durable: u64,
    /// How many have failed or were given up.
    pub failures: u64,
    /// How often a sink's commit has failed.
    pub commit_failures: u64,
    /// The bytes of all uploads.
    pub uploaded_bytes: u64,
    /// The time since the last durable one, or since the start.
    pub age: Option<Span>,
    /// How often one is due.
    pub interval: Span,
    /// The latest hundred, oldest first.
    pub recent: Vec<CheckpointStats>,
    /// Whether sources wait until commits have caught up.
    pub sources_are_paused: bool,
    /// The outages that the job is waiting out, in words.
    pub troubles: Vec<String>,
}

/// One named step, over all workers.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepStatus {
    /// Its name. A sink may have that of another step.
    pub name: String,
    /// What it does.
    pub kind: StepKind,
    #[doc(hidden)]
    pub inputs: Vec<Outlet>,
    /// The records that it has read, or was given.
    pub rows_in: u64,
    /// The records of its main output.
    pub rows_out: u64,
    /// Its late records, since the job began.
    pub late: u64,
    /// Whether those are lost, because nothing reads them.
    pub drops_late_rows: bool,
    /// The rows that went to its `errors`.
    pub bad: u64,
    /// What it gave up to keep within a limit.
    pub dropped: u64,
    /// How long it has waited for later steps, added up over the workers.
    pub back_pressure: Span,
    /// Only sources with event time and stateful steps have one.
    pub watermark: Option<Timestamp>,
    /// Whether it is a computation that waits for its watermark.
    #[doc(hidden)]
    pub goes_by_event_time: bool,
    /// What else its output waits for, if it has [said](flow_core::Setup::waits_for).
    pub waits_for: Option<String>,
    /// Whether it is a step that runs rules, though it may have none.
    #[doc(hidden)]
    pub runs_rules: bool,
    /// Its rules, in the order of their ids.
    pub rules: Vec<RuleStatus>,
    /// No event-time timer of its is due before this.
    pub next_timer: Option<Timestamp>,
    /// About how many keys have state or timers.
    pub keys: Option<u64>,
    /// An estimate of its state in memory.
    pub cached_bytes: Option<u64>,
    /// The size of its state in the last checkpoint.
    pub stored_bytes: Option<u64>,
    /// For a sink: how many pieces of work wait for their commit.
    pub pending_commits: u64,
    /// For a sink: whether it keeps output open across checkpoints, as a file that has yet to roll.
    #[doc(hidden)]
    pub has_open_output: bool,
    /// For a source that has event time.
    pub time: Option<SourceTime>,
    /// For a source: whether it will end.
    pub is_bounded: bool,
    /// For a source: what all its partitions have yet to read, if each knows.
    pub lag: Option<Lag>,
    /// Up to 1,000 unfinished partitions: those that hold the watermark back most first, and idle ones last.
    pub partitions: Vec<PartitionStatus>,
}

/// One partition of a source.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// Its name.
    pub name: String,
    /// Its own watermark.
    pub watermark: Timestamp,
    /// Whether the source's watermark has stopped waiting for it.
    pub is_idle: bool,
    /// Unless it has more to read: how long it has had no row.
    pub quiet_for: Option<Span>,
    /// For how long it has had no row and has not been known to be caught up, as when its broker is out of reach.
    pub in_doubt_for: Option<Span>,
    /// What it has yet to read, if it knows.
    pub lag: Option<Lag>,
}

impl Status {
    /// The step of this name. Where a sink shares it with another step, that is the other one.
    pub fn step(&self, name: &str) -> Option<&StepStatus> {
        self.steps.iter().filter(|step| step.name == name).min_by_key(|step| step.kind == StepKind::Sink)
    }
    pub(super) fn of(job: &MonitorState, with_partitions: bool) -> Self {
        let (at, now) = (SystemClock.now(), SystemClock.monotonic());
        let (runs, mut tasks) = (job.runs.all(), job.tasks.all());
        for task in tasks.iter_mut().filter(|_| !with_partitions) {
            if let Work::Source { unfinished, .. } = &mut task.work {
                *unfinished = Default::default();
            }
        }
        let count = |counted| job.counters.value(counted, "");
        let troubles = runs.iter().flat_map(|run| run.troubles.values());
        Self {
            pipeline: job.pipeline.clone(),
            at,
            monotonic_at: now,
            phase: match tasks.is_empty() {
                _ if job.has_ended.load(Relaxed) => Phase::Ended,
                true => Phase::Starting,
                false => Phase::Running,
            },
            is_stopping: job.is_stopping.load(Relaxed),
            workers: runs.iter().map(|run| run.workers).sum(),
            slots: runs.iter().filter_map(|run| run.slot).collect(),
            slow_slots: runs.iter().flat_map(|run| &run.slow_slots).copied().collect(),
            slowest_turn: tasks.iter().map(|task| at - (now - task.at)).min(),
            memory_budget: job.budget.bytes(),
            steps: job
                .topology
                .steps
                .iter()
                .map(|step| StepStatus::of(step, job, &runs, &tasks, now))
                .collect(),
            checkpoints: CheckpointStatus {
                durable: count(Counted::Checkpoints),
                failures: count(Counted::CheckpointFailures),
                commit_failures: count(Counted::CommitFailures),
                uploaded_bytes: count(Counted::UploadedBytes),
                age: runs.iter().map(|run| now - run.checkpointed_at).max(),
                interval: job.interval,
                recent: job.recent.locked().iter().cloned().collect(),
                sources_are_paused: runs.iter().any(|run| run.sources_are_paused),
                troubles: troubles.cloned().collect(),
            },
        }
    }

    /// The sources whose rows can reach a step.
    #[doc(hidden)]
    pub fn sources_of(&self, step: usize) -> Vec<&StepStatus> {
        let (mut reached, mut next) = (vec![step], 0);
        while let Some(&step) = reached.get(next) {
            for input in &self.steps[step].inputs {
                if !reached.contains(&input.step) {
                    reached.push(input.step);
                }
            }
            next += 1;
        }
        reached
            .into_iter()
            .map(|step| &self.steps[step])
            .filter(|step| step.kind == StepKind::Source)
            .collect()
    }
}

impl StepStatus {
    fn of(
        step: &Step,
        job: &MonitorState,
        runs: &[RunReading],
        tasks: &[TaskReading],
        now: Timestamp,
    ) -> Self {
        let Step { name, kind, inputs, last_stages } = step;
        // A sink may have the name of another step.
        let is_sink = *kind == StepKind::Sink;
        let count = |counted| if is_sink { 0 } else { job.counters.value(counted, name) };
        let entered = match kind {
            StepKind::Source => Counted::Read,
            StepKind::Computation => Counted::Entered,
            StepKind::Sink => Counted::Written,
        };
        let pending = runs.iter().filter(|_| is_sink).filter_map(|run| run.pending_commits.get(name));
        let mut status = Self {
            name: name.clone(),
            kind: *kind,
            inputs: inputs.clone(),
            rows_in: job.counters.value(entered, name),
            rows_out: last_stages.iter().map(|&stage| count(Counted::Emitted(stage))).sum(),
            late: count(Counted::Late),
            bad: count(Counted::Bad),
            dropped: count(Counted::Dropped),
            back_pressure: Span::millis(count(Counted::BlockedMillis) as i64),
            watermark: None,
            goes_by_event_time: false,
            next_timer: None,
            keys: None,
            cached_bytes: None,
            stored_bytes: None,
            pending_commits: pending.sum(),
            has_open_output: is_sink && runs.iter().any(|run| run.sinks_with_open_work.contains(name)),
            drops_late_rows: false,
            waits_for: None,
            runs_rules: false,
            rules: Vec::new(),
            time: None,
            is_bounded: false,
            lag: None,
            partitions: Vec::new(),
        };
        let own: Vec<_> = tasks.iter().filter(|task| !is_sink && task.step == *name).collect();
        own.iter().for_each(|task| status.add(&task.work, now));
        status.watermark = status.watermark.map(|_| Mark::of_all(own.iter().map(|task| task.mark)).watermark);
        status.stored_bytes =
            status.keys.map(|_| runs.iter().filter_map(|run| run.stored_bytes.get(name)).sum());
        status.lag = total_lag(status.partitions.iter().map(|partition| partition.lag));
        status.put_in_order();
        status
    }

    pub(super) fn put_in_order(&mut self) {
        self.rules = merged(std::mem::take(&mut self.rules));
        self.partitions
            .sort_by(|a, b| (a.is_idle, a.watermark, &a.name).cmp(&(b.is_idle, b.watermark, &b.name)));
        self.partitions.truncate(MAX_PARTITIONS);
    }

    /// Leaves the start of time in `watermark` if the step has one.
    fn add(&mut self, work: &Work, now: Timestamp) {
        match work {
            Work::Source { time, is_bounded, unfinished, lag_of } => {
                (self.watermark, self.time, self.is_bounded) =
                    (time.map(|_| Timestamp::MIN), *time, *is_bounded);
                self.partitions.extend(unfinished.iter().map(|partition| PartitionStatus {
                    name: partition.name.clone(),
                    watermark: partition.mark.watermark,
                    is_idle: partition.mark.idle,
                    quiet_for: partition.quiet_since.map(|since| now - since),
                    in_doubt_for: partition.in_doubt_since.map(|since| now - since),
                    lag: lag_of(partition),
                }));
            }
            Work::Computation(reading) => {
                self.watermark = Some(Timestamp::MIN);
                self.goes_by_event_time |= reading.needs_event_time || reading.next_timer.is_some();
                self.waits_for.clone_from(&reading.waits_for);
                self.drops_late_rows = reading.drops_late_rows;
                self.runs_rules |= reading.rules.is_some();
                self.rules.extend_from_slice(reading.rules.as_deref().unwrap_or_default());
                self.next_timer = self.next_timer.into_iter().chain(reading.next_timer).min();
                *self.keys.get_or_insert(0) += reading.keys;
                *self.cached_bytes.get_or_insert(0) += reading.cached_bytes as u64;
            }
        }
    }
}

/// One for each id, of what all workers have said.
fn merged(mut rules: Vec<RuleStatus>) -> Vec<RuleStatus> {
    rules.sort_by(|a, b| a.id.cmp(&b.id));
    rules.dedup_by(|other, first| {
        let is_same = other.id == first.id;
        if is_same {
            first.matches += other.matches;
            first.is_in_force &= other.is_in_force;
            first.fault = first.fault.take().or(other.fault.take());
        }
        is_same
    });
    rules
}

pub(super) fn total_lag(lags: impl Iterator<Item = Option<Lag>>) -> Option<Lag> {
    let add = |total, lag| match (total?, lag?) {
        (Lag::Records(total), Lag::Records(more)) => Some(Lag::Records(total + more)),
        (Lag::Bytes(total), Lag::Bytes(more)) => Some(Lag::Bytes(total + more)),
        _ => None,
    };
    lags.reduce(add)?
}

/// One durable checkpoint.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckpointStats {
    /// Its number.
    pub checkpoint: u64,
    /// When it became durable.
    pub durable_at: Timestamp,
    /// The size of all the state in it.
    pub bytes: u64,
    /// How much of that had to be uploaded.
    pub uploaded_bytes: u64,
    /// From its start until it was durable.
    pub took: Span,
    /// The longest that a step's snapshot kept its worker from other work.
    pub held_workers: Span,
}
