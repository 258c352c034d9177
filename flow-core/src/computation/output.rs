//! Side outputs, and the names that have a meaning to the runtime.

use std::marker::PhantomData;

use super::context::{KeyContext, foreign_handle};
use crate::{Message, Record, Timestamp};

/// A side output, from [`Setup::output`](crate::Setup::output).
pub struct Output<T> {
    pub(crate) index: usize,
    pub(crate) record: PhantomData<fn(T)>,
}

crate::debug_by_name!(<T> for Output<T>);

impl<T: Record> Output<T> {
    /// Emits with the event time of the current message or timer.
    pub fn emit(&self, ctx: &mut KeyContext, value: T) {
        self.emit_at(ctx, ctx.time(), value);
    }

    /// Whether anything reads it. If not, records that are costly to make can be left out.
    pub fn is_read(&self, ctx: &KeyContext) -> bool {
        *ctx.frame.sides_are_read.get(self.index).unwrap_or_else(|| foreign_handle())
    }

    /// Emits with another event time.
    pub fn emit_at(&self, ctx: &mut KeyContext, time: Timestamp, value: T) {
        let messages = ctx.frame.sides.get_mut(self.index).and_then(|side| side.downcast_mut::<Vec<_>>());
        messages.unwrap_or_else(|| foreign_handle()).push(Message::new(time, value));
        ctx.frame.emitted += 1;
    }
}

/// The side output for records that came too late. So is any whose name starts with this and a dot.
///
/// The job counts what goes there. If nothing reads it, a record fails the job unless its source states an `out_of_order`.
pub const LATE: &str = "late";
/// The side output for what was given up to keep within a limit. The job counts what goes there.
pub const DROPPED: &str = "dropped";
