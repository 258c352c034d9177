//! The latest version of every identity in the topic, for lookups and listings.
//!
//! The first use reads the whole topic, and each later one only what is new. An answer is given only once the index has
//! reached the ends that the topic had when it was asked for.

mod store;

use std::sync::Mutex;

use flow_connector_kafka::Incoming;
use flow_connector_kafka::engine::{Offsets, TopicReader};
use flow_core::engine::Locking;
use flow_core::{Span, Timestamp};

use crate::Result;
use crate::change::Change;
use crate::error::Fault;
use crate::extent::{Extent, Gap};
use crate::rejection::{ErrorCode, Rejection};
use crate::scan::{Handled, is_short_of, scan};
use crate::settings::Settings;
use store::Store;
pub(crate) use store::{Snapshot, Version};

/// Kafka's default for `delete.retention.ms`.
const USUAL_TOMBSTONE_LIFE: Span = Span::days(1);

#[derive(Default)]
pub(crate) struct Index(Mutex<Option<Built>>);

/// The identities at one moment.
pub(crate) struct View {
    pub(crate) snapshot: Snapshot,
    /// The place of a record whose key is not its UID. With one, no tombstone counts.
    pub(crate) foreign_key: Option<String>,
    /// What retention had deleted before the index was begun.
    pub(crate) gap: Option<Gap>,
}

struct Built {
    store: Store,
    topic_id: Option<u128>,
    next: Offsets,
    foreign_key: Option<String>,
    has_tombstones: bool,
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

        let is_sound = match &*slot {
            Some(built) => built.leads_to(topic_id, &extent, &inquirer, now)?,
            None => false,
        };
        let mut built = match slot.take().filter(|_| is_sound) {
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
        Ok(View { snapshot: built.store.snapshot()?, foreign_key: built.foreign_key.clone(), gap: built.gap })
    }
}

impl Built {
    fn empty(
        topic_id: Option<u128>,
        extent: &Extent,
        inquirer: &TopicReader,
        now: Timestamp,
    ) -> Result<Self> {
        let tombstone_life =
            inquirer.topic_settings()?.get("delete.retention.ms").and_then(|millis| millis.parse().ok());
        let tombstone_life = tombstone_life.map_or(USUAL_TOMBSTONE_LIFE, Span::millis);
        Ok(Self {
            store: Store::new()?,
            topic_id,
            next: Offsets::new(),
            foreign_key: None,
            has_tombstones: false,
            gap: extent.gap_after(&Offsets::new(), inquirer)?,
            caught_up_at: now,
            longest_rest: Span::millis(tombstone_life.as_millis() / 2),
        })
    }

    /// Whether reading on would miss nothing.
    fn leads_to(
        &self,
        topic_id: Option<u128>,
        extent: &Extent,
        inquirer: &TopicReader,
        now: Timestamp,
    ) -> Result<bool> {
        Ok(self.topic_id == topic_id
            && now - self.caught_up_at <= self.longest_rest
            && extent.overshot_by(&self.next).is_none()
            && extent.gap_after(&self.next, inquirer)?.is_none())
    }

    fn catch_up(&mut self, settings: &Settings, ends: &Offsets) -> Result<()> {
        if !is_short_of(&self.next, ends) {
            return Ok(());
        }
        let ignored_tombstones = self.ignores_tombstones();
        let mut next = self.next.clone();
        let reader = settings.group_reader()?;
        let outcome = scan(&reader, &mut next, ends, settings.configuration.poll_timeout(), |record, _| {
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
        // An invalid record changes nobody. Its error message is for a sync or a query to send.
        let Ok(change) = change_when_written(settings, record) else { return Ok(()) };
        if self.foreign_key.is_none() && record.key().is_some_and(|key| key != change.uid().as_bytes()) {
            self.foreign_key = Some(settings.place_of(record).to_string());
        }
        let version = Version {
            partition: record.partition(),
            offset: record.offset(),
            timestamp: record.timestamp().map_or(0, Timestamp::as_millis),
            is_tombstone: matches!(change, Change::Tombstone { .. }),
            value: record.value().filter(|_| matches!(change, Change::Update(_))).map(<[u8]>::to_vec),
        };
        self.has_tombstones |= version.is_tombstone;
        self.store.put(change.uid(), version)
    }
}

/// An identity that has not changed for longer than `dateMaxAgeSec` still exists. So a date is good if it was when its record
/// was written, or is now.
fn change_when_written(settings: &Settings, record: &Incoming<'_>) -> Result<Change, Rejection> {
    let now = settings.clock.now();
    match settings.change_in(record, record.timestamp().unwrap_or(now)) {
        Err(rejection) if rejection.code() == ErrorCode::Date => settings.change_in(record, now),
        change => change,
    }
}
