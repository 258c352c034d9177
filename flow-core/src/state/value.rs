//! One value for each key.

use std::marker::PhantomData;

use super::Handle;
use crate::{Data, KeyContext};

/// One value for each key, held as a `T` and encoded only when it leaves the cache.
pub struct ValueState<T> {
    handle: Handle,
    value: PhantomData<fn(T) -> T>,
}

crate::debug_by_name!(<T> for ValueState<T>);

impl<T: Data> ValueState<T> {
    pub(crate) fn new(handle: Handle) -> Self {
        Self { handle, value: PhantomData }
    }

    /// The value, if there is one.
    #[inline]
    pub fn get<'a>(&self, ctx: &'a KeyContext) -> Option<&'a T> {
        self.handle.peek::<Option<T>>(ctx)?.as_ref()
    }

    /// The value, to change in place, if there is one.
    #[inline]
    pub fn get_mut<'a>(&self, ctx: &'a mut KeyContext) -> Option<&'a mut T> {
        self.get(ctx)?;
        self.cell(ctx).as_mut()
    }

    /// The value, to change in place, made by `create` if there was none.
    #[inline]
    pub fn or_insert_with<'a>(&self, ctx: &'a mut KeyContext, create: impl FnOnce() -> T) -> &'a mut T {
        self.cell(ctx).get_or_insert_with(create)
    }

    /// The value, to change in place, starting from the default.
    #[inline]
    pub fn or_default<'a>(&self, ctx: &'a mut KeyContext) -> &'a mut T
    where
        T: Default,
    {
        self.or_insert_with(ctx, T::default)
    }

    /// Changes the value, starting from the default, and returns a copy of the result.
    #[inline]
    pub fn update(&self, ctx: &mut KeyContext, change: impl FnOnce(&mut T)) -> T
    where
        T: Default,
    {
        let value = self.or_default(ctx);
        change(value);
        value.clone()
    }

    /// Replaces the value.
    #[inline]
    pub fn set(&self, ctx: &mut KeyContext, value: T) {
        *self.cell(ctx) = Some(value);
    }

    /// Removes the value and returns it.
    #[inline]
    pub fn take(&self, ctx: &mut KeyContext) -> Option<T> {
        // `clear` records the change, so the value can be moved out of a cell that was only read.
        let value = self.handle.read::<Option<T>>(ctx).and_then(|(cell, _)| cell.take());
        self.clear(ctx);
        value
    }

    /// Removes the value. A key with no state and no timers takes no space.
    #[inline]
    pub fn clear(&self, ctx: &mut KeyContext) {
        self.handle.clear(ctx);
    }

    #[inline]
    pub(super) fn cell<'a>(&self, ctx: &'a mut KeyContext) -> &'a mut Option<T> {
        self.handle.write(ctx).0
    }
}
