//! Whole files as an exactly-once sink.
//!
//! A Parquet file cannot be read without its footer, and an object in S3 cannot be appended to. Closing files at every checkpoint
//! would make them tiny. So rows wait in the checkpoints, and files are made of them once they are enough or old enough.

mod batch;
mod commit;
mod formats;
mod writer;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use commit::{Committer, LEDGER};
use flow_core::engine::Locking;
use flow_core::{
    Attachment, Claim, Error, Fallible, JobOrigin, Record, Result, Schema, Sink, SinkContext, SinkStart,
    SinkWriter, Slot, Span,
};
use flow_format::{ContainerFormat, Encoder, RowMapping};
pub use formats::Compression;
use formats::Output;
use writer::Roll;

use crate::error::FileError;
use crate::sink::part::{self, COMMITTED, PartId};
use crate::store::{Backend, Store};

/// Writes whole files to a folder or to S3, exactly once: Parquet, Avro or text.
///
/// Each worker's rows wait in the checkpoints until one folder has 128 MiB of them, or the oldest has waited a minute. A stop writes
/// all that waits, and so does the start after a crash. A new job refuses a folder that holds output. On S3, it works with slots.
#[must_use]
pub struct StoreSink<T> {
    store: Store,
    output: Arc<dyn Output<T>>,
    /// The places of the columns that name folders.
    folders: Vec<usize>,
    roll: Roll,
    /// The name of an empty file for each folder, and whether it waits for the end of the job.
    marker: Option<(String, bool)>,
    /// That of the current run.
    committer: Mutex<Option<Arc<Committer<T>>>>,
}

flow_core::debug_by_name!(<T> for StoreSink<T>);

impl<T: Record> StoreSink<T> {
    /// Writes the columns of `mapping` to files that carry their own schema.
    pub fn new(store: Store, format: impl ContainerFormat, mapping: RowMapping<T>) -> Self {
        Self::of_container(store, Arc::new(format), mapping)
    }

    pub(crate) fn of_container(
        store: Store,
        format: Arc<dyn ContainerFormat>,
        mapping: RowMapping<T>,
    ) -> Self {
        Self::writing(store, Arc::new(formats::Container { format, mapping }))
    }

    /// Writes `part-*.EXTENSION` with `encoder`.
    pub fn text(store: Store, extension: &str, encoder: impl Encoder<T>, compression: Compression) -> Self {
        Self::writing(store, Arc::new(formats::Text::new(extension, encoder, compression)))
    }

    /// The same for rows of `schema`, with an encoder that leaves out the columns of the folders.
    pub(crate) fn of_text(
        store: Store,
        extension: &str,
        encoder: impl Encoder<T>,
        compression: Compression,
        schema: Schema,
    ) -> Self {
        let mut text = formats::Text::new(extension, encoder, compression);
        text.schema = Some(schema);
        Self::writing(store, Arc::new(text))
    }

    fn writing(store: Store, output: Arc<dyn Output<T>>) -> Self {
        let roll = Roll { size: 128 << 20, age: Span::minutes(1) };
        Self { store, output, folders: Vec::new(), roll, marker: None, committer: Mutex::default() }
    }

    /// Puts each row into a folder for each of these columns, as in `day=2026-01-31/`, and leaves them out of its file.
    pub fn partitioned_by(self, columns: &[impl AsRef<str>]) -> Result<Self> {
        let schema = self.output.schema().ok_or(FileError::NeedsColumns)?;
        let folders: Vec<_> =
            columns.iter().map(|name| schema.require(name.as_ref())).collect::<Result<_, _>>()?;
        self.output.stager(&folders).map_err(Error::invalid)?;
        Ok(Self { folders, ..self })
    }

    /// Writes files once a folder has so many bytes of rows, before compression.
    pub fn roll_size(mut self, bytes: u64) -> Self {
        self.roll.size = bytes.max(1);
        self
    }

    /// Writes files once a row has waited this long.
    pub fn roll_age(mut self, age: Span) -> Self {
        self.roll.age = age;
        self
    }

    pub(crate) fn marking_folders(self, marker: Option<(String, bool)>) -> Self {
        Self { marker, ..self }
    }

    fn committer(&self) -> Fallible<Arc<Committer<T>>> {
        Ok(self.committer.locked().clone().ok_or("the sink has not been opened")?)
    }
}

fn is_output(path: &str) -> bool {
    let mut names = path.rsplit('/');
    names.next().is_some_and(|name| name.starts_with(COMMITTED)) && names.all(|folder| folder.contains('='))
}

/// A committed file whose path `is_wanted`.
fn find_output(backend: &dyn Backend, is_wanted: impl Fn(&str) -> bool) -> Fallible<Option<String>> {
    let mut found = None;
    backend.walk("", &mut |path| {
        found = (is_output(path) && is_wanted(path)).then(|| path.to_owned());
        found.is_none()
    })?;
    Ok(found)
}

impl<T: Record> Sink<T> for StoreSink<T> {
    fn writer(&self, context: &SinkContext) -> Fallible<Box<dyn SinkWriter<T>>> {
        let stager = self.output.stager(&self.folders)?;
        Ok(Box::new(writer::Writer::new(
            stager,
            self.output.extension().to_owned(),
            self.roll,
            context.clone(),
        )))
    }

    fn check_unused(&self) -> Fallible {
        let backend = self.store.connect()?;
        match find_output(&*backend, |_| true)? {
            Some(example) => Err(FileError::Used { folder: backend.sink_name(""), example }.boxed()),
            None => Ok(()),
        }
    }

    fn check_start(&self, start: &SinkStart) -> Fallible {
        self.output.stager(&self.folders)?;
        let backend = self.store.connect()?;
        let folder = backend.sink_name("");
        let receipts = commit::receipts(&*backend)?;
        match start.origin() {
            JobOrigin::Nothing if !start.is_fresh() && !receipts.is_empty() => {
                Err(FileError::UsedBefore { folder, ledger: backend.sink_name(LEDGER) }.boxed())
            }
            JobOrigin::Savepoint { checkpoint, .. } => {
                let is_later = |part: &PartId| part.checkpoint > *checkpoint;
                let file =
                    find_output(&*backend, |path| PartId::of_committed(path).as_ref().is_some_and(is_later))?;
                match file.or(receipts.iter().any(is_later).then(|| LEDGER.to_owned())) {
                    Some(path) => {
                        Err(FileError::PastSavepoint { folder, example: backend.sink_name(&path) }.boxed())
                    }
                    None => Ok(()),
                }
            }
            _ => receipts
                .iter()
                .try_for_each(|other| start.check_not_succeeded_by(other.job(), other.checkpoint)),
        }
    }

    fn open(&self, context: &SinkContext, claim: &Claim) -> Fallible {
        let backend = self.store.connect()?;
        let checkpoint = context.resumed_from();
        let owner = part::owner(context);
        if commit::receipts(&*backend)?
            .iter()
            .any(|receipt| receipt.owner == owner && receipt.checkpoint > checkpoint)
        {
            return Err(FileError::Ahead { file: backend.sink_name(LEDGER), checkpoint }.boxed());
        }
        // The first file may be minutes away, and a store that cannot be written should be found out now.
        let probe = format!("{LEDGER}/.probe-{owner}");
        backend.put(&probe, &mut |_| Ok(())).and_then(|()| backend.delete(&probe))?;
        backend.sweep();
        let marker = self.marker.clone().filter(|(_, at_end)| !at_end).map(|(name, _)| name);
        let committer = Committer {
            backend,
            output: self.output.clone(),
            claim: claim.clone(),
            marker,
            written: Mutex::default(),
        };
        *self.committer.locked() = Some(Arc::new(committer));
        Ok(())
    }

    fn commit(&self, _: &[u8]) -> Fallible {
        Err(batch::unreadable())
    }

    fn commit_attached(&self, prepared: &[u8], rows: &dyn Attachment) -> Fallible {
        self.committer()?.commit(prepared, rows)
    }

    fn finish(&self, context: &SinkContext) -> Fallible {
        let backend = self.store.connect()?;
        if let Some((marker, true)) = &self.marker {
            let mut files = Vec::new();
            backend.walk("", &mut |path| {
                files.extend(is_output(path).then(|| path.to_owned()));
                true
            })?;
            commit::mark(&*backend, marker, files.iter().map(String::as_str))?;
        }
        let owner = part::owner(context);
        let receipts = commit::receipts(&*backend)?;
        receipts
            .iter()
            .filter(|receipt| receipt.owner == owner)
            .try_for_each(|receipt| commit::forget(&*backend, receipt))
    }

    fn local_file(&self) -> Option<PathBuf> {
        let (base, path) = self.store.as_local()?;
        Some(base.join(path).join(format!("{COMMITTED}0.{}", self.output.extension())))
    }

    fn for_slot(&self, _: Slot) -> Option<Self> {
        Some(Self {
            folders: self.folders.clone(),
            roll: self.roll,
            // The marker of the job's end waits for all slots.
            marker: self.marker.clone().filter(|(_, at_end)| !at_end),
            ..Self::writing(self.store.clone(), self.output.clone())
        })
    }
}
