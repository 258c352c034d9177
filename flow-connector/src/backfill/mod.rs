//! One source of two: files first, and then what is live.
//!
//! The live partitions exist from the start, so that the watermark never runs past them. Each learns where the files end before it
//! reads, and keeps that in its position. The files are then of no more use.

mod boundary;
mod partitions;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

pub use boundary::Boundary;
use flow_core::engine::{Fleet, Locking};
use flow_core::{
    Error, Fallible, Lag, Partition, Positions, ReadFrom, Row, Slot, Source, SourceContext, Value,
};
use partitions::{FilePartition, Files, LivePartition, Position};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::any::AnySource;
use crate::connection::Connection;

/// What the name of a file's partition starts with. A live one has its own name.
const FILE: &str = "backfill:";

#[derive(Debug, thiserror::Error)]
enum BackfillError {
    #[error("the files of a backfill must come to an end; remove `follow`")]
    Endless,
    #[error(
        "say where the files end: `by` a column that rises, such as the offset `per` partition; `by` a time `until` a moment; or `overlap: false` if no row is in both"
    )]
    NoBoundary,
    #[error("`until` must be a value of the column `{column}`, which is {kind}")]
    Until { column: String, kind: flow_core::Type },
    #[error("a backfill cannot be read again in part; start the job over with `--fresh`")]
    Seek,
}

/// Reads a bounded source, such as an archive of files, and then a live one from where that ends.
///
/// Event time goes on from one to the other, so a window may have rows of both. The files are those of the job's first start. Once
/// a checkpoint has them all as read, they may be moved away.
#[must_use]
pub struct Backfill<F: Source, L> {
    old: F,
    live: Arc<L>,
    boundary: Arc<Boundary<F::Record>>,
    files: Mutex<Arc<Mutex<Files>>>,
    /// With slots, the first reads it all, since each live partition must know where every file ends.
    is_read: bool,
}

impl<F: Source, L> std::fmt::Debug for Backfill<F, L> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Backfill")
    }
}

impl<F: Source, L: Source<Record = F::Record>> Backfill<F, L> {
    /// Reads `files`, and then what is new in `live`.
    pub fn new(files: F, live: L, boundary: Boundary<F::Record>) -> Self {
        Self {
            old: files,
            live: Arc::new(live),
            boundary: Arc::new(boundary),
            files: Mutex::default(),
            is_read: true,
        }
    }

    fn files(&self) -> Arc<Mutex<Files>> {
        self.files.locked().clone()
    }
}

/// The positions of the files and of the live partitions, by their own names.
fn divide<'a>(positions: &Positions<'a>) -> Fallible<[BTreeMap<&'a str, Position>; 2]> {
    let mut both = [BTreeMap::new(), BTreeMap::new()];
    for (name, bytes) in positions.iter() {
        let file = name.strip_prefix(FILE);
        both[usize::from(file.is_none())].insert(file.unwrap_or(name), Position::from_bytes(bytes)?);
    }
    Ok(both)
}

fn inner<'a>(positions: &'a BTreeMap<&str, Position>) -> Positions<'a> {
    positions.iter().filter_map(|(name, position)| Some((*name, position.inner.as_deref()?))).collect()
}

impl<F: Source, L: Source<Record = F::Record>> Source for Backfill<F, L> {
    type Record = F::Record;

    fn resuming(&self, positions: Option<&Positions<'_>>) -> Fallible {
        if !self.old.is_bounded() {
            return Err(Error::invalid(BackfillError::Endless).into());
        }
        if !self.is_read {
            return Ok(());
        }
        let mut files = Files::default();
        match positions.map(divide).transpose()? {
            None => {
                self.old.resuming(None)?;
                files.all = self.old.partitions()?.into_iter().collect();
                files.unfinished.clone_from(&files.all);
                self.live.resuming(None)?;
            }
            Some([mut old, live]) => {
                old.values().chain(live.values()).try_for_each(|position| files.ends.add(&position.ends))?;
                files.all = old.keys().map(|name| (*name).to_owned()).collect();
                old.retain(|_, position| !position.is_done);
                files.unfinished = old.keys().map(|name| (*name).to_owned()).collect();
                if !old.is_empty() {
                    self.old.resuming(Some(&inner(&old)))?;
                    self.old.partitions()?;
                }
                self.live.resuming(Some(&inner(&live)))?;
            }
        }
        files.untouched.clone_from(&files.unfinished);
        *self.files.locked() = Arc::new(Mutex::new(files));
        Ok(())
    }

    fn partitions(&self) -> Fallible<Vec<String>> {
        let live = if self.is_read { self.live.partitions()? } else { Vec::new() };
        Ok(self.files().locked().all.iter().map(|name| format!("{FILE}{name}")).chain(live).collect())
    }

    /// Every partition has one, so that every checkpoint knows which files there are.
    fn start_position(&self, partition: &str) -> Option<Vec<u8>> {
        let inner = match partition.strip_prefix(FILE) {
            Some(file) => self.old.start_position(file),
            None => self.live.start_position(partition),
        };
        Some(Position { inner, ..Position::default() }.to_bytes())
    }

    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<F::Record>>> {
        let position = context.position().map(Position::from_bytes).transpose()?.unwrap_or_default();
        let boundary = self.boundary.clone();
        let files = self.files();
        Ok(match context.partition().strip_prefix(FILE) {
            Some(name) => {
                let inner =
                    self.old.open(&SourceContext::new(name, position.inner.as_deref(), context.waker()))?;
                Box::new(FilePartition { name: name.to_owned(), inner, position, boundary, files })
            }
            None => Box::new(LivePartition {
                name: context.partition().to_owned(),
                source: self.live.clone(),
                inner: None,
                position,
                boundary,
                files,
                waker: context.waker().clone(),
                is_at_start: false,
            }),
        })
    }

    fn is_bounded(&self) -> bool {
        self.live.is_bounded()
    }

    fn max_open(&self) -> usize {
        self.old.max_open()
    }

    fn seek(&self, partition: &str, current: Option<&[u8]>, place: &ReadFrom) -> Fallible<Option<Vec<u8>>> {
        let position =
            current.map(Position::from_bytes).transpose()?.filter(|_| !partition.starts_with(FILE));
        let Some(position) = position.filter(|_| matches!(place, ReadFrom::Offsets(_))) else {
            return Err(Error::invalid(BackfillError::Seek).into());
        };
        let moved = self.live.seek(partition, position.inner.as_deref(), place)?;
        Ok(moved.map(|inner| Position { inner: Some(inner), ..position }.to_bytes()))
    }

    fn for_slot(&self, slot: Slot) -> Option<Self> {
        let whole = Slot::all(1).next()?;
        let (old, live) = (self.old.for_slot(whole)?, Arc::new(self.live.for_slot(whole)?));
        Some(Self {
            old,
            live,
            boundary: self.boundary.clone(),
            files: Mutex::default(),
            is_read: slot.owns(0),
        })
    }

    fn fleet(&self) -> Option<Arc<dyn Fleet>> {
        self.live.fleet()
    }

    fn checkpointed(&self, positions: &Positions<'_>) {
        let Some([old, live]) = divide(positions).ok().filter(|_| self.is_read) else { return };
        self.live.checkpointed(&inner(&live));
        // A partition that is not listed leaves the checkpoints.
        if old.values().all(|file| file.is_done) && live.values().any(|partition| partition.is_done) {
            let files = self.files();
            if !std::mem::take(&mut files.locked().all).is_empty() {
                tracing::info!(
                    "a checkpoint has all files of the backfill as read, so they may be moved away"
                );
            }
        }
    }

    fn lag(&self, partition: &str, position: Option<&[u8]>) -> Option<Lag> {
        let inner = position.map(Position::from_bytes).transpose().ok()?.and_then(|position| position.inner);
        match partition.strip_prefix(FILE) {
            Some(file) => self.old.lag(file, inner.as_deref()),
            None => self.live.lag(partition, inner.as_deref()),
        }
    }

    fn warnings(&self) -> Vec<String> {
        [self.old.warnings(), self.live.warnings()].concat()
    }

    fn stirred(&self) -> Vec<String> {
        self.live.stirred()
    }

    fn set_memory(&self, bytes: usize) {
        self.old.set_memory(bytes);
        self.live.set_memory(bytes);
    }

    fn would_read(&self, file: &Path) -> bool {
        self.live.would_read(file)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "the sources read their own options, which are listed here so that other keys are refused"
)]
struct Options {
    files: IgnoredAny,
    live: IgnoredAny,
    by: Option<String>,
    per: Option<String>,
    until: Option<String>,
    overlap: Option<bool>,
}

pub(crate) fn from_options(connection: &Connection<'_>) -> Fallible<AnySource> {
    let options: Options = connection.options()?;
    let schema = connection.schema();
    let column = |option: &str, name: &str| {
        let place = schema.require(name).map_err(|error| connection.refuse(option, error))?;
        Fallible::Ok((schema.columns()[place].kind(), move |row: &Row| -> Value {
            row.values()[place].clone()
        }))
    };
    let boundary = match (&options.by, options.overlap) {
        (None, Some(false)) if options.per.is_none() && options.until.is_none() => Boundary::no_overlap(),
        (Some(name), None | Some(true)) => {
            let (kind, by) = column("by", name)?;
            let mut boundary = Boundary::by(by);
            if let Some(per) = &options.per {
                boundary = boundary.per(column("per", per)?.1);
            }
            if let Some(text) = &options.until {
                let wrong = || {
                    connection
                        .refuse("until", BackfillError::Until { column: name.clone(), kind: kind.clone() })
                };
                boundary = boundary.until(flow_format::engine::read_text(text, kind).ok_or_else(wrong)?);
            }
            boundary
        }
        _ => return Err(connection.refuse("by", BackfillError::NoBoundary)),
    };
    Ok(AnySource::new(Backfill::new(
        connection.inner_source("files")?,
        connection.inner_source("live")?,
        boundary,
    )))
}
