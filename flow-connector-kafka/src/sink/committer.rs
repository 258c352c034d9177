//! The second phase of exactly once. Running and replaying are one path: read the marker, and produce what it does
//! not cover. After any failure the producer is dropped, and the next call starts there again.

use std::collections::BTreeSet;
use std::sync::Arc;

use flow_core::{Attachment, Claim, Clock, Fallible, SinkContext, Span, SystemClock};
use rdkafka::consumer::{Consumer, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::Producer;
use rdkafka::{Offset, TopicPartitionList};

use super::batch::{Batch, Records};
use super::marker::Marker;
use super::sender::Sender;
use super::{MissingMarker, Options};
use crate::error::{KafkaFault, Trouble, trouble_of};

/// A transaction must end well within its time limit, and a quota may make the broker take any size slowly. So the size
/// starts small, and follows how long each has taken.
const TRANSACTION_BYTES: std::ops::RangeInclusive<u64> = 4 << 10..=32 << 20;
const FIRST_TRANSACTION_BYTES: u64 = 256 << 10;
const TRANSACTION_TAKES: std::ops::Range<Span> = Span::millis(500)..Span::seconds(2);

pub(super) struct Committer {
    options: Options,
    job: String,
    /// Both the transactional id and the marker's group.
    id: String,
    resumed_from: u64,
    claim: Claim,
    connection: Option<Connection>,
    transaction_bytes: u64,
}

struct Connection {
    sender: Sender,
    group: Arc<ConsumerGroupMetadata>,
    marker: Option<Marker>,
}

enum Outcome {
    Committed,
    /// The broker will never take one of its records.
    Refused(KafkaError),
}

impl Committer {
    pub(super) fn new(options: Options, context: &SinkContext, claim: Claim) -> Self {
        let id = format!("{}{}-{}", options.id_prefix, context.job_id(), context.step());
        Self {
            options,
            job: context.job_id().to_owned(),
            id,
            resumed_from: context.resumed_from(),
            claim,
            connection: None,
            transaction_bytes: FIRST_TRANSACTION_BYTES,
        }
    }

    pub(super) fn check_marker(&mut self) -> Fallible {
        match self.marker()? {
            Some(marker) if marker.checkpoint > self.resumed_from => Err(KafkaFault::MarkerAhead {
                group: self.id.clone(),
                marked: marker.checkpoint,
                resumed: self.resumed_from,
            }
            .boxed()),
            _ => Ok(()),
        }
    }

    /// Call this once all that the checkpoint covers is committed. It also renews a marker that is there.
    pub(super) fn ensure_marker(&mut self) -> Fallible {
        self.despite_fencing(|this| this.mark(Marker::after(this.resumed_from)))
    }

    pub(super) fn commit(&mut self, batch: Batch, records: &dyn Attachment) -> Fallible {
        self.despite_fencing(|this| this.produce_rest(batch, records))
    }

    /// A stale owner that wakes can fence the rightful one. Connecting again finds out which of them this is.
    fn despite_fencing(&mut self, attempt: impl Fn(&mut Self) -> Fallible) -> Fallible {
        let may_be_fenced = |error: &flow_core::Error| {
            error.kind() == flow_core::ErrorKind::Unavailable && trouble_of(error) == Trouble::Other
        };
        match attempt(self) {
            Err(error) if error.downcast_ref().is_some_and(may_be_fenced) => {
                tracing::debug!("connecting again: {error}");
                attempt(self)
            }
            outcome => outcome,
        }
    }

    fn produce_rest(&mut self, batch: Batch, records: &dyn Attachment) -> Fallible {
        let (start, end) = (Marker::within(batch, 0), Marker::within(batch, records.size()));
        let mut at_most = self.options.transaction_records;
        loop {
            let done = match (self.marker()?, self.options.missing_marker) {
                (Some(marker), _) if marker >= end => return Ok(()),
                (Some(marker), _) => marker.max(start).bytes,
                (None, MissingMarker::Replay) => 0,
                // No marker is written, since the next batch may be in doubt too.
                (None, choice)
                    if batch.checkpoint <= self.resumed_from
                        && (records.size() == 0 || choice == MissingMarker::Skip) =>
                {
                    tracing::warn!(
                        "the marker in group `{}` is gone; skipping {} bytes of output",
                        self.id,
                        records.size()
                    );
                    return Ok(());
                }
                (None, _) => {
                    return Err(KafkaFault::MarkerMissing {
                        group: self.id.clone(),
                        checkpoint: batch.checkpoint,
                    }
                    .boxed());
                }
            };
            let mut reading = Records::new(records, done);
            let began = SystemClock.monotonic();
            let outcome = self.transaction(&mut reading, at_most, |bytes| Marker::within(batch, bytes));
            self.resize(reading.offset - done, SystemClock.monotonic() - began, outcome.is_ok());
            // A refusal fails a whole request, so halving the transaction is what finds the record.
            at_most = match outcome? {
                Outcome::Committed => (at_most * 2).min(self.options.transaction_records),
                Outcome::Refused(_) if at_most > 1 => (at_most / 2).min(reading.count.div_ceil(2)).max(1),
                Outcome::Refused(error) => {
                    let mut reading = Records::new(records, done);
                    reading
                        .next()?
                        .map_or(Ok(()), |record| record.refuse(&self.options, error.to_string()))?;
                    self.mark(Marker::within(batch, reading.offset))?;
                    1
                }
            };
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
        self.transaction_bytes = size.clamp(*TRANSACTION_BYTES.start(), *TRANSACTION_BYTES.end());
    }

    fn mark(&mut self, marker: Marker) -> Fallible {
        self.marker()?;
        self.transaction(&mut Records::new(&Vec::new(), 0), 0, |_| marker).map(drop)
    }

    fn at(&self, point: &'static str) -> Fallible {
        self.options.fail_point.as_ref().map_or(Ok(()), |fail_point| fail_point(point))
    }

    /// Connects if need be.
    fn marker(&mut self) -> Fallible<Option<Marker>> {
        if self.connection.is_none() {
            self.connection = Some(self.connect()?);
        }
        Ok(self.connection.as_ref().and_then(|connection| connection.marker))
    }

    fn connect(&self) -> Fallible<Connection> {
        let sender = Sender::transactional(&self.options.cluster, &self.options.topic, &self.id)?;
        sender.check_topic()?;
        self.claim.check()?;
        self.at("before init")?;
        sender.transact("start transactions", |producer, limit| producer.init_transactions(limit))?;
        self.at("after init")?;
        // That has fenced whoever had the id, which may be our successor. It will take the id back, and we must stop.
        self.claim.check()?;

        let reader = self.options.cluster.consumer(Some(&self.id))?;
        let mut wanted = TopicPartitionList::new();
        wanted.add_partition(&self.options.topic, 0);
        let offsets = self
            .options
            .cluster
            .until_settled(|| reader.committed_offsets(wanted.clone(), self.options.cluster.patience))
            .map_err(|error| sender.failure("read the marker", &error))?;
        let only = offsets
            .find_partition(&self.options.topic, 0)
            .ok_or("the broker did not answer for the marker")?;
        only.error().map_err(|error| sender.failure("read the marker", &error))?;
        let foreign = || KafkaFault::ForeignMarker { group: self.id.clone() }.boxed();
        let marker = matches!(only.offset(), Offset::Offset(_))
            .then(|| {
                Marker::from_metadata(only.metadata(), &self.job)
                    .map_err(KafkaFault::boxed)?
                    .ok_or_else(foreign)
            })
            .transpose()?;
        tracing::debug!(?marker, "read the marker in group `{}`", self.id);
        self.at("after reading the marker")?;
        Ok(Connection {
            group: Arc::new(reader.group_metadata().ok_or("the marker's reader has no group")?),
            sender,
            marker,
        })
    }

    /// Produces up to `at_most` records, and the marker for the offset after them.
    fn transaction(
        &mut self,
        records: &mut Records<'_>,
        at_most: u64,
        marker_at: impl Fn(u64) -> Marker,
    ) -> Fallible<Outcome> {
        let mut connection =
            self.connection.take().ok_or("a transaction was started before the marker was read")?;
        let (sender, limit) = (&mut connection.sender, records.offset + self.transaction_bytes);
        self.at("before a transaction")?;
        sender.producer.begin_transaction().map_err(|error| sender.failure("begin a transaction", &error))?;
        let (mut produced, mut chosen) = (Ok(()), BTreeSet::new());
        while produced.is_ok()
            && records.count < at_most
            && records.offset < limit
            && let Some(record) = records.next()?
        {
            chosen.extend(record.partition);
            produced = sender.send(record);
        }
        // The client's word for it is not enough, since the topic may have grown.
        let lacks_partition = |error: &KafkaError| {
            error.rdkafka_error_code() == Some(RDKafkaErrorCode::UnknownPartition)
                && sender.partitions().is_ok_and(|all| chosen.iter().any(|one| !all.contains(one)))
        };
        match produced.and_then(|()| sender.drain()) {
            Err(error) if is_refusal(&error) || lacks_partition(&error) => {
                // Readers wait for an open transaction, and this one may be the job's last.
                drop(
                    sender
                        .transact("abort a transaction", |producer, limit| producer.abort_transaction(limit)),
                );
                return Ok(Outcome::Refused(error));
            }
            produced => produced.map_err(|error| sender.failure("produce", &error))?,
        }
        self.at("after producing")?;
        let marker = marker_at(records.offset);
        let (offsets, group) = (marker.to_offsets(&self.job, &self.options.topic)?, connection.group.clone());
        sender.transact("write the marker", move |producer, limit| {
            producer.send_offsets_to_transaction(&offsets, &group, limit)
        })?;
        self.at("before the commit")?;
        sender.transact("commit a transaction", |producer, limit| producer.commit_transaction(limit))?;
        self.at("after the commit")?;
        self.connection = Some(Connection { marker: Some(marker), ..connection });
        Ok(Outcome::Committed)
    }
}

fn is_refusal(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::*;
    matches!(
        error.rdkafka_error_code(),
        Some(MessageSizeTooLarge | MessageBatchTooLarge | InvalidRecord | InvalidTimestamp)
    )
}
