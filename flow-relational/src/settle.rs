//! One record for each key, where a changelog may have several.

use std::marker::PhantomData;

use flow_core::{Computation, Context, Data, Fallible, KeyType, Setup, Span, TimeDomain, Timer, TimerStream};

use crate::change::replace;
use crate::expiry::Expiry;
use crate::ranking::Ranking;
use crate::{Change, opaque};

/// Which of a key's records counts while it has several.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnConflict {
    /// The one that came last.
    KeepLast,
    /// The one that came first.
    KeepFirst,
    /// The same, and the job fails if there are still several once the watermark has passed them.
    Fail,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{count} rows have the key {key}, where one is allowed; mend the query, or choose DO NOTHING or DO DEDUPLICATE after ON CONFLICT"
)]
struct Conflict {
    key: String,
    count: usize,
}

/// Makes a changelog fit for a sink that keeps one record for each key.
///
/// Changes that took different ways through a job may overtake each other, so a new record can come before the old one is taken
/// back. This keeps all of a key's records, and passes on only the one that counts.
pub struct Settle<K, T> {
    ranking: Ranking<(), T>,
    fails: bool,
    checks: TimerStream,
    expiry: Expiry,
    key: PhantomData<fn(K)>,
}

opaque!(Settle<K, T>);

impl<K: KeyType, T: Data + PartialEq> Settle<K, T> {
    /// With a `ttl`, a key that has had no change for so long by the wall clock is forgotten.
    pub fn new(setup: &mut Setup<Self>, on_conflict: OnConflict, ttl: Option<Span>) -> Fallible<Self> {
        let keeps_last = on_conflict == OnConflict::KeepLast;
        setup.allow_no_event_time();
        setup.setting("keeps", if keeps_last { "the last" } else { "the first" });
        Ok(Self {
            ranking: Ranking::new(setup, true, keeps_last)?,
            fails: on_conflict == OnConflict::Fail,
            checks: setup.timers("checks", TimeDomain::EventTime)?,
            expiry: Expiry::new(setup, ttl)?,
            key: PhantomData,
        })
    }
}

impl<K: KeyType, T: Data + PartialEq> Computation for Settle<K, T> {
    type Key = K;
    type Input = Change<T>;
    type Output = Change<T>;

    fn on_message(&mut self, Change { kind, record }: Change<T>, ctx: &mut Context<Self>) -> Fallible {
        let old = self.ranking.first(ctx)?;
        match kind.adds() {
            true => self.ranking.insert(self.ranking.next_place((), ctx), record, ctx)?,
            false => drop(self.ranking.remove((), &record, ctx)?),
        }
        let new = self.ranking.first(ctx)?;
        if new.is_some() {
            self.expiry.touch(ctx)
        } else {
            self.expiry.forget(ctx)
        }
        if self.fails {
            self.checks.cancel_first(ctx);
            if self.ranking.records.len(ctx) > 1 {
                let trigger = ctx.time().max(ctx.last_watermark()) + Span::TICK;
                self.checks.set(ctx, trigger);
            }
        }
        if old != new {
            replace(old, new, ctx);
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        let count = self.ranking.records.len(ctx);
        if timer.stream() == self.checks && self.fails && count > 1 {
            return Err(Conflict { key: ctx.raw_key().to_string(), count }.into());
        }
        if self.expiry.has_come(timer, ctx) {
            self.ranking.clear(ctx);
        }
        Ok(())
    }
}
