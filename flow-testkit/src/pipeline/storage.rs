//! Storage at the far end of a bad network: calls land in any order, fail, or lose their reply.

use std::sync::Arc;

use bytes::Bytes;
use flow_checkpoint::Storage;
use flow_checkpoint::engine::{Chain, Manifest, MemoryStorage};
use flow_core::Fallible;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::BoxFuture;

use super::world::World;

/// A place of its own with what `storage` holds now.
pub(super) fn copy_of(storage: &dyn Storage) -> Arc<dyn Storage> {
    let copy = MemoryStorage::default();
    let copying = async {
        for path in storage.list("").await? {
            copy.put(&path, storage.get(&path).await?.unwrap_or_default()).await?;
        }
        Fallible::Ok(())
    };
    // Only storage in memory answers at once, and the run itself reports any other.
    drop(copying.now_or_never());
    Arc::new(copy)
}

/// Rewrites the newest checkpoint without what `step` has stored.
pub(super) fn lose_state_of(step: &str, storage: &Arc<dyn Storage>, token: u64) {
    let without_step = |mut newest: Manifest| {
        newest.pieces.retain(|piece| piece.step != step);
        newest
    };
    drop(
        Chain::claim(storage.clone(), token, false, |newest, _| async { Ok(newest.map(without_step)) })
            .now_or_never(),
    );
}

pub(super) struct Unreliable {
    inner: Arc<dyn Storage>,
    world: World,
    failures: f64,
}

impl Unreliable {
    pub(super) fn new(inner: Arc<dyn Storage>, world: World, failures: f64) -> Self {
        Self { inner, world, failures }
    }

    fn call<T: Send + 'static>(
        &self,
        path: &str,
        call: impl for<'a> FnOnce(&'a dyn Storage, &'a str) -> BoxFuture<'a, Fallible<T>> + Send + 'static,
    ) -> BoxFuture<'static, Fallible<T>> {
        let (fails, lands) = self.world.random(|random| (random.chance(self.failures), random.chance(0.5)));
        let (inner, path, (reply, replied)) = (self.inner.clone(), path.to_owned(), oneshot::channel());
        self.world.send(Box::new(move || {
            let outcome = (lands || !fails).then(|| {
                call(&*inner, &path)
                    .now_or_never()
                    .unwrap_or_else(|| Err("the harness needs a `Location::in_memory`".into()))
            });
            drop(
                reply.send(
                    outcome
                        .filter(|_| !fails)
                        .unwrap_or_else(|| Err("the storage failed, as the test asked".into())),
                ),
            );
        }));
        Box::pin(async { replied.await? })
    }
}

impl Storage for Unreliable {
    fn name_of(&self, path: &str) -> String {
        self.inner.name_of(path)
    }

    fn get<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible<Option<Bytes>>> {
        self.call(path, |storage, path| storage.get(path))
    }

    fn put<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        self.call(path, |storage, path| storage.put(path, bytes))
    }

    fn create<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        self.call(path, |storage, path| storage.create(path, bytes))
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Fallible<Vec<String>>> {
        let reversed = self.world.random(|random| random.chance(0.5));
        let listing = self.call(folder, |storage, folder| storage.list(folder));
        Box::pin(async move {
            listing.await.map(|paths| if reversed { paths.into_iter().rev().collect() } else { paths })
        })
    }

    fn delete<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible> {
        self.call(path, |storage, path| storage.delete(path))
    }
}
