//! Accumulators that grow with their input.

use std::collections::BTreeSet;

use flow_core::{KeyContext, Result};

/// Keeps the bulk of a key's large accumulators in a paged state of its own, in numbered *parts*. Otherwise one that has
/// outgrown the cache would be stored and read back whole every few rows.
#[doc(hidden)]
pub trait Overflow<S>: Send {
    /// Whether it is time to `shed`.
    fn is_large(&self, accumulator: &S) -> bool;

    /// Moves the bulk of an accumulator that is kept in state to one of its parts.
    fn shed(&self, accumulator: &mut S, ctx: &mut KeyContext) -> Result<()>;

    /// Readies an accumulator for giving its result. The parts stay, since other copies may refer to them.
    fn gather(&self, accumulator: &mut S, ctx: &mut KeyContext) -> Result<()>;

    /// Whether the current key has any part.
    fn has_parts(&self, ctx: &KeyContext) -> bool;

    /// Adds the parts that an accumulator refers to.
    fn list_parts(&self, accumulator: &S, parts: &mut BTreeSet<u64>);

    /// Removes the current key's other parts.
    fn keep_only(&self, parts: &BTreeSet<u64>, ctx: &mut KeyContext) -> Result<()>;
}
