//! The latest version of every identity in the topic, for lookups and listings.
//!
//! The first use reads the whole topic, and each later one only what is new. An answer is given only once the index has
//! reached the ends that the topic had when it was asked for.

mod store;
mod view;

use std::sync::Mutex;

use flow_connector_kafka::Incoming;
use flow_connector_kafka::engine::{Offsets, TopicReader};
use flow_core::engine::Locking;
use flow_core::{Span, Timestamp};

use crate::Result;
use crate::change::{Change, plain_key};
use crate::error::Fault;
use crate::extent::{Extent, Gap};

use crate::scan::{Handled, is_short_of, scan};
use crate::settings::Settings;
use crate::validation::Parsed;
use store::Store;
pub(crate) use store::{Kind, Version};
pub(crate) use view::View;

/// Kafka's default for `delete.retention.ms`.
const USUAL_TOMBSTONE_LIFE: Span = Span::days(1);

#[derive(Default)]
pub(crate) struct Index(Mutex<Option<Built>>);

struct Built {
    store: Store,
    topic_id: Option<u128>,
    next: Offsets,
    /// The place of the first record whose key is not its UID.
    foreign_key: Option<String>,
    has_uid_as_key: bool,
    has_tombstones: bool,
    may_be_compacted: bool,
    /// Whether any offset had no record. Compaction does that, and so does a transaction.
    has_holes: bool,
    gap: Option<Gap>,
    /// By the monotonic clock.
    caught_up_at: Timestamp,
    /// Compaction removes a tombstone after a while, and an index that rests for that long would keep its identity for good.
    longest_rest: Span,
}

impl Index {
    /// The view is its own, so a handler may call the connector again while it goes through one.
    pub(crate) fn current(&self, settings: &Settings) -> Result<View> {
        let mut slot = self.0.locked();
        let now = settings.clock.monotonic();
        let inquirer = settings.inquirer()?;
        let partitions = settings.partitions.list(&inquirer)?;
        let topic_id = inquirer.topic_id()?;
        let extent = Extent::of(&inquirer, &partitions)?;

        let mut built = match slot.take().filter(|built| built.leads_to(topic_id, &extent, now)) {
            Some(built) => built,
            None => Built::empty(topic_id, &extent, &inquirer, now)?,
        };
        built.next = extent.starts(&built.next);
        let read = built.catch_up(settings, &extent.ends);
        // If the store has failed, it lacks records that `next` is past, so the index is given up.
        built.store.flush()?;
        let built = slot.insert(built);
        read?;
        built.caught_up_at = now;
        Ok(View {
            snapshot: built.store.snapshot()?,
            doubt_about_keys: built.doubt_about_keys(settings),
            foreign_key: built.foreign_key.clone(),
            gap: built.gap,
            is_compacted: built.may_be_compacted && built.has_holes,
        })
    }
}

impl Built {
    fn empty(
        topic_id: Option<u128>,
        extent: &Extent,
        inquirer: &TopicReader,
        now: Timestamp,
    ) -> Result<Self> {
        let topic_settings = inquirer.topic_settings()?;
        let tombstone_life = topic_settings.get("delete.retention.ms").and_then(|millis| millis.parse().ok());
        let tombstone_life = tombstone_life.map_or(USUAL_TOMBSTONE_LIFE, Span::millis);
        Ok(Self {
            store: Store::new()?,
            topic_id,
            next: Offsets::new(),
            foreign_key: None,
            has_uid_as_key: false,
            has_tombstones: false,
            may_be_compacted: topic_settings
                .get("cleanup.policy")
                .is_none_or(|policy| policy.contains("compact")),
            has_holes: false,
            gap: extent.gap_after(&Offsets::new()),
            caught_up_at: now,
            longest_rest: Span::millis(tombstone_life.as_millis() / 2),
        })
    }

    /// Whether reading on would miss nothing.
    fn leads_to(&self, topic_id: Option<u128>, extent: &Extent, now: Timestamp) -> bool {
        self.topic_id == topic_id
            && now - self.caught_up_at <= self.longest_rest
            && extent.overshot_by(&self.next).is_none()
            && extent.gap_after(&self.next).is_none()
    }

    fn doubt_about_keys(&self, settings: &Settings) -> Option<String> {
        let has_lost_evidence =
            self.gap.is_some() && !self.has_uid_as_key && !settings.configuration.allow_partial_topic;
        match &self.foreign_key {
            Some(place) => Some(format!("the topic's keys are not UIDs: the key of {place} is not its UID")),
            None => has_lost_evidence
                .then(|| "no record that retention has left shows that keys are UIDs".to_owned()),
        }
    }

    fn catch_up(&mut self, settings: &Settings, ends: &Offsets) -> Result<()> {
        if !is_short_of(&self.next, ends) {
            return Ok(());
        }
        let ignored_tombstones = self.ignores_tombstones();
        let mut next = self.next.clone();
        let reader = settings.group_reader()?;
        let outcome =
            scan(&reader, &mut next, ends, settings.configuration.poll_timeout(), |record, expected| {
                self.has_holes |= record.offset() > expected[&record.partition()];
                self.add(settings, record).map(|()| Handled::Yes)
            });
        self.next = next;
        if let Some(place) =
            self.foreign_key.as_ref().filter(|_| self.ignores_tombstones() && !ignored_tombstones)
        {
            tracing::error!(
                "tombstones delete nothing, since the topic's keys are not UIDs: the key of {place} is not its UID"
            );
        }
        outcome?;
        if is_short_of(&self.next, ends) {
            Err(Fault::Incomplete { topic: settings.topic().to_owned() }.into())
        } else {
            Ok(())
        }
    }

    fn ignores_tombstones(&self) -> bool {
        self.has_tombstones && self.foreign_key.is_some()
    }

    fn add(&mut self, settings: &Settings, record: &Incoming<'_>) -> Result<()> {
        // The error message of an invalid record is for a sync or a query to send.
        let (kind, uid, value) = match settings.change_in(record) {
            Ok(Change::Update(identity)) => (Kind::Event, Some(identity.uid), record.value()),
            Ok(Change::Delete { uid }) => (Kind::Event, Some(uid), None),
            Ok(Change::Tombstone { key }) => (Kind::Tombstone, Some(key), None),
            Err(_) => (Kind::Invalid, uid_in_invalid(settings, record), None),
        };
        let is_keyed_by_uid = record.key().zip(uid.as_ref()).map(|(key, uid)| key == uid.as_bytes());
        if is_keyed_by_uid == Some(false) && self.foreign_key.is_none() {
            self.foreign_key = Some(settings.place_of(record).to_string());
        }
        self.has_uid_as_key |= is_keyed_by_uid == Some(true) && kind != Kind::Tombstone;
        self.has_tombstones |= kind == Kind::Tombstone;
        // Even a record that is not JSON makes compaction remove the earlier ones of its key.
        let Some(uid) = uid.as_deref().or_else(|| plain_key(record)) else { return Ok(()) };
        let version = Version {
            kind,
            partition: record.partition(),
            offset: record.offset(),
            timestamp: record.timestamp().map_or(0, Timestamp::as_millis),
            has_other_key: is_keyed_by_uid == Some(false),
            value: value.map(<[u8]>::to_vec),
        };
        self.store.put(uid, version)
    }
}

fn uid_in_invalid(settings: &Settings, record: &Incoming<'_>) -> Option<String> {
    settings.validator.uid_of(&Parsed::of(record.value()?).ok()?.record).ok()
}
