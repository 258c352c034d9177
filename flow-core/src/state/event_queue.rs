//! Puts a key's messages in event-time order.

use super::MapState;
use crate::{Data, KeyContext, Message, Result, Span, Timer, TimerStream, Timestamp};

/// Holds each key's messages until the watermark has passed them, then hands them back through
/// `on_timer` in event-time order, ties in order of arrival.
///
/// Push in `on_message` whatever is not [late](KeyContext::is_late); in `on_timer`, pop until there is nothing.
pub struct EventQueue<T> {
    waiting: MapState<(Timestamp, u32), T>,
    timers: TimerStream,
}

crate::debug_by_name!(<T> for EventQueue<T>);

impl<T: Data> EventQueue<T> {
    pub(crate) fn new(waiting: MapState<(Timestamp, u32), T>, timers: TimerStream) -> Self {
        Self { waiting, timers }
    }

    /// Queues `value` at the current event time.
    #[inline]
    pub fn push(&self, ctx: &mut KeyContext, value: T) -> Result<()> {
        let time = ctx.time();
        if self.waiting.push_at(ctx, time, value)? {
            self.wake_for(ctx, time);
        }
        Ok(())
    }

    /// Queues `value` at `nanos` nanoseconds past the current event time, so that those of one millisecond come in order.
    pub fn push_at_nanos(&self, ctx: &mut KeyContext, nanos: u32, value: T) -> Result<()> {
        let time = ctx.time();
        if self.waiting.push_at_nanos(ctx, time, nanos, value)? {
            self.wake_for(ctx, time);
        }
        Ok(())
    }

    /// The next message that `timer` releases; none if it is another stream's timer.
    #[inline]
    pub fn pop(&self, ctx: &mut KeyContext, timer: Timer) -> Result<Option<Message<T>>> {
        if timer.stream() != self.timers {
            return Ok(None);
        }
        let mut first = None;
        let due = self.waiting.pop_first_if(ctx, |&(time, _)| *first.insert(time) < timer.trigger())?;
        if let (None, Some(time)) = (&due, first) {
            self.wake_for(ctx, time);
        }
        Ok(due.map(|((time, _), value)| Message::new(time, value)))
    }

    /// Whether nothing waits for the current key.
    pub fn is_empty(&self, ctx: &KeyContext) -> bool {
        self.waiting.is_empty(ctx)
    }

    /// A message at the watermark is not late, so those of `time` are complete one tick after it.
    fn wake_for(&self, ctx: &mut KeyContext, time: Timestamp) {
        // The queue always empties, so it may go on after the end of input even where other timers may not.
        let drops = std::mem::take(&mut ctx.frame.drops_new_timers);
        self.timers.set_with_event_time(ctx, time + Span::TICK, time);
        ctx.frame.drops_new_timers = drops;
    }
}
