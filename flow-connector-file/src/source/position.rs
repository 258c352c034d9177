//! A place in a file, and enough of the file's content to notice that it has been replaced.

use flow_core::engine::codec;
use serde::{Deserialize, Serialize};

use crate::error::FileError;

const VERSION: u8 = 2;
/// How much is hashed of the text's start, and of what comes just before the place.
pub(super) const SAMPLE: usize = 512;

/// A place in a text, and hashes by which the text is known again.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Place {
    /// In the text as UTF-8, after decompression and without a byte-order mark.
    pub(super) offset: u64,
    pub(super) head: u64,
    pub(super) tail: u64,
}

impl Place {
    pub(super) fn of_start() -> Self {
        let of_nothing = xxhash_rust::xxh3::xxh3_64(&[]);
        Self { offset: 0, head: of_nothing, tail: of_nothing }
    }
}

/// Stored as the version's byte, then JSON.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Position {
    #[serde(flatten)]
    pub(super) place: Place,
    pub(super) line: u64,
    /// The file's own size, if all of it had been read.
    pub(super) size_when_read: Option<u64>,
    /// To notice that the file has been renamed.
    pub(super) file: Option<super::names::FileId>,
    /// What the format had learned, such as the header.
    pub(super) format: String,
    /// Where a followed file is, if the partition's name does not say. Version 1 has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) path: Option<String>,
    /// Whether it is compressed. Version 1 does not say.
    #[serde(default)]
    pub(super) is_packed: bool,
    /// Whether a followed text has passed to a copy, which may end before this place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_copy: bool,
    /// A followed file's time of modification when it was found, in seconds and nanoseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) found_modified: Option<(i64, i64)>,
}

impl Position {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        codec::to_versioned_json(VERSION, self)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let position = (1..=VERSION).find_map(|version| codec::from_versioned_json(version, bytes));
        position.ok_or(FileError::Unreadable { what: "a position in a file" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_a_followed_file_opens() -> flow_core::Fallible {
        let json = r#"{"offset":9,"head":1,"tail":2,"line":3,"size_when_read":null,"file":null,"format":"","path":"log.1","is_packed":true,"is_copy":true,"found_modified":[7,8]}"#;
        let position = Position::from_bytes(&[&[2], json.as_bytes()].concat())?;
        assert_eq!((position.place.offset, position.path.as_deref()), (9, Some("log.1")));
        assert_eq!(
            (position.is_packed, position.is_copy, position.found_modified),
            (true, true, Some((7, 8)))
        );
        Ok(())
    }
}
