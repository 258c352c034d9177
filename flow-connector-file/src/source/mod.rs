//! Files as a source.

mod cursor;
mod follow;
mod input;
pub(crate) mod listing;
mod names;
pub(crate) mod partition;
mod position;
mod raw;
mod unpack;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use encoding_rs::Encoding;
use flow_core::engine::Locking;
use flow_core::{Fallible, Lag, Partition, Positions, Record, Result, Source, SourceContext};
use flow_format::{Json, TextFormat};
use serde::de::DeserializeOwned;

use crate::error::FileError;
use follow::{FollowedPartition, Tracker};
use input::STDIN;
use names::Names;
use partition::{FilePartition, Reading, Removed};
use position::Position;

/// Leaves most of the usual limit of 256 descriptors to state, sinks and other sources.
const MAX_OPEN: usize = 48;

/// Reads a file, the files under a folder, those that match a glob, or with the path `-` standard input.
///
/// Each file is a partition. Names that start with `.` or `_` are passed over in a folder or a glob. Gzip and
/// zstd are recognised by their content, UTF-8 and UTF-16 by a byte-order mark. A followed file is read on through
/// log rotation. Any other that has changed since the checkpoint is an error.
#[must_use]
pub struct FileSource<T> {
    path: PathBuf,
    base: PathBuf,
    format: Arc<dyn TextFormat<Record = T>>,
    by_extension: Vec<(String, Arc<dyn TextFormat<Record = T>>)>,
    encoding: Option<&'static Encoding>,
    follow: bool,
    whole_files: bool,
    accepted_losses: Arc<[String]>,
    /// The files are known by name, or else by `tracker`.
    names: Mutex<Option<Names>>,
    tracker: Tracker,
    /// With slots, the first reads all files, since a rotation would take one from slot to slot.
    is_read: bool,
}

flow_core::debug_by_name!(<T> for FileSource<T>);

impl FileSource<()> {
    /// Reads JSON objects as `T`.
    pub fn json<T: Record + DeserializeOwned>(path: impl Into<PathBuf>) -> FileSource<T> {
        FileSource::new(path, Json::new())
    }
}

impl<T: Record> FileSource<T> {
    /// Reads `path` in `format`.
    pub fn new(path: impl Into<PathBuf>, format: impl TextFormat<Record = T>) -> Self {
        Self {
            path: path.into(),
            base: PathBuf::new(),
            encoding: format.is_binary().then_some(input::BINARY),
            format: Arc::new(format),
            by_extension: Vec::new(),
            follow: false,
            whole_files: false,
            accepted_losses: Arc::default(),
            names: Mutex::default(),
            tracker: Tracker::default(),
            is_read: true,
        }
    }

    /// Reads the files whose names end in `.EXTENSION`, before any `.gz` or `.zst`, in another format.
    pub fn format_for(mut self, extension: &str, format: impl TextFormat<Record = T>) -> Self {
        self.by_extension.push((format!(".{}", extension.to_lowercase()), Arc::new(format)));
        self
    }

    fn reading(&self, partition: &str) -> Reading<T> {
        let name = follow::log_of(follow::first_name(partition));
        let special = self.by_extension.iter().find(|(extension, _)| has_extension(name, extension));
        let format = special.map_or(&self.format, |(_, format)| format).clone();
        Reading {
            format,
            encoding: self.encoding,
            follow: self.follow,
            whole_files: self.whole_files,
            accepted_losses: self.accepted_losses.clone(),
        }
    }

    /// Where a partition's file is now, from `base`.
    fn file_of(&self, partition: &str) -> String {
        self.tracker
            .get(partition)
            .map_or_else(|| partition.to_owned(), |file| file.whereabouts.locked().path.clone())
    }

    /// Starts a relative path at `base`. Checkpoints name files without it, so the whole folder can move.
    pub fn relative_to(self, base: impl Into<PathBuf>) -> Self {
        Self { base: base.into(), ..self }
    }

    /// Never ends: waits for files to grow and for new ones. A last line counts once it has its line end.
    pub fn follow(self, follow: bool) -> Self {
        Self { follow, ..self }
    }

    /// Takes a followed file to be complete once it has been still for five seconds. Its last line then needs no line end, and it
    /// holds the watermark back no longer.
    pub fn whole_files(self, whole_files: bool) -> Self {
        Self { whole_files, ..self }
    }

    /// Goes on past one loss in a followed file, named as the job's error has named it. Any other loss still stops the job.
    pub fn skip_lost(self, loss: &str) -> Self {
        Self {
            accepted_losses: self.accepted_losses.iter().cloned().chain([loss.to_owned()]).collect(),
            ..self
        }
    }

    /// Reads files without a byte-order mark in this encoding, such as `windows-1252`, rather than UTF-8.
    pub fn encoding(self, label: &str) -> Result<Self> {
        Ok(Self { encoding: Some(encoding_named(label, &*self.format)?), ..self })
    }
}

pub(crate) fn encoding_named<T: Record>(
    label: &str,
    format: &dyn TextFormat<Record = T>,
) -> Result<&'static Encoding> {
    if format.is_binary() {
        return Err(FileError::EncodingOfBytes.into());
    }
    let named = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    let encoding = named(label).or_else(|| named(&label.replace(['-', '_'], "")));
    Ok(encoding.ok_or_else(|| FileError::UnknownEncoding { label: label.to_owned() })?)
}

/// Whether a file's name ends in `extension`, which starts with a dot, before any `.gz` or `.zst`.
pub(crate) fn has_extension(name: &str, extension: &str) -> bool {
    name.to_lowercase().trim_end_matches(".gz").trim_end_matches(".zst").ends_with(extension)
}

impl<T: Record> Source for FileSource<T> {
    type Record = T;

    fn partitions(&self) -> Fallible<Vec<String>> {
        if !self.is_read {
            return Ok(Vec::new());
        }
        let listed = listing::list(&self.base, &self.path, self.follow)?;
        match &mut *self.names.locked() {
            Some(names) => names.update(&self.base, &listed).map_err(FileError::boxed)?,
            None if self.path.as_os_str() == STDIN => {}
            None => return Ok(self.tracker.update(&self.base, self.encoding, &listed)),
        }
        Ok(listed)
    }

    fn resuming(&self, positions: Option<&Positions<'_>>) -> Fallible {
        let stored = positions.into_iter().flat_map(Positions::iter);
        let stored = stored.map(|(name, position)| Ok((name.to_owned(), Position::from_bytes(position)?)));
        let stored: Vec<_> = stored.collect::<Result<_, _>>().map_err(FileError::boxed)?;
        // A job that has followed its files through a rotation can read them to their ends.
        let is_tracked = !self.is_bounded() || stored.iter().any(|(_, position)| position.path.is_some());
        let ids = stored.iter().map(|(name, position)| (name.clone(), position.file));
        *self.names.locked() = (!is_tracked).then(|| Names::stored(ids.collect()));
        self.tracker.resume(if is_tracked { stored } else { Vec::new() });
        Ok(())
    }

    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<T>>> {
        let stored = context.position().map(Position::from_bytes).transpose().map_err(FileError::boxed)?;
        let (partition, reading) = (context.partition(), self.reading(context.partition()));
        if partition == STDIN {
            return Ok(Box::new(FilePartition::open(
                "standard input",
                None,
                &reading,
                stored,
                context.waker(),
            )?));
        }
        let name = self.file_of(partition);
        let path = self.base.join(&name);
        let is_pipe = path.metadata().is_ok_and(|file| !file.is_file());
        let is_read = stored.as_ref().is_some_and(|stored| stored.size_when_read.is_some());
        let removed = || Box::new(Removed(context.position().unwrap_or_default().to_vec()));
        Ok(match self.tracker.get(partition) {
            Some(followed) if self.follow && !is_pipe => {
                Box::new(FollowedPartition::new(partition, self.base.clone(), reading, followed, stored))
            }
            // The listing that had this partition is out of date.
            None if self.follow && self.names.locked().is_none() && stored.is_none() => removed(),
            _ if is_read && !path.exists() => removed(),
            _ => Box::new(FilePartition::open(&name, Some(&path), &reading, stored, context.waker())?),
        })
    }

    fn is_piped(&self, partition: &str) -> bool {
        partition == STDIN || self.base.join(partition).metadata().is_ok_and(|file| !file.is_file())
    }

    /// What a pipe has given cannot be read again on another machine.
    fn for_slot(&self, slot: flow_core::Slot) -> Option<Self> {
        let is_pipe =
            self.base.join(&self.path).metadata().is_ok_and(|file| !file.is_file() && !file.is_dir());
        (self.path.as_os_str() != STDIN && !is_pipe).then(|| Self {
            path: self.path.clone(),
            base: self.base.clone(),
            format: self.format.clone(),
            by_extension: self.by_extension.clone(),
            accepted_losses: self.accepted_losses.clone(),
            names: Mutex::default(),
            tracker: Tracker::default(),
            is_read: slot.owns(0),
            ..*self
        })
    }

    fn stirred(&self) -> Vec<String> {
        self.tracker.take_stirred()
    }

    fn would_read(&self, file: &Path) -> bool {
        listing::Selection::new(&self.base, &self.path).is_ok_and(|selection| selection.contains(file))
    }

    fn is_bounded(&self) -> bool {
        !self.follow || self.path.as_os_str() == STDIN
    }

    fn max_open(&self) -> usize {
        MAX_OPEN
    }

    fn check_finished(&self, partition: &str, position: &[u8]) -> Fallible {
        let name = self.file_of(partition);
        let path = self.base.join(&name);
        let Some(now) = path.metadata().ok().filter(|now| now.is_file() && partition != STDIN) else {
            return Ok(());
        };
        let stored = Position::from_bytes(position).map_err(FileError::boxed)?;
        FilePartition::open(&name, Some(&path), &self.reading(partition), Some(stored), Waker::noop())?
            .check_unchanged(now.len())
    }

    fn lag(&self, partition: &str, position: Option<&[u8]>) -> Option<Lag> {
        let path = self.base.join(self.file_of(partition));
        let size = path.metadata().ok().filter(|file| file.is_file() && partition != STDIN)?.len();
        let read = match position.map(Position::from_bytes).transpose().ok()? {
            Some(position) => position
                .size_when_read
                .or_else(|| input::bytes_before(&path, self.encoding, position.place.offset))?,
            None => 0,
        };
        Some(Lag::Bytes(size.saturating_sub(read)))
    }

    fn warnings(&self) -> Vec<String> {
        self.by_extension
            .iter()
            .map(|(_, format)| format)
            .chain([&self.format])
            .flat_map(|format| format.file_warnings())
            .collect()
    }
}
