//! State that belongs to a worker.

use std::any::Any;
use std::collections::VecDeque;
use std::marker::PhantomData;

use crate::computation::foreign_handle;
use crate::{Data, KeyContext};

/// A list that belongs to the worker rather than to a key, such as the calls that it has in flight.
///
/// It is held in memory and written whole into each checkpoint, so keep it bounded. When the number of workers
/// changes, each old list is appended to one of the new ones.
pub struct WorkerState<T> {
    index: usize,
    item: PhantomData<fn(T) -> T>,
}

crate::debug_by_name!(<T> for WorkerState<T>);

impl<T: Data> WorkerState<T> {
    pub(crate) fn new(index: usize) -> Self {
        Self { index, item: PhantomData }
    }

    /// The items, to read or change.
    pub fn items<'a>(&self, ctx: &'a mut KeyContext) -> &'a mut VecDeque<T> {
        let list = ctx.frame.worker_states.get_mut(self.index).map(|list| &mut **list as &mut dyn Any);
        list.and_then(|list| list.downcast_mut()).unwrap_or_else(|| foreign_handle())
    }
}
