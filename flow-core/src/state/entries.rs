//! The sorted entries of a map or a list.
//!
//! A few entries are stored with the rest of their key's state. More are split into pages, each stored,
//! loaded and rewritten on its own, so that the cost of a change does not grow with the collection.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, ControlFlow};

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use smallvec::SmallVec;

use super::Merge;
use crate::backend::{PageReader, PageWriter};
use crate::column::{Cell, Excerpt};
use crate::encoding::codec::CodecError;
use crate::encoding::{codec, fidelity};
use crate::names::short_type_name;
use crate::prefetch::prefetch;
use crate::{Data, Fallible, Result};

const PAGE_ENTRIES: usize = 64;
/// A page of large entries is split further when it is stored.
const PAGE_BYTES: usize = 32 << 10;

type Run<K, V> = SmallVec<[(K, V); 1]>;

pub(crate) enum Entries<K, V> {
    Inline(Run<K, V>),
    Paged(Box<Pages<K, V>>),
}

pub(crate) struct Pages<K, V> {
    /// None of them is empty.
    pages: VecDeque<Page<K, V>>,
    len: usize,
    next_id: u64,
    /// Stored pages that the next flush deletes.
    dropped: Vec<u64>,
}

struct Page<K, V> {
    /// At most the page's first key, and above every key of the page before.
    lower: K,
    id: u64,
    stored: bool,
    dirty: bool,
    entries: Option<Box<Run<K, V>>>,
}

/// Where a key is, or else where it belongs.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) page: usize,
    pub(super) index: usize,
    pub(super) found: bool,
}

impl<K, V> Default for Entries<K, V> {
    fn default() -> Self {
        Self::Inline(Run::new())
    }
}

impl<K: Data + Ord, V: Data> Entries<K, V> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Inline(run) => run.len(),
            Self::Paged(paged) => paged.len,
        }
    }

    #[inline]
    pub(super) fn page_count(&self) -> usize {
        match self {
            Self::Inline(run) => usize::from(!run.is_empty()),
            Self::Paged(paged) => paged.pages.len(),
        }
    }

    /// The entries of one page, which counts as changed if `write`.
    #[inline]
    pub(super) fn page(
        &mut self,
        page: usize,
        write: bool,
        reader: &mut dyn PageReader,
    ) -> Result<&mut Run<K, V>> {
        match self {
            Self::Inline(run) => Ok(run),
            Self::Paged(paged) => paged.pages[page].load(write, reader),
        }
    }

    #[inline]
    pub(super) fn find(&mut self, key: &K, reader: &mut dyn PageReader) -> Result<Place> {
        let page = match self {
            Self::Inline(_) => 0,
            Self::Paged(paged) if paged.pages.is_empty() => {
                return Ok(Place { page: 0, index: 0, found: false });
            }
            Self::Paged(paged) if paged.pages.back().is_some_and(|last| last.lower <= *key) => {
                paged.pages.len() - 1
            }
            Self::Paged(paged) => paged.pages.partition_point(|page| page.lower <= *key).saturating_sub(1),
        };
        let run = self.page(page, false, reader)?;
        // Keys are often times, and so at or after the last.
        let search = match run.last().map(|(last, _)| last.cmp(key)) {
            None | Some(Ordering::Less) => Err(run.len()),
            Some(Ordering::Equal) => Ok(run.len() - 1),
            Some(Ordering::Greater) => run.binary_search_by(|(other, _)| other.cmp(key)),
        };
        Ok(Place { page, index: search.unwrap_or_else(|index| index), found: search.is_ok() })
    }

    /// The entry that comes just before an index of a page.
    #[inline]
    pub(super) fn before(
        &mut self,
        page: usize,
        index: usize,
        reader: &mut dyn PageReader,
    ) -> Result<Option<&(K, V)>> {
        Ok(match (page, index) {
            (0, 0) => None,
            (_, 0) => self.page(page - 1, false, reader)?.last(),
            _ => self.page(page, false, reader)?.get(index - 1),
        })
    }

    /// Inserts where `find` found nothing, and says where the entry ended up.
    #[inline]
    pub(super) fn insert_at(
        &mut self,
        place: Place,
        key: K,
        value: V,
        reader: &mut dyn PageReader,
    ) -> Result<Place> {
        if let Self::Inline(run) = self
            && run.len() < PAGE_ENTRIES
        {
            run.insert(place.index, (key, value));
            return Ok(place);
        }
        self.paged().insert_at(place, key, value, reader)
    }

    #[inline]
    pub(super) fn remove_at(
        &mut self,
        page: usize,
        index: usize,
        reader: &mut dyn PageReader,
    ) -> Result<(K, V)> {
        let run = self.page(page, true, reader)?;
        let (entry, emptied) = (run.remove(index), run.is_empty());
        if let Self::Paged(paged) = self {
            paged.len -= 1;
            if emptied {
                paged.dropped.extend(paged.pages.remove(page).filter(|page| page.stored).map(|page| page.id));
            }
        }
        Ok(entry)
    }

    /// Like `visit`, but it keeps no page that it has had to read.
    pub(super) fn scan(
        &self,
        start: Option<&K>,
        reader: &mut dyn PageReader,
        mut visit: impl FnMut(&K, &V) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut visit_all = |run: &Run<K, V>| {
            run.iter().filter(|(key, _)| Some(key) >= start).try_for_each(|(key, value)| visit(key, value))
        };
        let pages = match self {
            Self::Inline(run) => {
                let _ = visit_all(run);
                return Ok(());
            }
            Self::Paged(paged) => &paged.pages,
        };
        for page in pages.range(pages.partition_point(|page| Some(&page.lower) <= start).saturating_sub(1)..)
        {
            let flow = match &page.entries {
                Some(run) => visit_all(run),
                None => visit_all(&codec::decode::<StoredRun<K, V>>(&reader.read(page.id)?)?.0),
            };
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Visits the entries from `start` on, in order, until `visit` breaks.
    #[inline]
    pub(super) fn visit(
        &mut self,
        start: Bound<&K>,
        write: bool,
        reader: &mut dyn PageReader,
        mut visit: impl FnMut(&K, &mut V) -> ControlFlow<()>,
    ) -> Result<()> {
        let (first_page, mut skip) = match start {
            Bound::Unbounded => (0, 0),
            Bound::Included(key) => self.find(key, reader).map(|at| (at.page, at.index))?,
            Bound::Excluded(key) => {
                self.find(key, reader).map(|at| (at.page, at.index + usize::from(at.found)))?
            }
        };
        for page in first_page..self.page_count() {
            for (key, value) in &mut self.page(page, write, reader)?[std::mem::take(&mut skip)..] {
                if visit(key, value).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Adds the entries of a later part, which is in one piece.
    pub(crate) fn absorb(&mut self, later: Self, merge: &Merge<V>, reader: &mut dyn PageReader) -> Fallible {
        let Self::Inline(later) = later else { return Err(CodecError::PagedPart.into()) };
        for (key, value) in later {
            match self.find(&key, reader)? {
                Place { found: true, page, index } => {
                    merge.apply(&mut self.page(page, true, reader)?[index].1, &value)?
                }
                place => _ = self.insert_at(place, key, value, reader)?,
            }
        }
        Ok(())
    }

    fn paged(&mut self) -> &mut Pages<K, V> {
        if let Self::Inline(run) = self {
            let mut paged = Pages { pages: VecDeque::new(), len: run.len(), next_id: 0, dropped: Vec::new() };
            paged.add_page(0, std::mem::take(run));
            *self = Self::Paged(Box::new(paged));
        }
        match self {
            Self::Paged(paged) => paged,
            Self::Inline(_) => unreachable!("just made paged"),
        }
    }
}

impl<K: Data + Ord, V: Data> Page<K, V> {
    fn load(&mut self, write: bool, reader: &mut dyn PageReader) -> Result<&mut Run<K, V>> {
        self.dirty |= write;
        match &mut self.entries {
            Some(run) => Ok(run),
            absent => {
                Ok(absent.insert(Box::new(codec::decode::<StoredRun<K, V>>(&reader.read(self.id)?)?.0)))
            }
        }
    }
}

impl<K: Data + Ord, V: Data> Pages<K, V> {
    fn add_page(&mut self, at: usize, run: Run<K, V>) {
        let Some(lower) = run.first().map(|(key, _)| key.clone()) else { return };
        let page = Page { lower, id: self.next_id, stored: false, dirty: true, entries: Some(Box::new(run)) };
        self.next_id += 1;
        self.pages.insert(at, page);
    }

    fn insert_at(&mut self, place: Place, key: K, value: V, reader: &mut dyn PageReader) -> Result<Place> {
        let Place { page, index, .. } = place;
        let is_last = page + 1 >= self.pages.len();
        self.len += 1;
        // Appending starts a new page and leaves a full one behind, where splitting would leave half of one.
        if self.pages.is_empty() || (is_last && index >= PAGE_ENTRIES) {
            let page = self.pages.len();
            self.add_page(page, Run::from_buf([(key, value)]));
            return Ok(Place { page, index: 0, ..place });
        }
        let target = &mut self.pages[page];
        if key < target.lower {
            target.lower = key.clone();
        }
        let run = target.load(true, reader)?;
        run.insert(index, (key, value));
        if run.len() <= PAGE_ENTRIES {
            return Ok(place);
        }
        let half = run.len() / 2;
        let upper = run.drain(half..).collect();
        self.add_page(page + 1, upper);
        Ok(if index < half { place } else { Place { page: page + 1, index: index - half, ..place } })
    }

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
