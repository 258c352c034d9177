//! What can go wrong with stored state.

use std::path::{Path, PathBuf};

use flow_core::engine::codec::CodecError;
use flow_core::{Error, ErrorKind, Key};

#[derive(Debug, thiserror::Error)]
pub(crate) enum StateError {
    #[error("cannot use the state folder {}: {source}; check its disk and rights, or choose another", path.display())]
    Io { path: PathBuf, source: std::io::Error },
    #[cfg(feature = "rocksdb")]
    #[error("RocksDB failed in {}: {message}; check the disk, then run again to resume", path.display())]
    RocksDb { path: PathBuf, message: String },
    #[cfg(not(feature = "rocksdb"))]
    #[error("this build has no RocksDB; turn on the `rocksdb` feature, or keep state in memory")]
    NoRocksDb,
    #[error("stored state is damaged: {what}; resume from an older checkpoint or a savepoint")]
    Damaged { what: &'static str },
    #[error(
        "the state is in the format `{format}`, which this release cannot read; use the release that wrote it"
    )]
    UnknownFormat { format: String },
    #[error("state `{state}` of key {key}: {source}")]
    Codec { state: String, key: Key, source: CodecError },
}

impl StateError {
    pub(crate) fn io(path: &Path) -> impl Fn(std::io::Error) -> Self {
        |source| Self::Io { path: path.to_owned(), source }
    }
}

impl From<StateError> for Error {
    fn from(error: StateError) -> Self {
        let kind = match error {
            StateError::Io { .. } => ErrorKind::Unavailable,
            #[cfg(feature = "rocksdb")]
            StateError::RocksDb { .. } => ErrorKind::Unavailable,
            #[cfg(not(feature = "rocksdb"))]
            StateError::NoRocksDb => ErrorKind::Invalid,
            StateError::Damaged { .. } | StateError::UnknownFormat { .. } => ErrorKind::Damaged,
            StateError::Codec { .. } => ErrorKind::Failed,
        };
        Self::new(kind, error)
    }
}
