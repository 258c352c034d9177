//! Handles to the current key's state. A [`Setup`](crate::Setup) gives them out.

mod aggregating;
mod broadcast;
mod combining;
mod entries;
mod event_queue;
mod external;
mod list;
mod map;
mod merge;
mod value;
mod worker;

use crate::backend::{PageReader, TimerEntry};
use crate::computation::foreign_handle;
use crate::names::state_name;
use crate::{KeyContext, Span, TimeDomain, Timestamp};

pub use aggregating::{Aggregate, AggregatingState, ReducingState};
pub use broadcast::{BroadcastState, BroadcastVersion};
pub(crate) use entries::Entries;
pub use entries::pages_of;
pub use event_queue::EventQueue;
pub use external::{ExternalState, StateChange};
pub use list::ListState;
pub use map::MapState;
pub use merge::Merge;
pub use value::ValueState;
pub use worker::WorkerState;

/// A state's name, which finds it again after a restart, and its options. Plain text will do for one.
#[derive(Debug, Clone)]
#[must_use]
pub struct StateName {
    pub(crate) name: String,
    pub(crate) version: u32,
    pub(crate) ttl: Option<(TimeDomain, Span)>,
}

impl StateName {
    /// Version 1 of `name`, kept until it is cleared.
    pub fn new(name: &str) -> Self {
        Self { name: state_name(name).to_owned(), version: 1, ttl: None }
    }

    /// Raise this when the meaning of the state changes but its type does not show it. A job refuses to
    /// resume from another version.
    pub fn version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    /// Clears a key's state, whole, once it has not been written for `ttl` by the clock of `domain`.
    pub fn ttl(self, ttl: Span, domain: TimeDomain) -> Self {
        Self { ttl: Some((domain, ttl)), ..self }
    }
}

impl From<&str> for StateName {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

/// What all typed handles share: finding the cell, and keeping its expiry timer.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Handle {
    pub(crate) index: usize,
    pub(crate) id: u32,
    pub(crate) ttl: Option<(TimeDomain, Span)>,
}

impl Handle {
    #[inline]
    fn peek<'a, S: 'static>(&self, ctx: &'a KeyContext) -> Option<&'a S> {
        Some(ctx.backend.peek(self.index)?.downcast_ref().unwrap_or_else(|| foreign_handle()))
    }

    #[inline]
    fn read<'a, S: 'static>(&self, ctx: &'a mut KeyContext) -> Option<(&'a mut S, &'a mut dyn PageReader)> {
        let (cell, pages) = ctx.backend.read(self.index)?;
        Some((cell.downcast_mut().unwrap_or_else(|| foreign_handle()), pages))
    }

    #[inline]
    fn write<'a, S: 'static>(&self, ctx: &'a mut KeyContext) -> (&'a mut S, &'a mut dyn PageReader) {
        ctx.frame.used_key = true;
        if let Some((domain, ttl)) = self.ttl {
            self.postpone_expiry(ctx, domain, ttl);
        }
        let (cell, pages) = ctx.backend.write(self.index);
        (cell.downcast_mut().unwrap_or_else(|| foreign_handle()), pages)
    }

    #[inline]
    fn clear(&self, ctx: &mut KeyContext) {
        ctx.backend.clear(self.index);
        if let Some((domain, _)) = self.ttl
            && let Some(expiry) = ctx.backend.first_timer(domain, self.id)
        {
            ctx.backend.cancel_timer(domain, self.id, expiry);
        }
    }

    fn postpone_expiry(&self, ctx: &mut KeyContext, domain: TimeDomain, ttl: Span) {
        let trigger = ttl_start(ctx, domain) + ttl;
        match ctx.backend.first_timer(domain, self.id) {
            Some(expiry) if expiry >= trigger => return,
            Some(expiry) => ctx.backend.cancel_timer(domain, self.id, expiry),
            None => {}
        }
        ctx.frame.timer_is_due |= domain == TimeDomain::EventTime && trigger <= ctx.frame.watermark;
        ctx.backend.set_timer(domain, TimerEntry { trigger, stream: self.id, event_time: Timestamp::MAX });
    }
}

fn ttl_start(ctx: &KeyContext, domain: TimeDomain) -> Timestamp {
    match domain {
        TimeDomain::EventTime => ctx.time(),
        TimeDomain::WallClock => ctx.now(),
    }
}
