//! Decides when to checkpoint and what to commit. It is a pure state machine: events in, actions out.

use std::collections::{BTreeMap, BTreeSet};

use flow_core::{Span, Timestamp};

use crate::manifest::{Status, Work};

/// Sources pause while sinks have uncommitted work of this many checkpoints.
const MAX_BACKLOG: usize = 8;
/// While a job runs it waits out any outage. Once it is ending, it gives up after this many failures in a row.
const ATTEMPTS_WHEN_ENDING: u32 = 5;

#[derive(Debug, Clone, Copy)]
pub struct Policy {
    pub interval: Span,
    pub time_limit: Span,
    /// If set, checkpoints are due at whole intervals from this time, and not an interval after the last. Slots that
    /// share an origin take theirs together.
    pub origin: Option<Timestamp>,
}

impl Policy {
    /// When the next checkpoint is due, if one was started at `started`.
    pub fn next_after(&self, started: Timestamp) -> Timestamp {
        let since_due =
            |origin: Timestamp| (started - origin).as_millis().rem_euclid(self.interval.as_millis());
        started + self.interval - Span::millis(self.origin.map_or(0, since_due))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// Time has passed.
    Tick,
    /// A task has passed a barrier, and its sinks prepared `work` there.
    Acknowledged {
        checkpoint: u64,
        task: usize,
        work: Vec<Work>,
    },
    /// The outcome of the last `Store` or `Close`.
    Stored {
        durable: bool,
    },
    /// The outcome of the sink's last `Commit`.
    Committed {
        sink: String,
        done: bool,
    },
    /// Something waits for the next checkpoint.
    CheckpointWanted,
    InputEnded,
    StopRequested,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Send a barrier through the job. After a `last` one, tasks do nothing but pass barriers.
    Trigger {
        checkpoint: u64,
        last: bool,
    },
    /// Not every task answered in time. Its snapshots can go; its sinks' work is kept for the next.
    Abandon {
        checkpoint: u64,
    },
    Store {
        checkpoint: u64,
        pending: Vec<Work>,
        status: Status,
        deadline: Timestamp,
    },
    Commit(Work),
    /// Store the last checkpoint again with nothing pending, so that users may move the output away.
    Close,
    Exit(Status),
    /// Fail with the last error.
    GiveUp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Phase {
    Waiting {
        until: Timestamp,
    },
    /// The tasks to hear from are fixed when the checkpoint starts.
    Collecting {
        silent: BTreeSet<usize>,
        started: Timestamp,
        status: Status,
    },
    Storing {
        started: Timestamp,
        status: Status,
    },
    /// The last checkpoint is durable.
    Committing {
        status: Status,
        close_at: Timestamp,
    },
    Closing {
        status: Status,
    },
    Over,
}

#[derive(Debug, Default)]
struct Commits {
    in_flight: bool,
    failures: u32,
    retry_at: Option<Timestamp>,
}

#[derive(Debug)]
pub struct Coordinator {
    policy: Policy,
    tasks: BTreeSet<usize>,
    phase: Phase,
    /// The newest checkpoint that was triggered, and the newest that is durable.
    current: u64,
    durable: u64,
    failures: u32,
    ending: Option<Status>,
    is_hurried: bool,
    /// Whether a last barrier has gone out. From then on the job cannot come to a different end.
    frozen: bool,
    /// In order of checkpoint. Work stays here until it is committed, whatever becomes of its checkpoint.
    pending: Vec<Work>,
    sinks: BTreeMap<String, Commits>,
}

fn pause_after(failures: u32) -> Span {
    Span::millis(100 << failures.min(8))
}

impl Coordinator {
    /// Goes on from the checkpoint `resumed`, all of whose work is committed.
    pub fn new(policy: Policy, tasks: BTreeSet<usize>, resumed: u64, now: Timestamp) -> Self {
        Self {
            policy,
            tasks,
            phase: Phase::Waiting { until: policy.next_after(now) },
            current: resumed,
            durable: resumed,
            failures: 0,
            ending: None,
            is_hurried: false,
            frozen: false,
            pending: Vec::new(),
            sinks: BTreeMap::new(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Timestamp) -> Vec<Action> {
        let mut actions = Vec::new();
        match event {
            Event::Tick => {}
            Event::Acknowledged { checkpoint, task, work } => self.acknowledge(checkpoint, task, work),
            Event::Stored { durable } => self.stored(durable, now, &mut actions),
            Event::Committed { sink, done } => self.committed(&sink, done, now, &mut actions),
            Event::CheckpointWanted => self.is_hurried = true,
            Event::InputEnded => self.end(Status::Finished, now),
            Event::StopRequested => self.end(self.ending.unwrap_or(Status::Stopped), now),
        }
        self.advance(now, &mut actions);
        self.commit(now, &mut actions);
        actions
    }

    /// When a `Tick` is due.
    pub fn next_tick(&self) -> Timestamp {
        let phase = match self.phase {
            Phase::Waiting { until } => until,
            Phase::Collecting { started, .. } => started + self.policy.time_limit,
            Phase::Committing { close_at, .. } if !self.has_uncommitted() => close_at,
            _ => Timestamp::MAX,
        };
        self.sinks.values().filter_map(|commits| commits.retry_at).fold(phase, Timestamp::min)
    }

    /// Whether sources should pause until checkpoints and commits have caught up.
    pub fn is_backlogged(&self) -> bool {
        self.pending.chunk_by(|a, b| a.checkpoint == b.checkpoint).count() >= MAX_BACKLOG
    }

    pub fn pending(&self) -> &[Work] {
        &self.pending
    }

    fn has_uncommitted(&self) -> bool {
        self.pending.iter().any(|work| !work.still_open)
    }

    fn end(&mut self, status: Status, now: Timestamp) {
        if self.frozen {
            return;
        }
        if self.ending.replace(status).is_none() {
            self.failures = 0;
            self.sinks.values_mut().for_each(|commits| (commits.failures, commits.retry_at) = (0, None));
        }
        if let Phase::Waiting { until } = &mut self.phase {
            *until = now;
        }
    }

    fn acknowledge(&mut self, checkpoint: u64, task: usize, work: Vec<Work>) {
        for one in work {
            let place = self.pending.partition_point(|earlier| {
                (earlier.checkpoint, earlier.worker) <= (one.checkpoint, one.worker)
            });
            self.pending.insert(place, one);
        }
        if let Phase::Collecting { silent, .. } = &mut self.phase
            && checkpoint == self.current
        {
            silent.remove(&task);
        }
    }

    fn advance(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        if let Phase::Waiting { until } = self.phase
            && (until <= now || (self.is_hurried && self.failures == 0))
        {
            (self.current, self.is_hurried) = (self.current + 1, false);
            self.frozen = self.ending.is_some();
            let status = self.ending.unwrap_or(Status::Running);
            self.phase = Phase::Collecting { silent: self.tasks.clone(), started: now, status };
            actions.push(Action::Trigger { checkpoint: self.current, last: self.frozen });
        }
        match self.phase {
            Phase::Collecting { ref silent, started, status } if silent.is_empty() => {
                let checkpoint = self.current;
                self.pending.retain(|work| !work.still_open || work.checkpoint == checkpoint);
                let deadline = now + self.policy.time_limit;
                actions.push(Action::Store { checkpoint, pending: self.pending.clone(), status, deadline });
                self.phase = Phase::Storing { started, status };
            }
            Phase::Collecting { started, .. } if started + self.policy.time_limit <= now => {
                actions.push(Action::Abandon { checkpoint: self.current });
                self.checkpoint_failed(now, actions);
            }
            Phase::Committing { status, close_at } if !self.has_uncommitted() && close_at <= now => {
                actions.push(Action::Close);
                self.phase = Phase::Closing { status };
            }
            _ => {}
        }
    }

    fn stored(&mut self, durable: bool, now: Timestamp, actions: &mut Vec<Action>) {
        match self.phase {
            Phase::Storing { started, status } if durable => {
                (self.durable, self.failures) = (self.current, 0);
                self.phase = match (status, self.ending) {
                    (Status::Running, None) => Phase::Waiting { until: self.policy.next_after(started) },
                    (Status::Running, Some(_)) => Phase::Waiting { until: now },
                    _ => Phase::Committing { status, close_at: now },
                };
            }
            Phase::Storing { .. } => self.checkpoint_failed(now, actions),
            Phase::Closing { status } if durable => self.over(Action::Exit(status), actions),
            Phase::Closing { status } => {
                self.failures += 1;
                self.phase = Phase::Committing { status, close_at: now + pause_after(self.failures) };
                self.give_up_if(self.failures, actions);
            }
            _ => {}
        }
    }

    fn checkpoint_failed(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        self.failures += 1;
        let pause = pause_after(self.failures);
        self.phase =
            Phase::Waiting { until: now + if self.ending.is_some() { pause } else { self.policy.interval } };
        self.give_up_if(self.failures, actions);
    }

    fn committed(&mut self, sink: &str, done: bool, now: Timestamp, actions: &mut Vec<Action>) {
        let commits = self.sinks.entry(sink.to_owned()).or_default();
        let failures = if done { 0 } else { commits.failures + 1 };
        *commits =
            Commits { in_flight: false, failures, retry_at: (!done).then(|| now + pause_after(failures)) };
        if done
            && let Some(oldest) = self.pending.iter().position(|work| work.sink == sink && !work.still_open)
        {
            self.pending.remove(oldest);
        }
        self.give_up_if(failures, actions);
    }

    /// Starts each idle sink on its oldest work that a durable checkpoint covers.
    fn commit(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        let covered =
            |work: &&Work| work.checkpoint <= self.durable && !work.still_open && self.phase != Phase::Over;
        for work in self.pending.iter().filter(covered) {
            let commits = self.sinks.entry(work.sink.clone()).or_default();
            if !commits.in_flight && commits.retry_at.is_none_or(|at| at <= now) {
                (commits.in_flight, commits.retry_at) = (true, None);
                actions.push(Action::Commit(work.clone()));
            }
        }
    }

    fn give_up_if(&mut self, failures: u32, actions: &mut Vec<Action>) {
        if self.ending.is_some() && failures >= ATTEMPTS_WHEN_ENDING {
            self.over(Action::GiveUp, actions);
        }
    }

    fn over(&mut self, action: Action, actions: &mut Vec<Action>) {
        self.phase = Phase::Over;
        actions.push(action);
    }
}
