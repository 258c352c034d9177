//! Storage in this process's memory.

use std::collections::BTreeMap;
use std::sync::Mutex;

use bytes::Bytes;
use flow_core::Fallible;
use flow_core::engine::Locking;
use futures::future::BoxFuture;

use super::{PathIsTaken, Storage};

#[doc(hidden)]
#[derive(Default)]
pub struct MemoryStorage(Mutex<BTreeMap<String, Bytes>>);

impl MemoryStorage {
    fn with<T: Send + 'static>(
        &self,
        action: impl FnOnce(&mut BTreeMap<String, Bytes>) -> Fallible<T>,
    ) -> BoxFuture<'static, Fallible<T>> {
        Box::pin(std::future::ready(action(&mut self.0.locked())))
    }
}

impl Storage for MemoryStorage {
    fn name_of(&self, path: &str) -> String {
        format!("memory:/{path}")
    }

    fn get<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible<Option<Bytes>>> {
        self.with(|files| Ok(files.get(path).cloned()))
    }

    fn put<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        self.with(|files| {
            files.insert(path.to_owned(), bytes);
            Ok(())
        })
    }

    fn create<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        self.with(|files| {
            if files.contains_key(path) {
                return Err(PathIsTaken.into());
            }
            files.insert(path.to_owned(), bytes);
            Ok(())
        })
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Fallible<Vec<String>>> {
        self.with(|files| Ok(files.keys().filter(|path| path.starts_with(folder)).cloned().collect()))
    }

    fn delete<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible> {
        self.with(|files| {
            files.remove(path);
            Ok(())
        })
    }
}
