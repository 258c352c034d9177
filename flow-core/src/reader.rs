//! Reads a source in the caller's own loop, with no job around it.
//!
//! A partition's position is noted only once its records have been returned. So after an error the partition is opened
//! again there, and nothing is passed over.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::mpsc::{Receiver, sync_channel};
use std::task::Waker;

use prost::Message as _;

use crate::partition::{FetchLimits, fetch};
use crate::waker::waker;
use crate::{
    BadRow, BoxError, Clock, Error, ErrorKind, Partition, Positions, Progress, Result, Source, SourceContext,
    Span, SystemClock, Timestamp,
};

const VERSION: u8 = 1;
const LIMITS: FetchLimits = FetchLimits { rows: 1024, bytes: 1 << 20, latest_time: Timestamp::MAX };
const READ_AHEAD: usize = 64 << 20;
const LIST_EVERY: Span = Span::seconds(1);
/// Not every source wakes its reader.
const LONGEST_PAUSE: Span = Span::millis(20);

#[derive(Debug, thiserror::Error)]
#[error(
    "these are not positions that this release can read; pass what `SourceReader::positions` gave, unchanged"
)]
struct Unreadable;

/// Stored as the version's byte, then protobuf.
#[derive(Clone, PartialEq, prost::Message)]
struct Places {
    #[prost(btree_map = "string, message", tag = "1")]
    by_partition: BTreeMap<String, Place>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Place {
    #[prost(bytes = "vec", optional, tag = "1")]
    position: Option<Vec<u8>>,
    #[prost(bool, tag = "2")]
    is_finished: bool,
}

impl Places {
    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let places = bytes.strip_prefix(&[VERSION]).and_then(|body| Self::decode(body).ok());
        places.ok_or_else(|| Error::new(ErrorKind::Damaged, Unreadable))
    }

    fn positions(&self) -> Positions<'_> {
        self.by_partition
            .iter()
            .filter_map(|(name, place)| Some((name.as_str(), place.position.as_deref()?)))
            .collect()
    }
}

/// Reads all partitions of a [`Source`] in turn, on the calling thread, and can go on from stored positions.
///
/// It keeps each partition's order. It knows nothing of event time.
pub struct SourceReader<S: Source> {
    /// The partitions that have not ended, in the order of their next turns.
    turns: VecDeque<Turn<S::Record>>,
    /// Those that are closed until the source says that they have changed.
    resting: BTreeSet<String>,
    open_partitions: usize,
    places: Places,
    listed_at: Timestamp,
    waker: Waker,
    wake_ups: Receiver<()>,
    source: S,
}

crate::debug_by_name!(<S: Source> for SourceReader<S>);

type Open<T> = Box<dyn Partition<T>>;

struct Turn<T> {
    name: String,
    open: Option<Open<T>>,
}

fn unreadable(error: BoxError) -> Error {
    Error::from_boxed(error, ErrorKind::Input)
}

impl<S: Source> SourceReader<S> {
    /// Reads `source` from its start, or from what [`Self::positions`] gave.
    pub fn open(source: S, positions: Option<&[u8]>) -> Result<Self> {
        let stored = positions.map(Places::from_bytes).transpose()?;
        source.set_memory(READ_AHEAD);
        source.resuming(stored.as_ref().map(Places::positions).as_ref()).map_err(unreadable)?;
        let places = stored.unwrap_or_default();
        let unfinished = places.by_partition.iter().filter(|(_, place)| !place.is_finished);
        let (wake, wake_ups) = sync_channel(1);
        let mut reader = Self {
            turns: unfinished.map(|(name, _)| Turn { name: name.clone(), open: None }).collect(),
            resting: BTreeSet::new(),
            open_partitions: 0,
            places,
            listed_at: Timestamp::MIN,
            waker: waker(move || _ = wake.try_send(())),
            wake_ups,
            source,
        };
        for name in reader.list()? {
            if let Place { position, is_finished: true } = &reader.places.by_partition[&name] {
                reader
                    .source
                    .check_finished(&name, position.as_deref().unwrap_or_default())
                    .map_err(unreadable)?;
            }
        }
        Ok(reader)
    }

    /// The next records of one partition, about a thousand at most, and then its bad rows among those.
    ///
    /// It returns nothing once `timeout` has passed or the source has ended. After an error of the kind
    /// [`ErrorKind::Unavailable`], poll again.
    pub fn poll(&mut self, timeout: Span) -> Result<Vec<Result<S::Record, BadRow>>> {
        let deadline = SystemClock.monotonic() + timeout;
        loop {
            if !self.source.is_bounded() && self.listed_at + LIST_EVERY <= SystemClock.monotonic() {
                self.list()?;
            }
            let mut has_more = false;
            for _ in 0..self.turns.len() {
                let mut records = Vec::new();
                has_more |= self.take_turn(&mut records)? == Progress::More;
                if !records.is_empty() {
                    return Ok(records);
                }
            }
            let left = deadline - SystemClock.monotonic();
            if self.is_finished() || left <= Span::ZERO {
                return Ok(Vec::new());
            }
            if !has_more {
                _ = self.wake_ups.recv_timeout(left.min(LONGEST_PAUSE).to_duration());
            }
        }
    }

    /// Whether the source is bounded, and all of it has been returned.
    pub fn is_finished(&self) -> bool {
        self.source.is_bounded() && self.turns.is_empty()
    }

    /// The place just after all that has been returned, in every partition. Later releases read these bytes too.
    pub fn positions(&self) -> Vec<u8> {
        [&[VERSION][..], &self.places.encode_to_vec()].concat()
    }

    /// Tells the source that `positions` are stored. A topic then shows them as its group's offsets, for lag monitors.
    pub fn checkpointed(&self, positions: &[u8]) -> Result<()> {
        Places::from_bytes(positions).map(|places| self.source.checkpointed(&places.positions()))
    }

    /// The source, to ask for its [warnings](Source::warnings).
    pub fn source(&self) -> &S {
        &self.source
    }

    fn list(&mut self) -> Result<BTreeSet<String>> {
        self.listed_at = SystemClock.monotonic();
        let listed = BTreeSet::from_iter(self.source.partitions().map_err(unreadable)?);
        let places = &mut self.places.by_partition;
        if !self.source.is_bounded() {
            // Their names may come again, as new partitions.
            places.retain(|name, place| !place.is_finished || listed.contains(name));
        }
        for name in &listed {
            if !places.contains_key(name) {
                places.insert(
                    name.clone(),
                    Place { position: self.source.start_position(name), is_finished: false },
                );
                self.turns.push_back(Turn { name: name.clone(), open: None });
            }
        }
        let stirred = BTreeSet::from_iter(self.source.stirred());
        let woken = self.resting.extract_if(.., |name| stirred.contains(name) || !listed.contains(name));
        self.turns.extend(woken.map(|name| Turn { name, open: None }));
        Ok(listed)
    }

    fn take_turn(&mut self, records: &mut Vec<Result<S::Record, BadRow>>) -> Result<Progress> {
        let is_crowded = self.turns.len() + self.resting.len() > self.source.max_open();
        let Some(Turn { name, open }) = self.turns.pop_front() else { return Ok(Progress::CaughtUp) };
        if open.is_none() && self.open_partitions >= self.source.max_open().max(1) {
            self.turns.push_back(Turn { name, open });
            return Ok(Progress::Waiting);
        }
        self.open_partitions -= usize::from(open.as_ref().is_some_and(|open| !open.stays_open()));
        let (partition, progress) = match self.fetch_from(&name, open, records) {
            Ok(fetched) => fetched,
            Err(error) => {
                self.turns.push_back(Turn { name, open: None });
                return Err(unreadable(error));
            }
        };
        let is_finished = matches!(progress, Progress::Finished | Progress::Removed);
        self.places
            .by_partition
            .insert(name.clone(), Place { position: Some(partition.position()), is_finished });
        match progress {
            Progress::Removed if !self.source.is_bounded() => drop(self.places.by_partition.remove(&name)),
            Progress::Finished | Progress::Removed => {}
            _ if partition.stays_open() => self.turns.push_back(Turn { name, open: Some(partition) }),
            Progress::CaughtUp | Progress::Idle if is_crowded && partition.may_rest() => {
                _ = self.resting.insert(name)
            }
            Progress::CaughtUp | Progress::Idle if is_crowded => {
                self.turns.push_back(Turn { name, open: None })
            }
            _ => {
                self.open_partitions += 1;
                self.turns.push_back(Turn { name, open: Some(partition) });
            }
        }
        Ok(progress)
    }

    fn fetch_from(
        &self,
        name: &str,
        open: Option<Open<S::Record>>,
        records: &mut Vec<Result<S::Record, BadRow>>,
    ) -> crate::Fallible<(Open<S::Record>, Progress)> {
        let position = self.places.by_partition[name].position.as_deref();
        let mut partition =
            open.map_or_else(|| self.source.open(&SourceContext::new(name, position, &self.waker)), Ok)?;
        let mut messages = Vec::new();
        let mut bad_rows = Vec::new();
        let progress = partition.poll(&mut fetch(
            &mut messages,
            Some(&mut bad_rows),
            &|_| Ok(Timestamp::default()),
            LIMITS,
        ))?;
        records.extend(messages.into_iter().map(|message| Ok(message.value)));
        records.extend(bad_rows.into_iter().map(Err));
        Ok((partition, progress))
    }
}
