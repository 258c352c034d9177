//! Finds the process that has a slot. Each slot's claim says where its owner listens.

use std::sync::Arc;

use flow_core::{Clock, Result, Span, SystemClock, Timestamp};
use flow_runtime::Location;
use flow_runtime::engine::Inspector;

/// Reading the claims costs a request to the checkpoints' store for each slot.
pub(super) const USUAL_AGE: Span = Span::seconds(5);

pub(crate) struct Owners {
    checkpoints: Location,
    pub(super) slots: u16,
    pub(super) own_address: String,
    /// With when they were read.
    known: tokio::sync::Mutex<(Timestamp, Arc<[String]>)>,
}

impl Owners {
    pub(crate) fn new(checkpoints: Location, slots: u16, own_address: String) -> Self {
        Self { checkpoints, slots, own_address, known: (Timestamp::MIN, Arc::default()).into() }
    }

    /// By slot, as they were at most `age` ago. One is empty if its owner answers no live reads.
    pub(super) async fn addresses(&self, age: Span) -> Result<Arc<[String]>> {
        let (mut known, now) = (self.known.lock().await, SystemClock.monotonic());
        if known.0 + age <= now {
            *known = (now, Inspector::open(&self.checkpoints, None).await?.addresses().await?.into());
        }
        Ok(known.1.clone())
    }
}
