//! One pass over some partitions, up to ends that are fixed beforehand.

use std::time::Duration;

use flow_connector_kafka::Incoming;
use flow_connector_kafka::engine::{Offsets, Polled, TopicReader};

use crate::Result;

/// What became of a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Handled {
    Yes,
    /// It is, and the pass ends with it.
    Last,
    /// The pass ends before it, so that it comes again.
    No,
}

/// Reads from `next` up to `ends`, or until `silence` has passed with no record.
///
/// `next` only ever moves past what was handled, so it is right after an error too. `handle` sees it as it was before the record.
pub(crate) fn scan(
    reader: &TopicReader,
    next: &mut Offsets,
    ends: &Offsets,
    silence: Duration,
    mut handle: impl FnMut(&Incoming<'_>, &Offsets) -> Result<Handled>,
) -> Result<()> {
    let mut open = next.clone();
    open.retain(|partition, start| *start < ends[partition]);
    reader.start_at(&open)?;
    let mut handled = Handled::Yes;
    while handled == Handled::Yes && !open.is_empty() {
        let (partition, reached) = match reader.poll(silence)? {
            Polled::Nothing => break,
            Polled::Record(record)
                if ends.get(&record.partition()).is_some_and(|end| record.offset() < *end) =>
            {
                handled = handle(&record, next)?;
                if handled == Handled::No {
                    break;
                }
                (record.partition(), record.offset() + 1)
            }
            // The last offsets may be those of a commit marker or of an aborted transaction.
            Polled::Record(record) => (record.partition(), i64::MAX),
            Polled::End(partition) => (partition, i64::MAX),
        };
        let Some(&end) = ends.get(&partition) else { continue };
        next.insert(partition, reached.min(end));
        if reached >= end && open.remove(&partition).is_some() {
            reader.stop_reading(partition)?;
        }
    }
    Ok(())
}

pub(crate) fn is_short_of(next: &Offsets, ends: &Offsets) -> bool {
    ends.iter().any(|(partition, end)| next.get(partition).is_none_or(|offset| offset < end))
}
