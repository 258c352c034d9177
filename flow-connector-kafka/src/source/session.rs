//! The consumer that all partitions of one run share, and where each of them starts.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_core::engine::Locking;
use flow_core::{Clock, Positions, ReadFrom, Result, Span, SystemClock, Timestamp};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::losses::{Losses, recreated};
use super::position::{Position, name, parts_of};
use super::rations::Rations;
use super::{Options, Start, Stop};
use crate::error::KafkaFault;
use crate::events::Events;
use crate::prefetch::Prefetch;
use crate::questions::Offsets;

/// Partitions are listed every second.
const LONGEST_SILENCE: Span = Span::seconds(3);

pub(super) struct Session {
    pub(super) consumer: Arc<BaseConsumer<Events>>,
    pub(super) options: Options,
    /// Every partition that has been listed or is in the checkpoint.
    starts: Mutex<BTreeMap<String, Position>>,
    /// The id that each topic had when this run first listed it.
    topic_ids: Mutex<BTreeMap<String, Option<u128>>>,
    pub(super) losses: Losses,
    pub(super) rations: Arc<Rations>,
    /// Where each partition's committed records ended when it was last listed.
    ends: Mutex<BTreeMap<String, i64>>,
    has_begun: bool,
    /// Whether a topic that comes to match the pattern now was made after the job.
    has_listed: AtomicBool,
    /// When the leaders of all partitions last answered.
    heard_at: Mutex<Timestamp>,
    /// Why a record has gone astray.
    stray: Mutex<Option<(String, i64)>>,
}

impl Session {
    pub(super) fn new(options: Options, memory: usize, stored: Option<&Positions<'_>>) -> Result<Self> {
        // librdkafka assigns partitions only with a group, though none is ever joined.
        let group = options.group.as_deref().unwrap_or("flow-without-group");
        let starts = stored
            .into_iter()
            .flat_map(Positions::iter)
            .map(|(name, position)| Ok((name.to_owned(), resumed(&options, name, position)?)))
            .collect::<Result<_>>()?;
        Ok(Self {
            consumer: Arc::new(options.cluster.consumer_with(Some(group), Prefetch::within(memory))?),
            rations: Arc::new(Rations::new(memory)),
            // A slot may have had no partition of a topic so far, which does not make the topic new.
            has_begun: stored.is_some() && options.slot.is_some(),
            has_listed: AtomicBool::new(stored.is_some()),
            losses: Losses::new(options.accepted_losses.clone()),
            options,
            topic_ids: Mutex::default(),
            starts: Mutex::new(starts),
            ends: Mutex::default(),
            heard_at: Mutex::new(SystemClock.monotonic()),
            stray: Mutex::default(),
        })
    }

    /// Lets the client deliver its events. Records never come this way, and one that did would be lost.
    pub(super) fn serve_events(&self) -> Result<()> {
        self.consumer.context().serve(|| {
            if let Some(Ok(record)) = self.consumer.poll(Duration::ZERO) {
                *self.stray.locked() = Some((name(record.topic(), record.partition()), record.offset()));
            }
        });
        self.options.cluster.return_to_brokers_if_lost(self.consumer.client());
        let reason = || "the client put a record in the wrong queue; run again".to_owned();
        self.stray.locked().clone().map_or(Ok(()), |(partition, offset)| {
            Err(KafkaFault::Read { partition, offset, reason: reason() }.into())
        })
    }

    /// Whether a partition that seems to have no more records may only be cut off from them.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.consumer.context().is_out_of_reach()
            || *self.heard_at.locked() + LONGEST_SILENCE < SystemClock.monotonic()
    }

    pub(super) fn start_of(&self, partition: &str) -> Option<Position> {
        self.starts.locked().get(partition).copied()
    }

    pub(super) fn listed_end(&self, partition: &str) -> Option<i64> {
        self.ends.locked().get(partition).copied()
    }

    pub(super) fn topic_id(&self, topic: &str) -> Option<u128> {
        self.topic_ids.locked().get(topic).copied().flatten()
    }

    /// Refuses a topic that is no longer the one that this run has listed.
    pub(super) fn check_topic(&self, topic: &str, id: Option<u128>) -> Result<()> {
        match self.topic_id(topic).zip(id) {
            Some((old, new)) if old != new => Err(recreated(topic, old).into()),
            _ => Ok(()),
        }
    }

    /// Compares a topic with what the checkpoint has of it.
    fn meet_topic(&self, topic: &str, id: Option<u128>, partitions: &[i32]) -> Result<()> {
        let is_of_topic = |partition: &str| parts_of(partition).is_ok_and(|(own, _)| own == topic);
        let mut stored = self.starts.locked().clone();
        stored.retain(|partition, position| {
            is_of_topic(partition) && position.end.is_none_or(|end| position.next < end)
        });
        let old_id = stored
            .values()
            .find_map(|position| position.topic_id.filter(|old| id.is_some_and(|id| id != *old)));
        match old_id {
            Some(old) if !self.losses.accepts_new_topic(topic, old) => {
                return Err(recreated(topic, old).into());
            }
            Some(_) => {
                tracing::warn!("topic `{topic}` was made anew, and is read from its start");
                self.starts.locked().retain(|partition, _| !is_of_topic(partition));
                self.find_starts(topic, id, partitions, false)?;
            }
            None if stored.is_empty() => {}
            None => {
                // Each partition reports its own loss. This lets the first that does so name the others' too.
                let firsts =
                    self.options.cluster.offsets(&self.consumer, topic, partitions, Offset::Beginning);
                for (partition, first) in
                    firsts.into_iter().flatten().map(|(number, first)| (name(topic, number), first))
                {
                    if let Some(position) = stored.get(&partition).filter(|position| position.next < first) {
                        drop(self.losses.deleted(&partition, position.next, first));
                    }
                }
            }
        }
        self.topic_ids.locked().insert(topic.to_owned(), id);
        Ok(())
    }

    pub(super) fn seek(&self, partition: &str, place: &ReadFrom) -> Result<Position> {
        let (topic, number) = parts_of(partition)?;
        let ask = |which| {
            Ok::<_, flow_core::Error>(
                self.options.cluster.offsets(&self.consumer, topic, &[number], which)?.remove(&number),
            )
        };
        let (first, last) = (ask(Offset::Beginning)?.unwrap_or(0), ask(Offset::End)?.unwrap_or(0));
        let next = match place {
            ReadFrom::Time(time) => ask(Offset::Offset(time.as_millis().max(0)))?.unwrap_or(last),
            ReadFrom::Offsets(offsets) => offsets.get(partition).map_or(first, |&offset| offset as i64),
            _ => first,
        };
        if !(first..=last).contains(&next) {
            let reason = format!("it has the offsets from {first} up to {last}; give one of those");
            return Err(KafkaFault::Read { partition: partition.to_owned(), offset: next, reason }.into());
        }
        let end = self.start_of(partition).and_then(|start| start.end);
        Ok(Position { next, end, topic_id: self.topic_id(topic), leader_epoch: None })
    }

    pub(super) fn lag(&self, partition: &str, position: Option<&[u8]>) -> Option<u64> {
        let position =
            position.map_or_else(|| self.start_of(partition), |bytes| Position::from_bytes(bytes).ok())?;
        let listed = || self.listed_end(partition).filter(|_| !self.is_in_doubt());
        let end = position.end.or_else(listed)?;
        Some((end - position.next).max(0) as u64)
    }

    pub(super) fn list(&self) -> Result<Vec<String>> {
        let (mut listed, mut leaders_answer) = (Vec::new(), true);
        let (client, is_bounded) = (self.consumer.client(), self.options.stop.is_some());
        let matching =
            |pattern| self.options.cluster.topics_like(pattern, client, || drop(self.serve_events()));
        let topics =
            self.options.pattern.as_ref().map_or_else(|| Ok(self.options.topics.clone()), matching)?;
        let is_newcomer = self.options.pattern.is_some() && self.has_listed.load(Relaxed);
        for topic in &topics {
            let mut all = self
                .options
                .cluster
                .partitions_of(self.consumer.client(), topic, || drop(self.serve_events()))?;
            let id = self.options.cluster.topic_id(self.consumer.client(), topic)?;
            if !self.topic_ids.locked().contains_key(topic) {
                self.meet_topic(topic, id, &all)?;
            }
            self.check_topic(topic, id)?;
            let (known, new): (Vec<i32>, Vec<i32>) =
                all.iter().partition(|&&partition| self.start_of(&name(topic, partition)).is_some());
            let is_first_sight = known.is_empty() && !self.has_begun && !is_newcomer;
            // The first slot has a partition of every topic, so it alone can tell that one is new.
            if known.is_empty()
                && self.has_begun
                && self.options.slot.is_some_and(|slot| slot.owns(0))
                && !is_newcomer
                && (is_bounded
                    || self.options.start != Start::Earliest
                    || !self.options.start_offsets.is_empty())
            {
                return Err(KafkaFault::TopicAdded { topic: topic.clone() }.into());
            }
            // A bounded read has nothing to take from a partition that came after its end was fixed.
            if !new.is_empty() && (is_first_sight || !is_bounded) {
                self.find_starts(topic, id, &new, is_first_sight)?;
            }
            all.retain(|&partition| self.options.slot.is_none_or(|slot| slot.owns(partition as u64)));
            let ends = self.options.cluster.offsets(&self.consumer, topic, &all, Offset::End);
            leaders_answer &= ends.is_ok();
            self.ends
                .locked()
                .extend(ends.into_iter().flatten().map(|(partition, end)| (name(topic, partition), end)));
            listed.extend(
                all.into_iter()
                    .map(|partition| name(topic, partition))
                    .filter(|name| self.start_of(name).is_some()),
            );
        }
        if leaders_answer {
            *self.heard_at.locked() = SystemClock.monotonic();
        }
        self.has_listed.store(true, Relaxed);
        self.rations.set_partitions(listed.len());
        Ok(listed)
    }

    /// What comes after the job's first sight of a topic is read from its start.
    fn find_starts(
        &self,
        topic: &str,
        topic_id: Option<u128>,
        partitions: &[i32],
        is_first_sight: bool,
    ) -> Result<()> {
        let query = |which| self.options.cluster.offsets(&self.consumer, topic, partitions, which);
        let (firsts, ends) = (query(Offset::Beginning)?, query(Offset::End)?);
        let (mut wanted, otherwise) = match if is_first_sight { self.options.start } else { Start::Earliest }
        {
            Start::Earliest => (firsts.clone(), &firsts),
            Start::Latest => (ends.clone(), &ends),
            Start::Committed => (query(Offset::Stored)?, &firsts),
            Start::CommittedOrLatest => (query(Offset::Stored)?, &ends),
            Start::At(time) => (query(Offset::Offset(time.as_millis().max(0)))?, &ends),
        };
        wanted.extend(self.options.start_offsets.iter().filter(|_| is_first_sight));
        let stops =
            self.options.stop.as_ref().map(|stop| self.find_stops(topic, partitions, stop)).transpose()?;
        let position = |(partition, fallback): (&i32, &i64)| {
            let next = *wanted.get(partition).unwrap_or(fallback);
            let end = stops.as_ref().and_then(|stops| stops.get(partition).copied());
            (name(topic, *partition), Position { next, end, topic_id, leader_epoch: None })
        };
        self.starts.locked().extend(otherwise.iter().map(position));
        Ok(())
    }

    fn find_stops(&self, topic: &str, partitions: &[i32], stop: &Stop) -> Result<Offsets> {
        let query = |which| self.options.cluster.offsets(&self.consumer, topic, partitions, which);
        // Committed records may lie behind a transaction that is still open.
        let ends = || self.options.cluster.high_watermarks(topic, partitions);
        let stops = match stop {
            Stop::End => ends()?,
            Stop::Committed => query(Offset::Stored)?,
            Stop::At(time) => {
                ends()?.into_iter().chain(query(Offset::Offset(time.as_millis().max(0)))?).collect()
            }
            Stop::Offsets(offsets) => offsets.clone(),
        };
        match partitions.iter().find(|partition| !stops.contains_key(partition)) {
            Some(&open) => {
                let reason =
                    "it has no offset to stop at; give one for each partition, or stop at the end".to_owned();
                Err(KafkaFault::Read { partition: name(topic, open), offset: 0, reason }.into())
            }
            None => Ok(stops),
        }
    }

    /// Nothing depends on it, so a failure is only logged.
    pub(super) fn commit_for_monitors(&self, positions: &Positions<'_>) {
        let mut offsets = TopicPartitionList::new();
        for ((topic, partition), position) in positions
            .iter()
            .filter_map(|(name, position)| parts_of(name).ok().zip(Position::from_bytes(position).ok()))
        {
            drop(offsets.add_partition_offset(topic, partition, Offset::Offset(position.next)));
        }
        if self.options.group.is_some()
            && offsets.count() > 0
            && let Err(error) = self.consumer.commit(&offsets, CommitMode::Async)
        {
            tracing::debug!("cannot commit offsets to the group: {error}");
        }
    }
}

/// A stored position, if the source can go on from it as it is set up now.
fn resumed(options: &Options, partition: &str, stored: &[u8]) -> Result<Position> {
    let ((topic, _), position) = (parts_of(partition)?, Position::from_bytes(stored)?);
    let reason = match position.end {
        // One that was read to its end is never opened again.
        Some(end) if position.next >= end => return Ok(position),
        _ if !options
            .pattern
            .as_ref()
            .map_or(options.topics.iter().any(|listed| listed == topic), |pattern| {
                pattern.is_match(topic)
            }) =>
        {
            "the source no longer has that topic; rename the source, and add `--drop-state` with its old name"
        }
        None if options.stop.is_some() => "the job began without `stop: end`, so it has no end",
        _ => return Ok(position),
    };
    Err(KafkaFault::Read {
        partition: partition.to_owned(),
        offset: position.next,
        reason: reason.to_owned(),
    }
    .into())
}
