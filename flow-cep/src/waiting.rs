//! A key's events that wait for the watermark, and the timers that go with its matching.

use flow_core::{
    Computation, Data, KeyContext, MapState, Result, Setup, Span, TimeDomain, TimerStream, Timestamp, Upgrade,
};

type NanosOf<T> = Box<dyn Fn(&T) -> u32 + Send>;

/// Events of one key matched for one timer, before the worker may send on what came of them.
const EVENTS_PER_TIMER: usize = 1024;

pub(crate) struct Waiting<T> {
    /// By time and arrival. One that fits nothing only keeps its place.
    events: MapState<(Timestamp, u32), Option<Box<T>>>,
    pub(crate) nanos_of: Option<NanosOf<T>>,
    /// One for the key, at its next event or deadline.
    pub(crate) wake_ups: TimerStream,
    /// One that fires only at the end, and until then holds the watermark for queued matches.
    hold: TimerStream,
}

/// How far one timer gets through a key's events.
pub(crate) struct Turn {
    /// Once the turn is over, all events before this have been taken.
    pub(crate) now: Timestamp,
    taken: usize,
}

impl Turn {
    pub(crate) fn until(now: Timestamp) -> Self {
        Self { now, taken: 0 }
    }
}

impl<T: Data> Waiting<T> {
    pub(crate) fn declare<C: Computation>(setup: &mut Setup<C>, domain: TimeDomain) -> Result<Self> {
        Ok(Self {
            events: setup.map("waiting")?,
            nanos_of: None,
            wake_ups: setup.timers("wake-up", domain)?,
            hold: setup.timers("hold", TimeDomain::EventTime)?,
        })
    }

    pub(crate) fn upgrade(upgrade: Upgrade, convert: impl Fn(T) -> T + Send + Sync + 'static) -> Upgrade {
        upgrade.map::<(Timestamp, u32), Option<T>, _>("waiting", move |event| event.map(&convert))
    }

    /// Whether the current event can be matched at once.
    #[inline]
    pub(crate) fn is_in_turn(&self, ctx: &KeyContext) -> bool {
        self.nanos_of.is_none() && ctx.is_in_time_order() && self.events.is_empty(ctx)
    }

    /// Queues the current event, or only its place.
    #[inline]
    pub(crate) fn push(&self, ctx: &mut KeyContext, event: T, is_kept: bool) -> Result<()> {
        let (time, nanos) = (ctx.time(), self.nanos_of.as_ref().map(|nanos_of| nanos_of(&event)));
        let event = is_kept.then(|| Box::new(event));
        let is_first = match nanos {
            Some(nanos) => self.events.push_at_nanos(ctx, time, nanos, event)?,
            None => self.events.push_at(ctx, time, event)?,
        };
        if is_first {
            // An event at the watermark is not late, so those of one time are complete a tick after it.
            self.wake_ups.set_if_earlier(ctx, time + Span::TICK);
        }
        Ok(())
    }

    /// The next event of the turn. With none, a timer has been set for those that are left.
    #[inline]
    pub(crate) fn pop(
        &self,
        ctx: &mut KeyContext,
        turn: &mut Turn,
    ) -> Result<Option<(Timestamp, Option<T>)>> {
        let mut next = None;
        let is_due =
            |&(time, _): &(Timestamp, u32)| *next.insert(time) < turn.now && turn.taken < EVENTS_PER_TIMER;
        if let Some(((time, _), event)) = self.events.pop_first_if(ctx, is_due)? {
            turn.taken += 1;
            return Ok(Some((time, event.map(|boxed| *boxed))));
        }
        if let Some(next) = next {
            turn.now = turn.now.min(next);
            self.wake_ups.set_if_earlier(ctx, next + Span::TICK);
        }
        Ok(None)
    }

    /// Moves the hold on the watermark from the time of one queued match to that of another.
    #[inline]
    pub(crate) fn move_hold(&self, ctx: &mut KeyContext, from: Option<Timestamp>, to: Option<Timestamp>) {
        if from != to {
            self.hold.cancel(ctx, Timestamp::MAX);
            to.into_iter().for_each(|time| self.hold.set_with_event_time(ctx, Timestamp::MAX, time));
        }
    }

    /// Has the key woken by `deadline`. With none, it needs no timer unless events wait.
    #[inline]
    pub(crate) fn wake_by(&self, ctx: &mut KeyContext, deadline: Option<Timestamp>) {
        match deadline {
            Some(deadline) => self.wake_ups.set_if_earlier(ctx, deadline),
            None if self.events.is_empty(ctx) => self.wake_ups.cancel_first(ctx),
            None => {}
        }
    }
}
