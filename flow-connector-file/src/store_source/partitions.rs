//! The partitions of a store. Each has a thread that reads ahead, since a read may wait for S3.

use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use flow_core::{BoxError, Error, Fallible, Fetch, Origin, Partition, Progress, Record, Row, Schema};
use flow_format::engine::completion;
use flow_format::{ContainerFormat, FileBytes, Limits, RowMapping};

use super::position::Position;
use crate::error::FileError;
use crate::store::{Backend, Version};

const BATCH_BYTES: usize = 256 << 10;
const TEXT_READ_SIZE: u64 = 4 << 20;

/// A file to open, on the thread that reads it.
#[derive(Clone)]
pub(super) struct Opening {
    backend: Arc<dyn Backend>,
    name: String,
    position: Position,
    version: Arc<OnceLock<Version>>,
    is_abandoned: Arc<AtomicBool>,
}

impl Opening {
    pub(super) fn new(backend: Arc<dyn Backend>, name: &str, position: Position) -> Self {
        Self {
            backend,
            name: name.to_owned(),
            position,
            version: Arc::default(),
            is_abandoned: Arc::default(),
        }
    }

    pub(super) fn full_name(&self) -> String {
        self.backend.source_name(&self.name)
    }

    fn open(&self) -> Fallible<Arc<dyn FileBytes>> {
        let (file, version) = self.backend.open(&self.name, self.is_abandoned.clone())?;
        self.position.check_is_in(&version, &self.full_name())?;
        self.version.get_or_init(|| version);
        Ok(file)
    }

    fn position(&self) -> Position {
        Position {
            version: self.version.get().or(self.position.version.as_ref()).cloned(),
            ..self.position.clone()
        }
    }

    /// The file from its start.
    pub(super) fn stream(self) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(Stream {
            file: self.open().map_err(io::Error::other)?,
            offset: 0,
            held: io::Cursor::default(),
        }))
    }
}

/// Stops the thread's requests when its partition is closed.
pub(super) struct Opened(pub(super) Opening);

impl Drop for Opened {
    fn drop(&mut self) {
        self.0.is_abandoned.store(true, Relaxed);
    }
}

struct Stream {
    file: Arc<dyn FileBytes>,
    offset: u64,
    held: io::Cursor<Vec<u8>>,
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.position() == self.held.get_ref().len() as u64 {
            // A job may open many files only to see where their event times start.
            let len =
                (self.file.size() - self.offset).min((4 * self.offset).clamp(256 << 10, TEXT_READ_SIZE));
            self.held = io::Cursor::new(self.file.read_at(self.offset, len as usize)?);
            self.offset += len;
        }
        self.held.read(buffer)
    }
}

pub(super) struct TextPartition<T> {
    pub(super) file: Opened,
    pub(super) text: Box<dyn Partition<T>>,
}

impl<T> Partition<T> for TextPartition<T> {
    fn poll(&mut self, fetch: &mut Fetch<'_, T>) -> Fallible<Progress> {
        // Unlike a pipe that is quiet, the file is known to have more.
        self.text
            .poll(fetch)
            .map(|progress| if progress == Progress::CaughtUp { Progress::Waiting } else { progress })
    }

    fn position(&self) -> Vec<u8> {
        Position { text: String::from_utf8(self.text.position()).ok(), ..self.file.0.position() }.to_bytes()
    }
}

/// How the files of a container format are read.
pub(super) struct Container<T> {
    pub(super) format: Arc<dyn ContainerFormat>,
    pub(super) mapping: RowMapping<T>,
    /// The columns that are not in the names of folders.
    pub(super) inside: Schema,
    pub(super) limits: Limits,
}

impl<T> Clone for Container<T> {
    fn clone(&self) -> Self {
        Self { format: self.format.clone(), ..*self }
    }
}

/// Records or bad rows, each with its size. An empty one ends the file.
type Batch<T> = Vec<(Fallible<T>, usize)>;

impl<T: Record> Container<T> {
    pub(super) fn open(self, file: Opening, waker: Waker) -> Fallible<Box<dyn Partition<T>>> {
        let (sender, batches) = mpsc::sync_channel(2);
        let own = file.clone();
        std::thread::Builder::new().name("flow-file".to_owned()).spawn(move || {
            let end = self.read(&own, &sender, &waker).map(|()| Vec::new());
            drop(sender.send(end));
            waker.wake();
        })?;
        Ok(Box::new(RowsPartition {
            name: file.full_name(),
            file: Opened(file),
            batches,
            batch: Vec::new().into_iter(),
        }))
    }

    fn read(&self, file: &Opening, sender: &SyncSender<Fallible<Batch<T>>>, waker: &Waker) -> Fallible {
        let in_file = |source: BoxError| FileError::InFile { file: file.full_name(), source }.boxed();
        let all = self.mapping.schema();
        let complete = (self.inside != all)
            .then(|| completion(&file.name, self.inside, all))
            .transpose()
            .map_err(in_file)?;
        let mut rows =
            self.format.read(file.open()?, self.inside, self.limits, file.position.rows).map_err(in_file)?;
        let mut fault = None;
        while fault.is_none() {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while bytes < BATCH_BYTES && fault.is_none() {
                match rows.next() {
                    None => break,
                    Some(Err(error)) if error.is::<Error>() => fault = Some(in_file(error)),
                    Some(row) => {
                        let size = row.as_ref().map_or(256, Row::size_in_memory);
                        let whole = row.map(|row| complete.iter().fold(row, |row, complete| complete(row)));
                        batch.push((whole.and_then(|row| self.mapping.to_record(row)), size));
                        bytes += size;
                    }
                }
            }
            if batch.is_empty() || sender.send(Ok(batch)).is_err() {
                break;
            }
            waker.wake_by_ref();
        }
        fault.map_or(Ok(()), Err)
    }
}

struct RowsPartition<T> {
    name: String,
    file: Opened,
    batches: Receiver<Fallible<Batch<T>>>,
    batch: std::vec::IntoIter<(Fallible<T>, usize)>,
}

struct RowOfFile<'a>(&'a str, u64);

impl Origin for RowOfFile<'_> {
    fn place(&self) -> String {
        format!("{}, row {}", self.0, self.1)
    }

    fn raw(&self) -> String {
        String::new()
    }
}

impl<T: Record> Partition<T> for RowsPartition<T> {
    fn poll(&mut self, fetch: &mut Fetch<'_, T>) -> Fallible<Progress> {
        while !fetch.is_full() {
            let Some((record, size)) = self.batch.next() else {
                match self.batches.try_recv() {
                    Ok(Ok(batch)) if batch.is_empty() => return Ok(Progress::Finished),
                    Ok(batch) => self.batch = batch?.into_iter(),
                    Err(TryRecvError::Empty) => return Ok(Progress::Waiting),
                    Err(TryRecvError::Disconnected) => {
                        return Err(FileError::InFile {
                            file: self.name.clone(),
                            source: "its reader has panicked".into(),
                        }
                        .boxed());
                    }
                }
                continue;
            };
            let rows = &mut self.file.0.position.rows;
            let origin = RowOfFile(&self.name, *rows + 1);
            match record {
                Ok(record) => fetch.push(record, size, &origin)?,
                Err(error) => fetch.reject(error, &origin)?,
            }
            *rows += 1;
        }
        Ok(Progress::More)
    }

    fn position(&self) -> Vec<u8> {
        self.file.0.position().to_bytes()
    }
}
