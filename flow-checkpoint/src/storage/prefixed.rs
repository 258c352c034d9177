//! A folder of a storage, as a storage of its own.

use std::sync::Arc;

use bytes::Bytes;
use flow_core::Fallible;
use futures::future::BoxFuture;

use super::Storage;

struct Prefixed {
    inner: Arc<dyn Storage>,
    /// Ends with a slash.
    prefix: String,
}

/// Where one slot of a shared job keeps its chain.
#[doc(hidden)]
pub fn slot_storage(job: &Arc<dyn Storage>, slot: u16) -> Arc<dyn Storage> {
    Arc::new(Prefixed { inner: job.clone(), prefix: slot_folder(slot) })
}

/// It ends with a slash.
#[doc(hidden)]
pub fn slot_folder(slot: u16) -> String {
    format!("slot-{slot}/")
}

impl Prefixed {
    fn full(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }
}

impl Storage for Prefixed {
    fn name_of(&self, path: &str) -> String {
        self.inner.name_of(&self.full(path))
    }

    fn get<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible<Option<Bytes>>> {
        Box::pin(async { self.inner.get(&self.full(path)).await })
    }

    fn put<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        Box::pin(async { self.inner.put(&self.full(path), bytes).await })
    }

    fn create<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        Box::pin(async { self.inner.create(&self.full(path), bytes).await })
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Fallible<Vec<String>>> {
        Box::pin(async {
            let paths = self.inner.list(&self.full(folder)).await?;
            Ok(paths.iter().filter_map(|path| path.strip_prefix(&self.prefix)).map(str::to_owned).collect())
        })
    }

    fn delete<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible> {
        Box::pin(async { self.inner.delete(&self.full(path)).await })
    }

    fn delete_all(&self, paths: Vec<String>) -> BoxFuture<'_, Fallible> {
        self.inner.delete_all(paths.iter().map(|path| self.full(path)).collect())
    }

    fn sweep(&self, folder: &str, claim: u64) {
        self.inner.sweep(&self.full(folder), claim);
    }
}
