//! The three questions that a probe may ask of a job.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use flow_core::engine::Locking;
use flow_core::{Clock, Error, ErrorKind, Result, Span, SystemClock, Timestamp};

use super::Monitor;

/// A commit may fail once for a passing reason, such as a change of leader.
const FAILED_COMMITS: u32 = 3;
/// A worker's turn usually takes milliseconds, and seconds when it stores a full cache.
const LONGEST_HEALTHY_TURN: Span = Span::seconds(60);

#[derive(Debug, thiserror::Error)]
enum Unhealthy {
    #[error("the job has ended")]
    Ended,
    #[error("the job is starting")]
    Starting,
    #[error(
        "no checkpoint has become durable for {age}: a step is stuck, or the checkpoints' storage is out of reach"
    )]
    NoCheckpoint { age: Span },
    #[error("the commits of sink `{sink}` keep failing")]
    NoCommit { sink: String },
    #[error("output has waited for its commit for {age}")]
    SlowCommit { age: Span },
    #[error("a worker has been stuck for {age}")]
    Stuck { age: Span },
}

fn fail(fault: Unhealthy) -> Result<()> {
    Err(Error::new(ErrorKind::Unavailable, fault))
}

/// One worker's sign of life.
pub(crate) struct Heartbeat {
    /// When its turn began; the end of time before its first and after its last.
    turn_began: AtomicI64,
    is_in_sink: AtomicBool,
}

impl Heartbeat {
    pub(super) fn new() -> Self {
        Self { turn_began: AtomicI64::new(i64::MAX), is_in_sink: AtomicBool::new(false) }
    }

    pub(crate) fn beat(&self, now: Timestamp) {
        self.turn_began.store(now.as_millis(), Relaxed);
    }

    /// A sink's writer may be waiting out an outage of its destination.
    #[inline]
    pub(crate) fn in_sink<R>(&self, call: impl FnOnce() -> R) -> R {
        self.is_in_sink.store(true, Relaxed);
        let outcome = call();
        self.is_in_sink.store(false, Relaxed);
        outcome
    }
}

impl Monitor {
    /// Whether a restart would not help. It fails only once the job has ended, or a worker has been stuck in a step for
    /// longer than the checkpoints' interval and time limit together. It never fails for an outage that the job waits out.
    pub fn liveness(&self) -> Result<()> {
        match self.longest_turn_where(|heartbeat| !heartbeat.is_in_sink.load(Relaxed)) {
            _ if self.0.has_ended.load(Relaxed) => fail(Unhealthy::Ended),
            age if age > self.0.patience => fail(Unhealthy::Stuck { age }),
            _ => Ok(()),
        }
    }

    /// Whether output is flowing, or will once the job has started. It fails while checkpoints or commits do not come, or a
    /// worker is stuck.
    pub fn health(&self) -> Result<()> {
        self.liveness()?;
        let (now, patience) = (SystemClock.monotonic(), self.0.patience);
        let age = self.longest_turn();
        if age > LONGEST_HEALTHY_TURN.min(patience) {
            return fail(Unhealthy::Stuck { age });
        }
        self.0.runs.all().into_iter().try_for_each(|run| {
            let failing = run.failed_commits.into_iter().find(|(_, failures)| *failures >= FAILED_COMMITS);
            match (failing, run.waits_for_commit_since.map(|since| now - since)) {
                _ if now - run.checkpointed_at > patience => {
                    fail(Unhealthy::NoCheckpoint { age: now - run.checkpointed_at })
                }
                (Some((sink, _)), _) => fail(Unhealthy::NoCommit { sink }),
                (_, Some(age)) if age > patience => fail(Unhealthy::SlowCommit { age }),
                _ => Ok(()),
            }
        })
    }

    /// Whether the job has restored its state, and is [healthy](Self::health). With slots, that is once this process has joined the others.
    pub fn readiness(&self) -> Result<()> {
        self.health()?;
        if self.is_starting() { fail(Unhealthy::Starting) } else { Ok(()) }
    }

    #[doc(hidden)]
    pub fn is_starting(&self) -> bool {
        !self.0.has_started.load(Relaxed)
    }

    /// For how long the worker that is most held up has been at its turn.
    #[doc(hidden)]
    pub fn longest_turn(&self) -> Span {
        self.longest_turn_where(|_| true)
    }

    fn longest_turn_where(&self, counts: impl Fn(&Heartbeat) -> bool) -> Span {
        let heartbeats = self.0.heartbeats.locked();
        let began = heartbeats
            .iter()
            .filter_map(|heartbeat| heartbeat.upgrade())
            .filter(|heartbeat| counts(heartbeat));
        let now = SystemClock.monotonic();
        began
            .map(|heartbeat| now - Timestamp::from_millis(heartbeat.turn_began.load(Relaxed)).min(now))
            .max()
            .unwrap_or_default()
    }
}
