//! A source of records that a test gives.

use std::sync::Arc;

use flow_core::{Fallible, Fetch, Origin, Partition, Progress, Record, Source, SourceContext};

/// A record, or why it could not be read; and its text.
pub(crate) type Given<T> = (Result<T, String>, String);

/// Yields given records, and ends.
#[derive(Clone)]
#[must_use]
pub struct TestSource<T> {
    partitions: Vec<Arc<[Given<T>]>>,
    ends: bool,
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
        let given = |record| (Ok(record), String::new());
        Self {
            partitions: partitions
                .into_iter()
                .map(|records| records.into_iter().map(given).collect())
                .collect(),
            ends: true,
            pauses: Pauses::default(),
        }
    }

    /// Has nothing to read for so many `polls` after every so many `records` of a partition, so that it can go idle. Polls
    /// are at least a millisecond apart.
    pub fn pausing(self, records: usize, polls: usize) -> Self {
        Self { pauses: Pauses { every: records, polls }, ..self }
    }

    /// Stays open with nothing more to read, so that the watermark does not go to the end of time.
    pub fn endless(self) -> Self {
        Self { ends: false, ..self }
    }

    pub(crate) fn decoded(given: Vec<Given<T>>) -> Self {
        Self { partitions: vec![given.into()], ends: true, pauses: Pauses::default() }
    }
}

impl<T: Record + Sync> Source for TestSource<T> {
    type Record = T;

    fn partitions(&self) -> Fallible<Vec<String>> {
        Ok((0..self.partitions.len()).map(|index| index.to_string()).collect())
    }

    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<T>>> {
        let records = self.partitions.get(context.partition().parse::<usize>()?).cloned().unwrap_or_default();
        let next = context.position().map_or(Ok("0"), str::from_utf8)?.parse()?;
        Ok(Box::new(Reading { records, next, ends: self.ends, pauses: self.pauses, empty_polls: 0 }))
    }

    fn for_slot(&self, slot: flow_core::Slot) -> Option<Self> {
        let own = self.partitions.iter().zip(0..).filter(|(_, number)| slot.owns(*number));
        Some(Self { partitions: own.map(|(records, _)| records.clone()).collect(), ..*self })
    }

    fn is_bounded(&self) -> bool {
        self.ends
    }
}

struct Reading<T> {
    records: Arc<[Given<T>]>,
    next: usize,
    ends: bool,
    pauses: Pauses,
    /// How many polls of the current pause are yet to come.
    empty_polls: usize,
}

impl<T> Origin for Reading<T> {
    fn place(&self) -> String {
        format!("row {}", self.next + 1)
    }

    fn raw(&self) -> String {
        self.records[self.next].1.clone()
    }
}

impl<T: Record + Sync> Partition<T> for Reading<T> {
    fn poll(&mut self, fetch: &mut Fetch<'_, T>) -> Fallible<Progress> {
        while !fetch.is_full() {
            if self.empty_polls > 0 {
                self.empty_polls -= 1;
                return Ok(Progress::CaughtUp);
            }
            match self.records.get(self.next) {
                Some((Ok(record), _)) => fetch.push(record.clone(), 1, self)?,
                Some((Err(error), _)) => fetch.reject(error, self)?,
                None => return Ok(if self.ends { Progress::Finished } else { Progress::CaughtUp }),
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
