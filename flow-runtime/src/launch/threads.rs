//! Runs a job for real: a thread for each worker, and one with a Tokio runtime for checkpoints and other I/O.

use std::pin::Pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll};
use std::time::Duration;

use flow_checkpoint::engine::Executor;
use flow_core::engine::{Locking, catch_panic};
use flow_core::{Clock, Error, ErrorKind, Result, SystemClock, Timestamp};
use futures::channel::oneshot;
use futures::future::BoxFuture;
use futures::{FutureExt, executor};
use tokio::runtime::Handle;

use super::run_job;
use crate::controls::{Controls, Stopper};
use crate::graph::Graph;
use crate::job::{Finding, Host, Summary};
use crate::live::LiveJob;
use crate::monitor::Monitor;
use crate::options::RunOptions;
use crate::worker::Worker;

/// How long to wait for a worker that is stuck in a step's own code, once the job has failed.
const PATIENCE: Duration = Duration::from_secs(10);
/// A chain of stateless steps is wired, run and dropped by recursion.
const STACK: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot start the job's threads: {0}")]
struct NoThreads(std::io::Error);

fn no_threads(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, NoThreads(error))
}

/// A job that is running. Wait for it, or await it. Dropping it asks the job to stop.
#[must_use = "dropping a running job stops it"]
pub struct RunningJob {
    stopper: Stopper,
    outcome: oneshot::Receiver<Result<Summary>>,
}

flow_core::debug_by_name!(for RunningJob);

impl RunningJob {
    pub(crate) fn start(graph: Arc<Graph>, options: RunOptions) -> Result<Self> {
        let controls = graph.controls(&options);
        let (done, outcome) = oneshot::channel();
        let stopper = Stopper(controls.clone());
        let drive = move || {
            let outcome = catch_panic(|| drive(graph, options, controls.clone()));
            controls.monitor.job_ended();
            drop(done.send(outcome));
        };
        std::thread::Builder::new()
            .name("flow-job".to_owned())
            .stack_size(STACK)
            .spawn(drive)
            .map_err(no_threads)?;
        Ok(Self { stopper, outcome })
    }

    /// A handle that stops it.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Its metrics and health, for a server of yours. Until this is first called, the job only counts rows.
    pub fn monitor(&self) -> Monitor {
        self.stopper.0.monitor.watched()
    }

    /// Its state and its rows, which may be private. Until this is first called, the job keeps no late or bad rows.
    pub fn live(&self) -> LiveJob {
        self.stopper.0.live.switched_on()
    }

    /// Good for its health alone, and costs the workers nothing.
    #[doc(hidden)]
    pub fn unwatched_monitor(&self) -> Monitor {
        self.stopper.0.monitor.clone()
    }

    /// Blocks until it has ended.
    pub fn wait(self) -> Result<Summary> {
        executor::block_on(self)
    }
}

impl Future for RunningJob {
    type Output = Result<Summary>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Summary>> {
        self.outcome
            .poll_unpin(cx)
            .map(|outcome| outcome.unwrap_or_else(|gone| Err(Error::new(ErrorKind::Failed, gone))))
    }
}

impl Drop for RunningJob {
    fn drop(&mut self) {
        self.stopper.stop();
    }
}

fn drive(graph: Arc<Graph>, options: RunOptions, controls: Arc<Controls>) -> Result<Summary> {
    let start = |name, blocking_threads| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(2).max_blocking_threads(blocking_threads).thread_stack_size(STACK);
        builder.thread_name(name).enable_all().build().map_err(no_threads)
    };
    // Whatever steps start, however much and however slow, has a runtime of its own, and so cannot hold a checkpoint up.
    let (runtime, for_steps) =
        (start("flow-io", blocking_threads(&graph, &options))?, start("flow-steps", 512)?);
    let (alive, all_gone) = mpsc::sync_channel::<()>(0);
    let (tokio, alive) = (runtime.handle().clone(), Mutex::new(Some(alive)));
    let host = Arc::new(Threads { tokio, for_steps: for_steps.handle().clone(), alive });
    let outcome = runtime.block_on(run_job(graph, options, host.clone(), controls));
    host.alive.locked().take();
    if all_gone.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
        tracing::warn!("a worker is still busy in a step, and is left behind");
    }
    for_steps.shutdown_timeout(PATIENCE);
    runtime.shutdown_timeout(PATIENCE);
    outcome
}

/// Left alone, Tokio adds a thread whenever none is idle at that instant, and frequent checkpoints then keep all of them
/// alive. Each holds about a MiB in the allocator. So there are only enough for every source, sink and shuffle to wait out
/// an outage at once, for each core to restore state, and a few for files.
fn blocking_threads(graph: &Graph, options: &RunOptions) -> usize {
    let connectors = graph.sources.len() + graph.sinks.len();
    let restoring = std::thread::available_parallelism().map_or(1, |cores| options.workers.min(cores.get()));
    3 + restoring + options.slots.map_or(connectors, |slots| usize::from(slots) * (connectors + 2))
}

pub(crate) fn dry_run(graph: &Arc<Graph>, options: &RunOptions) -> Result<Vec<Finding>> {
    on_own_thread(async |host| super::dry_run::review_start(graph, options, host).await)
}

/// Runs `work` that starts no workers. The caller's thread will not do, since it may belong to another runtime.
pub(crate) fn on_own_thread<T: Send>(work: impl AsyncFnOnce(&dyn Host) -> Result<T> + Send) -> Result<T> {
    let run = || {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(no_threads)?;
        runtime.block_on(async { work(&Threads::of_this_runtime()).await })
    };
    std::thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub(crate) struct Threads {
    tokio: Handle,
    for_steps: Handle,
    /// Each worker's thread holds a clone until it ends.
    alive: Mutex<Option<mpsc::SyncSender<()>>>,
}

impl Threads {
    /// For work that starts no workers.
    pub(crate) fn of_this_runtime() -> Self {
        Self { tokio: Handle::current(), for_steps: Handle::current(), alive: Mutex::default() }
    }
}

impl Clock for Threads {
    fn now(&self) -> Timestamp {
        SystemClock.now()
    }

    fn monotonic(&self) -> Timestamp {
        SystemClock.monotonic()
    }
}

impl Executor for Threads {
    fn sleep_until(&self, time: Timestamp) -> BoxFuture<'static, ()> {
        tokio::time::sleep((time - self.monotonic()).to_duration()).boxed()
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.tokio.spawn_blocking(work);
    }
}

impl Host for Threads {
    fn random(&self) -> u64 {
        // The standard library seeds its hashers from the operating system.
        std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
    }

    fn start(&self, mut worker: Worker) -> Result<()> {
        let (tokio, alive) = (self.for_steps.clone(), self.alive.locked().clone());
        let thread =
            std::thread::Builder::new().name(format!("flow-worker-{}", worker.index)).stack_size(STACK);
        let work = move || {
            let _inside = tokio.enter();
            worker.controls.register_thread(worker.index);
            let mut now = SystemClock.monotonic();
            while let Some(again) = worker.step(now) {
                if again > now {
                    std::thread::park_timeout((again - now).to_duration());
                }
                now = SystemClock.monotonic();
            }
            drop((worker, alive));
        };
        thread.spawn(work).map(drop).map_err(no_threads)
    }
}
