//! A folder as an exactly-once sink.

mod commit;
pub(crate) mod folder;
mod ledger;
pub(crate) mod part;
mod partitioned;
mod tenancy;
mod writer;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use flow_core::engine::Locking;
use flow_core::{Claim, Fallible, Record, Sink, SinkContext, SinkStart, SinkWriter, Span};
use flow_format::{CsvEncoder, Encoder, JsonEncoder};

use folder::Folder;
use part::Part;

/// Writes records to a folder, one a line, exactly once.
///
/// Committed output is the files `part-*`; whatever is not committed yet has a name that starts with `.`. Each
/// checkpoint commits what has been written, unless files are rolled by size or age. No file is empty. A new job
/// refuses a folder that holds output, or that another job writes to. Committed files may be moved away at any time.
#[derive(Clone)]
#[must_use]
pub struct FileSink<E> {
    folder: Folder,
    extension: String,
    encoder: E,
    roll_size: Option<u64>,
    roll_age: Option<Span>,
    /// Appends the folders that a row goes into, each with a slash after it.
    folders_of: Option<FoldersOf>,
    /// The name of an empty file for each of those folders, and whether it waits for the end of the job.
    marker: Option<(String, bool)>,
    start: Arc<Mutex<Start>>,
    is_of_slot: bool,
}

type FoldersOf = Arc<dyn Fn(&flow_core::Row, &mut String) + Send + Sync>;

/// What the calls of one start hand on to each other.
#[derive(Default)]
struct Start {
    /// The jobs that this one takes the folder over from.
    predecessors: Vec<String>,
    /// The lock that shows the job to be running. A writer takes it, since writers end with the run.
    entry: Option<std::fs::File>,
    /// Whether all work from before this start has been committed.
    has_recovered: bool,
}

flow_core::debug_by_name!(<E> for FileSink<E>);

impl FileSink<JsonEncoder> {
    /// Writes `part-*.jsonl`.
    pub fn json(folder: impl Into<PathBuf>) -> Self {
        Self::new(folder, "jsonl", JsonEncoder::new())
    }
}

impl FileSink<CsvEncoder> {
    /// Writes rows to `part-*.csv`.
    pub fn csv(folder: impl Into<PathBuf>, encoder: CsvEncoder) -> Self {
        Self::new(folder, "csv", encoder)
    }
}

impl<E> FileSink<E> {
    /// Writes `part-*.EXTENSION` with `encoder`.
    pub fn new(folder: impl Into<PathBuf>, extension: &str, encoder: E) -> Self {
        Self {
            folder: Folder(folder.into()),
            extension: extension.to_owned(),
            encoder,
            roll_size: None,
            roll_age: None,
            folders_of: None,
            marker: None,
            start: Arc::default(),
            is_of_slot: false,
        }
    }

    /// Keeps a file open across checkpoints until it has `bytes`. It is committed at the next checkpoint after that.
    pub fn roll_size(self, bytes: u64) -> Self {
        Self { roll_size: Some(bytes), ..self }
    }

    /// Keeps a file open across checkpoints until it is `age` old. It is committed at the next checkpoint after that.
    pub fn roll_age(self, age: Span) -> Self {
        Self { roll_age: Some(age), ..self }
    }

    pub(crate) fn in_folders(
        self,
        folders_of: impl Fn(&flow_core::Row, &mut String) + Send + Sync + 'static,
    ) -> Self {
        Self { folders_of: Some(Arc::new(folders_of)), ..self }
    }

    pub(crate) fn marking_folders(self, name: String, at_end: bool) -> Self {
        Self { marker: Some((name, at_end)), ..self }
    }

    /// Marks the folder of a committed file, if that is to be done now.
    fn mark(&self, committed: &str, is_at_end: bool) -> Fallible {
        let Some((name, _)) = self.marker.as_ref().filter(|(_, at_end)| *at_end == is_at_end) else {
            return Ok(());
        };
        let path = self.folder.path(committed).with_file_name(name);
        std::fs::write(&path, "").map_err(crate::error::FileError::writing(&path))
    }
}

impl<T: Record, E: Encoder<T>> Sink<T> for FileSink<E> {
    fn writer(&self, context: &SinkContext) -> Fallible<Box<dyn SinkWriter<T>>> {
        self.folder.create()?;
        let entry = self.start.locked().entry.take();
        Ok(match self.folders_of.clone() {
            Some(folders_of) => {
                Box::new(partitioned::Partitioned::new(self.clone(), context.clone(), folders_of, entry))
            }
            None => Box::new(writer::Writer::new(self.clone(), context.clone(), entry)),
        })
    }

    fn check_unused(&self) -> Fallible {
        tenancy::check_unused(&self.folder)
    }

    fn check_start(&self, start: &SinkStart) -> Fallible {
        crate::error::check_is_local(&self.folder.0)?;
        // A start that failed before it had writers must not pass for a running job.
        self.start.locked().entry = None;
        self.start.locked().predecessors = tenancy::check_start(&self.folder, start)?;
        Ok(())
    }

    fn open(&self, context: &SinkContext, _: &Claim) -> Fallible {
        let mut start = self.start.locked();
        if self.is_of_slot {
            start.predecessors = tenancy::predecessors_of_slot(&self.folder, context)?;
        }
        start.entry = Some(tenancy::enter(&self.folder, context, &start.predecessors)?);
        start.has_recovered = false;
        Ok(())
    }

    fn persist(&self, prepared: &[u8]) -> Fallible {
        commit::persist(&self.folder, &Part::from_bytes(prepared)?)
    }

    fn commit(&self, prepared: &[u8]) -> Fallible {
        let verifies = !self.start.locked().has_recovered;
        let part = Part::from_bytes(prepared)?;
        commit::commit(&self.folder, &part, verifies)?;
        self.mark(&part.committed, false)
    }

    fn abort_uncovered(&self, context: &SinkContext) -> Fallible {
        self.start.locked().has_recovered = true;
        commit::abort_uncovered(&self.folder, context)
    }

    fn finish(&self, context: &SinkContext) -> Fallible {
        self.start.locked().entry = None;
        if self.marker.is_some() {
            self.folder.committed()?.iter().try_for_each(|file| self.mark(file, true))?;
        }
        // Other slots may yet come back, and must find the folder theirs.
        if self.is_of_slot { Ok(()) } else { tenancy::leave(&self.folder, context) }
    }

    fn for_slot(&self, _: flow_core::Slot) -> Option<Self> {
        // The marker of the job's end waits for all slots.
        let marker = self.marker.clone().filter(|(_, at_end)| !at_end);
        Some(Self { marker, start: Arc::default(), is_of_slot: true, ..self.clone() })
    }

    fn local_file(&self) -> Option<PathBuf> {
        Some(self.folder.path(&format!("{}0.{}", part::COMMITTED, self.extension)))
    }
}
