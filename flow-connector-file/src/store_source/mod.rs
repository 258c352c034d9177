//! Whole files as a source.

mod partitions;
mod position;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use encoding_rs::Encoding;
use flow_core::engine::{Locking, stable_hash};
use flow_core::{
    Clock, Fallible, Lag, Partition, Positions, Record, Result, Schema, Slot, Source, SourceContext, Span,
    SystemClock, Timestamp,
};
use flow_format::{ContainerFormat, Limits, RowMapping, TextFormat};
use partitions::{Container, Opened, Opening, TextPartition};
use position::Position;

use crate::error::FileError;
use crate::source::listing::Selection;
use crate::source::{encoding_named, has_extension};
use crate::store::{Backend, Store, Version};

/// Each has a thread, and about 10 MiB that it has read ahead.
const MAX_OPEN: usize = 8;

type Text<T> = Arc<dyn TextFormat<Record = T>>;

enum Reading<T> {
    Container(Container<T>),
    /// The first whose extension a file has. The last has an empty one.
    Text(Vec<(String, Text<T>)>, Option<&'static Encoding>),
}

/// Reads files that never change once they are there: Parquet and Avro in a folder or in S3, and text in S3.
///
/// Each file is a partition. Names that start with `.` or `_` are passed over in a folder or a glob. A file that has changed since it
/// was read is an error.
#[must_use]
pub struct StoreSource<T> {
    store: Store,
    reading: Reading<T>,
    follows: bool,
    list_every: Span,
    slot: Option<Slot>,
    only: Option<String>,
    /// That of the current run.
    listing: Mutex<Option<Listing>>,
}

flow_core::debug_by_name!(<T> for StoreSource<T>);

#[derive(Clone)]
struct Listing {
    backend: Arc<dyn Backend>,
    files: Arc<BTreeMap<String, Version>>,
    made_at: Timestamp,
}

impl<T: Record> StoreSource<T> {
    /// Reads the columns of `mapping` from files that carry their own schema.
    pub fn new(store: Store, format: impl ContainerFormat, mapping: RowMapping<T>) -> Self {
        Self::of_container(store, Arc::new(format), mapping, Limits::default())
    }

    pub(crate) fn of_container(
        store: Store,
        format: Arc<dyn ContainerFormat>,
        mapping: RowMapping<T>,
        limits: Limits,
    ) -> Self {
        Self::reading(
            store,
            Reading::Container(Container { format, mapping, inside: mapping.schema(), limits }),
        )
    }

    /// Reads text as a [`FileSource`](crate::FileSource) does. After a restart, a file is fetched again up to where it was left.
    pub fn text(store: Store, format: impl TextFormat<Record = T>) -> Self {
        Self::of_texts(store, vec![(String::new(), Arc::new(format))])
    }

    pub(crate) fn of_texts(store: Store, formats: Vec<(String, Text<T>)>) -> Self {
        Self::reading(store, Reading::Text(formats, None))
    }

    fn reading(store: Store, reading: Reading<T>) -> Self {
        Self {
            store,
            reading,
            follows: false,
            list_every: Span::seconds(10),
            slot: None,
            only: None,
            listing: Mutex::default(),
        }
    }

    /// Takes these columns from the names of the folders above each file, as in `day=2026-01-31/`. It is for files that carry their
    /// own schema.
    pub fn partitioned_by(mut self, columns: &[impl AsRef<str>]) -> Result<Self> {
        let Reading::Container(container) = &mut self.reading else {
            return Err(FileError::NeedsColumns.into());
        };
        let all = container.mapping.schema();
        let is_inside =
            |column: &&flow_core::Column| columns.iter().all(|name| name.as_ref() != column.name());
        container.inside = Schema::new(all.columns().iter().filter(is_inside).cloned())?;
        Ok(self)
    }

    /// Whether to keep looking for new files, and so never end.
    pub fn follow(self, follows: bool) -> Self {
        Self { follows, ..self }
    }

    /// How often it looks for new files, if it follows: every 10 s unless set.
    pub fn list_every(self, list_every: Span) -> Self {
        Self { list_every, ..self }
    }

    /// Reads text without a byte-order mark in this encoding, rather than UTF-8.
    pub fn encoding(mut self, label: &str) -> Result<Self> {
        let Reading::Text(formats, encoding) = &mut self.reading else {
            return Err(FileError::EncodingOfBytes.into());
        };
        *encoding = formats.last().map(|(_, format)| encoding_named(label, &**format)).transpose()?;
        Ok(self)
    }

    /// Reads just this one of the store's files, and lists nothing.
    #[doc(hidden)]
    pub fn only(self, file: &str) -> Self {
        Self { only: Some(file.to_owned()), ..self }
    }

    fn listing(&self) -> Fallible<Listing> {
        match &mut *self.listing.locked() {
            Some(listing) => Ok(listing.clone()),
            none => Ok(none
                .insert(Listing {
                    backend: self.store.connect()?,
                    files: Arc::default(),
                    made_at: Timestamp::MIN,
                })
                .clone()),
        }
    }
}

impl<T: Record> Source for StoreSource<T> {
    type Record = T;

    fn resuming(&self, positions: Option<&Positions<'_>>) -> Fallible {
        *self.listing.locked() = None;
        let mut listing = self.listing()?;
        let mut files = BTreeMap::new();
        for (name, position) in positions.into_iter().flat_map(Positions::iter) {
            files.extend(Position::from_bytes(position)?.version.map(|version| (name.to_owned(), version)));
        }
        listing.files = Arc::new(files);
        *self.listing.locked() = Some(listing);
        Ok(())
    }

    fn partitions(&self) -> Fallible<Vec<String>> {
        let mut listing = self.listing()?;
        let is_own = |name: &str| self.slot.is_none_or(|slot| slot.owns(stable_hash(name)));
        if let Some(file) = &self.only {
            return Ok(Vec::from_iter(is_own(file).then(|| file.clone())));
        }
        let now = SystemClock.monotonic();
        if listing.made_at == Timestamp::MIN || !self.follows || listing.made_at + self.list_every <= now {
            let listed = listing.backend.list(self.follows)?;
            let mut files: BTreeMap<_, _> = listed.into_iter().filter(|(name, _)| is_own(name)).collect();
            for (name, earlier) in &*listing.files {
                match files.get(name) {
                    Some(version) if version.differs_from(earlier) => {
                        return Err(FileError::Changed {
                            file: listing.backend.source_name(name),
                            change: "was replaced",
                        }
                        .boxed());
                    }
                    // A local file that has just been touched is left out, and must not come back as a new one.
                    None if self.store.as_local().is_some_and(|(base, _)| base.join(name).exists()) => {
                        files.insert(name.clone(), earlier.clone());
                    }
                    _ => {}
                }
            }
            listing.files = Arc::new(files);
            listing.made_at = now;
            *self.listing.locked() = Some(listing.clone());
        }
        Ok(listing.files.keys().cloned().collect())
    }

    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<T>>> {
        let position = context.position().map(Position::from_bytes).transpose()?.unwrap_or_default();
        let stored_text = position.text.clone();
        let file = Opening::new(self.listing()?.backend, context.partition(), position);
        match &self.reading {
            Reading::Container(_) if stored_text.is_some() => {
                Err(FileError::Unreadable { what: "a position in text" }.boxed())
            }
            Reading::Container(container) => container.clone().open(file, context.waker().clone()),
            Reading::Text(formats, encoding) => {
                let found =
                    formats.iter().find(|(extension, _)| has_extension(context.partition(), extension));
                let (_, format) = found.ok_or("the source has no format for every file")?;
                let own = file.clone();
                let text = crate::source::partition::of_stream(
                    &file.full_name(),
                    Box::new(move || own.stream()),
                    &**format,
                    *encoding,
                    stored_text.as_ref().map(String::as_bytes),
                    context.waker(),
                )?;
                Ok(Box::new(TextPartition { file: Opened(file), text }))
            }
        }
    }

    fn is_bounded(&self) -> bool {
        !self.follows
    }

    fn max_open(&self) -> usize {
        MAX_OPEN
    }

    fn check_finished(&self, partition: &str, position: &[u8]) -> Fallible {
        let Listing { backend, files, .. } = self.listing()?;
        let version = match files.get(partition) {
            Some(listed) if listed.tag.is_some() => listed.clone(),
            _ => backend.open(partition, Arc::default())?.1,
        };
        Position::from_bytes(position)?.check_is_in(&version, &backend.source_name(partition))
    }

    /// How much of a file is left is known only before it is begun.
    fn lag(&self, partition: &str, position: Option<&[u8]>) -> Option<Lag> {
        let size = self.listing.locked().as_ref()?.files.get(partition)?.size;
        position.is_none().then_some(Lag::Bytes(size))
    }

    fn warnings(&self) -> Vec<String> {
        match &self.reading {
            Reading::Container(container) => container.format.warnings(),
            Reading::Text(formats, _) => {
                formats.iter().flat_map(|(_, format)| format.file_warnings()).collect()
            }
        }
    }

    fn for_slot(&self, slot: Slot) -> Option<Self> {
        let reading = match &self.reading {
            Reading::Container(container) => Reading::Container(container.clone()),
            Reading::Text(formats, encoding) => Reading::Text(formats.clone(), *encoding),
        };
        let (store, only) = (self.store.clone(), self.only.clone());
        Some(Self {
            slot: Some(slot),
            follows: self.follows,
            list_every: self.list_every,
            only,
            ..Self::reading(store, reading)
        })
    }

    fn would_read(&self, file: &Path) -> bool {
        self.store.as_local().is_some_and(|(base, path)| {
            Selection::new(base, path).is_ok_and(|selection| selection.contains(file))
        })
    }
}
