//! One key in the cache. Its states are the cells at the same index in each column.

use flow_core::Key;

use crate::timers::KeyTimers;

/// Exactly one line of the processor's cache, since waiting for memory is most of what a row costs.
#[repr(align(64))]
pub(super) struct Slot {
    pub(super) key: Key,
    pub(super) event_timers: KeyTimers,
    /// An estimate of the memory that it owns.
    pub(super) weight: u32,
    pub(super) written: Columns,
    pub(super) in_use: bool,
    pub(super) stored: Stored,
    /// Whether it is in the list of changed slots, where it stays even if it is freed.
    pub(super) dirty: bool,
}

const _: () = assert!(size_of::<Slot>() == 64);

/// Whether the store has a record of a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stored {
    No,
    Yes,
    /// It was not read. The slot has only what was added since, which becomes one more part of the record.
    Unknown,
}

/// The columns in which a slot may have something, so that its other cells are never fetched. Later columns share
/// the last bit.
#[derive(Clone, Copy, Default)]
pub(super) struct Columns(u8);

impl Columns {
    #[inline]
    pub(super) fn add(&mut self, column: usize) {
        self.0 |= 1 << column.min(7);
    }

    #[inline]
    pub(super) fn has(self, column: usize) -> bool {
        self.0 & 1 << column.min(7) != 0
    }
}
