//! Reads one partition.

use std::sync::Arc;
use std::time::Duration;

use flow_core::{BoxError, Fallible, Fetch, Partition, Progress, SourceContext};
use rdkafka::consumer::Consumer;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::position::{Position, parts_of};
use super::session::Session;
use super::{Incoming, Read};
use crate::error::{KafkaFault, is_passing};
use crate::events::Events;

/// Empty polls at the end of a partition before asking the client how far it has got.
const QUIET_POLLS: u32 = 20;

pub(super) struct KafkaPartition<T> {
    queue: PartitionQueue<Events>,
    session: Arc<Session>,
    read: Read<T>,
    name: String,
    position: Position,
    /// Counts from the client's last word that the partition has no more.
    polls_at_end: Option<u32>,
}

impl<T> KafkaPartition<T> {
    pub(super) fn open(session: Arc<Session>, read: Read<T>, context: &SourceContext<'_>) -> Fallible<Self> {
        let name = context.partition().to_owned();
        let (topic, partition) = parts_of(&name).map_err(KafkaFault::boxed)?;
        let unreadable = |offset, reason: &str| {
            KafkaFault::Read { partition: name.clone(), offset, reason: reason.to_owned() }.boxed()
        };
        let position = context
            .position()
            .map(Position::from_bytes)
            .transpose()
            .map_err(KafkaFault::boxed)?
            .or_else(|| session.start_of(&name));
        let mut position = position.ok_or_else(|| unreadable(0, "it has not been listed"))?;
        position.end.take_if(|_| !session.options.stops_at_end);
        // Split off before it is assigned, or its first records would go to the shared queue.
        let mut queue = session
            .consumer
            .split_partition_queue(topic, partition)
            .ok_or_else(|| unreadable(position.next, "the client does not know it"))?;
        let waker = context.waker().clone();
        queue.set_nonempty_callback(move || waker.wake_by_ref());
        if position.end.is_none_or(|end| position.next < end) {
            let mut assignment = TopicPartitionList::new();
            assignment.add_partition_offset(topic, partition, Offset::Offset(position.next))?;
            session.consumer.incremental_assign(&assignment)?;
        }
        Ok(Self { queue, session, read, name, position, polls_at_end: None })
    }

    /// Fails unless waiting may help.
    fn check(&self, error: &KafkaError) -> Fallible {
        use RDKafkaErrorCode::*;
        match error.rdkafka_error_code() {
            Some(AutoOffsetReset | OffsetOutOfRange | LogTruncation) => Err(self.out_of_range(error)),
            _ if is_passing(error) => Ok(()),
            _ => Err(self.unreadable(error)),
        }
    }

    fn unreadable(&self, error: &KafkaError) -> BoxError {
        KafkaFault::Read {
            partition: self.name.clone(),
            offset: self.position.next,
            reason: self.session.consumer.context().describe(error),
        }
        .boxed()
    }

    fn out_of_range(&self, error: &KafkaError) -> BoxError {
        let (partition, next) = (self.name.clone(), self.position.next);
        match parts_of(&self.name).ok().and_then(|(topic, partition)| {
            self.session
                .consumer
                .fetch_watermarks(topic, partition, self.session.options.cluster.patience)
                .ok()
        }) {
            Some((first, _)) if next < first => {
                KafkaFault::OffsetsLost { partition, from: next, to: first - 1 }.boxed()
            }
            Some((_, end)) if end < next => KafkaFault::Truncated { partition, offset: next, end }.boxed(),
            _ => self.unreadable(error),
        }
    }

    fn nothing_ready(&mut self) -> Fallible<Progress> {
        self.session.serve_events()?;
        let Some(polls) = &mut self.polls_at_end else { return Ok(Progress::Waiting) };
        *polls = polls.saturating_add(1);
        // Commit markers and aborted records have offsets too. Left before those, the position would show as lag,
        // and their deletion as a loss.
        if *polls == QUIET_POLLS
            && let (Ok(positions), Ok((topic, partition))) =
                (self.session.consumer.position(), parts_of(&self.name))
            && let Some(Offset::Offset(next)) =
                positions.find_partition(topic, partition).map(|found| found.offset())
        {
            self.position.next = self.position.next.max(next);
        }
        Ok(if self.session.is_in_doubt() { Progress::Waiting } else { Progress::CaughtUp })
    }

    /// None once the queue is empty.
    fn take_records(&mut self, fetch: &mut Fetch<'_, T>) -> Fallible<Option<Progress>> {
        while self.position.end.is_none_or(|end| self.position.next < end) {
            if fetch.is_full() {
                return Ok(Some(Progress::More));
            }
            match self.queue.poll(Duration::ZERO).map(|polled| polled.map(Incoming)) {
                // The client may fetch again what it has handed over, as after a change of leader.
                Some(Ok(record)) if record.offset() < self.position.next => {
                    tracing::debug!("{} came again at offset {}", self.name, record.offset())
                }
                Some(Ok(record)) if self.position.end.is_some_and(|end| record.offset() >= end) => break,
                Some(Ok(record)) => {
                    match (self.read)(&record) {
                        Ok(value) => fetch.push(value, record.value().map_or(0, <[u8]>::len), &record)?,
                        Err(error) if error.is::<flow_core::Error>() => return Err(error),
                        Err(error) => fetch.reject(error, &record)?,
                    }
                    (self.position.next, self.polls_at_end) = (record.offset() + 1, None);
                }
                // The last offsets may be those of a commit marker or of an aborted transaction.
                Some(Err(KafkaError::PartitionEOF(_))) if self.position.end.is_some() => break,
                Some(Err(KafkaError::PartitionEOF(_))) => self.polls_at_end = Some(0),
                Some(Err(error)) => self.check(&error)?,
                None => return Ok(None),
            }
        }
        self.position.next = self.position.end.map_or(self.position.next, |end| end.max(self.position.next));
        Ok(Some(Progress::Finished))
    }
}

impl<T> Partition<T> for KafkaPartition<T> {
    fn poll(&mut self, fetch: &mut Fetch<'_, T>) -> Fallible<Progress> {
        self.take_records(fetch)?.map_or_else(|| self.nothing_ready(), Ok)
    }

    fn position(&self) -> Vec<u8> {
        self.position.to_bytes()
    }
}
