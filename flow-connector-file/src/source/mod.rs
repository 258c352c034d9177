//! Files as a source.

mod input;
mod listing;
mod names;
mod partition;
mod position;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use encoding_rs::Encoding;
use flow_core::engine::Locking;
use flow_core::{Fallible, Lag, Partition, Positions, Record, Result, Source, SourceContext};
use flow_format::{Json, TextFormat};
use serde::de::DeserializeOwned;

use crate::error::FileError;
use names::Names;
use partition::FilePartition;
use position::Position;

/// Leaves most of the usual limit of 256 descriptors to state, sinks and other sources.
const MAX_OPEN: usize = 48;

/// Reads a file, the files under a folder, those that match a glob, or with the path `-` standard input.
///
/// Each file is a partition. Names that start with `.` or `_` are passed over in a folder or a glob. Gzip and
/// zstd are recognised by their content, UTF-8 and UTF-16 by a byte-order mark. A file that has shrunk or
/// been replaced since the checkpoint is an error.
#[must_use]
pub struct FileSource<T> {
    path: PathBuf,
    base: PathBuf,
    format: Arc<dyn TextFormat<Record = T>>,
    by_extension: Vec<(String, Arc<dyn TextFormat<Record = T>>)>,
    encoding: Option<&'static Encoding>,
    follow: bool,
    names: Mutex<Names>,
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
            format: Arc::new(format),
            by_extension: Vec::new(),
            encoding: None,
            follow: false,
            names: Mutex::default(),
        }
    }

    /// Reads the files whose names end in `.EXTENSION`, before any `.gz` or `.zst`, in another format.
    pub fn format_for(mut self, extension: &str, format: impl TextFormat<Record = T>) -> Self {
        self.by_extension.push((format!(".{}", extension.to_lowercase()), Arc::new(format)));
        self
    }

    fn format_of(&self, file: &str) -> &dyn TextFormat<Record = T> {
        let name = file.to_lowercase();
        let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
        &**self
            .by_extension
            .iter()
            .find(|(extension, _)| name.ends_with(extension))
            .map_or(&self.format, |(_, format)| format)
    }

    /// Starts a relative path at `base`. Checkpoints name files without it, so the whole folder can move.
    pub fn relative_to(self, base: impl Into<PathBuf>) -> Self {
        Self { base: base.into(), ..self }
    }

    /// Never ends: waits for files to grow and for new ones. A last line counts once it has its line end.
    pub fn follow(self, follow: bool) -> Self {
        Self { follow, ..self }
    }

    /// Reads files without a byte-order mark in this encoding, such as `windows-1252`, rather than UTF-8.
    pub fn encoding(self, label: &str) -> Result<Self> {
        let named = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
        let encoding = named(label).or_else(|| named(&label.replace(['-', '_'], "")));
        Ok(Self {
            encoding: Some(encoding.ok_or_else(|| FileError::UnknownEncoding { label: label.to_owned() })?),
            ..self
        })
    }
}

impl<T: Record> Source for FileSource<T> {
    type Record = T;

    fn partitions(&self) -> Fallible<Vec<String>> {
        let listed = listing::list(&self.base, &self.path, self.follow)?;
        self.names.locked().update(&self.base, &listed).map_err(FileError::boxed)?;
        Ok(listed)
    }

    fn resuming(&self, positions: Option<&Positions<'_>>) -> Fallible {
        let files = positions
            .into_iter()
            .flat_map(Positions::iter)
            .map(|(name, position)| Ok((name.to_owned(), Position::from_bytes(position)?.file)));
        *self.names.locked() = Names::stored(files.collect::<Result<_, _>>().map_err(FileError::boxed)?);
        Ok(())
    }

    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<T>>> {
        Ok(Box::new(FilePartition::open(self, context)?))
    }

    fn is_bounded(&self) -> bool {
        !self.follow || self.path.as_os_str() == input::STDIN
    }

    fn max_open(&self) -> usize {
        MAX_OPEN
    }

    fn check_finished(&self, partition: &str, position: &[u8]) -> Fallible {
        FilePartition::check_finished(self, partition, position)
    }

    fn lag(&self, partition: &str, position: Option<&[u8]>) -> Option<Lag> {
        let path = self.base.join(partition);
        let size = path.metadata().ok().filter(|file| file.is_file() && partition != input::STDIN)?.len();
        let read = match position.map(Position::from_bytes).transpose().ok()? {
            Some(position) => position
                .size_when_read
                .or_else(|| input::bytes_before(&path, self.encoding, position.offset))?,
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
