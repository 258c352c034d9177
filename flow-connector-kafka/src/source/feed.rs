//! Fetches one partition's records, and knows where they end.

use std::ffi::CString;
use std::sync::Arc;
use std::time::Duration;

use flow_core::{BoxError, Clock, Fallible, Fetch, Progress, SourceContext, Span, SystemClock, Timestamp};
use rdkafka::consumer::Consumer;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::position::{Position, parts_of};
use super::session::Session;
use super::{Incoming, Read};
use crate::error::{KafkaFault, is_passing};
use crate::events::Events;
use crate::native;

/// Empty polls at the end of a partition before asking the client how far it has got.
const QUIET_POLLS: u32 = 20;
/// How long a worker waits for the answer to one of the rare questions that it asks. It asks again later.
const SHORT_PATIENCE: Duration = Duration::from_secs(2);

/// What librdkafka keeps beside each record.
const RECORD_OVERHEAD: usize = 400;
/// A ticket is kept for so many bytes, since what has been fetched ahead is thrown away with it.
const TICKET_LASTS: usize = 8 << 20;

/// A partition that gets nothing for this long, as when its leader is down, lets others have its ticket.
const STARVES_AFTER: Span = Span::seconds(5);

/// How long a record waits when its decoder is not ready for it.
const DECODER_PAUSE: Span = Span::millis(200);

pub(super) struct Feed {
    queue: PartitionQueue<Events>,
    session: Arc<Session>,
    waker: std::task::Waker,
    name: String,
    topic: String,
    c_topic: CString,
    number: i32,
    pub(super) position: Position,
    /// Where the log ended when the client last said that it has no more, unless a record has come since.
    seen_end: i64,
    /// The event time of its last record.
    reached: Timestamp,
    /// Since when its polls have found nothing, though it has a ticket.
    starved_since: Option<Timestamp>,
    /// Having starved, it stands at the back of the line until then.
    demoted_until: Timestamp,
    /// That event time, or the end of time, and its name.
    place_in_line: (Timestamp, String),
    /// The memory that one of its records takes.
    weight: usize,
    /// While it has a ticket: the bytes read with that.
    ticket: Option<usize>,
    /// Counts from the client's last word that the partition has no more.
    polls_at_end: Option<u32>,
    /// When to fetch again a record that its decoder was not ready for.
    paused_until: Option<Timestamp>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It is not assigned, and has nothing in memory.
    Parked,
    /// The broker has yet to be asked whether its log still leads up to the position.
    Unvalidated,
    Reading,
    /// The client has said that there is no more, and it is not known whether that is the end of a bounded read.
    AtSomeEnd,
    /// No transaction is open before the end, and nothing is in the queue from before that was known.
    LastFetch,
    /// The topic was made anew, without this partition.
    Removed,
}

impl Feed {
    pub(super) fn open(session: Arc<Session>, context: &SourceContext<'_>) -> Fallible<Self> {
        let name = context.partition().to_owned();
        let (topic, number) = parts_of(&name).map_err(KafkaFault::boxed)?;
        let unreadable = |offset, reason: &str| {
            KafkaFault::Read { partition: name.clone(), offset, reason: reason.to_owned() }.boxed()
        };
        let (stored, topic_id) = (context.position().map(Position::from_bytes), session.topic_id(topic));
        let stored = stored.transpose().map_err(KafkaFault::boxed)?;
        // The listing has refused a position in an earlier topic of this name, unless that loss is accepted.
        let is_outdated =
            stored.and_then(|stored| stored.topic_id).zip(topic_id).is_some_and(|(old, new)| old != new);
        let (mut position, stage) = match stored.filter(|_| !is_outdated).or_else(|| session.start_of(&name))
        {
            Some(position) => (position, Stage::Parked),
            None if is_outdated => (Position::default(), Stage::Removed),
            None => return Err(unreadable(0, "it has not been listed")),
        };
        position.end.take_if(|_| session.options.stop.is_none());
        position.topic_id = topic_id.or(position.topic_id);

        // Split off before it is assigned, or its first records would go to the shared queue.
        let queue = session.consumer.split_partition_queue(topic, number);
        let mut queue = queue.ok_or_else(|| unreadable(position.next, "the client does not know it"))?;
        let waker = context.waker().clone();
        queue.set_nonempty_callback(move || waker.wake_by_ref());
        let (topic, c_topic) = (topic.to_owned(), CString::new(topic)?);
        let mut feed = Self {
            queue,
            session,
            waker: context.waker().clone(),
            place_in_line: (Timestamp::MIN, name.clone()),
            name,
            topic,
            c_topic,
            number,
            position,
            seen_end: 0,
            reached: Timestamp::MIN,
            starved_since: None,
            demoted_until: Timestamp::MIN,
            weight: 1024,
            ticket: None,
            polls_at_end: None,
            paused_until: None,
            stage,
        };
        feed.ration()?;
        Ok(feed)
    }

    /// Starts or stops fetching, as its backlog and the others' need for tickets have it.
    pub(super) fn ration(&mut self) -> KafkaResult<()> {
        self.paused_until.take_if(|until| *until <= SystemClock.monotonic());
        if self.stage == Stage::Removed || self.is_at_end() || self.paused_until.is_some() {
            return self.park();
        }
        let (rations, is_parked) = (self.session.rations.clone(), self.stage == Stage::Parked);
        let needs_ticket = rations.needs_ticket(usize::MAX) && rations.needs_ticket(self.backlog());
        let now = SystemClock.monotonic();
        let has_starved = self.starved_since.is_some_and(|since| since + STARVES_AFTER <= now)
            && rations.has_waiter_behind(Timestamp::MAX);
        if has_starved {
            // Long enough that, however many starve, the others have the tickets about half of the time.
            self.demoted_until =
                now + Span::millis(2 * STARVES_AFTER.as_millis() * rations.partitions_per_ticket());
        }
        let place = if now < self.demoted_until { Timestamp::MAX } else { self.reached };
        if is_parked && place != self.place_in_line.0 {
            rations.leave_line(&self.place_in_line);
        }
        self.place_in_line.0 = place;
        let has_had_its_turn =
            |read| has_starved || (read > TICKET_LASTS && rations.has_waiter_behind(place));
        if self.ticket.is_some_and(|read| !needs_ticket || has_had_its_turn(read)) {
            (self.ticket, self.starved_since) = (None, None);
            rations.give_back();
            if needs_ticket {
                return self.park();
            }
        }
        if needs_ticket && self.ticket.is_none() {
            self.ticket = rations.take(&self.place_in_line, &self.waker).then_some(0);
            if self.ticket.is_none() {
                return self.park();
            }
        }
        if is_parked {
            rations.leave_line(&self.place_in_line);
            self.session.consumer.incremental_assign(&self.here()?)?;
            self.stage =
                if self.position.leader_epoch.is_some() { Stage::Unvalidated } else { Stage::Reading };
        }
        Ok(())
    }

    /// About the memory that all its unread records would take.
    fn backlog(&self) -> usize {
        let end = self.session.listed_end(&self.name).max(self.high_watermark()).unwrap_or(0);
        let unread =
            self.position.end.map_or(end, |stop| stop.min(end)) - self.position.next.max(self.seen_end);
        (unread.max(0) as usize).saturating_mul(self.weight)
    }

    fn park(&mut self) -> KafkaResult<()> {
        if !matches!(self.stage, Stage::Parked | Stage::Removed) {
            self.session.consumer.incremental_unassign(&self.here()?)?;
            (self.stage, self.polls_at_end) = (Stage::Parked, None);
            // What was fetched is out of date now, and is freed by being polled.
            while self.queue.poll(Duration::ZERO).is_some() {}
        }
        Ok(())
    }

    fn is_at_end(&self) -> bool {
        self.position.end.is_some_and(|end| self.position.next >= end)
    }

    fn here(&self) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.topic, self.number, Offset::Offset(self.position.next))?;
        if let Some(epoch) = self.position.leader_epoch {
            native::set_leader_epoch(&mut list, &self.topic, self.number, epoch)?;
        }
        Ok(list)
    }

    /// Empties the queue, and has the client check the leader epoch, which it does on a seek and not on an assignment.
    /// It fails until an assignment has taken effect.
    fn seek(&self) -> KafkaResult<()> {
        let sought = self.session.consumer.seek_partitions(self.here()?, SHORT_PATIENCE)?;
        sought.elements().iter().try_for_each(|partition| partition.error())
    }

    /// Fails unless waiting may help, or the loss is accepted.
    fn check(&mut self, error: &KafkaError) -> Fallible {
        use RDKafkaErrorCode::*;
        match error.rdkafka_error_code() {
            Some(AutoOffsetReset | OffsetOutOfRange | LogTruncation) => self.out_of_range(error),
            _ if is_passing(error) => Ok(()),
            _ => Err(self.unreadable(error)),
        }
    }

    fn unreadable(&self, error: &KafkaError) -> BoxError {
        let reason = self.session.consumer.context().describe(error);
        KafkaFault::Read { partition: self.name.clone(), offset: self.position.next, reason }.boxed()
    }

    fn out_of_range(&mut self, error: &KafkaError) -> Fallible {
        let (session, next) = (&*self.session, self.position.next);
        let (cluster, consumer) = (&session.options.cluster, &session.consumer);
        let (first, end) = consumer
            .fetch_watermarks(&self.topic, self.number, cluster.patience)
            .map_err(|_| self.unreadable(error))?;
        session.check_topic(&self.topic, cluster.topic_id(consumer.client(), &self.topic)?)?;
        // Retention also forgets the epochs of what it deletes. With nothing unread among that, nothing is lost.
        let has_lost_its_epoch = next == first && self.position.leader_epoch.is_some();
        if next >= first && !has_lost_its_epoch {
            return Err(KafkaFault::Truncated { partition: self.name.clone(), offset: next, end }.boxed());
        }
        if next < first {
            session.losses.deleted(&self.name, next, first).map_err(KafkaFault::boxed)?;
            tracing::warn!(
                "skipping offsets {next} to {} of {}, which were deleted unread",
                first - 1,
                self.name
            );
        }
        (self.position.next, self.position.leader_epoch) = (first, None);
        // The client has stopped fetching, and only a new assignment starts it again.
        consumer.incremental_unassign(&self.here()?)?;
        Ok(consumer.incremental_assign(&self.here()?)?)
    }

    /// Commit markers and aborted records have offsets too. Left before those, the position would show as lag, and
    /// their deletion as a loss.
    fn pass_over_markers(&mut self) {
        if let Ok(positions) = self.session.consumer.position()
            && let Some(Offset::Offset(next)) =
                positions.find_partition(&self.topic, self.number).map(|found| found.offset())
            && next > self.position.next
        {
            self.position.next = next;
            self.position.leader_epoch = native::leader_epoch_in(&positions, &self.topic, self.number);
        }
    }

    fn high_watermark(&self) -> Option<i64> {
        native::fetched_high_watermark(self.session.consumer.client(), &self.c_topic, self.number)
    }

    fn nothing_ready(&mut self) -> Fallible<Progress> {
        self.session.serve_events()?;
        let Some(polls) = &mut self.polls_at_end else { return Ok(Progress::Waiting) };
        *polls = polls.saturating_add(1);
        if *polls == QUIET_POLLS {
            self.pass_over_markers();
        }
        let committed_end = self.session.listed_end(&self.name).map(|end| end.max(self.position.next));
        // Under a quota, the broker answers fetches with nothing for a long time.
        if committed_end.is_some_and(|end| end > self.position.next.max(self.seen_end)) {
            return Ok(Progress::HeldBack);
        }
        Ok(match committed_end.zip(self.high_watermark()) {
            _ if self.session.is_in_doubt() => Progress::Waiting,
            Some((committed_end, end)) if committed_end < end => Progress::HeldBack,
            _ => Progress::CaughtUp,
        })
    }

    /// The client says that there is no more whenever it meets an open transaction, and also when it reads from a
    /// replica that lags, or from a log that has shrunk. Says whether a bounded read has really reached `end`.
    fn has_reached(&mut self, end: i64, is_last_fetch: bool) -> Fallible<bool> {
        self.pass_over_markers();
        if self.is_at_end() || (is_last_fetch && self.high_watermark().is_some_and(|fetched| fetched >= end))
        {
            return Ok(true);
        }
        self.stage = Stage::AtSomeEnd;
        let Ok((_, committed_end)) =
            self.session.consumer.fetch_watermarks(&self.topic, self.number, SHORT_PATIENCE)
        else {
            return Ok(false);
        };
        if committed_end >= end {
            // Compaction may have left nothing at the last offsets, so the position never gets there.
            self.stage = if self.seek().is_ok() { Stage::LastFetch } else { Stage::AtSomeEnd };
            return Ok(false);
        }
        let cluster = self.session.options.cluster.clone().patience(SHORT_PATIENCE);
        match cluster.high_watermarks(&self.topic, &[self.number]).map(|mut ends| ends.remove(&self.number)) {
            Ok(Some(now)) if now < end => {
                let reason = format!(
                    "it was to be read up to offset {end}, but its log has been truncated to {now}; go on with `--read-from`"
                );
                return Err(KafkaFault::Read {
                    partition: self.name.clone(),
                    offset: self.position.next,
                    reason,
                }
                .boxed());
            }
            Ok(_) => {
                tracing::info!(
                    "{} waits for a transaction that is open at offset {committed_end}",
                    self.name
                );
                self.stage = Stage::Reading;
            }
            Err(_) => {}
        }
        Ok(false)
    }

    /// None once the queue is empty.
    fn take_records<T>(
        &mut self,
        read: &mut Read<T>,
        fetch: &mut Fetch<'_, T>,
    ) -> Fallible<Option<Progress>> {
        while !self.is_at_end() {
            if fetch.is_full() {
                return Ok(Some(Progress::More));
            }
            let error = match self.queue.poll(Duration::ZERO).map(|polled| polled.map(Incoming)) {
                // The client may fetch again what it has handed over, as after a change of leader.
                Some(Ok(record)) if record.offset() < self.position.next => {
                    tracing::debug!("{} came again at offset {}", self.name, record.offset());
                    continue;
                }
                Some(Ok(record)) if self.position.end.is_some_and(|end| record.offset() >= end) => break,
                Some(Ok(record)) => {
                    read(&record, fetch)?;
                    (self.position.next, self.polls_at_end, self.seen_end) = (record.offset() + 1, None, 0);
                    self.position.leader_epoch = native::leader_epoch(&record.0);
                    continue;
                }
                Some(Err(error)) => Some(error),
                None => None,
            };
            if matches!(error, Some(KafkaError::PartitionEOF(_))) {
                self.seen_end = self.high_watermark().unwrap_or(0);
            }
            match (error, self.position.end) {
                (Some(KafkaError::PartitionEOF(_)), None) => self.polls_at_end = Some(0),
                (Some(KafkaError::PartitionEOF(_)), Some(end))
                    if self.has_reached(end, self.stage == Stage::LastFetch)? =>
                {
                    break;
                }
                (None, Some(end)) if self.stage == Stage::AtSomeEnd && self.has_reached(end, false)? => break,
                (Some(KafkaError::PartitionEOF(_)) | None, _) => return Ok(None),
                (Some(error), _) => self.check(&error)?,
            }
        }
        if let Some(end) = self.position.end.filter(|end| *end > self.position.next) {
            (self.position.next, self.position.leader_epoch) = (end, None);
        }
        // A bounded source is listed only at its start, so nothing else would notice a topic that was made anew since.
        let Ok(id) = native::topic_id(self.session.consumer.client(), &self.topic, SHORT_PATIENCE) else {
            return Ok(None);
        };
        self.session.check_topic(&self.topic, id)?;
        Ok(Some(Progress::Finished))
    }

    pub(super) fn poll<T>(&mut self, read: &mut Read<T>, fetch: &mut Fetch<'_, T>) -> Fallible<Progress> {
        self.ration()?;
        match self.stage {
            Stage::Parked if !self.is_at_end() => {
                return Ok(self.session.serve_events().map(|()| Progress::HeldBack)?);
            }
            Stage::Removed => return Ok(Progress::Removed),
            Stage::Unvalidated if self.is_at_end() || self.seek().is_ok() => self.stage = Stage::Reading,
            // The queue may say why the client does not fetch. A record that is dropped here comes again after the seek.
            Stage::Unvalidated => {
                let error = self.queue.poll(Duration::ZERO).and_then(Result::err);
                if let Some(error) = error.filter(|error| !matches!(error, KafkaError::PartitionEOF(_))) {
                    self.check(&error)?;
                }
                return self.nothing_ready();
            }
            _ => {}
        }
        let before = self.position.next;
        let progress = match self.take_records(read, fetch) {
            Err(error) if flow_format::NotReady::is_cause_of(&error) => {
                self.paused_until = Some(SystemClock.monotonic() + DECODER_PAUSE);
                self.park().map(|()| Some(Progress::HeldBack))?
            }
            progress => progress?,
        };
        if let Some(time) = fetch.last_time() {
            let records = (self.position.next - before).max(1) as usize;
            (self.starved_since, self.demoted_until) = (None, Timestamp::MIN);
            (self.weight, self.reached) = (fetch.bytes_taken() / records + RECORD_OVERHEAD, time);
            self.ticket = self.ticket.map(|read| read + records * self.weight);
        } else if self.ticket.is_some() && self.position.next == before {
            self.starved_since.get_or_insert_with(|| SystemClock.monotonic());
        }
        progress.map_or_else(|| self.nothing_ready(), Ok)
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        drop(self.park());
        self.session.rations.leave_line(&self.place_in_line);
        if self.ticket.is_some() {
            self.session.rations.give_back();
        }
    }
}
