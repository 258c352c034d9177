//! What Flow's own crates need from this one and users do not: the driver that calls a computation, and
//! the interface to its state. It may change in any release, as the crates are released together.

mod backend;
pub mod codec;
mod column;
mod declarations;
mod driver;
mod dynamic;
pub(crate) mod fidelity;
mod fleet;
mod hint;
mod locking;
mod overflow;
mod prefetch;
mod printable;
mod row_reader;
pub mod shape;
mod slab;
mod snapshot;
pub(crate) mod tracer;

use std::task::Waker;

pub use backend::{Backend, PageReader, PageWriter, TimerEntry};
pub use column::Column;
pub(crate) use column::{Cell, new_column};
pub use declarations::{
    Declarations, SideOutput, StateDeclaration, StateKind, StoredList, TimerDeclaration,
    WorkerStateDeclaration,
};
pub use driver::{Driver, Factory, Outputs, Placement};
pub use dynamic::{DynamicInput, Payload, RecordType, Untyped};
pub use fleet::{Fleet, Frame, Membership, SharedJob};
pub use hint::did_you_mean;
pub use locking::Locking;
pub use overflow::Overflow;
pub use prefetch::prefetch;
pub use printable::{to_json, to_json_as};
pub(crate) use row_reader::RowReader;
pub use slab::Slab;
pub use snapshot::{FileContent, Folder, PendingSnapshot, Snapshot, SnapshotFile};

pub use crate::message::lossless_text;
pub use crate::state::pages_of;
use crate::{BadRow, Fallible, Fetch, Key, Message, SinkContext, Timestamp};

/// The side output for records that came too late. So is any whose name starts with this and a dot.
pub const LATE: &str = "late";
/// The side output for what was given up to keep within a limit.
pub const DROPPED: &str = "dropped";

/// A computation is paused once it has emitted this much, so that its output can be sent on.
pub(crate) const OUTPUT_SLICE: usize = 1024;

/// A message on its way to the worker that owns its key.
#[derive(Debug, Clone)]
pub struct Keyed<T> {
    pub key: Key,
    pub message: Message<T>,
}

/// The number under which a state or a timer stream is stored.
pub fn name_id(kind: &str, name: &str) -> u32 {
    stable_hash(&format!("{kind}:{name}")) as u32
}

/// A hash that is the same on every machine and in every release, and so may be stored.
pub fn stable_hash(text: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes())
}

/// A state's name is the same with or without a leading slash.
pub fn state_name(name: &str) -> &str {
    name.strip_prefix('/').unwrap_or(name)
}

/// A type's name without its paths, for messages. It is never stored.
pub fn short_type_name<T: ?Sized>() -> String {
    let is_boundary = |c: char| !(c.is_alphanumeric() || c == '_' || c == ':');
    let parts = std::any::type_name::<T>().split_inclusive(is_boundary);
    parts.map(|part| part.rsplit("::").next().unwrap_or(part)).collect()
}

#[cold]
pub(crate) fn foreign_handle() -> ! {
    panic!("a handle from one computation's `Setup` was used in another computation")
}

pub fn sink_context(job_id: &str, step: &str, claim: u64, resumed_from: u64, worker: usize) -> SinkContext {
    SinkContext { job_id: job_id.to_owned(), step: step.to_owned(), claim, worker, resumed_from }
}

pub fn sink_start(step: &str, origin: crate::JobOrigin, is_fresh: bool) -> crate::SinkStart {
    crate::SinkStart { step: step.to_owned(), origin, is_fresh }
}

pub fn claim(check: impl Fn() -> crate::Result<()> + Send + Sync + 'static) -> crate::Claim {
    crate::Claim(std::sync::Arc::new(check))
}

/// How much one poll of a partition may yield.
#[derive(Debug, Clone, Copy)]
pub struct FetchLimits {
    pub rows: usize,
    pub bytes: usize,
    pub latest_time: Timestamp,
}

pub fn fetch<'a, T>(
    messages: &'a mut Vec<Message<T>>,
    bad_rows: Option<&'a mut Vec<BadRow>>,
    event_time: &'a dyn Fn(&T) -> Fallible<Timestamp>,
    limits: FetchLimits,
) -> Fetch<'a, T> {
    let FetchLimits { rows: rows_left, bytes: max_bytes, latest_time: latest_allowed } = limits;
    Fetch { messages, bad_rows, event_time, latest_allowed, rows_left, bytes_taken: 0, max_bytes }
}

/// A waker that calls `wake`.
pub fn waker(wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Call<F>(F);

    impl<F: Fn() + Send + Sync + 'static> std::task::Wake for Call<F> {
        fn wake(self: std::sync::Arc<Self>) {
            self.0();
        }

        fn wake_by_ref(self: &std::sync::Arc<Self>) {
            self.0();
        }
    }

    std::sync::Arc::new(Call(wake)).into()
}

/// Gives a type that holds functions, records or secrets a `Debug` that shows its name alone.
#[doc(hidden)]
#[macro_export]
macro_rules! debug_by_name {
    ($(<$($parameter:ident $(: $bound:path)?),+>)? for $name:ident $(<$($argument:tt),+>)?) => {
        impl $(<$($parameter $(: $bound)?),+>)? std::fmt::Debug for $name $(<$($argument),+>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

/// Runs users' code, turning a panic into an error.
pub fn catch_panic<T>(call: impl FnOnce() -> crate::Result<T>) -> crate::Result<T> {
    #[derive(Debug, thiserror::Error)]
    #[error("panicked: {message}")]
    struct Panicked {
        message: String,
    }

    std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let message = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("(no message)").to_owned();
        Err(crate::Error::new(crate::ErrorKind::Failed, Panicked { message }))
    })
}
