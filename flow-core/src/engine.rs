//! What Flow's own crates need from this one and users do not: the driver that calls a computation, and
//! the interface to its state. It may change in any release, as the crates are released together.

pub use crate::backend::{Backend, PageReader, PageWriter, StoredList, TimerEntry};
pub use crate::column::{Column, Excerpt};
pub use crate::declarations::{
    BroadcastDeclaration, Declarations, SideOutput, StateDeclaration, StateKind, TimerDeclaration,
    WorkerStateDeclaration,
};
pub use crate::driver::{Driver, Factory, Outputs, Placement};
pub use crate::dynamic::{DynamicInput, Payload, RecordType, Untyped};
pub use crate::encoding::{codec, shape};
pub use crate::error::catch_panic;
pub use crate::key::Keyed;
pub use crate::locking::Locking;
pub use crate::message::lossless_text;
pub use crate::names::{name_id, short_type_name, stable_hash, state_name};
pub use crate::partition::{Complete, Expand, FetchLimits, Staged, fetch};
pub use crate::prefetch::prefetch;
pub use crate::printable::{to_json, to_json_as};
pub use crate::replica::{EntryChange, Replica};
pub use crate::shared::SharedValues;
pub use crate::sink::fleet::{Fleet, Frame, Membership, SharedJob};
pub use crate::sink::lineage::job_id;
pub use crate::sink::{claim, sink_context, sink_start};
pub use crate::slab::Slab;
pub use crate::snapshot::{FileContent, Folder, PendingSnapshot, Snapshot, SnapshotFile};
pub use crate::state::pages_of;
pub use crate::upgrade::{KeyScan, KeySpelling};
pub use crate::waker::waker;
