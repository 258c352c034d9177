//! A source of records that a test gives.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use flow_core::engine::{Locking, Staged};
use flow_core::{Fallible, Fetch, Origin, Partition, Progress, Record, Source, SourceContext};

#[derive(Clone)]
pub(crate) enum Given<T> {
    /// A record, or why it could not be read; and its text.
    Record(Result<T, String>, String),
    Time(Staged),
}

type Log<T> = Arc<Mutex<Vec<Given<T>>>>;

/// Yields given records, and ends. Clones have the same records.
#[derive(Clone)]
#[must_use]
pub struct TestSource<T> {
    partitions: Vec<Log<T>>,
    is_bounded: bool,
    slot: Option<flow_core::Slot>,
    /// Whether its partitions end once they have been read.
    is_complete: Arc<AtomicBool>,
    pauses: Pauses,
}

/// The default is none.
#[derive(Clone, Copy, Default)]
struct Pauses {
    every: usize,
    polls: usize,
}

flow_core::debug_by_name!(<T> for TestSource<T>);

impl<T: Record + Sync> TestSource<T> {
    /// One partition.
    pub fn new(records: impl IntoIterator<Item = T>) -> Self {
        Self::partitioned([records])
    }

    /// Several partitions.
    pub fn partitioned(partitions: impl IntoIterator<Item = impl IntoIterator<Item = T>>) -> Self {
        let given = |record| Given::Record(Ok(record), String::new());
        Self::of_logs(partitions.into_iter().map(|records| records.into_iter().map(given).collect()))
    }

    /// So many empty partitions, to [`push`](Self::push) to while a job runs on real threads, until [`end`](Self::end).
    pub fn live(partitions: usize) -> Self {
        Self { is_complete: Arc::default(), ..Self::of_logs(vec![Vec::new(); partitions]) }
    }

    /// Has nothing to read for so many `polls` after every so many `records` of a partition, so that it can go idle. Polls
    /// are at least a millisecond apart.
    pub fn pausing(self, records: usize, polls: usize) -> Self {
        Self { pauses: Pauses { every: records, polls }, ..self }
    }

    /// Stays open with nothing more to read, so that the watermark does not go to the end of time.
    pub fn endless(self) -> Self {
        Self { is_bounded: false, is_complete: Arc::default(), ..self }
    }

    /// Adds a record to a partition, counted from zero. Once a job runs, the source must be live or endless.
    ///
    /// # Panics
    /// If there is no such partition.
    #[track_caller]
    pub fn push(&self, partition: usize, record: T) {
        self.partitions[partition].locked().push(Given::Record(Ok(record), String::new()));
    }

    /// The same for the text `raw`, which cannot be read because of `error`.
    #[track_caller]
    pub fn push_bad_row(&self, partition: usize, error: &str, raw: &str) {
        self.partitions[partition].locked().push(Given::Record(Err(error.to_owned()), raw.to_owned()));
    }

    /// Lets a live source end after what it has been given.
    pub fn end(&self) {
        self.is_complete.store(true, SeqCst);
    }

    pub(crate) fn decoded(given: Vec<Given<T>>) -> Self {
        Self::of_logs([given])
    }

    fn of_logs(logs: impl IntoIterator<Item = Vec<Given<T>>>) -> Self {
        Self {
            partitions: logs.into_iter().map(|log| Arc::new(Mutex::new(log))).collect(),
            is_bounded: true,
            is_complete: Arc::new(AtomicBool::new(true)),
            pauses: Pauses::default(),
            slot: None,
        }
    }
}

impl<T: Record + Sync> Source for TestSource<T> {
    type Record = T;

    fn partitions(&self) -> Fallible<Vec<String>> {
        let is_own = |number: &u64| self.slot.is_none_or(|slot| slot.owns(*number));
        Ok((0..self.partitions.len() as u64).filter(is_own).map(|number| number.to_string()).collect())
    }

    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<T>>> {
        Ok(Box::new(Reading {
            log: self.partitions.get(context.partition().parse::<usize>()?).cloned().unwrap_or_default(),
            next: context.position().map_or(Ok("0"), str::from_utf8)?.parse()?,
            is_complete: self.is_complete.clone(),
            pauses: self.pauses,
            empty_polls: 0,
        }))
    }

    fn for_slot(&self, slot: flow_core::Slot) -> Option<Self> {
        Some(Self { slot: Some(slot), ..self.clone() })
    }

    fn is_bounded(&self) -> bool {
        self.is_bounded
    }
}

struct Reading<T> {
    log: Log<T>,
    next: usize,
    is_complete: Arc<AtomicBool>,
    pauses: Pauses,
    /// How many polls of the current pause are yet to come.
    empty_polls: usize,
}

struct Line<'a> {
    index: usize,
    raw: &'a str,
}

impl Origin for Line<'_> {
    fn place(&self) -> String {
        format!("row {}", self.index + 1)
    }

    fn raw(&self) -> String {
        self.raw.to_owned()
    }
}

impl<T: Record + Sync> Partition<T> for Reading<T> {
    fn poll(&mut self, fetch: &mut Fetch<'_, T>) -> Fallible<Progress> {
        // Nothing can be pushed while this is held, so a record that came before the end is never missed.
        let log = self.log.locked();
        while !fetch.is_full() {
            if self.empty_polls > 0 {
                self.empty_polls -= 1;
                return Ok(Progress::CaughtUp);
            }
            match log.get(self.next) {
                Some(Given::Time(staged)) => {
                    fetch.stage(*staged);
                    self.next += 1;
                    // A restart would wake a source that the last of these has left idle, unless it has ended.
                    let has_ended = self.next == log.len() && self.is_complete.load(SeqCst);
                    return Ok(if has_ended { Progress::Finished } else { Progress::More });
                }
                Some(Given::Record(Ok(record), raw)) => {
                    fetch.push(record.clone(), 1, &Line { index: self.next, raw })?
                }
                Some(Given::Record(Err(error), raw)) => {
                    fetch.reject(error, &Line { index: self.next, raw })?
                }
                None if self.is_complete.load(SeqCst) => return Ok(Progress::Finished),
                None => return Ok(Progress::CaughtUp),
            }
            self.next += 1;
            if self.next.is_multiple_of(self.pauses.every) {
                self.empty_polls = self.pauses.polls;
            }
        }
        Ok(Progress::More)
    }

    fn position(&self) -> Vec<u8> {
        self.next.to_string().into_bytes()
    }
}
