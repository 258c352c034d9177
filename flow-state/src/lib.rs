//! Keyed state and timers: typed values in a write-back cache, over RocksDB or memory.
//!
//! Computations reach their state through the handles of `flow-core`. This crate is what stands behind them:
//! users choose a [`StateBackend`] and share a [`MemoryBudget`], and the rest serves Flow's runtime.

mod budget;
mod error;
#[doc(hidden)]
mod keyed;
mod layout;
#[doc(hidden)]
mod reader;
mod resources;
mod scratch;
mod store;
#[doc(hidden)]
mod timers;

pub use budget::MemoryBudget;
pub use resources::StateBackend;

/// What the runtime and the harnesses need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::keyed::{KeyedState, StoredPiece};
    pub use crate::reader::{SnapshotReader, StoredKey};
    pub use crate::resources::Resources;
    pub use crate::store::needs_folder;
    pub use crate::timers::HotWakeUps;
}
