//! The sorted entries of a map or a list.
//!
//! A few entries are stored with the rest of their key's state. More are split into pages, each stored,
//! loaded and rewritten on its own, so that the cost of a change does not grow with the collection.

mod stored;

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::{Bound, ControlFlow};

use smallvec::SmallVec;

use super::Merge;
use crate::backend::PageReader;
use crate::encoding::codec::CodecError;
use crate::{Data, Fallible, Result};

pub use stored::pages_of;
use stored::read_page;

const PAGE_ENTRIES: usize = 64;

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
                None => visit_all(&read_page(page.id, reader)?),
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
}
