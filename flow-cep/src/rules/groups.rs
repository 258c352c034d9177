//! One key's partial matches under all rules, and how they are stored.

use flow_core::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smallvec::SmallVec;

use super::numbers::Numbers;
use crate::run::PartialMatches;
use crate::stored::{
    DANGLING, Reader, StoredEvent, StoredLink, StoredPartial, StoredQueued, Writer, map_events,
};

pub(super) struct Groups<T, S> {
    /// A rule is in one at most.
    pub(super) all: SmallVec<[Group<T, S>; 1]>,
    /// The latest of any group, since they number the events that they share alike.
    pub(super) moment: u64,
}

/// Rules of one family that have the very same partial matches.
pub(super) struct Group<T, S> {
    pub(super) shape: u64,
    pub(super) rules: Numbers,
    pub(super) run: PartialMatches<T, S>,
}

impl<T, S> Default for Groups<T, S> {
    fn default() -> Self {
        Self { all: SmallVec::new(), moment: 0 }
    }
}

impl<T, S: Clone> Clone for Groups<T, S> {
    fn clone(&self) -> Self {
        let copy =
            |group: &Group<T, S>| Group { rules: group.rules.clone(), run: group.run.clone(), ..*group };
        Self { all: self.all.iter().map(copy).collect(), moment: self.moment }
    }
}

impl<T, S: Clone + Default> Groups<T, S> {
    pub(super) fn earliest_queued(&self) -> Option<Timestamp> {
        self.all.iter().filter_map(|group| group.run.earliest_queued()).min()
    }
}

/// Each event is there once, however many groups hold it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stored<T, S> {
    events: Vec<StoredEvent<T>>,
    links: Vec<StoredLink>,
    groups: Vec<StoredGroup<S>>,
    moment: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredGroup<S> {
    shape: u64,
    rules: Numbers,
    partials: Vec<StoredPartial<S>>,
    queue: Vec<StoredQueued>,
}

impl<T, S> Stored<T, S> {
    pub(super) fn map_events(self, convert: impl Fn(T) -> T) -> Self {
        Self { events: map_events(self.events, convert), ..self }
    }
}

impl<T: Serialize, S: Serialize> Serialize for Groups<T, S> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        let (mut writer, mut groups) = (Writer::new(), Vec::new());
        for Group { shape, rules, run } in &self.all {
            let (partials, queue) = writer.run(run);
            groups.push(StoredGroup { shape: *shape, rules: rules.clone(), partials, queue });
        }
        Stored { events: writer.events, links: writer.links, groups, moment: self.moment }
            .serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>, S: Deserialize<'de>> Deserialize<'de> for Groups<T, S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { events, links, groups, moment } = Stored::deserialize(deserializer)?;
        let all = Reader::new(events, links).and_then(|reader| {
            let group = |StoredGroup { shape, rules, partials, queue }| {
                Some(Group { shape, rules, run: reader.run(partials, queue, moment)? })
            };
            groups.into_iter().map(group).collect()
        });
        Ok(Self { all: all.ok_or_else(|| de::Error::custom(DANGLING))?, moment })
    }
}
