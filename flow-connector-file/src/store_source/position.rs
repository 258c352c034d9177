//! A place in a file that never changes.

use flow_core::Fallible;
use flow_core::engine::codec;
use serde::{Deserialize, Serialize};

use crate::error::FileError;
use crate::store::Version;

/// A `FileSource` has the versions below this, and neither reads the other's.
const VERSION: u8 = 101;

/// Stored as the version's byte, then JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Position {
    /// That of the file, once it has been opened.
    pub(super) version: Option<Version>,
    /// In a container, the rows that have been read, bad ones included.
    pub(super) rows: u64,
    /// In text, the position that a local file would have.
    pub(super) text: Option<String>,
}

impl Position {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        codec::to_versioned_json(VERSION, self)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Fallible<Self> {
        codec::from_versioned_json(VERSION, bytes)
            .ok_or_else(|| FileError::Unreadable { what: "a position in a file" }.boxed())
    }

    pub(super) fn check_is_in(&self, now: &Version, file: &str) -> Fallible {
        match self.version.as_ref().is_some_and(|read| read.differs_from(now)) {
            true => Err(FileError::Changed { file: file.to_owned(), change: "was replaced" }.boxed()),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_opens() -> Fallible {
        let position =
            Position::from_bytes(b"\x65{\"version\":{\"size\":9,\"tag\":\"ab\"},\"rows\":4,\"text\":null}")?;
        assert_eq!(
            (position.version, position.rows),
            (Some(Version { size: 9, tag: Some("ab".to_owned()) }), 4)
        );
        Ok(())
    }
}
