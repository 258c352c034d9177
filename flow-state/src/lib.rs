//! Keyed state and timers: typed values in a write-back cache, over RocksDB or memory.
//!
//! A [`KeyedProcessor`] runs one [`Computation`](flow_core::Computation) in a loop of your own, with state that may be
//! larger than memory, and [snapshots](ProcessorSnapshot) that a later process can go on from. `examples/silence.rs` is a
//! whole program. A job has the same state behind each of its steps.

mod budget;
mod error;
#[doc(hidden)]
mod keyed;
mod layout;
#[doc(hidden)]
mod outline;
mod processor;
#[doc(hidden)]
mod reader;
mod resources;
mod scratch;
mod store;
#[doc(hidden)]
mod timers;

pub use budget::MemoryBudget;
pub use processor::{Emitted, KeyedProcessor, KeyedProcessorBuilder, ProcessorSnapshot, SideRecord};
pub use resources::StateBackend;

/// What the runtime and the harnesses need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::keyed::{Amendments, KeyedState, StoredPiece};
    pub use crate::outline::{StoredBroadcast, StoredState, stored_settings, upgrades_from};
    pub use crate::reader::{SnapshotReader, StoredKey};
    pub use crate::resources::Resources;
    pub use crate::store::needs_folder;
    pub use crate::timers::HotWakeUps;
}
