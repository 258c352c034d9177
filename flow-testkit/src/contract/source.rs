//! Reopens a source at every position that it gives.

use std::fmt::Debug;
use std::task::Waker;

use flow_core::engine::{FetchLimits, fetch};
use flow_core::{Fallible, Message, Partition, Positions, Progress, Source, SourceContext, Timestamp};

use crate::diff::diff;
use crate::{TestOutput, wait_until};

/// Each position costs a new source, so a test should give far fewer.
const MAX_ROWS: usize = 10_000;
/// How many rows are compared after each position. A fault shows in the first, or in how the next position is counted.
const ROWS_COMPARED: usize = 4;

#[derive(Debug, thiserror::Error)]
enum Breach {
    #[error("the source lists no partition, so nothing was checked; give it some records")]
    NoPartition,
    #[error("partition `{partition}` has more than {MAX_ROWS} rows; give the check fewer")]
    TooLong { partition: String },
    #[error(
        "partition `{partition}` is not listed by a second source, so its position would not be found again"
    )]
    Renamed { partition: String },
    #[error(
        "partition `{partition}` does not go on where it was when it is {how} after {rows} rows:\n{difference}"
    )]
    Diverges { partition: String, how: &'static str, rows: usize, difference: String },
}

/// Checks that each partition goes on with the right record from every position, in a new source each time, as after a crash.
///
/// `create` makes sources over the same input, which must not change meanwhile. A partition is read until it has ended or
/// caught up. Returns the records, one partition after another, to compare with what was written.
pub fn check_source<S: Source<Record: Debug>>(create: impl Fn() -> S) -> Fallible<TestOutput<S::Record>> {
    let source = create();
    source.resuming(None)?;
    let partitions = source.partitions()?;
    if partitions.is_empty() {
        return Err(Breach::NoPartition.into());
    }
    let mut records = Vec::new();
    for partition in partitions {
        let start = source.start_position(&partition);
        let mut reading = Reading::open(&source, &partition, start.as_deref())?;
        reading.read(MAX_ROWS + 1)?;
        if reading.rows.len() > MAX_ROWS {
            return Err(Breach::TooLong { partition }.into());
        }
        // A source may allow only one reader of a partition at a time.
        let Reading { partition: open, rows, positions, records: own, .. } = reading;
        drop(open);
        for (before, position) in positions {
            let expected = &rows[before..rows.len().min(before + ROWS_COMPARED)];
            let mut position = position;
            // A job may take a checkpoint before its first poll, and so stores what a reopened partition says at once.
            for how in ["reopened", "reopened twice"] {
                let (found, first_position) = reopen(&create(), &partition, &position)?;
                if let Some(difference) = diff(expected, &found) {
                    return Err(Breach::Diverges { partition, how, rows: before, difference }.into());
                }
                position = first_position;
            }
        }
        records.extend(own);
    }
    Ok(records.into_iter().collect())
}

/// Returns the next rows, and the position before any was read.
fn reopen<S: Source<Record: Debug>>(
    source: &S,
    partition: &str,
    position: &[u8],
) -> Fallible<(Vec<String>, Vec<u8>)> {
    source.resuming(Some(&Positions::from_iter([(partition, position)])))?;
    if !source.partitions()?.iter().any(|listed| listed == partition) {
        return Err(Breach::Renamed { partition: partition.to_owned() }.into());
    }
    let mut reading = Reading::open(source, partition, Some(position))?;
    let first_position = reading.partition.position();
    reading.read(ROWS_COMPARED)?;
    reading.rows.truncate(ROWS_COMPARED);
    Ok((reading.rows, first_position))
}

struct Reading<T> {
    partition: Box<dyn Partition<T>>,
    records: Vec<Message<T>>,
    /// Records and bad rows, as text.
    rows: Vec<String>,
    /// Each with the number of rows before it. The one at which the partition has ended is left out: no job opens it again.
    positions: Vec<(usize, Vec<u8>)>,
}

impl<T: Debug> Reading<T> {
    fn open(source: &impl Source<Record = T>, name: &str, position: Option<&[u8]>) -> Fallible<Self> {
        let partition = source.open(&SourceContext::new(name, position, Waker::noop()))?;
        Ok(Self {
            positions: vec![(0, partition.position())],
            partition,
            records: Vec::new(),
            rows: Vec::new(),
        })
    }

    fn read(&mut self, rows: usize) -> Fallible {
        wait_until("the partition has ended or caught up", || {
            while self.rows.len() < rows {
                match self.poll()? {
                    Progress::More => {}
                    Progress::Waiting | Progress::HeldBack => return Ok(false),
                    _ => break,
                }
            }
            Ok(true)
        })
    }

    /// Asks for one row.
    fn poll(&mut self) -> Fallible<Progress> {
        let limits = FetchLimits { rows: 1, bytes: usize::MAX, latest_time: Timestamp::MAX };
        let mut messages = Vec::new();
        let mut bad_rows = Vec::new();
        let progress = self.partition.poll(&mut fetch(
            &mut messages,
            Some(&mut bad_rows),
            &|_| Ok(Timestamp::default()),
            limits,
        ))?;
        self.rows.extend(messages.iter().map(|message| format!("{:?}", message.value)));
        self.rows.extend(bad_rows.iter().map(|row| format!("the bad row {:?}", row.raw)));
        self.records.extend(messages);
        let position = (self.rows.len(), self.partition.position());
        if !matches!(progress, Progress::Finished | Progress::Removed)
            && self.positions.last() != Some(&position)
        {
            self.positions.push(position);
        }
        Ok(progress)
    }
}
