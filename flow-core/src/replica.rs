//! One worker's copy of a broadcast state.
//!
//! All copies get the same changes in the same order, so they agree without talking to each other, and a checkpoint
//! needs only one of them.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::encoding::codec::{self, CodecError};
use crate::encoding::fidelity;
use crate::message::Data;
use crate::time::Timestamp;

/// The most that the newest values may take. Each checkpoint's manifest holds them.
const MAX_BYTES: usize = 16 << 20;
/// The same with the older values, which wait for the watermark.
const MAX_BYTES_WITH_HISTORY: usize = 4 * MAX_BYTES;
/// About what is stored beside each value.
const OVERHEAD: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum Overfull {
    #[error(
        "the change is not made, since a broadcast state holds {} MiB at most; remove entries, or use a join",
        MAX_BYTES >> 20
    )]
    Entries,
    #[error(
        "more than {} MiB of changes to a broadcast state wait for the watermark; compact their topic, or start it later",
        MAX_BYTES_WITH_HISTORY >> 20
    )]
    History,
}

/// A change as it travels to the workers. `docs/formats.md` describes the bytes.
#[derive(Clone, PartialEq, prost::Message)]
pub struct EntryChange {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    /// None removes the entry.
    #[prost(bytes = "vec", optional, tag = "2")]
    pub value: Option<Vec<u8>>,
    /// A late change also replaces the values of later times, or they would hide it for ever.
    #[prost(bool, tag = "3")]
    pub is_late: bool,
}

impl EntryChange {
    pub fn new(key: &impl Serialize, value: Option<&impl Serialize>) -> Result<Self, CodecError> {
        Ok(Self {
            key: codec::to_bytes(key)?,
            value: value.map(codec::to_bytes).transpose()?,
            is_late: false,
        })
    }

    pub fn size(&self) -> usize {
        OVERHEAD + self.key.len() + self.value.as_ref().map_or(0, Vec::len)
    }
}

/// The entries of a broadcast state, whatever their types.
pub trait Replica: Any + Send {
    /// The key and the value of `change`, as a pair.
    fn decode(&self, change: &EntryChange) -> Result<Box<dyn Any>, CodecError>;

    /// `entry` is what `decode` gave for `change`.
    fn check_room(&self, entry: &dyn Any, change: &EntryChange) -> Result<(), Overfull>;

    fn apply(&mut self, entry: Box<dyn Any>, time: Timestamp, change: &EntryChange);

    /// Forgets what holds only before `time`. Reads of earlier times then give what holds at `time`.
    fn forget_before(&mut self, time: Timestamp);

    fn encode(&self) -> Result<Vec<u8>, CodecError>;

    fn restore(&mut self, bytes: &[u8]) -> Result<(), CodecError>;
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound(deserialize = "K: Deserialize<'de> + Ord, V: Deserialize<'de>"))]
pub(crate) struct Entries<K, V> {
    /// Each key's versions, in the order of their times. No list is empty.
    versions: BTreeMap<K, Vec<Version<V>>>,
    /// How many changes it has taken.
    changes: u64,
    forgotten_before: Timestamp,
    newest_bytes: usize,
    all_bytes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct Version<V> {
    from: Timestamp,
    value: Option<V>,
    number: u64,
    /// Of the value's bytes, to tell that it was sent again.
    hash: u64,
    bytes: usize,
    is_late: bool,
}

impl<V> Version<V> {
    /// A late one has replaced other values, which some copies may have forgotten, so it always starts anew.
    fn repeats(&self, earlier: &Self) -> bool {
        self.hash == earlier.hash && !self.is_late
    }
}

/// What a key counts towards the limit. A removed one counts nothing, or a full state could not be emptied.
fn newest_bytes<V>(versions: &[Version<V>]) -> usize {
    versions.last().filter(|newest| newest.value.is_some()).map_or(0, |newest| newest.bytes)
}

fn all_bytes<V>(versions: &[Version<V>]) -> usize {
    versions.iter().map(|version| version.bytes).sum()
}

impl<K: Ord, V> Entries<K, V> {
    pub(crate) fn new() -> Self {
        let forgotten_before = Timestamp::MIN;
        Self { versions: BTreeMap::new(), changes: 0, forgotten_before, newest_bytes: 0, all_bytes: 0 }
    }

    pub(crate) fn get(&self, key: &K, time: Timestamp) -> Option<&V> {
        self.value_at(self.versions.get(key)?, time)
    }

    pub(crate) fn at(&self, time: Timestamp) -> impl Iterator<Item = (&K, &V)> {
        self.versions.iter().filter_map(move |(key, versions)| Some((key, self.value_at(versions, time)?)))
    }

    fn value_at<'a>(&self, versions: &'a [Version<V>], time: Timestamp) -> Option<&'a V> {
        let begun = versions.partition_point(|version| version.from <= time.max(self.forgotten_before));
        versions[..begun].last()?.value.as_ref()
    }

    /// Each value with the times for which it holds without a break, and its number.
    pub(crate) fn spells(&self) -> Vec<(&K, &V, Range<Timestamp>, u64)> {
        let mut spells = Vec::new();
        for (key, versions) in &self.versions {
            let mut firsts = versions.chunk_by(|a, b| b.repeats(a)).map(|same| &same[0]).peekable();
            while let Some(first) = firsts.next() {
                let from = if first.from <= self.forgotten_before { Timestamp::MIN } else { first.from };
                let until = firsts.peek().map_or(Timestamp::MAX, |next| next.from);
                spells.extend(first.value.as_ref().map(|value| (key, value, from..until, first.number)));
            }
        }
        spells
    }
}

impl<K: Data + Ord, V: Data> Replica for Entries<K, V> {
    fn decode(&self, change: &EntryChange) -> Result<Box<dyn Any>, CodecError> {
        let value = change.value.as_deref().map(codec::decode::<V>).transpose()?;
        Ok(Box::new((codec::decode::<K>(&change.key)?, value)))
    }

    fn check_room(&self, entry: &dyn Any, change: &EntryChange) -> Result<(), Overfull> {
        let replaced = entry.downcast_ref::<(K, Option<V>)>().and_then(|(key, _)| self.versions.get(key));
        let others = self.newest_bytes - replaced.map_or(0, |versions| newest_bytes(versions));
        if change.value.is_some() && others + change.size() > MAX_BYTES {
            return Err(Overfull::Entries);
        }
        if self.all_bytes + change.size() > MAX_BYTES_WITH_HISTORY { Err(Overfull::History) } else { Ok(()) }
    }

    fn apply(&mut self, entry: Box<dyn Any>, time: Timestamp, change: &EntryChange) {
        let Ok((key, value)) = entry.downcast::<(K, Option<V>)>().map(|entry| *entry) else { return };
        let hash = change.value.as_deref().map_or(0, xxhash_rust::xxh3::xxh3_64);
        let versions = self.versions.entry(key).or_default();
        self.changes += 1;
        if change.is_late && versions.last().is_some_and(|newest| newest.hash == hash) {
            return;
        }
        let first = versions.partition_point(|version| version.from < time);
        let end = if change.is_late {
            versions.len()
        } else {
            versions.partition_point(|version| version.from <= time)
        };
        let (bytes, is_late) = (change.size(), change.is_late);
        let mut new = Version { from: time, value, number: self.changes, hash, bytes, is_late };
        if let [same] = &versions[first..end]
            && same.hash == hash
        {
            (new.number, new.is_late) = (same.number, same.is_late);
        }
        self.newest_bytes -= newest_bytes(versions);
        self.all_bytes = self.all_bytes - all_bytes(&versions[first..end]) + bytes;
        versions.splice(first..end, [new]);
        self.newest_bytes += newest_bytes(versions);
    }

    fn forget_before(&mut self, time: Timestamp) {
        self.forgotten_before = self.forgotten_before.max(time);
        if self.all_bytes == self.newest_bytes {
            return;
        }
        self.versions.retain(|_, versions| {
            let Some(current) = versions.partition_point(|version| version.from <= time).checked_sub(1)
            else {
                return true;
            };
            let first = (1..=current).rfind(|&index| !versions[index].repeats(&versions[index - 1]));
            versions[current].number = versions[first.unwrap_or(0)].number;
            let ended = current + usize::from(versions[current].value.is_none());
            self.all_bytes -= all_bytes(&versions[..ended]);
            versions.drain(..ended);
            !versions.is_empty()
        });
    }

    fn encode(&self) -> Result<Vec<u8>, CodecError> {
        codec::to_bytes(self)
    }

    fn restore(&mut self, bytes: &[u8]) -> Result<(), CodecError> {
        fidelity::check_no_field_is_lost::<Self>(bytes)?;
        codec::decode(bytes).map(|restored| *self = restored)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_a_change_between_slots_opens() -> crate::Fallible {
        let change: EntryChange = prost::Message::decode(&b"\x0a\x01\x2a\x12\x01\x07\x18\x01"[..])?;
        assert_eq!(change, EntryChange { key: vec![42], value: Some(vec![7]), is_late: true });
        Ok(())
    }
}
