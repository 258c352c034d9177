//! Knows a text again by its content.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::task::Waker;

use encoding_rs::Encoding;
use xxhash_rust::xxh3::xxh3_64;

use super::Stamp;
use crate::source::cursor::{Approach, Cursor};
use crate::source::input::{Filled, Input};
use crate::source::position::{Place, SAMPLE};

/// The length and the hash of a text's first bytes.
pub(super) type Opening = (usize, u64);

pub(super) fn opening_at(place: &Place) -> Opening {
    (place.offset.min(SAMPLE as u64) as usize, place.head)
}

/// A file, with the start of its text.
pub(super) struct Sample {
    pub(super) path: String,
    pub(super) stamp: Stamp,
    pub(super) is_packed: bool,
    head: Vec<u8>,
}

impl Sample {
    pub(super) fn opening(&self, len: usize) -> Opening {
        let len = len.min(self.head.len());
        (len, xxh3_64(&self.head[..len]))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.head.is_empty()
    }
}

/// A file that cannot be read matches nothing here. Its own partition says what is wrong with it.
pub(super) struct Texts {
    pub(super) base: PathBuf,
    pub(super) encoding: Option<&'static Encoding>,
}

impl Texts {
    pub(super) fn stamp(&self, path: &str) -> Option<Stamp> {
        self.base.join(path).metadata().ok().as_ref().map(Stamp::of)
    }

    fn cursor(&self, path: &str) -> Option<Cursor> {
        let path = Some(self.base.join(path)).filter(|path| path.is_file())?;
        Input::open(Some(&path), self.encoding, true, Waker::noop()).ok().map(Cursor::new)
    }

    pub(super) fn sample(&self, path: &str, stamp: Stamp) -> Sample {
        let mut sample = Sample { path: path.to_owned(), stamp, is_packed: false, head: Vec::new() };
        if let Some(mut cursor) = self.cursor(path) {
            while cursor.head.len() < SAMPLE && cursor.filled == Filled::More && cursor.fill().is_ok() {}
            (sample.is_packed, sample.head) = (cursor.input.is_packed(), cursor.head);
        }
        // A compressor creates its file before it writes to it.
        sample.is_packed |= sample.is_empty() && (path.ends_with(".gz") || path.ends_with(".zst"));
        sample
    }

    /// Whether the file has the text that was read up to `place`. None if it cannot be read.
    pub(super) fn compare(&self, path: &str, place: &Place) -> Option<Approach> {
        let mut cursor = self.cursor(path)?;
        loop {
            match cursor.approach(place).ok()? {
                _ if place.offset == 0 => return Some(Approach::Reached),
                Approach::Underway => {}
                outcome => return Some(outcome),
            }
        }
    }

    /// Whether `copy` ends with the bytes that the plain file `original` has at that place.
    pub(super) fn is_start_of(&self, copy: &Sample, original: &str) -> bool {
        let Some(mut cursor) = self.cursor(&copy.path) else { return false };
        if !copy.is_packed {
            let len = copy.stamp.size.min(SAMPLE as u64);
            let end = |path: &str| {
                let mut bytes = vec![0; len as usize];
                File::open(self.base.join(path))
                    .ok()?
                    .read_exact_at(&mut bytes, copy.stamp.size - len)
                    .ok()?;
                Some(bytes)
            };
            return end(original).is_some_and(|bytes| Some(bytes) == end(&copy.path));
        }
        // A megabyte settles it, and keeps a listing short while a large file is being compressed.
        while cursor.filled == Filled::More && cursor.place().offset < 1 << 20 && cursor.fill().is_ok() {
            cursor.advance(cursor.rest().len());
        }
        self.compare(original, &cursor.place()) == Some(Approach::Reached)
    }
}

/// The files that lie beside listed ones, and are not listed themselves. Each folder is read once.
pub(super) struct Neighbours<'a> {
    base: &'a Path,
    /// Sorted.
    listed: &'a [String],
    by_folder: HashMap<PathBuf, Vec<String>>,
}

impl<'a> Neighbours<'a> {
    pub(super) fn new(base: &'a Path, listed: &'a [String]) -> Self {
        Self { base, listed, by_folder: HashMap::new() }
    }

    /// Those whose names start as that of `path` does, such as `app.log.1` for `app.log`.
    pub(super) fn namesakes(&mut self, path: &str) -> Vec<String> {
        let folder = Path::new(path).parent().unwrap_or(Path::new(""));
        let unlisted = self.by_folder.entry(folder.to_owned()).or_insert_with(|| {
            let entries =
                Path::new(".").join(self.base).join(folder).read_dir().into_iter().flatten().flatten();
            let paths = entries
                .filter_map(|entry| folder.join(entry.file_name()).into_os_string().into_string().ok());
            let mut unlisted: Vec<_> =
                paths.filter(|path| self.listed.binary_search(path).is_err()).collect();
            unlisted.sort();
            unlisted
        });
        let start = folder.join(stem(path)).to_string_lossy().into_owned();
        let from = unlisted.partition_point(|other| *other < start);
        unlisted[from..].iter().take_while(|other| other.starts_with(&start)).cloned().collect()
    }
}

fn stem(path: &str) -> &str {
    path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default()
}

pub(super) fn is_namesake(other: &str, path: &str) -> bool {
    stem(other).starts_with(stem(path))
}
