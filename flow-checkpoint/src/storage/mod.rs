//! Where checkpoints are kept.

mod memory;
#[cfg(feature = "folder")]
mod object;
mod prefixed;

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use flow_core::{Fallible, Result};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};

use crate::error::CheckpointError;

pub use memory::MemoryStorage;
pub use prefixed::{slot_folder, slot_storage};

/// What checkpoints need of a store. Give one of your own to [`Location::from_storage`].
///
/// Paths are relative, with `/` between their parts. A write is whole or absent, and is durable and seen by every later read
/// and listing once it has returned. A call that fails may have had its effect all the same. Calls run on a Tokio runtime.
pub trait Storage: Send + Sync {
    /// The full name of `path`, for messages.
    fn name_of(&self, path: &str) -> String;
    /// None if there is nothing at `path`.
    fn get<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible<Option<Bytes>>>;
    /// Writes `bytes`, in place of anything at `path`.
    fn put<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible>;
    /// Like `put`, but fails with [`PathIsTaken`] if the path is taken, even in a race. All fencing rests on this.
    fn create<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible>;
    /// All paths below `folder`, at any depth and in no order. Each starts with `folder`.
    fn list<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Fallible<Vec<String>>>;
    /// Deleting what is not there is no error.
    fn delete<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible>;
    /// Override it if the store can delete many paths in one request.
    fn delete_all(&self, paths: Vec<String>) -> BoxFuture<'_, Fallible> {
        let deletions = futures::stream::iter(paths).map(move |path| async move { self.delete(&path).await });
        Box::pin(deletions.buffer_unordered(REQUESTS_AT_ONCE).try_collect())
    }

    /// Removes what interrupted writes under claims below `claim` have left in `folder`, if `list` hides it.
    #[doc(hidden)]
    fn sweep(&self, _folder: &str, _claim: u64) {}
}

/// Why [`Storage::create`] wrote nothing.
#[derive(Debug, thiserror::Error)]
#[error("it exists already")]
pub struct PathIsTaken;

pub(crate) fn failed<'a>(
    storage: &'a dyn Storage,
    action: &'static str,
    path: &'a str,
) -> impl FnOnce(flow_core::BoxError) -> CheckpointError + Send + 'a {
    move |source| CheckpointError::Storage { action, file: storage.name_of(path), source }
}

/// A place for one job's checkpoints, or for one savepoint.
#[derive(Clone)]
pub struct Location(Place);

#[derive(Clone)]
enum Place {
    Folder(PathBuf),
    S3 { url: String, options: Vec<(String, String)> },
    Open(Arc<dyn Storage>),
}

impl Location {
    /// A folder, which is made if need be, closed to other accounts. It must be on a file system that has hard links.
    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self(Place::Folder(path.into()))
    }

    /// `s3://BUCKET/PREFIX`, or else a folder. S3 takes its settings from the usual `AWS_` variables.
    pub fn parse(text: &str) -> Result<Self> {
        match text.split_once("://") {
            None => Ok(Self::folder(text)),
            Some(("file", path)) => Ok(Self::folder(path)),
            Some(("s3", rest)) if rest.split('/').next().is_some_and(|bucket| bucket.contains('@')) => {
                let reason = "keys belong in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".to_owned();
                Err(CheckpointError::Location {
                    location: "an S3 address with keys in it".to_owned(),
                    reason,
                }
                .into())
            }
            Some(("s3", _)) => Ok(Self(Place::S3 { url: text.to_owned(), options: Vec::new() })),
            Some((scheme, _)) => {
                let reason = "give a folder or s3://BUCKET/PREFIX".to_owned();
                Err(CheckpointError::Location { location: format!("{scheme}://"), reason }.into())
            }
        }
    }

    /// Overrides an S3 setting, named as its variable is but in lower case: `aws_endpoint`, `aws_region`.
    #[must_use]
    pub fn s3_option(mut self, name: &str, value: &str) -> Self {
        if let Place::S3 { options, .. } = &mut self.0 {
            options.push((name.to_owned(), value.to_owned()));
        }
        self
    }

    /// This process's memory, which clones share. Nothing survives the process.
    pub fn in_memory() -> Self {
        Self::from_storage(Arc::new(MemoryStorage::default()))
    }

    /// A store of your own.
    pub fn from_storage(storage: Arc<dyn Storage>) -> Self {
        Self(Place::Open(storage))
    }

    /// For readers, which must not leave a folder behind.
    #[doc(hidden)]
    pub fn open_if_present(&self) -> Result<Option<Arc<dyn Storage>>> {
        let is_missing = matches!(&self.0, Place::Folder(path) if matches!(path.try_exists(), Ok(false)));
        (!is_missing).then(|| self.open()).transpose()
    }

    #[doc(hidden)]
    pub fn open(&self) -> Result<Arc<dyn Storage>> {
        let opened: Result<Arc<dyn Storage>, String> = match &self.0 {
            Place::Open(storage) => Ok(storage.clone()),
            #[cfg(feature = "folder")]
            Place::Folder(path) => object::folder(path),
            #[cfg(not(feature = "folder"))]
            Place::Folder(_) => Err("this build lacks the `folder` feature".to_owned()),
            #[cfg(feature = "s3")]
            Place::S3 { url, options } => object::s3(url, options),
            #[cfg(not(feature = "s3"))]
            Place::S3 { .. } => Err("this build lacks the `s3` feature".to_owned()),
        };
        Ok(opened.map_err(|reason| CheckpointError::Location { location: self.to_string(), reason })?)
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.0 {
            Place::Folder(path) => write!(f, "{}", path.display()),
            Place::S3 { url, .. } => f.write_str(url),
            Place::Open(storage) => f.write_str(&storage.name_of("")),
        }
    }
}

/// Leaves the options out, since they may hold keys.
impl std::fmt::Debug for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Location({self})")
    }
}

/// Most files are small, and cost a round trip each whatever their size.
pub(crate) const REQUESTS_AT_ONCE: usize = 32;
