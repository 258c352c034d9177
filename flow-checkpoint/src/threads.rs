//! A Tokio runtime for callers who block, whether or not they are inside another runtime.

use std::sync::Arc;

use flow_core::{Clock, Error, ErrorKind, Result, SystemClock, Timestamp};
use futures::future::BoxFuture;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::executor::Executor;

#[derive(Debug, thiserror::Error)]
#[error("cannot start a thread for checkpoints: {0}")]
struct NoThread(std::io::Error);

fn no_thread(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, NoThread(error))
}

pub(crate) struct Threads {
    /// None only while it is dropped.
    runtime: Option<Runtime>,
    pub(crate) handle: Handle,
}

impl Threads {
    pub(crate) fn start() -> Result<Arc<Self>> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).max_blocking_threads(16).thread_name("flow-checkpoint").enable_all();
        let runtime = builder.build().map_err(no_thread)?;
        Ok(Arc::new(Self { handle: runtime.handle().clone(), runtime: Some(runtime) }))
    }

    /// Tokio refuses to block a thread of another runtime, so the work gets a thread of its own.
    pub(crate) fn block_on<T: Send, F: Future<Output = Result<T>>>(
        &self,
        work: impl FnOnce() -> F + Send,
    ) -> Result<T> {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || self.handle.block_on(work()));
            thread.map_err(no_thread)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // Waiting for its threads would panic inside another runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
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
        Box::pin(tokio::time::sleep((time - self.monotonic()).to_duration()))
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.handle.spawn_blocking(work);
    }
}
