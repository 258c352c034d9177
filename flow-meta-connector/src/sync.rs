//! The changes after a token, for a caller that keeps its own progress. Nothing is committed, and no record is passed over
//! without an error.

use flow_connector_kafka::engine::Offsets;
use flow_core::Fallible;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::change::Change;
use crate::error::{Fault, TokenLoss};
use crate::extent::{Extent, Gap, group_offsets};
use crate::index::{Index, View};
use crate::outbox::Outbox;
use crate::rejection::{ErrorCode, Rejection};
use crate::scan::{Handled, is_short_of, scan};
use crate::settings::Settings;
use crate::token::Progress;
use crate::{ConnectorObject, Result, SyncToken};

/// What has happened to an identity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum SyncDeltaType {
    /// It has a new version, which may be its first.
    CreateOrUpdate,
    /// It is gone.
    Delete,
}

/// One change. It serializes as `{"type", "uid", "token", "object"}`, and a delete without the object.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SyncDelta {
    /// What has happened.
    pub kind: SyncDeltaType,
    /// The new version. That of a delete has only the UID and its record's place, and is not valid.
    pub object: ConnectorObject,
    /// Where to go on from once it is handled.
    pub token: SyncToken,
}

impl Serialize for SyncDelta {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut line = serializer.serialize_map(None)?;
        line.serialize_entry("type", &self.kind)?;
        line.serialize_entry("uid", self.object.uid())?;
        line.serialize_entry("token", &self.token.to_string())?;
        if self.kind != SyncDeltaType::Delete {
            line.serialize_entry("object", &self.object)?;
        }
        line.end()
    }
}

pub(crate) fn latest_token(settings: &Settings) -> Result<SyncToken> {
    let reader = settings.inquirer()?;
    let partitions = settings.partitions.list(&reader)?;
    let progress = Progress { topic_id: reader.topic_id()?, offsets: reader.ends(&partitions)? };
    Ok(SyncToken::new(settings.topic(), &progress, false))
}

pub(crate) fn run(
    settings: &Settings,
    index: &Index,
    token: Option<&SyncToken>,
    mut handler: impl FnMut(SyncDelta) -> Fallible<bool>,
) -> Result<SyncToken> {
    let configuration = &settings.configuration;
    let given = token.map(|token| token.progress_in(settings.topic())).transpose()?;
    let reader = settings.group_reader()?;
    let partitions = settings.partitions.list(&reader)?;
    let topic_id = reader.topic_id()?;
    let (given, extent) = match given {
        Some(given) => (given, Extent::of(&reader, &partitions)?),
        None => group_offsets(&reader, &partitions)
            .map(|(offsets, extent)| (Progress { topic_id, offsets }, extent))?,
    };
    check_nothing_is_lost(&given, topic_id, &extent, settings)?;
    let mut next = extent.starts(&given.offsets);
    let ends = extent.ends;
    // The token may have partitions that this connector is not set to read.
    let others = given.offsets;
    let token_at = |next: Offsets| {
        let has_more = is_short_of(&next, &ends);
        let offsets = others.clone().into_iter().chain(next).collect();
        SyncToken::new(settings.topic(), &Progress { topic_id, offsets }, has_more)
    };

    let mut outbox = Outbox::new(&settings.cluster, configuration.producer_name_of_topic.as_deref());
    // Any record may show that keys are not UIDs, also one before the token or after a tombstone. So the first tombstone
    // brings the index up to date.
    let mut whole_topic: Option<View> = None;
    let mut left = configuration.max_records();
    scan(&reader, &mut next, &ends, configuration.poll_timeout(), |record, before| {
        let place = settings.place_of(record);
        let deleted =
            |uid| (SyncDeltaType::Delete, ConnectorObject::deleted(&configuration.object_class, uid, place));
        let change = match settings.change_in(record) {
            Ok(Change::Update(identity)) => {
                Ok((SyncDeltaType::CreateOrUpdate, settings.object(identity, place)))
            }
            Ok(Change::Delete { uid }) => Ok(deleted(uid)),
            Ok(Change::Tombstone { key }) => {
                let view = whole_topic.take().map_or_else(|| index.current(settings), Ok)?;
                whole_topic
                    .insert(view)
                    .doubt_about_keys
                    .as_deref()
                    .map_or_else(|| Ok(deleted(key)), |doubt| Err(no_delete(doubt)))
            }
            Err(rejection) => Err(rejection),
        };
        let is_stale =
            |uid| whole_topic.as_ref().map_or(Ok(false), |view| view.has_later_elsewhere(uid, record));
        match change {
            // Partitions are read in no order, and an older version must not undo a delete, nor an older delete a version.
            Ok((_, ref object)) if is_stale(object.uid())? => {}
            Ok((kind, object)) => {
                let mut after = before.clone();
                after.insert(place.partition, place.offset + 1);
                let answer = handler(SyncDelta { kind, object, token: token_at(after) });
                if !answer.map_err(|source| Fault::Handler { place: place.to_string(), source })? {
                    return Ok(Handled::No);
                }
            }
            Err(rejection) => outbox.report(&rejection, place)?,
        }
        left -= 1;
        Ok(if left == 0 { Handled::Last } else { Handled::Yes })
    })?;
    Ok(token_at(next))
}

fn check_nothing_is_lost(
    token: &Progress,
    topic_id: Option<u128>,
    extent: &Extent,
    settings: &Settings,
) -> Result<()> {
    let topic = settings.topic().to_owned();
    let (what, offsets) = if token.topic_id.zip(topic_id).is_some_and(|(old, new)| old != new) {
        (TokenLoss::Recreated { topic }, extent.firsts.clone())
    } else if let Some((partition, offset)) = extent.overshot_by(&token.offsets) {
        (TokenLoss::PastEnd { topic, partition, offset }, extent.firsts.clone())
    } else if let Some(Gap { partition, from, first }) = extent.gap_after(&token.offsets) {
        (TokenLoss::Expired { topic, partition, from, first }, extent.starts(&token.offsets))
    } else {
        return Ok(());
    };
    let way_on = SyncToken::new(settings.topic(), &Progress { topic_id, offsets }, false).to_string();
    Err(Fault::TokenLost { what, way_on }.into())
}

fn no_delete(doubt: &str) -> Rejection {
    let advice = "Key the records by UID, or use `deleteWhen`";
    Rejection::of(
        ErrorCode::NullValue,
        "",
        format_args!("Record value is null, and nothing is deleted, since {doubt}. {advice}"),
    )
}
