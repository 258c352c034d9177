//! Deletes the part of a slot's log that no kept checkpoint would read again.

use std::collections::VecDeque;
use std::sync::Arc;

use flow_checkpoint::engine::Executor;
use flow_core::{Span, Timestamp};

use crate::run::SlotContext;

const AT_MOST_EVERY: Span = Span::seconds(10);

pub(crate) struct Trimming {
    slot_context: Arc<SlotContext>,
    executor: Arc<dyn Executor>,
    keep: usize,
    /// Those of the kept checkpoints, oldest first.
    positions: VecDeque<Vec<u8>>,
    last: (Timestamp, Vec<u8>),
}

impl Trimming {
    pub(crate) fn new(slot_context: Arc<SlotContext>, executor: Arc<dyn Executor>, keep: usize) -> Self {
        Self { slot_context, executor, keep, positions: VecDeque::new(), last: (Timestamp::MIN, Vec::new()) }
    }

    /// A checkpoint that has read up to `position` is durable.
    pub(crate) fn settled(&mut self, position: Vec<u8>) {
        self.positions.push_back(position);
        let (now, is_full) = (self.executor.monotonic(), self.positions.len() >= self.keep);
        let Some(oldest) = self.positions.pop_front_if(|_| is_full) else { return };
        if self.last.0 + AT_MOST_EVERY <= now && self.last.1 != oldest {
            self.last = (now, oldest.clone());
            let slot_context = self.slot_context.clone();
            self.executor.spawn_blocking(Box::new(move || {
                if let Err(error) =
                    slot_context.fleet.trim(&slot_context.job, slot_context.slot.index(), &oldest)
                {
                    tracing::warn!("the shuffle's topic is not trimmed for now: {error}");
                }
            }));
        }
    }
}
