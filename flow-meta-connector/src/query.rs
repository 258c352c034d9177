//! The plain query: the next records after the group's offsets, each as an object, valid or not.

use flow_connector_kafka::Incoming;
use flow_connector_kafka::engine::Offsets;
use flow_core::Fallible;

use crate::error::Fault;
use crate::extent::{Gap, group_offsets};
use crate::outbox::Outbox;
use crate::rejection::{ErrorCode, Rejection};
use crate::scan::{Handled, scan};
use crate::settings::Settings;
use crate::{ConnectorObject, Filter, Result};

pub(crate) fn run(
    settings: &Settings,
    filter: Option<&Filter>,
    mut handler: impl FnMut(ConnectorObject) -> Fallible<bool>,
) -> Result<()> {
    let configuration = &settings.configuration;
    // Records that a filter passes over have not been handled, so such a query must leave no trace.
    let has_effects = filter.is_none_or(Filter::is_on_partitions_alone);
    let reader = settings.group_reader()?;
    let mut partitions = settings.partitions.list(&reader)?;
    if let Some(filter) = filter {
        filter
            .named_partitions()
            .into_iter()
            .try_for_each(|named| settings.partitions.require(named, &partitions))?;
        partitions.retain(|&partition| filter.on_partition(partition) != Some(false));
    }
    let (mut starts, extent) = group_offsets(&reader, &partitions)?;
    if let Some(Gap { partition, from, first }) = extent.gap_after(&starts) {
        return Err(Fault::GroupBehind { topic: settings.topic().to_owned(), partition, from, first }.into());
    }
    let ends = extent.ends;
    let repaired = repair(settings, &starts, &ends);
    starts.extend(&repaired);
    if has_effects {
        reader.commit(&repaired)?;
    }

    let mut outbox = Outbox::new(&settings.cluster, configuration.producer_name_of_topic.as_deref());
    let mut left = configuration.max_records();
    let mut next = starts.clone();
    let outcome = scan(&reader, &mut next, &ends, configuration.poll_timeout(), |record, _| {
        let place = settings.place_of(record);
        let (object, rejection) = check(settings, record);
        if let Some(object) = object.filter(|object| filter.is_none_or(|filter| filter.accepts(object)))
            && !handler(object).map_err(|source| Fault::Handler { place: place.to_string(), source })?
        {
            return Ok(Handled::No);
        }
        // After the handler, so that a stop does not leave a message which the next call would repeat.
        if let Some(rejection) = rejection.filter(|_| has_effects) {
            outbox.report(&rejection, place)?;
        }
        // A caller can acknowledge only objects, so it could never get past a call full of tombstones.
        left -= u64::from(record.value().is_some());
        Ok(if left == 0 { Handled::Last } else { Handled::Yes })
    });

    next.retain(|partition, offset| has_effects && configuration.auto_commit && starts[partition] < *offset);
    let committed = reader.commit(&next);
    outcome.and(committed.map_err(Into::into))
}

/// The ends of the partitions whose starts are past them, unless `checkOffsetValue` is off.
fn repair(settings: &Settings, starts: &Offsets, ends: &Offsets) -> Offsets {
    let topic = settings.topic();
    let mut repaired = Offsets::new();
    for ((&partition, &start), &end) in starts.iter().zip(ends.values()) {
        if start > end && settings.configuration.repairs_offsets() {
            tracing::warn!("offset {start} is past the end of {topic}/{partition}, so it moves to {end}");
            repaired.insert(partition, end);
        } else if start > end {
            tracing::warn!(
                "offset {start} is past the end of {topic}/{partition}, which is {end}; `checkOffsetValue` would move it"
            );
        }
    }
    repaired
}

fn check(settings: &Settings, record: &Incoming<'_>) -> (Option<ConnectorObject>, Option<Rejection>) {
    let place = settings.place_of(record);
    match settings.validator.check(record.value(), settings.clock.now()) {
        Ok(identity) => (Some(settings.object(identity, place)), None),
        Err(rejection) if rejection.code() == ErrorCode::NullValue => (None, Some(rejection)),
        Err(rejection) => (
            Some(ConnectorObject::invalid(&settings.configuration.object_class, &rejection, place)),
            Some(rejection),
        ),
    }
}
