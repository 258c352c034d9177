//! Counts each word, and emits its count so far.

use flow_core::{Computation, Context, Fallible, Setup, ValueState};

/// The computation.
pub struct WordCount {
    count: ValueState<u64>,
}

impl WordCount {
    /// Declares its state.
    pub fn new(setup: &mut Setup<Self>) -> Fallible<Self> {
        Ok(Self { count: setup.value("count")? })
    }
}

impl Computation for WordCount {
    type Key = String;
    type Input = String;
    type Output = (String, u64);

    fn on_message(&mut self, word: String, ctx: &mut Context<Self>) -> Fallible {
        let count = self.count.update(ctx, |count| *count += 1);
        ctx.emit((word, count));
        Ok(())
    }
}
