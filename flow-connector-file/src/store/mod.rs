//! Whole files, in a folder or in S3.

mod local;
#[cfg(feature = "s3")]
mod s3;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use flow_core::{Fallible, Result};
use flow_format::FileBytes;

use crate::error::FileError;

/// A folder, a file or a glob, on this machine or in S3.
#[derive(Clone)]
#[must_use]
pub struct Store(Place);

#[derive(Clone)]
enum Place {
    Local {
        base: PathBuf,
        path: PathBuf,
    },
    #[cfg(feature = "s3")]
    S3 {
        address: String,
        options: Vec<(String, String)>,
    },
}

/// Leaves the options out, since they may hold keys.
impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.0 {
            Place::Local { path, .. } => write!(f, "Store({})", path.display()),
            #[cfg(feature = "s3")]
            Place::S3 { address, .. } => write!(f, "Store(s3://{address})"),
        }
    }
}

impl Store {
    /// A path on this machine.
    pub fn local(path: impl Into<PathBuf>) -> Self {
        Self(Place::Local { base: PathBuf::new(), path: path.into() })
    }

    /// `s3://BUCKET/PREFIX`, or else a path on this machine. S3 takes its settings from the usual `AWS_` variables.
    pub fn parse(text: &str) -> Result<Self> {
        match text.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
            None => Ok(Self::local(text)),
            Some(("file", path)) => Ok(Self::local(path)),
            #[cfg(feature = "s3")]
            Some(("s3" | "s3a" | "s3p", address)) => match address.split('/').next().unwrap_or_default() {
                bucket if bucket.is_empty() || bucket.contains(['@', ':']) => Err(FileError::Bucket.into()),
                _ => Ok(Self(Place::S3 { address: address.to_owned(), options: Vec::new() })),
            },
            Some((scheme, _)) => Err(FileError::Scheme { scheme: scheme.to_owned() }.into()),
        }
    }

    /// Overrides an S3 setting, named as its variable is but in lower case, with or without `aws_`: `endpoint`, `region`.
    pub fn s3_option(self, name: &str, value: &str) -> Result<Self> {
        match self.0 {
            #[cfg(feature = "s3")]
            Place::S3 { address, mut options } if s3::is_option(name) => {
                options.push((name.to_owned(), value.to_owned()));
                Ok(Self(Place::S3 { address, options }))
            }
            _ => {
                _ = value;
                Err(FileError::S3Option { name: name.to_owned() }.into())
            }
        }
    }

    /// Starts a relative path at `base`. Checkpoints name files without it, so the whole folder can move.
    pub fn relative_to(self, base: impl Into<PathBuf>) -> Self {
        match self.0 {
            Place::Local { path, .. } => Self(Place::Local { base: base.into(), path }),
            #[cfg(feature = "s3")]
            Place::S3 { .. } => self,
        }
    }

    /// The names of the files that a source would read.
    #[doc(hidden)]
    pub fn file_names(&self) -> Fallible<Vec<String>> {
        Ok(self.connect()?.list(false)?.into_iter().map(|(name, _)| name).collect())
    }

    /// One of those files.
    #[doc(hidden)]
    pub fn file(&self, name: &str) -> Fallible<Arc<dyn FileBytes>> {
        Ok(self.connect()?.open(name, Arc::default())?.0)
    }

    /// Its base and its path, if it is on this machine.
    pub(crate) fn as_local(&self) -> Option<(&Path, &Path)> {
        match &self.0 {
            Place::Local { base, path } => Some((base, path)),
            #[cfg(feature = "s3")]
            Place::S3 { .. } => None,
        }
    }

    /// It sends no request.
    pub(crate) fn connect(&self) -> Fallible<Arc<dyn Backend>> {
        Ok(match &self.0 {
            Place::Local { base, path } => Arc::new(local::Local { base: base.clone(), path: path.clone() }),
            #[cfg(feature = "s3")]
            Place::S3 { address, options } => Arc::new(s3::S3::new(address, options)?),
        })
    }
}

/// What tells a file from another of its name.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Version {
    pub(crate) size: u64,
    /// S3's ETag, or a hash of the file's end. A listing of a folder has none.
    pub(crate) tag: Option<String>,
}

impl Version {
    pub(crate) fn differs_from(&self, other: &Self) -> bool {
        self.size != other.size
            || self.tag.as_ref().zip(other.tag.as_ref()).is_some_and(|(one, other)| one != other)
    }
}

pub(crate) type WriteFile<'a> = &'a mut dyn FnMut(&mut (dyn Write + Send)) -> Fallible;

/// A source's files have the names that `list` gives. A sink's have their paths from its folder. Every call may block.
pub(crate) trait Backend: Send + Sync {
    /// The full name of a source's file, for messages.
    fn source_name(&self, name: &str) -> String;

    /// In order. With `follows`, there may be none, and one that is still being written is left out.
    fn list(&self, follows: bool) -> Fallible<Vec<(String, Version)>>;

    /// A read waits out an outage, until `is_abandoned` is set.
    fn open(&self, name: &str, is_abandoned: Arc<AtomicBool>) -> Fallible<(Arc<dyn FileBytes>, Version)>;

    /// The full name of a sink's file, for messages.
    fn sink_name(&self, path: &str) -> PathBuf;

    /// Gives `visit` the path of each file below the sink's `folder`, for as long as that returns true.
    fn walk(&self, folder: &str, visit: &mut dyn FnMut(&str) -> bool) -> Fallible;

    /// Makes a file appear whole and durably, unless it is there already. Nothing appears unless `write` has succeeded.
    fn put(&self, path: &str, write: WriteFile<'_>) -> Fallible;

    /// Deleting what is not there is no error.
    fn delete(&self, path: &str) -> Fallible;

    /// Removes what interrupted calls of `put` have left.
    fn sweep(&self) {}
}
