//! Time and threads, passed in so that a simulation can run everything on one thread.

use flow_core::engine::catch_panic;
use flow_core::{Clock, Error, ErrorKind, Result, Timestamp};
use futures::future::BoxFuture;

pub trait Executor: Clock {
    /// By the [monotonic](Clock::monotonic) clock.
    fn sleep_until(&self, time: Timestamp) -> BoxFuture<'static, ()>;
    /// Runs `work` where it may block.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>);
}

/// Starts `work` where it may block, and waits for its result.
pub fn blocking<T, F>(executor: &dyn Executor, work: F) -> BoxFuture<'static, Result<T>>
where
    T: Send + 'static,
    F: FnOnce() -> Result<T> + Send + 'static,
{
    let (done, result) = futures::channel::oneshot::channel();
    executor.spawn_blocking(Box::new(move || drop(done.send(catch_panic(work)))));
    Box::pin(async {
        result.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Unavailable, "the job is shutting down")))
    })
}
