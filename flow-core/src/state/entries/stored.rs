//! How the entries of a map or a list are weighed, stored and read back.

use std::fmt;
use std::marker::PhantomData;
use std::ops::ControlFlow;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::{Entries, PAGE_ENTRIES, Page, Pages, Run};
use crate::backend::{PageReader, PageWriter};
use crate::column::{Cell, Excerpt};
use crate::encoding::codec::CodecError;
use crate::encoding::{codec, fidelity};
use crate::names::short_type_name;
use crate::prefetch::prefetch;
use crate::{Data, Result};

/// A page of large entries is split further when it is stored.
const PAGE_BYTES: usize = 32 << 10;

impl<K: Data + Ord, V: Data> Page<K, V> {
    pub(super) fn load(&mut self, write: bool, reader: &mut dyn PageReader) -> Result<&mut Run<K, V>> {
        self.dirty |= write;
        match &mut self.entries {
            Some(run) => Ok(run),
            absent => Ok(absent.insert(Box::new(read_page(self.id, reader)?))),
        }
    }
}

pub(super) fn read_page<K: Data + Ord, V: Data>(id: u64, reader: &mut dyn PageReader) -> Result<Run<K, V>> {
    Ok(codec::decode::<StoredRun<K, V>>(&reader.read(id)?)?.0)
}

impl<K: Data + Ord, V: Data> Pages<K, V> {
    fn flush(&mut self, writer: &mut dyn PageWriter) -> Result<(), CodecError> {
        self.dropped.drain(..).for_each(|id| writer.delete(id));
        let (mut index, mut bytes) = (0, Vec::new());
        while let Some(page) = self.pages.get_mut(index) {
            if let Some(run) = page.entries.as_mut().filter(|_| page.dirty) {
                bytes.clear();
                codec::encode(&AsMap(run), &mut bytes)?;
                if bytes.len() > PAGE_BYTES && run.len() > 1 {
                    let upper = run.drain(run.len() / 2..).collect();
                    self.add_page(index + 1, upper);
                    continue;
                }
                writer.put(page.id, &bytes);
                (page.dirty, page.stored) = (false, true);
            }
            index += 1;
        }
        Ok(())
    }
}

/// How many of a map's last entries are checked to come back from storage unchanged.
const CHECKED_ENTRIES: usize = 8;

/// Stored as a MessagePack map of the entries, or as the array `[length, next page, [[lower key, page], ...]]`.
impl<K: Data + Ord, V: Data> Cell for Entries<K, V> {
    fn rust_type() -> String {
        format!("{} to {}", short_type_name::<K>(), short_type_name::<V>())
    }

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn clear(&mut self) {
        match self {
            Self::Inline(run) => *run = Run::new(),
            Self::Paged(paged) => {
                let pages = std::mem::take(&mut paged.pages);
                paged.dropped.extend(pages.iter().filter(|page| page.stored).map(|page| page.id));
                paged.len = 0;
            }
        }
    }

    #[inline]
    fn prefetch_contents(&self) {
        if let Self::Inline(run) = self
            && run.spilled()
        {
            prefetch(&run[..]);
        }
    }

    fn heap_size(&self) -> usize {
        let owned = |(key, value): &(K, V)| codec::heap_size(key) + codec::heap_size(value);
        let slots = |run: &Run<K, V>| if run.spilled() { run.capacity() * size_of::<(K, V)>() } else { 0 };
        match self {
            Self::Inline(run) => slots(run) + run.iter().map(owned).sum::<usize>(),
            Self::Paged(paged) => {
                let loaded = || paged.pages.iter().filter_map(|page| page.entries.as_deref());
                // Entries may differ much in size, so a few pages from all over are weighed.
                let sampled =
                    loaded().rev().step_by(loaded().count() / 8 + 1).flat_map(|run| run.iter().step_by(4));
                let (count, bytes) =
                    sampled.fold((0, 0), |(count, bytes), entry| (count + 1, bytes + owned(entry)));
                let sample = bytes / count.max(1);
                let pages: usize =
                    loaded().map(|run| size_of_val(run) + slots(run) + run.len() * sample).sum();
                pages + paged.pages.capacity() * size_of::<Page<K, V>>()
            }
        }
    }

    fn check_samples() -> Result<(), CodecError> {
        fidelity::check_samples::<K>().and_then(|()| fidelity::check_samples::<V>())
    }

    fn check_contents(&self) -> Result<(), CodecError> {
        let latest = match self {
            Self::Inline(run) => Some(run),
            Self::Paged(paged) => paged.pages.iter().rev().find_map(|page| page.entries.as_deref()),
        };
        let mut entries = latest.into_iter().flatten().rev().take(CHECKED_ENTRIES);
        entries.try_for_each(|(key, value)| {
            fidelity::check_value(key).and_then(|()| fidelity::check_value(value))
        })
    }

    fn check_no_field_is_lost(bytes: &[u8]) -> Result<(), CodecError> {
        match rmp::decode::read_map_len(&mut &*bytes) {
            Ok(_) => fidelity::check_no_field_is_lost::<std::collections::BTreeMap<K, V>>(bytes),
            // This is the index of a paged map. Its pages are checked by themselves.
            Err(_) => Self::decode(bytes).map(drop),
        }
    }

    fn encode(&mut self, out: &mut Vec<u8>, writer: &mut dyn PageWriter) -> Result<(), CodecError> {
        if let Self::Inline(run) = self {
            if run.is_empty() {
                return Ok(());
            }
            let start = out.len();
            codec::encode(&AsMap(run), out)?;
            if out.len() - start <= PAGE_BYTES || run.len() == 1 {
                return Ok(());
            }
            out.truncate(start);
        }
        let paged = self.paged();
        paged.flush(writer)?;
        if paged.len == 0 {
            *self = Self::default();
            return Ok(());
        }
        let directory: Vec<(&K, u64)> = paged.pages.iter().map(|page| (&page.lower, page.id)).collect();
        codec::encode(&(paged.len, paged.next_id, directory), out)
    }

    fn encode_part(&self, out: &mut Vec<u8>) -> Result<(), CodecError> {
        match self {
            _ if self.len() == 0 => Ok(()),
            Self::Inline(run) => codec::encode(&AsMap(run), out),
            Self::Paged(paged) => {
                let all: Vec<_> = paged
                    .pages
                    .iter()
                    .filter_map(|page| page.entries.as_deref())
                    .flatten()
                    .cloned()
                    .collect();
                codec::encode(&AsMap(&all), out)
            }
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
        if !is_paged(bytes) {
            return codec::decode(bytes).map(|StoredRun(run)| Self::Inline(run));
        }
        let (len, next_id, directory): (_, _, Vec<(K, u64)>) = codec::decode(bytes)?;
        let page = |(lower, id)| Page { lower, id, stored: true, dirty: false, entries: None };
        let pages = directory.into_iter().map(page).collect();
        Ok(Self::Paged(Box::new(Pages { pages, len, next_id, dropped: Vec::new() })))
    }

    fn export(&mut self, reader: &mut dyn PageReader) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        for page in 0..self.page_count() {
            all.extend_from_slice(self.page(page, false, reader)?);
        }
        Ok(if all.is_empty() { Vec::new() } else { codec::to_bytes(&AsMap(&all))? })
    }

    fn excerpt(&self, max_bytes: usize, reader: &mut dyn PageReader) -> Result<Excerpt> {
        let (mut first, mut bytes) = (Vec::new(), 0);
        self.scan(None, reader, |key, value| {
            bytes += size_of::<(K, V)>() + codec::heap_size(key) + codec::heap_size(value);
            if bytes > max_bytes {
                return ControlFlow::Break(());
            }
            first.push((key.clone(), value.clone()));
            ControlFlow::Continue(())
        })?;
        let bytes = if first.is_empty() { Vec::new() } else { codec::to_bytes(&AsMap(&first))? };
        Ok(Excerpt { bytes, is_cut_short: first.len() < self.len() })
    }
}

fn is_paged(stored: &[u8]) -> bool {
    stored.first() == Some(&rmp::Marker::FixArray(3).to_u8())
}

/// The pages of a stored map or list, in order, if it has any.
pub fn pages_of(stored: &[u8]) -> Result<Option<Vec<u64>>, CodecError> {
    let directory =
        is_paged(stored).then(|| codec::decode::<(u64, u64, Vec<(IgnoredAny, u64)>)>(stored)).transpose()?;
    Ok(directory.map(|(_, _, pages)| pages.into_iter().map(|(_, page)| page).collect()))
}

struct AsMap<'a, K, V>(&'a [(K, V)]);

impl<K: Serialize, V: Serialize> Serialize for AsMap<'_, K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

struct StoredRun<K, V>(Run<K, V>);

impl<'de, K: Data + Ord, V: Data> Deserialize<'de> for StoredRun<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pairs<K, V>(PhantomData<(K, V)>);

        impl<'de, K: Data + Ord, V: Data> Visitor<'de> for Pairs<K, V> {
            type Value = Run<K, V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Run<K, V>, A::Error> {
                let mut run = Run::with_capacity(map.size_hint().unwrap_or(0).min(PAGE_ENTRIES));
                while let Some(entry) = map.next_entry()? {
                    run.push(entry);
                }
                if !run.is_sorted_by(|(a, _), (b, _)| a < b) {
                    return Err(serde::de::Error::custom("the order of the map's keys has changed"));
                }
                Ok(run)
            }
        }

        deserializer.deserialize_map(Pairs(PhantomData)).map(Self)
    }
}
