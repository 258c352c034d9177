//! The as-of join. Left records wait for the watermark, so the result does not depend on which side is quicker.

use flow_core::{
    Computation, Data, EventQueue, Fallible, KeyContext, KeyType, MapState, Record, Setup, Span, TimeDomain,
    Timer, TimerStream, Timestamp,
};

use super::{JoinContext, JoinLogic, Side, emit};

/// Left records of some time leave the queue one tick after it, so what they need can go after two.
const SAFELY_AFTER: Span = Span::millis(2);

pub(super) struct AsOf<L, R> {
    lefts: EventQueue<L>,
    versions: MapState<Timestamp, R>,
    expiry: TimerStream,
}

impl<L: Data, R: Data> AsOf<L, R> {
    pub(super) fn new<C: Computation>(setup: &mut Setup<C>) -> Fallible<Self> {
        let expiry = setup.timers("expiry", TimeDomain::EventTime)?;
        Ok(Self { lefts: setup.event_queue("left")?, versions: setup.map("right")?, expiry })
    }

    pub(super) fn add(&self, record: Side<L, R>, ttl: Option<Span>, ctx: &mut KeyContext) -> Fallible {
        match record {
            Side::Left(left) => self.lefts.push(ctx, left)?,
            Side::Right(right) => {
                self.versions.insert(ctx, ctx.time(), right)?;
                self.first_expiry(ttl, ctx)?.into_iter().for_each(|due| self.expiry.set_if_earlier(ctx, due));
            }
        }
        Ok(())
    }

    /// When no left record can need the oldest version any more.
    fn first_expiry(&self, ttl: Option<Span>, ctx: &mut KeyContext) -> Fallible<Option<Timestamp>> {
        let Some(oldest) = self.versions.first(ctx)?.map(|(&time, _)| time) else { return Ok(None) };
        let replaced = self.versions.ceiling(ctx, &(oldest + Span::TICK))?.map(|(&time, _)| time);
        Ok(replaced.into_iter().chain(ttl.map(|ttl| oldest + ttl)).min().map(|time| time + SAFELY_AFTER))
    }

    pub(super) fn on_timer<K: KeyType, U: Record>(
        &self,
        logic: &JoinLogic<L, R, U>,
        timer: Timer,
        ctx: &mut JoinContext<K, L, R, U>,
    ) -> Fallible {
        let ttl = logic.join.ttl;
        while let Some(left) = self.lefts.pop(ctx, timer)? {
            let version = self
                .versions
                .floor(ctx, &left.time)?
                .filter(|(time, _)| ttl.is_none_or(|ttl| left.time - **time <= ttl));
            match version.and_then(|(_, right)| logic.pair(&left.value, right)) {
                Some(result) => emit(left.time, result, ctx)?,
                None => logic.unmatched(left.time, Some(&left.value), None, ctx)?,
            }
        }
        while timer.stream() == self.expiry
            && let Some(due) = self.first_expiry(ttl, ctx)?
        {
            if due > timer.trigger() {
                self.expiry.set_if_earlier(ctx, due);
                break;
            }
            self.versions.pop_first_if(ctx, |_| true)?;
        }
        Ok(())
    }
}
