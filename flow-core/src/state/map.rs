//! A sorted map for each key.

use std::marker::PhantomData;
use std::ops::{Bound, ControlFlow, RangeBounds};

use super::{Entries, Handle};
use crate::backend::PageReader;
use crate::{Data, KeyContext, Result, Timestamp};

/// A sorted map for each key. A large one is read and written a few entries at a time, so it need not fit in
/// memory; that reading is why most calls can fail.
pub struct MapState<K, V> {
    handle: Handle,
    entries: PhantomData<fn(K, V) -> V>,
}

crate::debug_by_name!(<K, V> for MapState<K, V>);

type Opened<'a, K, V> = (&'a mut Entries<K, V>, &'a mut dyn PageReader);

impl<K: Data + Ord, V: Data> MapState<K, V> {
    pub(crate) fn new(handle: Handle) -> Self {
        Self { handle, entries: PhantomData }
    }

    /// Its place among the declared states.
    pub(crate) fn index(&self) -> usize {
        self.handle.index
    }

    /// How many entries there are.
    #[inline]
    pub fn len(&self, ctx: &KeyContext) -> usize {
        self.handle.peek::<Entries<K, V>>(ctx).map_or(0, Entries::len)
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self, ctx: &KeyContext) -> bool {
        self.len(ctx) == 0
    }

    /// The value under `key`.
    #[inline]
    pub fn get<'a>(&self, ctx: &'a mut KeyContext, key: &K) -> Result<Option<&'a V>> {
        let Some((entries, pages)) = self.read(ctx) else { return Ok(None) };
        let place = entries.find(key, pages)?;
        Ok(if place.found { Some(&entries.page(place.page, false, pages)?[place.index].1) } else { None })
    }

    /// The value under `key`, to change in place.
    #[inline]
    pub fn get_mut<'a>(&self, ctx: &'a mut KeyContext, key: &K) -> Result<Option<&'a mut V>> {
        let Some((entries, pages)) = self.change(ctx) else { return Ok(None) };
        let place = entries.find(key, pages)?;
        Ok(if place.found { Some(&mut entries.page(place.page, true, pages)?[place.index].1) } else { None })
    }

    /// The value under `key`, to change in place, made by `create` if there was none.
    #[inline]
    pub fn or_insert_with<'a>(
        &self,
        ctx: &'a mut KeyContext,
        key: K,
        create: impl FnOnce() -> V,
    ) -> Result<&'a mut V> {
        let (entries, pages): Opened<K, V> = self.handle.write(ctx);
        let mut place = entries.find(&key, pages)?;
        if !place.found {
            place = entries.insert_at(place, key, create(), pages)?;
        }
        Ok(&mut entries.page(place.page, true, pages)?[place.index].1)
    }

    /// Puts `value` under `key`, and returns what was there.
    #[inline]
    pub fn insert(&self, ctx: &mut KeyContext, key: K, value: V) -> Result<Option<V>> {
        let (entries, pages): Opened<K, V> = self.handle.write(ctx);
        let place = entries.find(&key, pages)?;
        if place.found {
            return Ok(Some(std::mem::replace(
                &mut entries.page(place.page, true, pages)?[place.index].1,
                value,
            )));
        }
        entries.insert_at(place, key, value, pages).map(|_| None)
    }

    /// Removes the value under `key` and returns it.
    #[inline]
    pub fn remove(&self, ctx: &mut KeyContext, key: &K) -> Result<Option<V>> {
        let Some((entries, pages)) = self.change(ctx) else { return Ok(None) };
        let place = entries.find(key, pages)?;
        Ok(if place.found { Some(entries.remove_at(place.page, place.index, pages)?.1) } else { None })
    }

    /// The entry with the least key.
    #[inline]
    pub fn first<'a>(&self, ctx: &'a mut KeyContext) -> Result<Option<(&'a K, &'a V)>> {
        let Some((entries, pages)) = self.read(ctx) else { return Ok(None) };
        Ok(entries.page(0, false, pages)?.first().map(|(key, value)| (key, value)))
    }

    /// The entry with the greatest key.
    #[inline]
    pub fn last<'a>(&self, ctx: &'a mut KeyContext) -> Result<Option<(&'a K, &'a V)>> {
        let Some((entries, pages)) = self.read(ctx) else { return Ok(None) };
        Ok(entries.page(entries.page_count() - 1, false, pages)?.last().map(|(key, value)| (key, value)))
    }

    /// The entry with the greatest key that is at most `key`.
    #[inline]
    pub fn floor<'a>(&self, ctx: &'a mut KeyContext, key: &K) -> Result<Option<(&'a K, &'a V)>> {
        let Some((entries, pages)) = self.read(ctx) else { return Ok(None) };
        let place = entries.find(key, pages)?;
        let entry = entries.before(place.page, place.index + usize::from(place.found), pages)?;
        Ok(entry.map(|(key, value)| (key, value)))
    }

    /// The entry with the least key that is at least `key`.
    pub fn ceiling<'a>(&self, ctx: &'a mut KeyContext, key: &K) -> Result<Option<(&'a K, &'a V)>> {
        let Some((entries, pages)) = self.read(ctx) else { return Ok(None) };
        let place = entries.find(key, pages)?;
        let runs_over = place.index == entries.page(place.page, false, pages)?.len()
            && place.page + 1 < entries.page_count();
        let (page, index) = if runs_over { (place.page + 1, 0) } else { (place.page, place.index) };
        Ok(entries.page(page, false, pages)?.get(index).map(|(key, value)| (key, value)))
    }

    /// The entry with the greatest key that is less than `key`.
    pub fn lower<'a>(&self, ctx: &'a mut KeyContext, key: &K) -> Result<Option<(&'a K, &'a V)>> {
        let Some((entries, pages)) = self.read(ctx) else { return Ok(None) };
        let place = entries.find(key, pages)?;
        Ok(entries.before(place.page, place.index, pages)?.map(|(key, value)| (key, value)))
    }

    /// Calls `visit` with each entry from `start` on, in order, until it breaks.
    #[inline]
    pub fn visit_from(
        &self,
        ctx: &mut KeyContext,
        start: Bound<&K>,
        mut visit: impl FnMut(&K, &V) -> ControlFlow<()>,
    ) -> Result<()> {
        let Some((entries, pages)) = self.read(ctx) else { return Ok(()) };
        entries.visit(start, false, pages, |key, value| visit(key, value))
    }

    /// Removes and returns the entry with the least key, if that key meets `condition`.
    #[inline]
    pub fn pop_first_if(
        &self,
        ctx: &mut KeyContext,
        condition: impl FnOnce(&K) -> bool,
    ) -> Result<Option<(K, V)>> {
        if !self.first(ctx)?.is_some_and(|(key, _)| condition(key)) {
            return Ok(None);
        }
        let (entries, pages): Opened<K, V> = self.handle.write(ctx);
        entries.remove_at(0, 0, pages).map(Some)
    }

    /// Calls `visit` with each entry whose key is in `range`, in order.
    #[inline]
    pub fn for_each(
        &self,
        ctx: &mut KeyContext,
        range: impl RangeBounds<K>,
        mut visit: impl FnMut(&K, &V),
    ) -> Result<()> {
        Self::visit(self.read(ctx), range, false, |key, value| visit(key, value))
    }

    /// Calls `visit` with each entry whose key is in `range`, in order, to change it in place.
    #[inline]
    pub fn for_each_mut(
        &self,
        ctx: &mut KeyContext,
        range: impl RangeBounds<K>,
        visit: impl FnMut(&K, &mut V),
    ) -> Result<()> {
        Self::visit(self.change(ctx), range, true, visit)
    }

    /// Like [`for_each`](Self::for_each), for a range that may be larger than memory. What it reads is not cached.
    #[doc(hidden)]
    pub fn scan(
        &self,
        ctx: &mut KeyContext,
        range: std::ops::RangeInclusive<K>,
        mut visit: impl FnMut(&K, &V),
    ) -> Result<()> {
        let Some((entries, pages)) = self.read(ctx) else { return Ok(()) };
        entries.scan(Some(range.start()), pages, |key, value| {
            if key > range.end() {
                return ControlFlow::Break(());
            }
            visit(key, value);
            ControlFlow::Continue(())
        })
    }

    /// A copy of all entries, in order.
    pub fn to_vec(&self, ctx: &mut KeyContext) -> Result<Vec<(K, V)>> {
        let mut all = Vec::new();
        self.for_each(ctx, .., |key, value| all.push((key.clone(), value.clone()))).map(|()| all)
    }

    /// Removes all entries.
    pub fn clear(&self, ctx: &mut KeyContext) {
        self.handle.clear(ctx);
    }

    #[inline]
    fn visit(
        opened: Option<Opened<K, V>>,
        range: impl RangeBounds<K>,
        write: bool,
        mut visit: impl FnMut(&K, &mut V),
    ) -> Result<()> {
        let Some((entries, pages)) = opened else { return Ok(()) };
        entries.visit(range.start_bound(), write, pages, |key, value| {
            if !range.contains(key) {
                return ControlFlow::Break(());
            }
            visit(key, value);
            ControlFlow::Continue(())
        })
    }

    /// The entries, unless there are none.
    #[inline]
    fn read<'a>(&self, ctx: &'a mut KeyContext) -> Option<Opened<'a, K, V>> {
        self.handle.read::<Entries<K, V>>(ctx).filter(|(entries, _)| entries.len() > 0)
    }

    /// The entries, counted as changed, unless there are none.
    #[inline]
    fn change<'a>(&self, ctx: &'a mut KeyContext) -> Option<Opened<'a, K, V>> {
        if self.is_empty(ctx) { None } else { Some(self.handle.write(ctx)) }
    }
}

impl<V: Data> MapState<(Timestamp, u32), V> {
    /// Adds `value` after all others of its `time`, and says whether it is now the first of all. This makes the
    /// map a queue by time, with ties in order of arrival.
    #[inline]
    pub fn push_at(&self, ctx: &mut KeyContext, time: Timestamp, value: V) -> Result<bool> {
        let (entries, pages): Opened<(Timestamp, u32), V> = self.handle.write(ctx);
        let mut place = entries.find(&(time, u32::MAX), pages)?;
        let before = entries.before(place.page, place.index, pages)?;
        let is_first = before.is_none();
        let arrival =
            before.filter(|((other, _), _)| *other == time).map_or(0, |((_, arrival), _)| arrival + 1);
        if place.page > 0 && place.index == 0 {
            // With its real key, it may belong to the page before.
            place = entries.find(&(time, arrival), pages)?;
        }
        entries.insert_at(place, (time, arrival), value, pages).map(|_| is_first)
    }

    /// The same, in the order of `nanos`, the nanoseconds by which the value's time is past its millisecond.
    pub fn push_at_nanos(&self, ctx: &mut KeyContext, time: Timestamp, nanos: u32, value: V) -> Result<bool> {
        // The key's lower bits count arrivals. When they run out, a value waits with those of the next nanosecond.
        const ARRIVALS: u32 = 1 << 12;
        let mut first = nanos.min(999_999) * ARRIVALS;
        let place = loop {
            let last = first + (ARRIVALS - 1);
            match self.floor(ctx, &(time, last))?.map(|(key, _)| *key).filter(|key| *key >= (time, first)) {
                None => break first,
                Some((_, taken)) if taken < last || last == u32::MAX => break taken.saturating_add(1),
                Some(_) => first += ARRIVALS,
            }
        };
        let is_first = self.floor(ctx, &(time, place))?.is_none();
        self.insert(ctx, (time, place), value).map(|_| is_first)
    }
}
