//! An immutable set of changes that can be read in key order.

use std::sync::Arc;

use flow_core::engine::prefetch;

use crate::error::StateError;
use crate::layout;

const HEADER: &[u8] = b"flow-run\x01";
const DAMAGED: StateError = StateError::Damaged { what: "a run of changes is malformed" };

/// After the header, entries in any order: the key's length and the value's, as little-endian `u32`, then both.
/// An empty value is a deletion, and a [part](layout::is_part) is appended to what earlier runs have.
pub(crate) struct SortedRun {
    data: Arc<Vec<u8>>,
    /// Each entry's first eight bytes of key, which nearly always settle its order, and its offset.
    index: Vec<(u64, usize)>,
}

pub(crate) struct RunBuilder {
    data: Vec<u8>,
    index: Vec<(u64, usize)>,
}

impl RunBuilder {
    pub(crate) fn with_capacity(entries: usize) -> Self {
        Self { data: HEADER.to_vec(), index: Vec::with_capacity(entries) }
    }

    pub(crate) fn reserve(&mut self, bytes: usize) {
        self.data.reserve(bytes);
    }

    /// Adds a key that this run does not have yet.
    pub(crate) fn put(&mut self, key: &[u8], value: &[u8]) {
        // Once the first entries show their size, reserve for the rest: doubling would copy a large run.
        if self.index.len() == 256 {
            self.data.reserve(self.data.len().min(64 << 10) / 240 * self.index.capacity());
        }
        self.index.push((prefix(key), self.data.len()));
        self.data.extend_from_slice(&(key.len() as u32).to_le_bytes());
        self.data.extend_from_slice(&(value.len() as u32).to_le_bytes());
        self.data.extend_from_slice(key);
        self.data.extend_from_slice(value);
    }

    pub(crate) fn bytes(&self) -> usize {
        self.data.len()
    }

    pub(crate) fn len(&self) -> usize {
        self.index.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    pub(crate) fn finish(self) -> SortedRun {
        SortedRun::sorted(Arc::new(self.data), self.index)
    }
}

impl SortedRun {
    pub(crate) fn from_file(data: Arc<Vec<u8>>) -> Result<Self, StateError> {
        if !data.starts_with(HEADER) {
            return Err(DAMAGED);
        }
        let (mut index, mut offset) = (Vec::new(), HEADER.len());
        while offset < data.len() {
            let (key, value) = entry_at(&data, offset).ok_or(DAMAGED)?;
            index.push((prefix(key), offset));
            offset += 8 + key.len() + value.len();
        }
        Ok(Self::sorted(data, index))
    }

    fn sorted(data: Arc<Vec<u8>>, mut index: Vec<(u64, usize)>) -> Self {
        index.sort_unstable_by_key(|&(prefix, _)| prefix);
        for ties in index.chunk_by_mut(|a, b| a.0 == b.0).filter(|ties| ties.len() > 1) {
            ties.sort_unstable_by_key(|&(_, offset)| entry_at(&data, offset).map(|(key, _)| key));
        }
        Self { data, index }
    }

    #[cfg(feature = "rocksdb")]
    pub(crate) fn len(&self) -> usize {
        self.index.len()
    }

    pub(crate) fn file(&self) -> &Arc<Vec<u8>> {
        &self.data
    }

    /// An empty value means that the key is deleted.
    pub(crate) fn get(&self, key: &[u8]) -> Option<&[u8]> {
        let wanted = prefix(key);
        let order = |&(prefix, offset): &(u64, usize)| {
            prefix.cmp(&wanted).then_with(|| self.entry(offset).0.cmp(key))
        };
        self.index.binary_search_by(order).ok().map(|found| self.entry(self.index[found].1).1)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.index.iter().enumerate().map(|(place, &(_, offset))| {
            self.index.get(place + 8).and_then(|&(_, ahead)| self.data.get(ahead..ahead + 64)).map(prefetch);
            self.entry(offset)
        })
    }

    /// `newer` laid over this one.
    pub(crate) fn merge(&self, newer: &Self, keep_deletions: bool) -> Self {
        let mut merged = RunBuilder::with_capacity(self.index.len() + newer.index.len());
        let mut put = |(key, value): (&[u8], &[u8])| {
            if keep_deletions || !value.is_empty() {
                merged.put(key, value);
            }
        };
        let mut older = self.iter().peekable();
        for entry in newer.iter() {
            while let Some(old) = older.next_if(|old| old.0 < entry.0) {
                put(old);
            }
            match older.next_if(|old| old.0 == entry.0) {
                Some((key, old)) if layout::is_part(entry.1) => put((key, &appended(old, entry.1))),
                _ => put(entry),
            }
        }
        older.for_each(put);
        merged.finish()
    }

    fn entry(&self, offset: usize) -> (&[u8], &[u8]) {
        entry_at(&self.data, offset).unwrap_or_default()
    }
}

/// After a deletion, a part is the whole record, and must not join an even older one.
pub(super) fn appended(older: &[u8], part: &[u8]) -> Vec<u8> {
    if older.is_empty() { part[1..].to_vec() } else { [older, part].concat() }
}

fn entry_at(data: &[u8], offset: usize) -> Option<(&[u8], &[u8])> {
    let (key_len, rest) = data.get(offset..)?.split_first_chunk()?;
    let (value_len, rest) = rest.split_first_chunk()?;
    let (key, rest) = rest.split_at_checked(u32::from_le_bytes(*key_len) as usize)?;
    Some((key, rest.get(..u32::from_le_bytes(*value_len) as usize)?))
}

fn prefix(key: &[u8]) -> u64 {
    u64::from_be_bytes(key.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 8];
        padded[..key.len()].copy_from_slice(key);
        padded
    }))
}
