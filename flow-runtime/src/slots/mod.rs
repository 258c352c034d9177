//! One job on many processes.
//!
//! The job is cut into slots. Each runs every step on one worker, with a chain of manifests of its own, so to the rest
//! of the runtime a slot is a small job. Keyed edges become *shuffles*: their rows leave through a two-phase sink, and
//! come back in on the slot that owns their key. Nothing is sent before its checkpoint is durable, so a slot that
//! crashes takes no other back with it.

mod definition;
mod frame;
mod inbound;
mod outbound;
mod progress;
mod shuffle;
mod stored;
mod supervisor;
mod trimming;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use flow_checkpoint::engine::LocalCopies;
use flow_core::Slot;
use flow_core::engine::{Fleet, SharedJob};

use crate::monitor::{RunReading, Shelf};

pub(crate) use definition::{SharingError, check_shuffles};
pub(crate) use inbound::Inbound;
pub(crate) use outbound::Outbound;
pub(crate) use shuffle::{Shuffle, Wire};
pub(crate) use stored::StoredInbound;
pub(crate) use supervisor::run_slots;
pub(crate) use trimming::Trimming;

/// The name of the sink and of the task that all shuffles of a slot share.
pub(crate) const SHUFFLE: &str = "(shuffle)";

/// What one run of a slot has that a whole job does not.
pub(crate) struct Seat {
    pub(crate) slot: Slot,
    pub(crate) job: SharedJob,
    pub(crate) fleet: Arc<dyn Fleet>,
    pub(crate) revision: u32,
    pub(crate) copies: Option<LocalCopies>,
    /// Stands in for the slot in metrics, from when it fails until its next checkpoint.
    pub(crate) outage: Shelf<RunReading>,
    /// Whether any slot of the process has got as far as running.
    pub(crate) any_has_run: Arc<AtomicBool>,
}
