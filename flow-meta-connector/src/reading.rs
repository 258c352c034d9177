//! One pass over the topic, for a query or a sync.

use flow_connector_kafka::Incoming;
use flow_connector_kafka::engine::{Offsets, Polled, TopicReader};
use flow_core::Fallible;
use serde_json::json;

use crate::error::Fault;
use crate::object::Place;
use crate::outbox::Outbox;
use crate::rejection::{ErrorCode, Rejection};
use crate::settings::Settings;
use crate::{ConnectorObject, Filter, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effects {
    None,
    Sends,
    CommitsAndSends,
}

pub(crate) struct Reading<'a> {
    settings: &'a Settings,
    reader: TopicReader,
    effects: Effects,
    starts: Offsets,
    ends: Offsets,
}

impl<'a> Reading<'a> {
    /// `given` goes before the group's offsets, and those before the first records.
    pub(crate) fn start(
        settings: &'a Settings,
        filter: Option<&Filter>,
        given: &Offsets,
        effects: Effects,
    ) -> Result<Self> {
        let (reader, topic) = (settings.group_reader()?, &settings.configuration.consumer_name_of_topic);
        let mut partitions = settings.partitions.list(&reader)?;
        if let Some(filter) = filter {
            filter
                .named_partitions()
                .into_iter()
                .try_for_each(|named| settings.partitions.require(named, &partitions))?;
            partitions.retain(|&partition| filter.on_partition(partition) != Some(false));
        }
        // The group first: another reader may commit meanwhile, and must not seem to be past the end.
        let (committed, mut starts, ends) =
            (reader.committed(&partitions)?, reader.firsts(&partitions)?, reader.ends(&partitions)?);
        let mut repaired = Offsets::new();
        for ((&partition, start), &end) in starts.iter_mut().zip(ends.values()) {
            let wanted = *given.get(&partition).or(committed.get(&partition)).unwrap_or(start);
            if wanted < *start {
                tracing::warn!(
                    "offsets {wanted} to {} of {topic}/{partition} were deleted before they were read",
                    *start - 1
                );
            }
            *start = wanted.max(*start);
            if wanted > end && settings.configuration.repairs_offsets() {
                tracing::warn!(
                    "offset {wanted} is past the end of {topic}/{partition}, so it moves to {end}"
                );
                *start = *repaired.entry(partition).or_insert(end);
            } else if wanted > end {
                tracing::warn!(
                    "offset {wanted} is past the end of {topic}/{partition}, which is {end}; `checkOffsetValue` would move it"
                );
            }
        }
        if effects == Effects::CommitsAndSends {
            reader.commit(&repaired)?;
        }
        Ok(Self { settings, reader, effects, starts, ends })
    }

    /// The handler also gets the positions after its object. Returns those after the last record that was handled.
    pub(crate) fn run(
        self,
        handler: impl FnMut(ConnectorObject, &Offsets) -> Fallible<bool>,
    ) -> Result<Offsets> {
        let mut next = self.starts.clone();
        let outcome = self.read(&mut next, handler);
        let commits = self.effects == Effects::CommitsAndSends && self.settings.configuration.auto_commit;
        let moved = next.iter().filter(|(partition, offset)| commits && self.starts[partition] < **offset);
        let committed = self.reader.commit(&moved.map(|(&partition, &offset)| (partition, offset)).collect());
        outcome.and(committed.map_err(Into::into)).map(|()| next)
    }

    fn read(
        &self,
        next: &mut Offsets,
        mut handler: impl FnMut(ConnectorObject, &Offsets) -> Fallible<bool>,
    ) -> Result<()> {
        let configuration = &self.settings.configuration;
        let mut outbox = Outbox::new(&self.settings.cluster, configuration.producer_name_of_topic.as_deref());
        let (mut open, mut left) = (next.clone(), configuration.max_records());
        open.retain(|partition, start| *start < self.ends[partition]);
        self.reader.start_at(&open)?;
        while left > 0 && !open.is_empty() {
            let (partition, reached) = match self.reader.poll(configuration.poll_timeout())? {
                Polled::Nothing => break,
                Polled::Record(record)
                    if self.ends.get(&record.partition()).is_some_and(|end| record.offset() < *end) =>
                {
                    if !self.handle(&record, next, &mut handler, &mut outbox)? {
                        break;
                    }
                    // A caller can acknowledge only objects, so it could never get past a call full of tombstones.
                    left -= u64::from(record.value().is_some());
                    (record.partition(), record.offset() + 1)
                }
                // The last offsets may be those of a commit marker or of an aborted transaction.
                Polled::Record(record) => (record.partition(), i64::MAX),
                Polled::End(partition) => (partition, i64::MAX),
            };
            let Some(&end) = self.ends.get(&partition) else { continue };
            next.insert(partition, reached.min(end));
            if reached >= end && open.remove(&partition).is_some() {
                self.reader.stop_reading(partition)?;
            }
        }
        Ok(())
    }

    /// Says whether the record counts as handled. `next` is left as it was.
    fn handle(
        &self,
        record: &Incoming<'_>,
        next: &mut Offsets,
        handler: &mut impl FnMut(ConnectorObject, &Offsets) -> Fallible<bool>,
        outbox: &mut Outbox<'_>,
    ) -> Result<bool> {
        let Settings { configuration, validator, clock, .. } = self.settings;
        let place = Place {
            topic: &configuration.consumer_name_of_topic,
            partition: record.partition(),
            offset: record.offset(),
        };
        let class = &configuration.object_class;
        let (object, rejection) = match validator.check(record.value(), clock.now()) {
            Ok(identity) => (Some(ConnectorObject::valid(class, identity, place)), None),
            Err(rejection) if rejection.code() == ErrorCode::NullValue => (None, Some(rejection)),
            Err(rejection) => (Some(ConnectorObject::invalid(class, &rejection, place)), Some(rejection)),
        };
        if let Some(object) = object {
            let before = next.insert(place.partition, place.offset + 1);
            let answer = handler(object, next);
            before.map(|before| next.insert(place.partition, before));
            if !answer.map_err(|source| Fault::Handler { place: place.to_string(), source })? {
                return Ok(false);
            }
        }
        // After the handler, so that a stop does not leave a message which the next call would repeat.
        rejection
            .filter(|_| self.effects != Effects::None)
            .map_or(Ok(()), |rejection| report(&rejection, place, outbox))
            .map(|()| true)
    }
}

fn report(rejection: &Rejection, place: Place<'_>, outbox: &mut Outbox<'_>) -> Result<()> {
    let Place { topic, partition, offset } = place;
    let message = json!({
        "id": place.to_string(), "code": rejection.code(), "topic": topic, "partition": partition, "offset": offset, "errors": rejection.violations(),
    });
    tracing::warn!("invalid record: {message}");
    outbox.send_if_configured(message.to_string().as_bytes())
}
