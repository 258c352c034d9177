//! Gives records another event time.

use flow_core::{Computation, Context, Fallible, Record, Setup, Span, Timestamp};

use crate::opaque;

type Stamp<T, U> = Box<dyn Fn(T, Timestamp, Timestamp, &mut dyn FnMut(Timestamp, U)) -> Fallible + Send>;

/// Makes records with times of their own of each record. It keeps nothing, so `process_unkeyed` runs it.
pub struct Retime<T, U>(Stamp<T, U>);

opaque!(Retime<T, U>);

impl<T: Record, U: Record> Retime<T, U> {
    /// `stamp` gets a record, its event time and the wall clock's, and emits what it makes. No new time may be more than `earlier`
    /// before the old one, since the watermark is held back by that much.
    pub fn new(
        setup: &mut Setup<Self>,
        earlier: Span,
        stamp: impl Fn(T, Timestamp, Timestamp, &mut dyn FnMut(Timestamp, U)) -> Fallible + Send + 'static,
    ) -> Self {
        setup.delay_watermark(earlier);
        Self(Box::new(stamp))
    }
}

impl<T: Record, U: Record> Computation for Retime<T, U> {
    type Key = ();
    type Input = T;
    type Output = U;

    fn on_message(&mut self, record: T, ctx: &mut Context<Self>) -> Fallible {
        self.0(record, ctx.time(), ctx.now(), &mut |time, result| ctx.emit_at(time, result))
    }
}
