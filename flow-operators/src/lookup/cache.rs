//! What a lookup join remembers of its table.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::{Span, Timestamp, Value};

/// About what an entry takes beside its records.
const ENTRY_BYTES: usize = 160;

/// How long, and how much of its table, a [lookup join](crate::LookupJoin) remembers on each worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct LookupCache {
    max_rows: usize,
    max_size: usize,
    after_write: Option<Span>,
    after_access: Option<Span>,
    keeps_missing: bool,
}

/// Up to 32 MiB, for as long as there is room.
impl Default for LookupCache {
    fn default() -> Self {
        Self {
            max_rows: usize::MAX,
            max_size: 32 << 20,
            after_write: None,
            after_access: None,
            keeps_missing: true,
        }
    }
}

impl LookupCache {
    /// The most records. A key that has none counts as one.
    pub fn max_rows(self, max_rows: usize) -> Self {
        Self { max_rows, ..self }
    }

    /// About the most memory.
    pub fn max_size(self, max_size: usize) -> Self {
        Self { max_size, ..self }
    }

    /// Asks again for a key that was fetched this long ago.
    pub fn expire_after_write(self, span: Span) -> Self {
        Self { after_write: Some(span), ..self }
    }

    /// Asks again for a key that has not been used for this long.
    pub fn expire_after_access(self, span: Span) -> Self {
        Self { after_access: Some(span), ..self }
    }

    /// Whether to remember that a key has no record. It does unless told otherwise.
    pub fn missing_keys(self, keeps_missing: bool) -> Self {
        Self { keeps_missing, ..self }
    }
}

struct Entry<R> {
    records: Arc<[R]>,
    bytes: usize,
    written: Timestamp,
    used: Timestamp,
    /// Its place in the order of eviction, and whether it has been used since it got that.
    turn: u64,
    is_marked: bool,
}

/// Evicts by the clock algorithm: the oldest entry goes, unless it has been used, which gives it another round.
pub(super) struct Cache<R> {
    settings: LookupCache,
    entries: BTreeMap<Vec<Value>, Entry<R>>,
    order: BTreeMap<u64, Vec<Value>>,
    turns: u64,
    rows: usize,
    bytes: usize,
}

impl<R> Cache<R> {
    pub(super) fn new(settings: LookupCache) -> Self {
        Self { settings, entries: BTreeMap::new(), order: BTreeMap::new(), turns: 0, rows: 0, bytes: 0 }
    }

    pub(super) fn get(&mut self, key: &[Value], now: Timestamp) -> Option<Arc<[R]>> {
        let entry = self.entries.get_mut(key)?;
        let is_past = |since: Timestamp, limit: Option<Span>| limit.is_some_and(|limit| now - since >= limit);
        if is_past(entry.written, self.settings.after_write)
            || is_past(entry.used, self.settings.after_access)
        {
            self.remove(key);
            return None;
        }
        entry.used = now;
        entry.is_marked = true;
        Some(entry.records.clone())
    }

    pub(super) fn insert(&mut self, key: Vec<Value>, records: Arc<[R]>, bytes: usize, now: Timestamp) {
        if records.is_empty() && !self.settings.keeps_missing {
            return;
        }
        self.remove(&key);
        let bytes = bytes + ENTRY_BYTES + 2 * key.iter().map(|value| value.to_string().len()).sum::<usize>();
        self.rows += records.len().max(1);
        self.bytes += bytes;
        self.turns += 1;
        self.order.insert(self.turns, key.clone());
        self.entries.insert(
            key,
            Entry { records, bytes, written: now, used: now, turn: self.turns, is_marked: false },
        );

        while (self.rows > self.settings.max_rows || self.bytes > self.settings.max_size)
            && let Some((_, oldest)) = self.order.pop_first()
        {
            match self.entries.get_mut(&oldest).filter(|entry| entry.is_marked) {
                Some(entry) => {
                    self.turns += 1;
                    entry.turn = self.turns;
                    entry.is_marked = false;
                    self.order.insert(self.turns, oldest);
                }
                None => self.remove(&oldest),
            }
        }
    }

    fn remove(&mut self, key: &[Value]) {
        if let Some(entry) = self.entries.remove(key) {
            self.order.remove(&entry.turn);
            self.rows -= entry.records.len().max(1);
            self.bytes -= entry.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(settings: LookupCache, keys: std::ops::Range<i64>) -> Cache<i64> {
        let mut cache = Cache::new(settings);
        keys.for_each(|key| cache.insert(vec![key.into()], [key].into(), 1000, Timestamp::default()));
        cache
    }

    #[test]
    fn it_keeps_within_its_bounds_and_spares_what_is_used() {
        assert_eq!(filled(LookupCache::default().max_size(12_000), 0..100).entries.len(), 10);
        let mut cache = filled(LookupCache::default().max_rows(3), 0..3);
        assert!(cache.get(&[0.into()], Timestamp::default()).is_some());
        cache.insert(vec![3.into()], [3].into(), 0, Timestamp::default());
        assert_eq!(Vec::from_iter(cache.entries.into_keys().flatten()), [0, 2, 3].map(Value::from));
    }

    #[test]
    fn an_entry_expires_after_its_write_or_its_last_use() {
        let settings = LookupCache::default()
            .expire_after_write(Span::seconds(10))
            .expire_after_access(Span::seconds(6));
        let mut cache = filled(settings, 0..2);
        let mut has = |key: i64, second| cache.get(&[key.into()], Timestamp::from_seconds(second)).is_some();
        assert_eq!([has(0, 5), has(0, 9), has(1, 9), has(0, 10)], [true, true, false, false]);
    }
}
