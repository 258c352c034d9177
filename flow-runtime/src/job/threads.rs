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

use super::{Controls, Finding, Host, RunOptions, Stopper, Summary, run_job};
use crate::graph::Graph;
use crate::monitor::Monitor;
use crate::worker::Worker;

/// How long to wait for a worker that is stuck in a step's own code, once the job has failed.
const PATIENCE: Duration = Duration::from_secs(10);
const WORKER_STACK: usize = 8 << 20;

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
        let (controls, (done, outcome)) = (Controls::new(&graph, &options), oneshot::channel());
        let stopper = Stopper(controls.clone());
        let drive = move || {
            let outcome = catch_panic(|| drive(graph, options, controls.clone()));
            controls.monitor.job_ended();
            drop(done.send(outcome));
        };
        std::thread::Builder::new().name("flow-job".to_owned()).spawn(drive).map_err(no_threads)?;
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
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime =
        runtime.worker_threads(2).thread_name("flow-io").enable_all().build().map_err(no_threads)?;
    let (alive, all_gone) = mpsc::sync_channel::<()>(0);
    let host = Arc::new(Threads { tokio: runtime.handle().clone(), alive: Mutex::new(Some(alive)) });
    let outcome = runtime.block_on(run_job(graph, options, host.clone(), controls));
    host.alive.locked().take();
    if all_gone.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
        tracing::warn!("a worker is still busy in a step, and is left behind");
    }
    runtime.shutdown_timeout(PATIENCE);
    outcome
}

/// It has a thread of its own, since the caller's may belong to another runtime.
pub(crate) fn dry_run(graph: &Arc<Graph>, options: &RunOptions) -> Result<Vec<Finding>> {
    let review = || {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(no_threads)?;
        runtime.block_on(async { super::dry_run::dry_run(graph, options, &Threads::of_this_runtime()).await })
    };
    std::thread::scope(|scope| scope.spawn(review).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub(crate) struct Threads {
    tokio: Handle,
    /// Each worker's thread holds a clone until it ends.
    alive: Mutex<Option<mpsc::SyncSender<()>>>,
}

impl Threads {
    /// For work that starts no workers.
    pub(crate) fn of_this_runtime() -> Self {
        Self { tokio: Handle::current(), alive: Mutex::default() }
    }
}

impl Clock for Threads {
    fn now(&self) -> Timestamp {
        SystemClock.now()
    }
}

impl Executor for Threads {
    fn sleep_until(&self, time: Timestamp) -> BoxFuture<'static, ()> {
        tokio::time::sleep((time - self.now()).to_duration()).boxed()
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
        let (tokio, alive) = (self.tokio.clone(), self.alive.locked().clone());
        let thread = std::thread::Builder::new()
            .name(format!("flow-worker-{}", worker.index))
            .stack_size(WORKER_STACK);
        let work = move || {
            // Steps may start tasks on the job's runtime.
            let _inside = tokio.enter();
            worker.controls.register_thread(worker.index);
            let mut now = SystemClock.now();
            while let Some(again) = worker.step(now) {
                if again > now {
                    std::thread::park_timeout((again - now).to_duration());
                }
                now = SystemClock.now();
            }
            drop((worker, alive));
        };
        thread.spawn(work).map(drop).map_err(no_threads)
    }
}
