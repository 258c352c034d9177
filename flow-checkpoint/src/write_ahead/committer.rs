//! The second phase: read the marker, and write what it does not cover. After any failure the connection is dropped, and the next
//! call starts there again.

use flow_core::{Attachment, Claim, Clock, Error, ErrorKind, Fallible, SinkContext, Span, SystemClock};

use super::batch::{Batch, Transaction};
use super::{Destination, Marker, MissingMarker, Outcome, Settings, WriteAheadError};

/// A transaction must end well within its time limit, and a destination may take any size slowly. So the size starts small, and
/// follows how long each has taken.
const FIRST_TRANSACTION_BYTES: u64 = 256 << 10;
const LEAST_TRANSACTION_BYTES: u64 = 4 << 10;
const TRANSACTION_TAKES: std::ops::Range<Span> = Span::millis(500)..Span::seconds(2);

pub(super) struct Committer<D: Destination> {
    destination: D,
    settings: Settings,
    context: SinkContext,
    claim: Claim,
    connection: Option<D::Connection>,
    /// As it was last read or written.
    marker: Option<Marker>,
    transaction_bytes: u64,
}

impl<D: Destination> Committer<D> {
    pub(super) fn new(destination: D, settings: Settings, context: SinkContext, claim: Claim) -> Self {
        let transaction_bytes = FIRST_TRANSACTION_BYTES;
        Self { destination, settings, context, claim, connection: None, marker: None, transaction_bytes }
    }

    pub(super) fn check_marker(&mut self) -> Fallible {
        let resumed = self.context.resumed_from();
        match self.marker()? {
            Some(marker) if marker.checkpoint > resumed => {
                Err(WriteAheadError::MarkerAhead { place: self.place(), marked: marker.checkpoint, resumed }
                    .boxed())
            }
            _ => Ok(()),
        }
    }

    /// Call this once all that the checkpoint covers is committed. It also renews a marker that is there.
    pub(super) fn ensure_marker(&mut self) -> Fallible {
        self.despite_fencing(|this| this.mark(Marker::after(this.context.resumed_from())))
    }

    pub(super) fn commit(&mut self, batch: &Batch, records: &dyn Attachment) -> Fallible {
        self.despite_fencing(|this| this.write_rest(batch, records))
    }

    fn place(&self) -> String {
        self.destination.marker_place(&self.context)
    }

    /// A stale owner that wakes can fence the rightful one. Connecting again finds out which of them this is.
    fn despite_fencing(&mut self, attempt: impl Fn(&mut Self) -> Fallible) -> Fallible {
        let may_pass = |error: &flow_core::BoxError| {
            error.downcast_ref::<Error>().is_none_or(|error| error.kind() == ErrorKind::Unavailable)
        };
        match attempt(self) {
            Err(error) if may_pass(&error) && self.destination.should_reconnect(&error) => {
                tracing::debug!("connecting again: {error}");
                attempt(self)
            }
            outcome => outcome,
        }
    }

    fn write_rest(&mut self, batch: &Batch, records: &dyn Attachment) -> Fallible {
        let mut at_most = self.settings.most_records;
        while let Some(start) = self.next_to_write(batch, records)? {
            let mut transaction =
                Transaction::new(&batch.layout, records, start, at_most, self.transaction_bytes);
            let began = SystemClock.monotonic();
            let outcome = self.transact(&mut transaction);
            let bytes = transaction.marker().bytes - start.bytes;
            self.resize(bytes, SystemClock.monotonic() - began, outcome.is_ok());

            // A refusal fails a whole transaction, so halving that is what finds the record.
            at_most = match outcome? {
                Outcome::Committed if bytes == 0 && start.bytes < records.size() => {
                    return Err(WriteAheadError::NoProgress.boxed());
                }
                Outcome::Committed => at_most.saturating_mul(2).min(self.settings.most_records),
                Outcome::Refused(_) if at_most > 1 => {
                    (at_most / 2).min(transaction.records_read.div_ceil(2)).max(1)
                }
                Outcome::Refused(reason) => {
                    let mut only = Transaction::new(&batch.layout, records, start, 1, 1);
                    let record = only.next_record()?.ok_or(reason.as_str())?;
                    self.destination.on_refused(record, &batch.layout, &reason)?;
                    self.mark(only.marker())?;
                    1
                }
            };
        }
        Ok(())
    }

    /// None if nothing of the batch is left to write.
    fn next_to_write(&mut self, batch: &Batch, records: &dyn Attachment) -> Fallible<Option<Marker>> {
        let start = batch.marker_at(0);
        let is_from_before = batch.checkpoint <= self.context.resumed_from();
        match (self.marker()?, self.settings.missing_marker) {
            (Some(marker), _) if marker >= batch.marker_at(records.size()) => Ok(None),
            (Some(marker), _) => Ok(Some(marker.max(start))),
            (None, MissingMarker::Replay) => Ok(Some(start)),
            // No marker is written, since the next batch may be in doubt too.
            (None, choice) if is_from_before && (records.size() == 0 || choice == MissingMarker::Skip) => {
                tracing::warn!(
                    "the marker in {} is gone; skipping {} bytes of output",
                    self.place(),
                    records.size()
                );
                Ok(None)
            }
            (None, _) => {
                Err(WriteAheadError::MarkerMissing { place: self.place(), checkpoint: batch.checkpoint }
                    .boxed())
            }
        }
    }

    /// Chooses the size of the next transaction, after one of so many `bytes`.
    fn resize(&mut self, bytes: u64, took: Span, has_succeeded: bool) {
        let size = match took {
            _ if !has_succeeded => self.transaction_bytes.min(bytes) / 4,
            _ if took >= TRANSACTION_TAKES.end => self.transaction_bytes / 2,
            _ if took < TRANSACTION_TAKES.start => self.transaction_bytes.max(2 * bytes),
            _ => self.transaction_bytes,
        };
        self.transaction_bytes = size.min(self.settings.most_bytes).max(LEAST_TRANSACTION_BYTES);
    }

    fn mark(&mut self, marker: Marker) -> Fallible {
        match self.transact(&mut Transaction::new("", &Vec::new(), marker, 0, 0))? {
            Outcome::Committed => Ok(()),
            Outcome::Refused(reason) => Err(reason.into()),
        }
    }

    fn transact(&mut self, transaction: &mut Transaction<'_>) -> Fallible<Outcome> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        let outcome = self.destination.write(&mut connection, transaction)?;
        if outcome == Outcome::Committed {
            self.marker = Some(transaction.marker());
        }
        if outcome == Outcome::Committed || self.destination.survives_refusal() {
            self.connection = Some(connection);
        }
        Ok(outcome)
    }

    /// Connects if need be.
    fn marker(&mut self) -> Fallible<Option<Marker>> {
        if self.connection.is_none() {
            self.connection = Some(self.connect()?);
        }
        Ok(self.marker)
    }

    fn connect(&mut self) -> Fallible<D::Connection> {
        self.claim.check()?;
        let (connection, found) = self.destination.connect(&self.context)?;
        // That has fenced whoever had the destination, which may be our successor. It will take it back, and we must stop.
        self.claim.check()?;
        tracing::debug!(?found, "read the marker in {}", self.place());
        self.marker = match (found, self.marker) {
            (Some(found), Some(known)) if found < known => {
                let (marked, known) = (found.checkpoint, known.checkpoint);
                return Err(WriteAheadError::MarkerBehind { place: self.place(), marked, known }.boxed());
            }
            (None, known) if self.settings.missing_marker == MissingMarker::Replay => known,
            _ => found,
        };
        Ok(connection)
    }
}
