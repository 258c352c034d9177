//! Hands some rows to a computation, in portions that its state can take.

use flow_core::engine::Driver;
use flow_core::{Computation, Result};
use flow_state::engine::KeyedState;

use crate::link::BATCH_BYTES;

/// Rows of more bytes than this make state grow faster than the cache's sampling expects.
pub(super) const HEAVY_ROW: usize = 768;

/// Some rows from the front of a queue, on their way through the computation.
pub(super) struct Handling {
    pub(super) input: usize,
    pub(super) count: usize,
    pub(super) weight: usize,
    pub(super) is_overtaking: bool,
}

impl Handling {
    /// Says how many were handled.
    #[inline]
    pub(super) fn run<C: Computation>(
        self,
        driver: &mut Driver<C>,
        state: &mut KeyedState,
        rows: &mut std::collections::VecDeque<flow_core::engine::Keyed<C::Input>>,
    ) -> Result<usize> {
        // While keys are heavy, small batches let the cache notice in time that it is full.
        let mut offered = self.count.min(state.rows_between_tidying());
        if self.weight > HEAVY_ROW {
            offered = offered.min(BATCH_BYTES.div_ceil(self.weight));
        }
        state.expect_rows_of(if self.weight > HEAVY_ROW { self.weight } else { 0 });
        if let Some(row) = rows.front().filter(|_| self.is_overtaking) {
            driver.fire_due_of(state, &row.key)?;
            offered = 1;
        }
        let mut left = offered;
        driver.on_messages(state, self.input, rows, &mut left).map(|()| offered - left)
    }
}
