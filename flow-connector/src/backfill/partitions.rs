//! The partitions of a backfill, and what they tell each other.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use flow_core::engine::{Locking, codec};
use flow_core::{Error, ErrorKind, Fallible, Fetch, Message, Partition, Progress, Source, SourceContext};
use serde::{Deserialize, Serialize};

use super::boundary::{Boundary, Ends};

const VERSION: u8 = 1;

#[derive(Debug, thiserror::Error)]
#[error(
    "the checkpoint holds a position that a backfill cannot read; use the release, and the kind of source, that wrote it"
)]
struct Unreadable;

/// Stored as the version's byte, then MessagePack.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Position {
    /// That of the source's own partition.
    pub(super) inner: Option<Vec<u8>>,
    /// For a file, whether it has been read. For a live partition, whether all files have.
    pub(super) is_done: bool,
    /// Those of the file, or of all files.
    pub(super) ends: Ends,
}

impl Position {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        [vec![VERSION], codec::to_bytes(self).unwrap_or_default()].concat()
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Fallible<Self> {
        let position = bytes.strip_prefix(&[VERSION]).and_then(|body| codec::decode(body).ok());
        position.ok_or_else(|| Error::new(ErrorKind::Damaged, Unreadable).into())
    }
}

/// How far the files of one run have got.
#[derive(Default)]
pub(super) struct Files {
    /// Those that are still listed.
    pub(super) all: BTreeSet<String>,
    pub(super) unfinished: BTreeSet<String>,
    /// Those that have given no row yet, and so may have a sequence that is not in `ends`.
    pub(super) untouched: BTreeSet<String>,
    pub(super) ends: Ends,
}

/// Keeps those of the records from `start` on that are `wanted`.
fn retain<T>(
    messages: &mut Vec<Message<T>>,
    start: usize,
    mut wanted: impl FnMut(&Message<T>) -> Fallible<bool>,
) -> Fallible {
    let mut outcome = Ok(());
    let is_unwanted = |message: &mut Message<T>| {
        !wanted(message).unwrap_or_else(|error| {
            outcome = Err(error);
            false
        })
    };
    messages.extract_if(start.., is_unwanted).for_each(drop);
    outcome
}

pub(super) struct FilePartition<T> {
    pub(super) name: String,
    pub(super) inner: Box<dyn Partition<T>>,
    pub(super) position: Position,
    pub(super) boundary: Arc<Boundary<T>>,
    pub(super) files: Arc<Mutex<Files>>,
}

impl<T> Partition<T> for FilePartition<T> {
    fn poll(&mut self, fetch: &mut Fetch<'_, T>) -> Fallible<Progress> {
        let start = fetch.fetched_mut().len();
        let progress = self.inner.poll(fetch)?;
        let has_rows = fetch.fetched_mut().len() > start;
        retain(fetch.fetched_mut(), start, |message| {
            self.boundary.takes_old(message, &mut self.position.ends)
        })?;
        self.position.is_done = matches!(progress, Progress::Finished | Progress::Removed);

        let mut files = self.files.locked();
        files.ends.add(&self.position.ends)?;
        if has_rows || self.position.is_done {
            files.untouched.remove(&self.name);
        }
        if self.position.is_done && files.unfinished.remove(&self.name) && files.unfinished.is_empty() {
            tracing::info!("the backfill has read its files, and goes on with the live source");
        }
        Ok(if self.position.is_done { Progress::Finished } else { progress })
    }

    fn position(&self) -> Vec<u8> {
        Position { inner: Some(self.inner.position()), ..self.position.clone() }.to_bytes()
    }
}

/// Until the files have been read, it only keeps the watermark from passing them.
pub(super) struct LivePartition<S: Source> {
    pub(super) name: String,
    pub(super) source: Arc<S>,
    pub(super) inner: Option<Box<dyn Partition<S::Record>>>,
    pub(super) position: Position,
    pub(super) boundary: Arc<Boundary<S::Record>>,
    pub(super) files: Arc<Mutex<Files>>,
    pub(super) waker: Waker,
    /// Whether its next record is its first.
    pub(super) is_at_start: bool,
}

impl<S: Source> Partition<S::Record> for LivePartition<S> {
    fn poll(&mut self, fetch: &mut Fetch<'_, S::Record>) -> Fallible<Progress> {
        let inner = match &mut self.inner {
            Some(inner) => inner,
            closed => {
                let files = self.files.locked();
                if files.untouched.is_empty() {
                    fetch.reach_time(files.ends.time());
                }
                if !files.unfinished.is_empty() {
                    return Ok(Progress::HeldBack);
                }
                self.position.ends = files.ends.clone();
                self.is_at_start = !std::mem::replace(&mut self.position.is_done, true);
                drop(files);
                let context = SourceContext::new(&self.name, self.position.inner.as_deref(), &self.waker);
                closed.insert(self.source.open(&context)?)
            }
        };
        let start = fetch.fetched_mut().len();
        let progress = inner.poll(fetch)?;
        let ends = &self.position.ends;
        if let Some(first) = fetch.fetched_mut().get(start)
            && std::mem::take(&mut self.is_at_start)
            && let Some((last, next)) = self.boundary.gap_before(&first.value, ends)
        {
            tracing::warn!(
                "the files end at {last}, and {} starts at {next}; any rows between those are in neither",
                self.name
            );
        }
        retain(fetch.fetched_mut(), start, |message| self.boundary.takes_live(&message.value, ends))?;
        Ok(progress)
    }

    fn position(&self) -> Vec<u8> {
        let inner = self.inner.as_ref().map(|inner| inner.position()).or_else(|| self.position.inner.clone());
        Position { inner, ..self.position.clone() }.to_bytes()
    }

    fn stays_open(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_opens() -> Fallible {
        let sample =
            b"\x01\x83\xa5inner\x92\x01\x02\xa7is_done\xc3\xa4ends\x81\x00\x82\xa4rank\x07\xa4time\x09";
        let position = Position::from_bytes(sample)?;
        assert_eq!(
            (position.inner, position.is_done, position.ends.time().as_millis()),
            (Some(vec![1, 2]), true, 9)
        );
        Ok(())
    }
}
