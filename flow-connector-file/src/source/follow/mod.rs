//! Followed files, which are renamed, copied, truncated, compressed and deleted while they are read.
//!
//! A partition is a text, not a name. With each listing, the [`Tracker`] works out where each text is now, and which
//! files hold new ones. A [`FollowedPartition`] reads on wherever that is.

mod content;
mod partition;
mod survey;
mod tracker;

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, Weak};

pub(super) use partition::FollowedPartition;
pub(super) use tracker::Tracker;

use super::names::{FileId, file_id};
use super::position::Place;

/// What the tracker and a partition tell each other. Neither holds a lock while it reads a file.
pub(super) struct Followed {
    /// The tracker writes this.
    pub(super) whereabouts: Mutex<Whereabouts>,
    /// The partition writes this.
    progress: Mutex<Progress>,
}

#[derive(Clone)]
pub(super) struct Whereabouts {
    /// From the source's base.
    pub(super) path: String,
    file: Option<FileId>,
    is_packed: bool,
    standing: Standing,
    /// Whether the text has passed from another file to this one.
    is_copy: bool,
    /// The file's time of modification when it was found. Earlier generations of its log are older than that.
    found_modified: Option<(i64, i64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// It has the name under which it was found.
    Current,
    /// It has been renamed, and is still among the source's files or in their folder, where it may yet be compressed.
    Rotated,
    /// It has been moved to where the source has no business.
    Away,
    Gone,
    /// Its file holds another text now, and there is no copy.
    Rewritten,
    /// Its partition has ended.
    Dropped,
}

#[derive(Clone, Default)]
struct Progress {
    place: Place,
    open_file: Weak<File>,
}

/// Changes whenever a file does.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    file: FileId,
    size: u64,
    modified: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self { file: file_id(file), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

/// The name under which a partition's file was found. A name that was taken then has `#` and a number after it.
pub(super) fn first_name(partition: &str) -> &str {
    partition
        .rsplit_once('#')
        .filter(|(_, number)| number.parse::<u32>().is_ok())
        .map_or(partition, |(name, _)| name)
}

/// The log that a file is a generation of: `app.log` for `app.log.1`, `app.log-20260131.gz` and itself.
pub(super) fn log_of(path: &str) -> &str {
    let unpacked = path.strip_suffix(".gz").or(path.strip_suffix(".zst")).unwrap_or(path);
    let is_mark = |letter: char| matches!(letter, '.' | '-' | '_');
    let stem = unpacked.trim_end_matches(|letter: char| letter.is_ascii_digit() || is_mark(letter));
    // The digits of `log1` or `app.mp3` belong to the name.
    let kept = unpacked[stem.len()..].find(is_mark).map_or(unpacked.len(), |mark| stem.len() + mark);
    &unpacked[..kept]
}
