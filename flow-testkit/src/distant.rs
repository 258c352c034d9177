//! Checkpoint storage that takes time to answer, and counts what it is asked.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use flow_checkpoint::Storage;
use flow_checkpoint::engine::MemoryStorage;
use flow_core::Fallible;
use flow_core::engine::Locking;
use flow_runtime::Location;
use futures::channel::oneshot;
use futures::future::BoxFuture;

/// Storage in memory, each of whose calls is one request, as it would be to S3.
#[derive(Clone, Default)]
pub struct DistantStore {
    content: Arc<MemoryStorage>,
    delay: Duration,
    traffic: Arc<Mutex<Traffic>>,
}

flow_core::debug_by_name!(for DistantStore);

/// What a [`DistantStore`] has been asked.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Traffic {
    /// All requests.
    pub requests: usize,
    /// The longest chain of requests of which each was sent after the one before had been answered.
    pub round_trips: usize,
    /// For each manifest that was written, the round trips up to then.
    pub manifests: Vec<usize>,
}

impl DistantStore {
    /// Another client of the same content, with counts of its own, whose requests take so long.
    #[must_use]
    pub fn at(&self, delay: Duration) -> Self {
        Self { content: self.content.clone(), delay, traffic: Arc::default() }
    }

    /// For a job's options.
    pub fn location(&self) -> Location {
        Location::from_storage(Arc::new(self.clone()))
    }

    /// So far.
    pub fn traffic(&self) -> Traffic {
        self.traffic.locked().clone()
    }

    fn request<'a, T: Send + 'a>(
        &'a self,
        call: impl Future<Output = Fallible<T>> + Send + 'a,
    ) -> BoxFuture<'a, Fallible<T>> {
        Box::pin(async move {
            let (sent_after, delay, (arrive, arrived)) =
                (self.traffic.locked().round_trips, self.delay, oneshot::channel());
            std::thread::spawn(move || {
                std::thread::sleep(delay);
                arrive.send(())
            });
            arrived.await?;
            let outcome = call.await;
            let traffic = &mut *self.traffic.locked();
            (traffic.requests, traffic.round_trips) =
                (traffic.requests + 1, traffic.round_trips.max(sent_after + 1));
            outcome
        })
    }
}

impl Storage for DistantStore {
    fn name_of(&self, path: &str) -> String {
        self.content.name_of(path)
    }

    fn get<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible<Option<Bytes>>> {
        self.request(async { self.content.get(path).await })
    }

    fn put<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        self.request(async { self.content.put(path, bytes).await })
    }

    fn create<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        self.request(async {
            self.content.create(path, bytes).await?;
            let traffic = &mut *self.traffic.locked();
            traffic.manifests.push(traffic.round_trips);
            Ok(())
        })
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Fallible<Vec<String>>> {
        self.request(async { self.content.list(folder).await })
    }

    fn delete<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible> {
        self.request(async { self.content.delete(path).await })
    }
}
