//! Whole jobs: on real threads, and in the harness.

mod broadcast;
mod building;
mod lateness;
mod live;
mod liveness;
mod monitor;
mod silence;
mod streams;
mod threads;
mod types;
mod upgrades;
mod watermarks;

use flow_core::{Computation, Context, Fallible, Output, Setup, ValueState};

/// Emits each key's running total, and sends odd numbers to the side output `odd` too.
struct Totals {
    total: ValueState<u64>,
    odd: Output<u64>,
}

impl Totals {
    fn new(setup: &mut Setup<Self>) -> Fallible<Self> {
        Ok(Self { total: setup.value("total")?, odd: setup.output("odd")? })
    }
}

impl Computation for Totals {
    type Key = u64;
    type Input = u64;
    type Output = u64;

    fn on_message(&mut self, number: u64, ctx: &mut Context<Self>) -> Fallible {
        assert_ne!(number, 666, "a cursed number");
        if number % 2 == 1 {
            self.odd.emit(ctx, number);
        }
        let total = self.total.update(ctx, |total| *total += number);
        ctx.emit(total);
        Ok(())
    }
}
