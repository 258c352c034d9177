//! What connectors share to reach servers: one Tokio runtime for their clients, pauses between tries, and an HTTP client.
//!
//! The clients do not use the job's runtime, so they also work in a program that has none.

#[cfg(feature = "http")]
mod http;

use std::sync::LazyLock;
use std::time::Duration;

#[cfg(feature = "http")]
pub use http::Tls;
#[cfg(feature = "http")]
#[doc(hidden)]
pub use http::{describe, parse_url};
/// The version of `reqwest` that `Tls::client` makes clients of.
#[cfg(feature = "http")]
#[doc(hidden)]
pub use reqwest;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let built = Builder::new_multi_thread().worker_threads(2).thread_name("flow-net").enable_all().build();
    built.unwrap_or_else(|error| panic!("cannot start the threads for network clients: {error}"))
});

/// Runs `work` on the calling thread until it is done. Its sockets and timers are served by the shared runtime.
#[doc(hidden)]
pub fn wait<F: Future>(work: F) -> F::Output {
    let _inside = RUNTIME.enter();
    pollster::block_on(work)
}

/// Runs `work` in the background until it is done, or until what is returned is dropped.
#[doc(hidden)]
pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Task<T> {
    Task(RUNTIME.spawn(work))
}

/// Work in the background. Dropping this cancels it. As a future, it fails if the work has panicked.
#[derive(Debug)]
#[must_use]
#[doc(hidden)]
pub struct Task<T>(JoinHandle<T>);

impl<T> Future for Task<T> {
    type Output = flow_core::Fallible<T>;

    fn poll(
        mut self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Self::Output> {
        std::pin::Pin::new(&mut self.0).poll(context).map_err(Into::into)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Pauses between tries, which double from 50 ms up to 5 s.
#[derive(Debug, Clone, Copy, Default)]
#[doc(hidden)]
pub struct Backoff {
    failures: u32,
    waited: Duration,
}

impl Backoff {
    /// Counts a failure, and gives the pause before the next try.
    pub fn next_pause(&mut self) -> Duration {
        let pause = Duration::from_millis(50 << self.failures.min(7)).min(Duration::from_secs(5));
        self.failures += 1;
        self.waited += pause;
        pause
    }

    /// Whether the next failure is worth a line in the log: the first is, and then one a minute.
    pub fn is_worth_logging(&self) -> bool {
        self.failures.is_multiple_of(12)
    }

    /// The pauses so far, added up.
    pub fn waited(&self) -> Duration {
        self.waited
    }
}
