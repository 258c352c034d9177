//! The records of a changelog.

use flow_core::{Computation, Context, Key, Result};
use serde::{Deserialize, Serialize};

/// What a [`Change`] does. These are Flink's four kinds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChangeKind {
    /// Adds a record.
    #[serde(rename = "+I")]
    Insert,
    /// Takes back a record whose new version follows.
    #[serde(rename = "-U")]
    UpdateBefore,
    /// Adds the new version of a record.
    #[serde(rename = "+U")]
    UpdateAfter,
    /// Takes back a record.
    #[serde(rename = "-D")]
    Delete,
}

impl ChangeKind {
    /// Whether it adds a record, and does not take one back.
    #[inline]
    pub fn adds(self) -> bool {
        matches!(self, Self::Insert | Self::UpdateAfter)
    }

    /// `+I`, `-U`, `+U` or `-D`.
    #[inline]
    pub fn symbol(self) -> &'static str {
        ["+I", "-U", "+U", "-D"][self as usize]
    }

    /// The kind that has this [symbol](Self::symbol).
    #[inline]
    pub fn of_symbol(symbol: &str) -> Option<Self> {
        [Self::Insert, Self::UpdateBefore, Self::UpdateAfter, Self::Delete]
            .into_iter()
            .find(|kind| kind.symbol() == symbol)
    }
}

/// Adds one record to a table, or takes one back. A table may hold equal records.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change<T> {
    /// What it does.
    pub kind: ChangeKind,
    /// The whole record.
    pub record: T,
}

impl<T> Change<T> {
    /// Adds `record`.
    #[inline]
    pub fn insert(record: T) -> Self {
        Self { kind: ChangeKind::Insert, record }
    }

    /// Takes `record` back.
    #[inline]
    pub fn delete(record: T) -> Self {
        Self { kind: ChangeKind::Delete, record }
    }

    /// The same change of another record. `convert` must give equal results for equal records.
    #[inline]
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Change<U> {
        Change { kind: self.kind, record: convert(self.record) }
    }
}

/// Emits the changes by which `new` takes the place of `old`.
#[inline]
pub(crate) fn replace<T, C: Computation<Output = Change<T>>>(
    old: Option<T>,
    new: Option<T>,
    ctx: &mut Context<C>,
) {
    match (old, new) {
        (Some(old), Some(new)) => {
            ctx.emit(Change { kind: ChangeKind::UpdateBefore, record: old });
            ctx.emit(Change { kind: ChangeKind::UpdateAfter, record: new });
        }
        (Some(old), None) => ctx.emit(Change::delete(old)),
        (None, Some(new)) => ctx.emit(Change::insert(new)),
        (None, None) => {}
    }
}

/// The halves of a hash of 128 bits, by which state finds a record that is taken back. It is stored.
pub(crate) type Digest = (u64, u64);

/// A large map keeps the first key of each page in memory, so whole records would be too heavy as its keys.
pub(crate) fn digest(record: &impl Serialize) -> Result<Digest> {
    let hash = xxhash_rust::xxh3::xxh3_128(Key::of(record)?.as_bytes());
    Ok(((hash >> 64) as u64, hash as u64))
}
