//! A folder as an exactly-once sink.

mod folder;
mod part;
mod writer;

use std::path::PathBuf;

use flow_core::{Fallible, Record, Sink, SinkContext, SinkWriter, Span};
use flow_format::{CsvEncoder, Encoder, JsonEncoder};

use folder::Folder;
use part::Part;

/// Writes records to a folder, one a line, exactly once.
///
/// Committed output is the files `part-*`; whatever is not committed yet has a name that starts with `.`. Each
/// checkpoint commits what has been written, unless files are rolled by size or age. No file is empty. A new job
/// refuses a folder that holds output.
#[derive(Clone)]
#[must_use]
pub struct FileSink<E> {
    folder: Folder,
    extension: String,
    encoder: E,
    roll_size: Option<u64>,
    roll_age: Option<Span>,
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
}

impl<T: Record, E: Encoder<T>> Sink<T> for FileSink<E> {
    fn writer(&self, context: &SinkContext) -> Fallible<Box<dyn SinkWriter<T>>> {
        self.folder.create()?;
        Ok(Box::new(writer::Writer::new(self.clone(), context.clone())))
    }

    fn check_unused(&self) -> Fallible {
        self.folder.check_unused()
    }

    fn persist(&self, prepared: &[u8]) -> Fallible {
        self.folder.persist(&Part::from_bytes(prepared)?)
    }

    fn commit(&self, prepared: &[u8]) -> Fallible {
        self.folder.commit(&Part::from_bytes(prepared)?)
    }

    fn abort_uncovered(&self, context: &SinkContext) -> Fallible {
        self.folder.abort_uncovered(context)
    }
}
