//! The interval join. Each side is kept in time order, so a record looks only at those within its interval.

use flow_core::{
    Computation, Context, Data, Fallible, KeyContext, KeyType, MapState, Record, Setup, Span, TimeDomain,
    TimerStream, Timestamp,
};
use smallvec::SmallVec;

use super::{JoinContext, JoinLogic, Side, emit};

pub(super) struct Interval<L, R> {
    lefts: Buffer<L>,
    rights: Buffer<R>,
}

struct Buffer<T> {
    /// By time and order of arrival, each with whether it has met a partner.
    records: MapState<(Timestamp, u32), (T, bool)>,
    /// How much later than a record here its partners are, at least and at most.
    reach: (Span, Span),
    /// One timer for the key, at the first expiry of either side.
    expiry: TimerStream,
}

impl<T: Data> Buffer<T> {
    /// Emits what `pair` gives for the records in `reach` of a new one, and says whether there was anything.
    #[inline]
    fn meet<C: Computation>(
        &self,
        (lower, upper): (Span, Span),
        ctx: &mut Context<C>,
        pair: impl Fn(&T) -> Option<Fallible<Option<C::Output>>>,
    ) -> Fallible<bool> {
        let (time, mut results) = (ctx.time(), SmallVec::<[_; 2]>::new());
        self.records.for_each_mut(
            ctx,
            (time + lower, 0)..=(time + upper, u32::MAX),
            |&(other_time, _), (other, matched)| {
                if let Some(result) = pair(other) {
                    *matched = true;
                    results.push((time.max(other_time), result));
                }
            },
        )?;
        let any = !results.is_empty();
        results.into_iter().try_for_each(|(time, result)| emit(time, result, ctx)).map(|()| any)
    }

    /// Once the watermark is there, a partner would be late.
    #[inline]
    fn expiry_of(&self, time: Timestamp) -> Timestamp {
        time + self.reach.1 + Span::TICK
    }

    #[inline]
    fn keep(&self, record: T, matched: bool, ctx: &mut KeyContext) -> Fallible {
        let time = ctx.time();
        if self.records.push_at(ctx, time, (record, matched))? {
            self.expiry.set_if_earlier(ctx, self.expiry_of(time));
        }
        Ok(())
    }

    /// Drops what has expired by `now`, handing each record on with whether it has met a partner.
    #[inline]
    fn expire<C: Computation>(
        &self,
        now: Timestamp,
        ctx: &mut Context<C>,
        expired: impl Fn(Timestamp, &T, bool, &mut Context<C>) -> Fallible,
    ) -> Fallible {
        loop {
            let mut next = None;
            match self.records.pop_first_if(ctx, |&(time, _)| *next.insert(self.expiry_of(time)) <= now)? {
                Some(((time, _), (record, is_matched))) => expired(time, &record, is_matched, ctx)?,
                None => {
                    next.into_iter().for_each(|next| self.expiry.set_if_earlier(ctx, next));
                    return Ok(());
                }
            }
        }
    }
}

impl<L: Data, R: Data> Interval<L, R> {
    pub(super) fn new<C: Computation>(setup: &mut Setup<C>, lower: Span, upper: Span) -> Fallible<Self> {
        let expiry = setup.timers("expiry", TimeDomain::EventTime)?;
        Ok(Self {
            lefts: Buffer { records: setup.map("left")?, reach: (lower, upper), expiry },
            rights: Buffer { records: setup.map("right")?, reach: (-upper, -lower), expiry },
        })
    }

    #[inline]
    pub(super) fn add<K: KeyType, U: Record>(
        &self,
        logic: &JoinLogic<L, R, U>,
        record: Side<L, R>,
        ctx: &mut JoinContext<K, L, R, U>,
    ) -> Fallible {
        match record {
            Side::Left(left) => {
                let matched = self.rights.meet(self.lefts.reach, ctx, |right| logic.pair(&left, right))?;
                self.lefts.keep(left, matched, ctx)
            }
            Side::Right(right) => {
                let matched = self.lefts.meet(self.rights.reach, ctx, |left| logic.pair(left, &right))?;
                self.rights.keep(right, matched, ctx)
            }
        }
    }

    #[inline]
    pub(super) fn expire<K: KeyType, U: Record>(
        &self,
        logic: &JoinLogic<L, R, U>,
        now: Timestamp,
        ctx: &mut JoinContext<K, L, R, U>,
    ) -> Fallible {
        self.lefts.expire(now, ctx, |time, left, is_matched, ctx| match is_matched {
            false => logic.unmatched(time, Some(left), None, ctx),
            true if logic.join.kind == super::JoinKind::Semi => {
                emit(time, (logic.combine)(Some(left), None), ctx)
            }
            true => Ok(()),
        })?;
        self.rights.expire(now, ctx, |time, right, is_matched, ctx| {
            if is_matched { Ok(()) } else { logic.unmatched(time, None, Some(right), ctx) }
        })
    }
}
