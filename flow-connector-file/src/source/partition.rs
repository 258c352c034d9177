//! Reads the records of one file or pipe.

use std::path::Path;
use std::task::Waker;

use encoding_rs::Encoding;
use flow_core::{BoxError, Fallible, Fetch, Partition, Progress, Record};
use flow_format::TextFormat;
use flow_format::engine::{Text, TextReader};

use super::cursor::{Approach, Cursor};
use super::input::{Filled, Input};
use super::names::{FileId, file_id};
use super::position::{Place, Position};
use super::raw::Overwritten;
use crate::error::FileError;

/// Blank lines or a large row do not keep the worker for longer than this many reads.
const READS_PER_POLL: usize = 16;

/// How the files of a partition are read.
pub(super) struct Reading<T> {
    pub(super) format: std::sync::Arc<dyn TextFormat<Record = T>>,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) follow: bool,
    pub(super) whole_files: bool,
    pub(super) accepted_losses: std::sync::Arc<[String]>,
}

pub(super) struct FilePartition<T> {
    pub(super) name: String,
    pub(super) cursor: Cursor,
    reader: Box<dyn TextReader<T>>,
    line: u64,
    pub(super) size_when_read: Option<u64>,
    pub(super) file: Option<FileId>,
    /// Where to go on from, until the text has been read that far and found unchanged.
    resuming: Option<Position>,
    /// Whether it is a copy that may have been made before the original's last rows were written.
    pub(super) may_be_short: bool,
}

/// Why reading cannot go on.
pub(super) enum Stop {
    /// The file is no longer what was read, in the way that this says.
    Changed(&'static str),
    Failed(BoxError),
}

impl<T: Record> FilePartition<T> {
    /// With no `path`, it reads standard input.
    pub(super) fn open(
        name: &str,
        path: Option<&Path>,
        reading: &Reading<T>,
        resuming: Option<Position>,
        waker: &Waker,
    ) -> Fallible<Self> {
        let input =
            Input::open(path, reading.encoding, reading.follow, waker).map_err(FileError::reading(name))?;
        Self::of_input(name, input, &*reading.format, resuming)
    }

    fn of_input(
        name: &str,
        input: Input,
        format: &dyn TextFormat<Record = T>,
        resuming: Option<Position>,
    ) -> Fallible<Self> {
        Ok(Self {
            name: name.to_owned(),
            reader: format.reader(resuming.as_ref().map(|position| position.format.as_str()))?,
            file: input.file.as_ref().and_then(|file| Some(file_id(&file.metadata().ok()?))),
            cursor: Cursor::new(input),
            line: 1,
            size_when_read: None,
            resuming,
            may_be_short: false,
        })
    }

    /// Checks a regular file that had been read to its end.
    pub(super) fn check_unchanged(mut self, size: u64) -> Fallible {
        let outcome = match self.resuming.as_ref().and_then(|position| position.size_when_read) {
            Some(read) if read < size => Err(Stop::Changed("has grown")),
            Some(read) if read > size => Err(Stop::Changed("has shrunk")),
            // Checking a compressed file's content would mean unpacking all of it.
            _ if self.cursor.input.is_packed() => Ok(()),
            _ => std::iter::from_fn(|| self.resuming.is_some().then(|| self.resume())).collect(),
        };
        outcome.map_err(|stop| self.error(stop))
    }

    fn error(&self, stop: Stop) -> BoxError {
        match stop {
            Stop::Changed(change) => FileError::Changed { file: self.name.clone(), change }.boxed(),
            Stop::Failed(error) => error,
        }
    }

    fn stop(&self, error: std::io::Error) -> Stop {
        match error.get_ref().is_some_and(|cause| cause.is::<Overwritten>()) {
            true => Stop::Changed("was replaced"),
            false => Stop::Failed(FileError::reading(&self.name)(error)),
        }
    }

    pub(super) fn place(&self) -> Place {
        self.resuming.as_ref().map_or_else(|| self.cursor.place(), |position| position.place)
    }

    pub(super) fn here(&self) -> Position {
        self.resuming.clone().unwrap_or_else(|| Position {
            place: self.cursor.place(),
            line: self.line,
            size_when_read: self.size_when_read,
            file: self.file,
            format: self.reader.memory(),
            path: None,
            is_copy: false,
            found_modified: None,
            is_packed: self.cursor.input.is_packed(),
        })
    }

    /// Reads once on the way to the stored position.
    fn resume(&mut self) -> Result<(), Stop> {
        let Some(wanted) = &self.resuming else { return Ok(()) };
        match self.cursor.approach(&wanted.place).map_err(|error| self.stop(error))? {
            Approach::Underway => return Ok(()),
            Approach::Different => return Err(Stop::Changed("was replaced")),
            Approach::Short if !self.may_be_short => return Err(Stop::Changed("has shrunk")),
            Approach::Short | Approach::Reached => {}
        }
        (self.line, self.resuming) = (wanted.line, None);
        Ok(())
    }

    /// With `is_complete`, a followed file's last line counts without its line end.
    pub(super) fn read(&mut self, fetch: &mut Fetch<'_, T>, is_complete: bool) -> Result<Progress, Stop> {
        self.size_when_read = None;
        for round in 0..READS_PER_POLL {
            if self.resuming.is_some() {
                self.resume()?;
                match self.cursor.filled {
                    Filled::Nothing if self.resuming.is_some() => return Ok(Progress::Waiting),
                    _ => continue,
                }
            }
            let (rest, filled) = (self.cursor.rest(), self.cursor.filled);
            let is_caught_up = filled == Filled::Nothing && round > 0;
            let ended = filled == Filled::End
                || (is_caught_up && is_complete && self.cursor.input.bytes_read().is_some());
            let mut text = Text { name: &self.name, rest, line: self.line, ended };
            self.reader.read(&mut text, fetch).map_err(Stop::Failed)?;
            let taken = rest.len() - text.rest.len();
            self.line = text.line;
            self.cursor.advance(taken);
            match filled {
                _ if fetch.is_full() => break,
                Filled::Malformed(encoding) => {
                    let (file, line) = (self.name.clone(), self.line);
                    return Err(Stop::Failed(FileError::Malformed { file, line, encoding }.boxed()));
                }
                Filled::End => {
                    self.size_when_read = self.cursor.input.bytes_read().or(Some(0));
                    return Ok(Progress::Finished);
                }
                _ if is_caught_up => {
                    self.size_when_read =
                        self.cursor.input.bytes_read().filter(|_| self.cursor.rest().is_empty());
                    return Ok(Progress::CaughtUp);
                }
                _ => self.cursor.fill().map_err(|error| self.stop(error))?,
            }
        }
        Ok(Progress::More)
    }
}

impl<T: Record> Partition<T> for FilePartition<T> {
    fn poll(&mut self, fetch: &mut Fetch<'_, T>) -> Fallible<Progress> {
        self.read(fetch, false).map_err(|stop| self.error(stop))
    }

    fn position(&self) -> Vec<u8> {
        self.here().to_bytes()
    }
}

/// Reads text that can only be had from its start, on a thread of its own. It goes on from `position` by reading up to there.
pub(crate) fn of_stream<T: Record>(
    name: &str,
    open: super::input::OpenStream,
    format: &dyn TextFormat<Record = T>,
    encoding: Option<&'static Encoding>,
    position: Option<&[u8]>,
    waker: &Waker,
) -> Fallible<Box<dyn Partition<T>>> {
    let stored = position.map(Position::from_bytes).transpose().map_err(FileError::boxed)?;
    let encoding = if format.is_binary() { Some(super::input::BINARY) } else { encoding };
    let input = Input::of_stream(open, encoding, waker).map_err(FileError::reading(name))?;
    Ok(Box::new(FilePartition::of_input(name, input, format, stored)?))
}

/// A file that is gone, with nothing left to read.
pub(super) struct Removed(pub(super) Vec<u8>);

impl<T> Partition<T> for Removed {
    fn poll(&mut self, _: &mut Fetch<'_, T>) -> Fallible<Progress> {
        Ok(Progress::Removed)
    }

    fn position(&self) -> Vec<u8> {
        self.0.clone()
    }
}
