//! Carries keyed rows and watermarks between the slots of a job, through a log for each slot.
//!
//! Rows leave through a two-phase sink, so nothing is sent before its checkpoint is durable. A frame may be appended
//! twice, but the frames of one sender are in order and numbered, so the receiver passes over a repeat.

pub(crate) use inbound::Inbound;
pub(crate) use outbound::Outbound;
pub(crate) use packer::Packer;
pub(crate) use trimming::Trimming;

mod combining;
mod frame;
mod hurry;
mod inbound;
mod outbound;
mod packer;
mod progress;
mod trimming;
