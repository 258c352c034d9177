//! Options for tests on real threads.

use flow_core::Span;
use flow_runtime::{Location, RunOptions, StateBackend};

/// For a test that needs real threads, as async calls do: state in memory, and output committed every 10 ms.
pub fn quick_options(checkpoints: Location) -> RunOptions {
    RunOptions::new(checkpoints).state(StateBackend::Memory).checkpoint_every(Span::millis(10))
}
