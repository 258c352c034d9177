//! How the coordinator and the workers of one run reach each other.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;
use std::thread::Thread;

use flow_checkpoint::engine::Report;
use flow_core::Error;
use flow_core::engine::Locking;
use futures::channel::mpsc;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender};

use crate::live::LiveJob;
use crate::mark::Barrier;
use crate::monitor::{Heartbeat, Monitor};
use crate::options::RunOptions;
use crate::tripwire::Tripwire;

/// Wakes one worker: its thread or, where a simulation steps it, a flag.
#[derive(Default)]
struct WakeUp {
    thread: OnceLock<Thread>,
    rung: AtomicBool,
    /// Whether a live read waits for one of its tasks.
    is_asked: AtomicBool,
}

impl WakeUp {
    fn ring(&self) {
        self.thread.get().map_or_else(|| self.rung.store(true, SeqCst), Thread::unpark);
    }
}

#[doc(hidden)]
pub struct Controls {
    pub(crate) monitor: Monitor,
    pub(crate) live: LiveJob,
    /// Bounded by its use: a task reports once for each checkpoint, and they come one at a time.
    reports: UnboundedSender<Report>,
    inbox: Mutex<Option<UnboundedReceiver<Report>>>,
    threads: Vec<Arc<WakeUp>>,
    heartbeats: Vec<Arc<Heartbeat>>,
    newest_barrier: AtomicU64,
    first_last_barrier: AtomicU64,
    sources_paused: AtomicBool,
    /// The id of the last request for a savepoint, and whether a slot still holds its sources back for that.
    request: AtomicU64,
    is_draining: AtomicBool,
    stop_requested: AtomicBool,
    shut_down: AtomicBool,
    rows_until_stop: Option<AtomicUsize>,
    tripwire: Option<Arc<Tripwire>>,
    /// For the tripwire: the rows that this run has read, and the first checkpoint that has any.
    rows_read: AtomicUsize,
    first_checkpoint_with_rows: AtomicU64,
    tasks: AtomicUsize,
    ended_tasks: AtomicUsize,
    exhausted_source_tasks: AtomicUsize,
}

impl Controls {
    /// The slots of a process share `monitor` and `live`.
    pub(crate) fn new(monitor: Monitor, live: LiveJob, options: &RunOptions) -> Arc<Self> {
        let (reports, inbox) = mpsc::unbounded();
        Arc::new(Self {
            heartbeats: (0..options.workers.min(u16::MAX.into())).map(|_| monitor.add_worker()).collect(),
            monitor,
            live,
            reports,
            inbox: Mutex::new(Some(inbox)),
            threads: (0..options.workers.min(u16::MAX.into())).map(|_| Arc::default()).collect(),
            newest_barrier: AtomicU64::new(0),
            first_last_barrier: AtomicU64::new(u64::MAX),
            sources_paused: AtomicBool::new(false),
            request: AtomicU64::new(0),
            is_draining: AtomicBool::new(false),
            stop_requested: AtomicBool::new(false),
            shut_down: AtomicBool::new(false),
            rows_until_stop: options.stop_after_rows.map(AtomicUsize::new),
            tripwire: options.tripwire.clone(),
            rows_read: AtomicUsize::new(0),
            first_checkpoint_with_rows: AtomicU64::new(u64::MAX),
            tasks: AtomicUsize::new(0),
            ended_tasks: AtomicUsize::new(0),
            exhausted_source_tasks: AtomicUsize::new(0),
        })
    }

    pub fn stop(&self) {
        if !self.stop_requested.swap(true, SeqCst) {
            self.report(Report::StopRequested);
        }
    }

    pub(crate) fn is_asked_to_stop(&self) -> bool {
        self.stop_requested.load(SeqCst)
    }

    /// Has a checkpoint taken that names the request, unless that has been done.
    pub(crate) fn checkpoint_for(&self, request: u64) {
        if self.request.swap(request, SeqCst) != request {
            self.report(Report::CheckpointWanted);
        }
    }

    pub(crate) fn request(&self) -> u64 {
        self.request.load(SeqCst)
    }

    /// While a slot drains, its sources and its wall clock stand still, and only its shuffles bring it work.
    pub(crate) fn drain(&self, is_draining: bool) {
        if self.is_draining.swap(is_draining, SeqCst) != is_draining {
            self.wake_all();
        }
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.is_draining.load(SeqCst)
    }

    pub(crate) fn take_inbox(&self) -> UnboundedReceiver<Report> {
        self.inbox.locked().take().unwrap_or_else(|| mpsc::unbounded().1)
    }

    pub(crate) fn report(&self, report: Report) {
        // Nobody listens once the job is over.
        let _ = self.reports.unbounded_send(report);
    }

    pub(crate) fn fail(&self, error: Error) {
        self.report(Report::Failed(error));
        self.shut_down();
    }

    pub(crate) fn shut_down(&self) {
        self.shut_down.store(true, SeqCst);
        self.wake_all();
    }

    pub(crate) fn is_shut_down(&self) -> bool {
        self.shut_down.load(SeqCst)
    }

    pub(crate) fn add_task(&self) -> usize {
        self.tasks.fetch_add(1, SeqCst)
    }

    pub(crate) fn tasks(&self) -> BTreeSet<usize> {
        (0..self.tasks.load(SeqCst)).collect()
    }

    pub(crate) fn task_ended(&self) {
        if self.ended_tasks.fetch_add(1, SeqCst) + 1 == self.tasks.load(SeqCst) {
            self.tripwire.iter().for_each(|tripwire| tripwire.input_has_ended.store(true, SeqCst));
            self.report(Report::InputEnded);
        }
    }

    /// For a run that stops at the end of its input: one of so many tasks of sources has got there.
    pub(crate) fn source_is_exhausted(&self, tasks: usize) {
        if self.exhausted_source_tasks.fetch_add(1, SeqCst) + 1 == tasks {
            self.tripwire.iter().for_each(|tripwire| tripwire.input_has_ended.store(true, SeqCst));
            self.stop();
        }
    }

    pub(crate) fn trigger(&self, checkpoint: u64, last: bool) {
        if last {
            self.first_last_barrier.fetch_min(checkpoint, SeqCst);
        }
        self.newest_barrier.store(checkpoint, SeqCst);
        self.wake_all();
    }

    /// Tells the tripwire that a source has given `checkpoint` a position with rows of this run behind it.
    pub(crate) fn checkpoint_has_rows(&self, checkpoint: u64) {
        if let Some(tripwire) = &self.tripwire {
            self.first_checkpoint_with_rows.fetch_min(checkpoint, SeqCst);
            tripwire.first_checkpoint_with_rows.locked().get_or_insert(checkpoint);
        }
    }

    /// A process may have died after it stored a checkpoint, and before it learned of that.
    pub(crate) fn resumes_from(&self, checkpoint: u64) {
        if let Some(tripwire) = &self.tripwire
            && tripwire.first_checkpoint_with_rows.locked().take().is_some_and(|first| first <= checkpoint)
        {
            tripwire.has_checkpointed_rows.store(true, SeqCst);
        }
    }

    pub(crate) fn checkpoint_is_durable(&self, checkpoint: u64, has_finished: bool) {
        let Some(tripwire) = &self.tripwire else { return };
        if has_finished {
            tripwire.has_finished.store(true, SeqCst);
        } else if checkpoint >= self.first_checkpoint_with_rows.load(SeqCst) {
            tripwire.has_checkpointed_rows.store(true, SeqCst);
            self.wake_all();
        }
    }

    /// How many more rows the tripwire lets this run read.
    fn rows_until_held(&self) -> Option<usize> {
        let tripwire =
            self.tripwire.as_ref().filter(|tripwire| !tripwire.has_checkpointed_rows.load(SeqCst))?;
        Some(tripwire.hold_after_rows?.saturating_sub(self.rows_read.load(SeqCst)))
    }

    pub(crate) fn limit_fetch(&self, rows: usize) -> usize {
        self.rows_until_held().map_or(rows, |left| rows.min(left))
    }

    pub(crate) fn max_rate(&self) -> Option<f64> {
        self.tripwire.as_ref()?.max_rate
    }

    pub(crate) fn newest_barrier(&self) -> u64 {
        self.newest_barrier.load(SeqCst)
    }

    pub(crate) fn barrier_after(&self, passed: u64) -> Option<Barrier> {
        let checkpoint = passed + 1;
        (checkpoint <= self.newest_barrier.load(SeqCst))
            .then(|| Barrier { checkpoint, last: checkpoint >= self.first_last_barrier.load(SeqCst) })
    }

    pub(crate) fn pause_sources(&self, paused: bool) {
        if self.sources_paused.swap(paused, SeqCst) != paused {
            self.wake_all();
        }
    }

    pub(crate) fn sources_are_paused(&self) -> bool {
        self.sources_paused.load(SeqCst)
            || self.rows_until_held() == Some(0)
            || self.rows_until_stop.as_ref().is_some_and(|left| left.load(SeqCst) == 0)
    }

    pub(crate) fn count_rows(&self, rows: usize) {
        if let Some(tripwire) = &self.tripwire {
            tripwire.rows_read.fetch_add(rows, SeqCst);
            self.rows_read.fetch_add(rows, SeqCst);
            if self.rows_until_held() == Some(0) {
                self.report(Report::CheckpointWanted);
            }
        }
        if self
            .rows_until_stop
            .as_ref()
            .is_some_and(|left| left.update(SeqCst, SeqCst, |left| left.saturating_sub(rows)) <= rows)
        {
            self.stop();
        }
    }

    /// Makes wake-ups for `worker` reach the calling thread.
    pub(crate) fn register_thread(&self, worker: usize) {
        self.threads[worker].thread.get_or_init(std::thread::current);
    }

    pub(crate) fn heartbeat(&self, worker: usize) -> &Arc<Heartbeat> {
        &self.heartbeats[worker]
    }

    pub(crate) fn take_wake_up(&self, worker: usize) -> bool {
        self.threads[worker].rung.swap(false, SeqCst)
    }

    pub(crate) fn waker(&self, worker: usize) -> Waker {
        let thread = self.threads[worker].clone();
        flow_core::engine::waker(move || thread.ring())
    }

    /// A waker that also says which of the worker's tasks is meant.
    pub(crate) fn flagging_waker(&self, worker: usize, flag: Arc<AtomicBool>) -> Waker {
        let worker = self.waker(worker);
        flow_core::engine::waker(move || {
            flag.store(true, SeqCst);
            worker.wake_by_ref();
        })
    }

    /// A waker for live reads, which the worker turns to before its other work.
    pub(crate) fn asking_waker(&self, worker: usize) -> Waker {
        let thread = self.threads[worker].clone();
        flow_core::engine::waker(move || {
            thread.is_asked.store(true, SeqCst);
            thread.ring();
        })
    }

    pub(crate) fn is_asked(&self, worker: usize) -> bool {
        self.threads[worker].is_asked.load(SeqCst)
    }

    pub(crate) fn take_asked(&self, worker: usize) -> bool {
        self.is_asked(worker) && self.threads[worker].is_asked.swap(false, SeqCst)
    }

    pub(crate) fn wake_all(&self) {
        self.threads.iter().for_each(|thread| thread.ring());
    }
}

/// Stops a job from any thread.
#[derive(Clone)]
pub struct Stopper(pub(crate) Arc<Controls>);

flow_core::debug_by_name!(for Stopper);

impl Stopper {
    /// Asks the job to take a last checkpoint, commit it and end. Open windows and timers stay as they are.
    pub fn stop(&self) {
        self.0.monitor.job_is_stopping();
        self.0.stop();
    }
}
