//! A list for each key.

use super::{Handle, MapState};
use crate::{Data, KeyContext, Result};

/// A list for each key. Like a [`MapState`], a long one is read and written a few items at a time.
pub struct ListState<T>(MapState<u64, T>);

crate::debug_by_name!(<T> for ListState<T>);

impl<T: Data> ListState<T> {
    pub(crate) fn new(handle: Handle) -> Self {
        Self(MapState::new(handle))
    }

    /// How many items there are.
    pub fn len(&self, ctx: &KeyContext) -> usize {
        self.0.len(ctx)
    }

    /// Whether there are none.
    pub fn is_empty(&self, ctx: &KeyContext) -> bool {
        self.0.is_empty(ctx)
    }

    /// Adds an item at the end.
    pub fn push(&self, ctx: &mut KeyContext, item: T) -> Result<()> {
        let next = self.0.last(ctx)?.map_or(0, |(number, _)| number + 1);
        self.0.insert(ctx, next, item).map(drop)
    }

    /// The item at `index`, counted from the front.
    pub fn get<'a>(&self, ctx: &'a mut KeyContext, index: usize) -> Result<Option<&'a T>> {
        let first = self.0.first(ctx)?.map_or(0, |(number, _)| *number);
        self.0.get(ctx, &first.saturating_add(index as u64))
    }

    /// Removes and returns the first item.
    pub fn pop_front(&self, ctx: &mut KeyContext) -> Result<Option<T>> {
        Ok(self.0.pop_first_if(ctx, |_| true)?.map(|(_, item)| item))
    }

    /// Calls `visit` with each item, in order.
    pub fn for_each(&self, ctx: &mut KeyContext, mut visit: impl FnMut(&T)) -> Result<()> {
        self.0.for_each(ctx, .., |_, item| visit(item))
    }

    /// A copy of all items.
    pub fn to_vec(&self, ctx: &mut KeyContext) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.for_each(ctx, |item| all.push(item.clone())).map(|()| all)
    }

    /// Removes all items.
    pub fn clear(&self, ctx: &mut KeyContext) {
        self.0.clear(ctx);
    }
}
