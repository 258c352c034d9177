//! Reads one file.

use std::io::Seek;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::task::Waker;

use flow_core::{BoxError, Fallible, Fetch, Partition, Progress, Record, SourceContext};
use flow_format::engine::{Text, TextReader};
use xxhash_rust::xxh3::xxh3_64;

use super::FileSource;
use super::input::{Filled, Input, STDIN};
use super::names::{FileId, file_id};
use super::position::{Position, SAMPLE};
use crate::error::FileError;

const READ_SIZE: usize = 128 << 10;
/// Blank lines or a large row do not keep the worker for longer than this many reads.
const READS_PER_POLL: usize = 16;

pub(super) struct FilePartition<T> {
    name: String,
    path: Option<PathBuf>,
    /// None for a file that was read whole and then removed.
    input: Option<Input>,
    reader: Box<dyn TextReader<T>>,
    /// The text from `buffer_offset` on, of which `taken` bytes have been handed over.
    buffer: Vec<u8>,
    buffer_offset: u64,
    taken: usize,
    line: u64,
    head: Vec<u8>,
    filled: Filled,
    size_when_read: Option<u64>,
    file: Option<FileId>,
    /// The last bytes of a followed file when it had nothing new, and their offset, to notice it being rewritten.
    end: Option<(u64, Vec<u8>)>,
    /// Where to go on from, until the text has been read that far and found unchanged.
    resuming: Option<Position>,
}

impl<T: Record> FilePartition<T> {
    pub(super) fn open(source: &FileSource<T>, context: &SourceContext<'_>) -> Fallible<Self> {
        let resuming = context.position().map(Position::from_bytes).transpose().map_err(FileError::boxed)?;
        let path = (context.partition() != STDIN).then(|| source.base.join(context.partition()));
        let name = if path.is_some() { context.partition() } else { "standard input" }.to_owned();
        // A followed folder's listing may be out of date.
        let may_be_gone =
            resuming.as_ref().map_or(source.follow, |position| position.size_when_read.is_some());
        let input = match Input::open(path.as_deref(), source.encoding, source.follow, context.waker()) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && may_be_gone => None,
            opened => Some(opened.map_err(FileError::reading(&name))?),
        };
        Ok(Self {
            reader: source
                .format_of(&name)
                .reader(resuming.as_ref().map(|position| position.format.as_str()))?,
            file: path.as_ref().and_then(|path| file_id(&path.metadata().ok()?)),
            end: None,
            name,
            path,
            input,
            buffer: Vec::new(),
            buffer_offset: 0,
            taken: 0,
            line: 1,
            head: Vec::new(),
            filled: Filled::More,
            size_when_read: None,
            resuming,
        })
    }

    pub(super) fn check_finished(source: &FileSource<T>, name: &str, position: &[u8]) -> Fallible {
        let Some(now) = source.base.join(name).metadata().ok().filter(|now| now.is_file() && name != STDIN)
        else {
            return Ok(());
        };
        let mut file = Self::open(source, &SourceContext::new(name, Some(position), Waker::noop()))?;
        match file.resuming.as_ref().and_then(|position| position.size_when_read) {
            Some(size) if size < now.len() => Err(file.changed("has grown")),
            Some(size) if size > now.len() => Err(file.changed("has shrunk")),
            // Checking a compressed file's content would mean unpacking all of it.
            _ if file.input.as_ref().and_then(Input::plain_file).is_none() => Ok(()),
            _ => {
                while file.resuming.is_some() {
                    file.resume()?;
                }
                Ok(())
            }
        }
    }

    fn changed(&self, change: &'static str) -> BoxError {
        FileError::Changed { file: self.name.clone(), change }.boxed()
    }

    fn fill(&mut self) -> Fallible {
        let dropped = self.taken.saturating_sub(SAMPLE);
        self.buffer.drain(..dropped);
        (self.buffer_offset, self.taken) = (self.buffer_offset + dropped as u64, self.taken - dropped);
        // A row that is not whole yet is scanned again after each read, so reads grow with it.
        let wanted = if self.head.is_empty() { 4096 } else { READ_SIZE.max(self.buffer.len()) };
        let filled =
            self.input.as_mut().map_or(Ok(Filled::End), |input| input.fill(&mut self.buffer, wanted));
        self.filled = filled.map_err(FileError::reading(&self.name))?;
        if self.filled == Filled::More {
            self.end = None;
        }
        if self.buffer_offset == 0 && self.head.len() < SAMPLE {
            self.head = self.buffer[..self.buffer.len().min(SAMPLE)].to_vec();
        }
        Ok(())
    }

    fn here(&self) -> Position {
        let offset = self.buffer_offset + self.taken as u64;
        Position {
            offset,
            line: self.line,
            head: xxh3_64(&self.head[..self.head.len().min(offset as usize)]),
            tail: xxh3_64(&self.buffer[self.taken.saturating_sub(SAMPLE)..self.taken]),
            size_when_read: self.size_when_read,
            file: self.file,
            format: self.reader.memory(),
        }
    }

    /// Reads once on the way to the stored position.
    fn resume(&mut self) -> Fallible {
        let Some(wanted) = self.resuming.clone() else { return Ok(()) };
        let sample_start = wanted.offset.saturating_sub(SAMPLE as u64);
        if self.head.len() == SAMPLE
            && self.buffer_offset + (self.buffer.len() as u64) < sample_start
            && let Some(input) = &mut self.input
            && input.seek(sample_start).map_err(FileError::reading(&self.name))?
        {
            (self.buffer_offset, self.taken) = (sample_start, 0);
            self.buffer.clear();
        }
        self.fill()?;
        self.taken = self.buffer.len().min((wanted.offset - self.buffer_offset) as usize);
        let (here, is_file) = (self.here(), self.input.as_ref().and_then(Input::plain_file).is_some());
        if here.offset < wanted.offset {
            let may_come = self.filled == Filled::More || (self.filled == Filled::Nothing && !is_file);
            return if may_come { Ok(()) } else { Err(self.changed("has shrunk")) };
        }
        (self.line, self.resuming) = (wanted.line, None);
        if (here.head, here.tail) == (wanted.head, wanted.tail) {
            Ok(())
        } else {
            Err(self.changed("was replaced"))
        }
    }

    /// Looks at what has become of a followed file that has nothing new.
    fn caught_up(&mut self) -> Fallible<Progress> {
        let (Some(mut file), Some(path)) = (self.input.as_ref().and_then(Input::plain_file), &self.path)
        else {
            return Ok(Progress::CaughtUp);
        };
        let (read, open) = file
            .stream_position()
            .and_then(|read| Ok((read, file.metadata()?)))
            .map_err(FileError::reading(&self.name))?;
        self.size_when_read = (self.taken == self.buffer.len() && read == open.len()).then_some(read);
        if self.end.is_none() {
            let mut end = vec![0; read.min(SAMPLE as u64) as usize];
            let offset = read - end.len() as u64;
            self.end = file.read_exact_at(&mut end, offset).ok().map(|()| (offset, end));
        }
        match path.metadata() {
            _ if open.len() > read => Ok(Progress::More),
            Ok(now) if now.ino() != open.ino() => Err(self.changed("was replaced")),
            Ok(now) if now.len() < read => Err(self.changed("has shrunk")),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                self.input = None;
                Ok(Progress::More)
            }
            _ => Ok(Progress::CaughtUp),
        }
    }

    fn check_not_rewritten(&self) -> Fallible {
        let Some((file, (offset, end))) =
            self.input.as_ref().and_then(Input::plain_file).zip(self.end.as_ref())
        else {
            return Ok(());
        };
        let mut now = vec![0; end.len()];
        match file.read_exact_at(&mut now, *offset) {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                Err(self.changed("has shrunk"))
            }
            Err(error) => Err(FileError::reading(&self.name)(error)),
            Ok(()) if now == *end => Ok(()),
            Ok(()) => Err(self.changed("was replaced")),
        }
    }
}

impl<T: Record> Partition<T> for FilePartition<T> {
    fn poll(&mut self, fetch: &mut Fetch<'_, T>) -> Fallible<Progress> {
        if self.resuming.is_some() && self.input.is_none() {
            return Ok(Progress::Removed);
        }
        self.check_not_rewritten()?;
        self.size_when_read = None;
        for round in 0..READS_PER_POLL {
            if self.resuming.is_some() {
                self.resume()?;
                match self.filled {
                    Filled::Nothing if self.resuming.is_some() => return Ok(Progress::Waiting),
                    _ => continue,
                }
            }
            let (rest, ended) = (&self.buffer[self.taken..], self.filled == Filled::End);
            let mut text = Text { name: &self.name, rest, line: self.line, ended };
            self.reader.read(&mut text, fetch)?;
            (self.taken, self.line) = (self.buffer.len() - text.rest.len(), text.line);
            match self.filled {
                _ if fetch.is_full() => break,
                Filled::Nothing if round > 0 => return self.caught_up(),
                Filled::More | Filled::Nothing => self.fill()?,
                Filled::Malformed(encoding) => {
                    return Err(
                        FileError::Malformed { file: self.name.clone(), line: self.line, encoding }.boxed()
                    );
                }
                Filled::End => {
                    let read = self
                        .input
                        .as_ref()
                        .and_then(Input::plain_file)
                        .and_then(|mut file| file.stream_position().ok());
                    self.size_when_read = read.or_else(|| Some(self.path.as_ref()?.metadata().ok()?.len()));
                    return Ok(if self.input.is_some() { Progress::Finished } else { Progress::Removed });
                }
            }
        }
        Ok(Progress::More)
    }

    fn position(&self) -> Vec<u8> {
        self.resuming.clone().unwrap_or_else(|| self.here()).to_bytes()
    }
}
