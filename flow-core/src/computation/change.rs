//! What a computation is told of a change to a broadcast state.

use std::any::Any;

/// A change that is about to be made, for [`Computation::on_broadcast`](crate::Computation::on_broadcast). Read it with
/// [`BroadcastState::entry_in`](crate::BroadcastState::entry_in).
#[derive(Clone, Copy)]
pub struct BroadcastChange<'a> {
    pub(crate) state: usize,
    pub(crate) entry: &'a dyn Any,
}

crate::debug_by_name!(for BroadcastChange<'_>);
