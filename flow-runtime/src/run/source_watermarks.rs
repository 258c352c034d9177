//! How far each source task has got in event time, so that those ahead can wait for the others.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use flow_core::Timestamp;

/// For each source task, the least watermark among its partitions that have unread data.
pub(crate) struct SourceWatermarks(Vec<AtomicI64>);

impl SourceWatermarks {
    pub(crate) fn new(tasks: usize) -> Self {
        Self((0..tasks).map(|_| AtomicI64::new(i64::MAX)).collect())
    }

    pub(crate) fn set(&self, task: usize, watermark: Timestamp) {
        self.0[task].store(watermark.as_millis(), Relaxed);
    }

    pub(crate) fn get(&self, task: usize) -> Timestamp {
        Timestamp::from_millis(self.0[task].load(Relaxed))
    }
}
