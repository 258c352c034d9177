//! What the workers of a step with broadcast states know of each other.

use std::collections::BTreeMap;
use std::sync::Mutex;

use flow_core::Timestamp;
use flow_core::engine::Locking;

#[derive(Default)]
pub(crate) struct Replication {
    /// The highest of any worker.
    watermark: Mutex<Option<Timestamp>>,
    /// By worker: the time before which it had nothing left to do at its last barrier.
    settled: Mutex<BTreeMap<usize, Timestamp>>,
}

impl Replication {
    /// A change of an earlier time than this is late.
    pub(crate) fn watermark(&self) -> Timestamp {
        self.watermark.locked().unwrap_or(Timestamp::MIN)
    }

    pub(super) fn raise_watermark(&self, watermark: Timestamp) {
        let highest = &mut *self.watermark.locked();
        *highest = Some(watermark).max(*highest);
    }

    /// Notes where a worker stands at a barrier, and gives the time before which values may be forgotten.
    ///
    /// Every worker is restored from the first one's copy, so that must still have what the slowest needs.
    pub(super) fn settle(&self, (worker, workers): (usize, usize), time: Timestamp) -> Timestamp {
        let mut settled = self.settled.locked();
        settled.insert(worker, time);
        settled.values().copied().min().filter(|_| settled.len() == workers).unwrap_or(Timestamp::MIN)
    }
}
