//! Timers.
//!
//! A key's timers are part of its state, so setting, cancelling and storing them touches nothing else. What
//! finds them in time order is an index of *wake-ups*: "look at this key no later than then". A key needs one
//! only for its earliest timer, and one that has become too early is harmless, so postponing a timer, the
//! commonest change, leaves the index alone. The index is never stored: a restore rebuilds it.

mod cold;
mod holds;
mod hot;
mod set;

pub(crate) use cold::{ColdWakeUps, WakeUpBatch};
pub(crate) use holds::Holds;
pub use hot::HotWakeUps;
pub(crate) use set::{Armed, KeyTimers};

use flow_core::TimeDomain;

pub(crate) const DOMAINS: [TimeDomain; 2] = [TimeDomain::EventTime, TimeDomain::WallClock];
