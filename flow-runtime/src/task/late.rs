//! What becomes of the rows that come too late for a step.
//!
//! A row may be lost only by choice. Either something reads the step's `late` output, or the job has stated how far out
//! of order its source may be. Otherwise the row fails the job.

use std::collections::BTreeSet;

use flow_core::{Error, ErrorKind, Result, Span, Timestamp};

use crate::graph::Graph;
use crate::monitor::Counter;

const WARN_EVERY: Span = Span::minutes(1);

#[derive(Debug, thiserror::Error)]
#[error(
    "a row of {time} came after the watermark had reached {watermark}, and would be lost. An `out_of_order` of {bound} \
     on source `{name}` would have kept it. State that bound or a wider one, state `0s` to drop late rows, or read \
     this step's `late` output"
)]
struct NoBound {
    name: String,
    time: Timestamp,
    watermark: Timestamp,
    bound: Span,
}

/// The late rows of one batch.
#[derive(Default)]
pub(super) struct LateBatch {
    pub(super) count: usize,
    /// The earliest event time among those that nothing reads.
    pub(super) earliest_dropped: Option<Timestamp>,
}

/// Keeps track of one task's late rows.
pub(super) struct LateRows {
    step: String,
    /// Since the job began: checkpoints keep it.
    pub(super) count: Counter,
    /// For each input, one of its sources that states no bound.
    without_bound: Vec<Option<String>>,
    warned_at: Timestamp,
}

impl LateRows {
    pub(super) fn new(step: &str, count: Counter, input_sources: &[BTreeSet<usize>], graph: &Graph) -> Self {
        let without_bound = |sources: &BTreeSet<usize>| {
            let mut sources = sources.iter().map(|&index| &graph.sources[index]);
            sources.find(|source| source.states_no_bound()).map(|source| source.name().to_owned())
        };
        Self {
            step: step.to_owned(),
            count,
            without_bound: input_sources.iter().map(without_bound).collect(),
            warned_at: Timestamp::MIN,
        }
    }

    /// Counts `batch`, which came through `input` if that is known.
    #[cold]
    pub(super) fn add(
        &mut self,
        batch: LateBatch,
        input: Option<usize>,
        watermark: Timestamp,
        now: Timestamp,
    ) -> Result<()> {
        self.count.add(batch.count);
        let Some(time) = batch.earliest_dropped else { return Ok(()) };
        let behind = (watermark - time).max(Span::ZERO);
        let inputs = input.map_or(&self.without_bound[..], |input| &self.without_bound[input..=input]);
        if let Some(name) = inputs.iter().flatten().next() {
            let error = NoBound { name: name.clone(), time, watermark, bound: behind };
            return Err(Error::new(ErrorKind::Input, error));
        }
        if self.warned_at + WARN_EVERY <= now {
            self.warned_at = now;
            tracing::warn!(
                step = self.step,
                "dropped a late row of {time}, {behind} behind the watermark; to keep such rows, widen `out_of_order` \
                 or a script's WATERMARK, or read the step's `late` output"
            );
        }
        Ok(())
    }
}
