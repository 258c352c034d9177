//! A small map of which every worker has a copy.

use std::any::Any;
use std::marker::PhantomData;

use crate::computation::{BroadcastChange, foreign_handle};
use crate::replica::Entries;
use crate::{Data, KeyContext, Timestamp};

/// A map that a stream of changes fills, and that the code of every key can read. It is from
/// [`Setup::broadcast`](crate::Setup::broadcast).
///
/// A change holds from its own event time on, and a read gives what holds at the time of the current message or timer.
/// The watermark waits for changes that are still to be read, so a timer sees the same entries in every run. A message
/// that is handled as it comes sees those that have arrived by then.
pub struct BroadcastState<K, V> {
    index: usize,
    entries: PhantomData<fn(K, V) -> V>,
}

crate::debug_by_name!(<K, V> for BroadcastState<K, V>);

/// One value of a [`BroadcastState`], and the event times for which it holds.
#[derive(Debug)]
#[non_exhaustive]
pub struct BroadcastVersion<'a, K, V> {
    /// Its key.
    pub key: &'a K,
    /// The value.
    pub value: &'a V,
    /// The first instant at which it holds.
    pub from: Timestamp,
    /// When it was replaced or removed, or else the end of time.
    pub until: Timestamp,
    /// Tells it from all other versions, on every worker and after a restart. Sending the same value again keeps it.
    pub number: u64,
}

impl<K: Data + Ord, V: Data> BroadcastState<K, V> {
    pub(crate) fn new(index: usize) -> Self {
        Self { index, entries: PhantomData }
    }

    /// The value under `key`.
    pub fn get<'a>(&self, ctx: &'a KeyContext, key: &K) -> Option<&'a V> {
        self.entries(ctx).get(key, ctx.time())
    }

    /// All entries, in the order of their keys.
    pub fn iter<'a>(&self, ctx: &'a KeyContext) -> impl Iterator<Item = (&'a K, &'a V)> + use<'a, K, V> {
        self.entries(ctx).at(ctx.time())
    }

    /// Every value that may still hold for some message or timer, by key and then by time. Those that have ended are
    /// kept until the step's output watermark has passed their end.
    pub fn versions<'a>(&self, ctx: &'a KeyContext) -> Vec<BroadcastVersion<'a, K, V>> {
        let version = |(key, value, times, number): (_, _, std::ops::Range<Timestamp>, _)| BroadcastVersion {
            key,
            value,
            from: times.start,
            until: times.end,
            number,
        };
        self.entries(ctx).spells().into_iter().map(version).collect()
    }

    /// The key and its new value, which is none for a removal. It gives none if `change` is for another state.
    pub fn entry_in<'a>(&self, change: BroadcastChange<'a>) -> Option<&'a (K, Option<V>)> {
        change.entry.downcast_ref().filter(|_| change.state == self.index)
    }

    fn entries<'a>(&self, ctx: &'a KeyContext) -> &'a Entries<K, V> {
        let replica = ctx.frame.broadcasts.get(self.index).map(|replica| &**replica as &dyn Any);
        replica.and_then(|replica| replica.downcast_ref()).unwrap_or_else(|| foreign_handle())
    }
}
