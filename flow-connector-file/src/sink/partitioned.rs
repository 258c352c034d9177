//! The first phase, where each row goes to a folder of its own values.

use std::any::Any;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};

use flow_core::{Barrier, Fallible, Messages, Prepared, SinkContext, SinkWriter};
use flow_format::Encoder;
use xxhash_rust::xxh3::Xxh3Default;

use super::part::{self, Part, PartId};
use super::{FileSink, FoldersOf};
use crate::error::FileError;

/// With more folders than this between two checkpoints, some get several files.
const MAX_OPEN: usize = 64;
const BUFFER: usize = 64 << 10;

/// Every checkpoint closes all files, since the ledger needs a worker's files to be committed in the order of their numbers. They
/// wait in the sink's own folder, so that a folder of values appears only with committed rows.
pub(super) struct Partitioned<E> {
    sink: FileSink<E>,
    context: SinkContext,
    folders_of: FoldersOf,
    open: BTreeMap<String, Open>,
    /// By number: its folders, its size and its checksum.
    closed: BTreeMap<u64, (String, u64, u64)>,
    files: u64,
    rows: u64,
    /// Held to show other jobs that this one is running.
    _ledger_entry: Option<File>,
}

struct Open {
    number: u64,
    file: BufWriter<File>,
    size: u64,
    hasher: Xxh3Default,
    last_row: u64,
}

impl<E> Partitioned<E> {
    pub(super) fn new(
        sink: FileSink<E>,
        context: SinkContext,
        folders_of: FoldersOf,
        ledger_entry: Option<File>,
    ) -> Self {
        Self {
            sink,
            context,
            folders_of,
            open: BTreeMap::new(),
            closed: BTreeMap::new(),
            files: 0,
            rows: 0,
            _ledger_entry: ledger_entry,
        }
    }

    fn path(&self, number: u64) -> std::path::PathBuf {
        self.sink.folder.path(&part::hidden_name(&self.context, number))
    }

    fn close(&mut self, folders: &str) -> Fallible {
        if let Some((folders, mut open)) = self.open.remove_entry(folders) {
            open.file.flush().map_err(FileError::writing(&self.path(open.number)))?;
            self.closed.insert(open.number, (folders, open.size, open.hasher.digest()));
        }
        Ok(())
    }

    fn start_file(&mut self, folders: &str) -> Fallible {
        // A commit that can never succeed would hold the job up for good.
        if let Some(name) = folders.split('/').find(|name| name.len() > 255) {
            return Err(FileError::writing(&self.sink.folder.path(name))(
                std::io::ErrorKind::InvalidFilename.into(),
            ));
        }
        if self.open.len() == MAX_OPEN
            && let Some((stalest, _)) = self.open.iter().min_by_key(|(_, open)| open.last_row)
        {
            self.close(&stalest.clone())?;
        }
        self.files += 1;
        let path = self.path(self.files);
        let file =
            BufWriter::with_capacity(BUFFER, File::create_new(&path).map_err(FileError::writing(&path))?);
        self.open.insert(
            folders.to_owned(),
            Open { number: self.files, file, size: 0, hasher: Xxh3Default::new(), last_row: 0 },
        );
        Ok(())
    }
}

impl<T: 'static, E: Encoder<T>> SinkWriter<T> for Partitioned<E> {
    fn write(&mut self, messages: Messages<'_, T>) -> Fallible {
        let (mut folders, mut bytes) = (String::new(), Vec::new());
        for message in messages {
            folders.clear();
            bytes.clear();
            (&message.value as &dyn Any)
                .downcast_ref()
                .into_iter()
                .for_each(|row| (self.folders_of)(row, &mut folders));
            if !self.open.contains_key(&folders) {
                self.start_file(&folders)?;
                self.sink.encoder.start_file(&message.value, &mut bytes);
            }
            let start = bytes.len();
            self.sink.encoder.encode(&message.value, &mut bytes)?;
            self.sink.encoder.delimit(start, &mut bytes)?;
            self.rows += 1;
            let Some(open) = self.open.get_mut(&folders) else { unreachable!("it has just been started") };
            open.hasher.update(&bytes);
            (open.size, open.last_row) = (open.size + bytes.len() as u64, self.rows);
            let (number, size, written) = (open.number, open.size, open.file.write_all(&bytes));
            written.map_err(|error| FileError::writing(&self.path(number))(error))?;
            if self.sink.roll_size.is_some_and(|limit| size >= limit) {
                self.close(&folders)?;
            }
        }
        Ok(())
    }

    fn prepare(&mut self, barrier: &Barrier) -> Fallible<Vec<Prepared>> {
        while let Some(folders) = self.open.keys().next().cloned() {
            self.close(&folders)?;
        }
        let describe = |(number, (folders, size, checksum))| {
            let id = PartId::new(&self.context, barrier.checkpoint(), number);
            let committed = format!("{folders}{}{id}.{}", part::COMMITTED, self.sink.extension);
            Prepared::new(
                Part {
                    hidden: part::hidden_name(&self.context, number),
                    committed,
                    size,
                    checksum: Some(checksum),
                    still_open: false,
                }
                .to_bytes(),
            )
        };
        Ok(std::mem::take(&mut self.closed).into_iter().map(describe).collect())
    }
}
