//! One job on many processes.
//!
//! The job is cut into slots. Each runs every step for its share of the keys, with a chain of manifests of its own, so to the rest
//! of the runtime a slot is a small job. Keyed edges become *shuffles*: their rows leave through a two-phase sink, and
//! come back in on the slot that owns their key. Nothing is sent before its checkpoint is durable, so a slot that
//! crashes takes no other back with it.

mod definition;
mod process;
mod supervisor;

pub(crate) use definition::check_shuffles;
pub(crate) use process::run_slots;
