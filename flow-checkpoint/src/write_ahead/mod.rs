//! Exactly once for any destination that has transactions, and no way to keep one open through a crash.
//!
//! Records are *written ahead* into the checkpoint, and go to the destination once that is durable. Each transaction also stores a
//! [`Marker`], which says how far the output has got. Running and recovering are one path: read the marker, and write what it does
//! not cover.

mod batch;
mod committer;
mod marker;
mod writer;

use std::sync::Mutex;

pub use batch::Transaction;
use committer::Committer;
use flow_core::engine::Locking;
use flow_core::{
    Attachment, BoxError, Claim, Error, ErrorKind, Fallible, Record, Sink, SinkContext, SinkStart,
    SinkWriter, Slot,
};
pub use marker::Marker;
use serde::Deserialize;
pub use writer::WriteAhead;

/// What a [`WriteAheadSink`] writes to. Each worker encodes with a clone of its own, and one more clone commits.
///
/// An error from [`connect`](Self::connect) or [`write`](Self::write) drops the connection and is tried again later, unless it is
/// a [`flow_core::Error`] of a kind other than `Unavailable`.
pub trait Destination: Clone + Send + Sync + 'static {
    /// What the sink takes.
    type Record: Record;
    /// What transactions are made on.
    type Connection: Send;

    /// Adds the bytes that stand for `record` until it is committed. It runs on a worker's thread.
    fn encode(&mut self, record: &Self::Record, ahead: &mut WriteAhead) -> Fallible;

    /// Connects, makes sure that no earlier connection of this job and step can commit any more, and then reads their marker.
    fn connect(&self, context: &SinkContext) -> Fallible<(Self::Connection, Option<Marker>)>;

    /// Writes the transaction's records and then its [marker](Transaction::marker), all or nothing. There may be no records.
    fn write(
        &self,
        connection: &mut Self::Connection,
        transaction: &mut Transaction<'_>,
    ) -> Fallible<Outcome>;

    /// Whether a connection can be used again after a transaction was [refused](Outcome::Refused) on it.
    fn survives_refusal(&self) -> bool {
        false
    }

    /// Where the marker is kept, for messages.
    fn marker_place(&self, context: &SinkContext) -> String {
        format!("the destination of `{}`", context.step())
    }

    /// What it takes to read the encoded records, such as the names of columns. It is stored with them, and comes back as
    /// [`Transaction::layout`], perhaps to a later version of the job.
    fn layout(&self, _context: &SinkContext) -> String {
        String::new()
    }

    /// Hears of the one record for which a transaction was [refused](Outcome::Refused). Unless this fails, the record is left out.
    fn on_refused(&self, record: &[u8], _layout: &str, reason: &str) -> Fallible {
        let record = String::from_utf8_lossy(record).chars().take(200).collect();
        Err(WriteAheadError::Refused { record, reason: reason.to_owned() }.boxed())
    }

    /// As [`Sink::check_start`].
    fn check_start(&self, _start: &SinkStart) -> Fallible {
        Ok(())
    }

    /// Whether to connect again at once after `error`, as is right if another owner may have taken the destination.
    fn should_reconnect(&self, _error: &BoxError) -> bool {
        true
    }
}

/// How a transaction has ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Its records and its marker are stored.
    Committed,
    /// Nothing is stored, since the destination will never take one of its records, for this reason. Smaller transactions follow,
    /// until that record is found.
    Refused(String),
}

/// What to do with output of which it is not known whether it has arrived, because the marker is gone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MissingMarker {
    /// Stop, so that a person can look.
    #[default]
    Fail,
    /// Write it, which may repeat it.
    Replay,
    /// Leave it, which may lose it.
    Skip,
}

/// What to do with a record that the destination will never take, such as one that is too large.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Refused {
    /// Stop.
    #[default]
    Fail,
    /// Log it, and go on without it.
    Skip,
}

#[derive(Debug, thiserror::Error)]
enum WriteAheadError {
    #[error(
        "the marker in {place} is gone, so it is not known whether the output of checkpoint {checkpoint} has arrived; look there, then set `missing_marker`, in a script `sink.missing-marker`, to `replay` or `skip` for one run"
    )]
    MarkerMissing { place: String, checkpoint: u64 },
    #[error(
        "the marker in {place} is at checkpoint {marked}, past checkpoint {resumed}, so output would be repeated; restore the newer checkpoints"
    )]
    MarkerAhead { place: String, marked: u64, resumed: u64 },
    #[error(
        "the marker in {place} has gone back from checkpoint {known} to {marked}, so committed output was lost there, as in a failover or a restore. Recover it, or run again to go on without it"
    )]
    MarkerBehind { place: String, marked: u64, known: u64 },
    #[error("the destination does not take the record {record:?}: {reason}")]
    Refused { record: String, reason: String },
    #[error("the destination has committed a transaction without reading a record of it")]
    NoProgress,
    #[error("the sink has not been opened")]
    NotOpen,
    #[error(
        "the checkpoint holds a sink's work that this release cannot read; use the release, and the kind of connector, that wrote it"
    )]
    Unreadable,
}

impl WriteAheadError {
    fn boxed(self) -> BoxError {
        let kind = match self {
            Self::Refused { .. } => ErrorKind::Input,
            Self::NoProgress | Self::NotOpen => ErrorKind::Failed,
            _ => ErrorKind::Damaged,
        };
        Error::new(kind, self).into()
    }
}

#[derive(Clone, Copy)]
struct Settings {
    missing_marker: MissingMarker,
    most_records: u64,
    most_bytes: u64,
}

/// An exactly-once sink for a [`Destination`]. It works with slots.
#[must_use]
pub struct WriteAheadSink<D: Destination> {
    destination: D,
    settings: Settings,
    /// That of the current run.
    committer: Mutex<Option<Committer<D>>>,
}

flow_core::debug_by_name!(<D: Destination> for WriteAheadSink<D>);

impl<D: Destination> WriteAheadSink<D> {
    /// Writes to `destination`.
    pub fn new(destination: D) -> Self {
        let settings =
            Settings { missing_marker: MissingMarker::Fail, most_records: 200_000, most_bytes: 32 << 20 };
        Self { destination, settings, committer: Mutex::default() }
    }

    /// What to do if the marker is gone. A destination that keeps none is at least once with [`MissingMarker::Replay`].
    pub fn missing_marker(mut self, choice: MissingMarker) -> Self {
        self.settings.missing_marker = choice;
        self
    }

    /// The most records in a transaction, and about the most bytes: 200,000 and 32 MiB unless set. Transactions are smaller while
    /// they take more than two seconds.
    pub fn transaction_size(mut self, records: u64, bytes: u64) -> Self {
        self.settings.most_records = records.max(1);
        self.settings.most_bytes = bytes;
        self
    }

    /// Opens it only to commit what the checkpoint holds, for a sink that writes its new output in another way.
    #[doc(hidden)]
    pub fn open_for_recovery(&self, context: &SinkContext, claim: &Claim) {
        let committer =
            Committer::new(self.destination.clone(), self.settings, context.clone(), claim.clone());
        *self.committer.locked() = Some(committer);
    }

    fn with_committer(&self, call: impl FnOnce(&mut Committer<D>) -> Fallible) -> Fallible {
        call(self.committer.locked().as_mut().ok_or_else(|| WriteAheadError::NotOpen.boxed())?)
    }
}

impl<D: Destination> Sink<D::Record> for WriteAheadSink<D> {
    fn writer(&self, context: &SinkContext) -> Fallible<Box<dyn SinkWriter<D::Record>>> {
        Ok(Box::new(writer::Writer::new(self.destination.clone(), context)))
    }

    fn check_start(&self, start: &SinkStart) -> Fallible {
        self.destination.check_start(start)
    }

    fn open(&self, context: &SinkContext, claim: &Claim) -> Fallible {
        self.open_for_recovery(context, claim);
        self.with_committer(Committer::check_marker)
    }

    fn commit(&self, _: &[u8]) -> Fallible {
        Err(WriteAheadError::Unreadable.boxed())
    }

    fn commit_attached(&self, prepared: &[u8], records: &dyn Attachment) -> Fallible {
        let batch = batch::Batch::from_bytes(prepared)?;
        self.with_committer(|committer| committer.commit(&batch, records))
    }

    /// Connecting has aborted all that. What is left is to have a marker before any output.
    fn abort_uncovered(&self, _: &SinkContext) -> Fallible {
        self.with_committer(Committer::ensure_marker)
    }

    fn for_slot(&self, _: Slot) -> Option<Self> {
        Some(Self {
            destination: self.destination.clone(),
            settings: self.settings,
            committer: Mutex::default(),
        })
    }
}
