//! An aggregate for each record, over those that came before it.

use std::marker::PhantomData;

use flow_core::{
    Computation, Context, Data, EventQueue, Fallible, KeyContext, KeyType, LATE, MapState, Output, Setup,
    Span, TimeDomain, Timer, TimerStream, Timestamp,
};

use crate::expiry::Expiry;
use crate::{RunningAggregate, opaque};

/// Which of a key's records count for one of them, beside itself. `None` reaches back to the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Frame {
    /// So many before it.
    Rows(Option<u64>),
    /// Those up to so long before it, and by event time all of its own time.
    Range(Option<Span>),
}

impl Frame {
    /// Whether records leave it, and are taken back from the aggregate.
    pub fn slides(self) -> bool {
        !matches!(self, Self::Rows(None) | Self::Range(None))
    }
}

/// Gives each record, in time order, with an aggregate over its [`Frame`]. A record costs the same however large that is.
pub struct Over<K, T, A> {
    aggregate: A,
    frame: Frame,
    /// None if records go by the wall clock.
    waiting: Option<EventQueue<T>>,
    framed: MapState<(Timestamp, u32), T>,
    emptied: TimerStream,
    late: Output<T>,
    expiry: Expiry,
    key: PhantomData<fn(K)>,
}

opaque!(Over<K, T, A>);

impl<K: KeyType, T: Data, A: RunningAggregate<T>> Over<K, T, A> {
    /// With a `ttl`, a key that has had no record for so long by the wall clock is forgotten. A bounded range needs none.
    pub fn new(
        setup: &mut Setup<Self>,
        aggregate: A,
        frame: Frame,
        domain: TimeDomain,
        ttl: Option<Span>,
    ) -> Fallible<Self> {
        crate::require(
            !matches!(frame, Frame::Range(Some(span)) if span < Span::ZERO),
            "a frame's range",
            "zero or more",
        )?;
        let waiting = (domain == TimeDomain::EventTime).then(|| setup.event_queue("waiting")).transpose()?;
        if waiting.is_some() {
            setup.require_event_time()
        }
        setup.drain_completely();
        setup.setting(
            "frame",
            match frame {
                Frame::Rows(Some(count)) => format!("{count} rows"),
                Frame::Range(Some(span)) => format!("a range of {span}"),
                Frame::Rows(None) => "all rows".to_owned(),
                Frame::Range(None) => "all of time".to_owned(),
            },
        );
        Ok(Self {
            aggregate,
            frame,
            waiting,
            framed: setup.map("frame")?,
            emptied: setup.timers("emptied", domain)?,
            late: setup.output(LATE)?,
            expiry: Expiry::new(setup, ttl.filter(|_| !matches!(frame, Frame::Range(Some(_)))))?,
            key: PhantomData,
        })
    }

    fn enter(&self, time: Timestamp, record: &T, ctx: &mut KeyContext) -> Fallible {
        self.aggregate.apply(record, true, ctx)?;
        self.expiry.touch(ctx);
        if self.frame.slides() {
            // The wall clock may step back, and the frame must stay in the order of arrival.
            let time = self.framed.last(ctx)?.map_or(time, |((last, _), _)| time.max(*last));
            self.framed.push_at(ctx, time, record.clone())?;
        }
        loop {
            let count = self.framed.len(ctx) as u64;
            let has_left = |(own, _): &(Timestamp, u32)| match self.frame {
                Frame::Rows(before) => before.is_some_and(|before| count - 1 > before),
                Frame::Range(span) => span.is_some_and(|span| *own < time - span),
            };
            let Some((_, old)) = self.framed.pop_first_if(ctx, has_left)? else { break };
            self.aggregate.apply(&old, false, ctx)?;
        }
        if let Frame::Range(Some(span)) = self.frame {
            self.emptied.cancel_first(ctx);
            // Records that are still in range have been taken from the queue by then.
            self.emptied.set(ctx, time + span + Span::millis(2));
        }
        Ok(())
    }

    fn emit(
        &self,
        time: Timestamp,
        records: impl IntoIterator<Item = T>,
        ctx: &mut Context<Self>,
    ) -> Fallible {
        let result = self.aggregate.result(ctx)?;
        records.into_iter().for_each(|record| ctx.emit_at(time, (record, result.clone())));
        Ok(())
    }

    fn release(&self, waiting: &EventQueue<T>, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        let (mut peers, mut time) = (Vec::new(), Timestamp::MIN);
        while let Some(next) = waiting.pop(ctx, timer)? {
            if !peers.is_empty() && (next.time != time || matches!(self.frame, Frame::Rows(_))) {
                self.emit(time, peers.drain(..), ctx)?;
            }
            time = next.time;
            self.enter(time, &next.value, ctx)?;
            peers.push(next.value);
        }
        if peers.is_empty() { Ok(()) } else { self.emit(time, peers, ctx) }
    }
}

impl<K: KeyType, T: Data, A: RunningAggregate<T>> Computation for Over<K, T, A> {
    type Key = K;
    type Input = T;
    type Output = (T, A::Output);

    fn on_message(&mut self, record: T, ctx: &mut Context<Self>) -> Fallible {
        match &self.waiting {
            Some(_) if ctx.is_late() => self.late.emit(ctx, record),
            Some(waiting) => waiting.push(ctx, record)?,
            None => {
                self.enter(ctx.now(), &record, ctx)?;
                self.emit(ctx.time(), [record], ctx)?;
            }
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        if timer.stream() == self.emptied || self.expiry.has_come(timer, ctx) {
            self.aggregate.clear(ctx);
            self.framed.clear(ctx);
        } else if let Some(waiting) = &self.waiting {
            // Other records have left the queue with the one that failed, so it cannot be set aside as a bad row.
            self.release(waiting, timer, ctx).map_err(flow_core::Error::from)?;
        }
        Ok(())
    }
}
