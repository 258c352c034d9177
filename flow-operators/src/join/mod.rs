//! Joins of two streams with one key.

mod as_of;
mod interval;

use std::marker::PhantomData;
use std::sync::Arc;

use flow_core::{
    Computation, Context, Data, Fallible, KeyType, LATE, Output, Record, Setup, Span, Timer, Timestamp,
    Upgrade,
};
use serde::{Deserialize, Serialize};

use crate::{LONGEST, require, require_positive};

/// Which records come out even with no partner: once, when none can come any more.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JoinKind {
    /// None.
    #[default]
    Inner,
    /// Those of the left stream.
    Left,
    /// Those of the right stream.
    Right,
    /// All.
    Full,
    /// No pairs, but each left record that has a partner, once.
    #[serde(skip)]
    Semi,
    /// No pairs, but each left record that has none.
    #[serde(skip)]
    Anti,
}

impl JoinKind {
    /// Whether a left record may come out by itself.
    pub fn keeps_left(self) -> bool {
        !matches!(self, Self::Inner | Self::Right)
    }

    /// Whether a right record may come out by itself.
    pub fn keeps_right(self) -> bool {
        matches!(self, Self::Right | Self::Full)
    }

    /// Whether partners come out together.
    pub fn gives_pairs(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti)
    }
}

/// A record of either input of a [`JoinOperator`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side<L, R> {
    /// One of the left stream.
    Left(L),
    /// One of the right stream.
    Right(R),
}

type Condition<L, R> = Arc<dyn Fn(&L, &R) -> Fallible<bool> + Send + Sync>;
type Test<T> = Arc<dyn Fn(&T) -> bool + Send + Sync>;

/// Which records of one key are partners.
///
/// A pair has its later record's event time and an unmatched record its own. The join holds its watermark back
/// so that no result is late.
#[derive(Clone)]
#[must_use]
pub struct Join<L, R> {
    /// None for an as-of join.
    between: Option<(Span, Span)>,
    ttl: Option<Span>,
    kind: JoinKind,
    condition: Option<Condition<L, R>>,
    has_null_key: Option<Test<Side<L, R>>>,
    names: [String; 2],
}

impl<L, R> std::fmt::Debug for Join<L, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Join").finish_non_exhaustive()
    }
}

impl<L, R> Join<L, R> {
    /// Pairs records whose right time less left time is from `lower` to `upper`, both included.
    pub fn between(lower: Span, upper: Span) -> Self {
        Self { between: Some((lower, upper)), ..Self::as_of() }
    }

    /// Pairs each left record with the latest right one at or before its time, once that is certain. Of right
    /// records tied in time, the last to arrive counts. A late right record is reported as late, and is a version
    /// for the left records to come all the same.
    pub fn as_of() -> Self {
        let names = ["left", "right"].map(str::to_owned);
        Self { between: None, ttl: None, kind: JoinKind::Inner, condition: None, has_null_key: None, names }
    }

    /// Makes it an outer join. An as-of join is inner or left.
    pub fn kind(self, kind: JoinKind) -> Self {
        Self { kind, ..self }
    }

    /// Gives it `kind`, unless it was given another.
    pub(crate) fn only_as(self, kind: JoinKind) -> flow_core::Result<Self> {
        let is_free = self.kind == kind || self.kind == JoinKind::default();
        require(is_free, "the join's `kind`", "left out for `inner_join` and `left_join`; `join` takes any")?;
        Ok(self.kind(kind))
    }

    /// In an as-of join, a right record meets only left records at most `ttl` after it, and is then forgotten.
    pub fn ttl(self, ttl: Span) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Partners must also meet `condition`. An as-of join does not fall back to an older right record.
    pub fn filter(self, condition: impl Fn(&L, &R) -> Fallible<bool> + Send + Sync + 'static) -> Self {
        Self { condition: Some(Arc::new(condition)), ..self }
    }

    /// Names records that join with nothing, as SQL's with a null key. They are never stored.
    #[doc(hidden)]
    pub fn null_keys(self, has_null_key: impl Fn(&Side<L, R>) -> bool + Send + Sync + 'static) -> Self {
        Self { has_null_key: Some(Arc::new(has_null_key)), ..self }
    }

    /// Calls the side outputs `late.LEFT` and `late.RIGHT`.
    #[doc(hidden)]
    pub fn side_names(self, left: &str, right: &str) -> Self {
        Self { names: [left, right].map(str::to_owned), ..self }
    }
}

/// The computation behind [`KeyedOperators::join`](crate::KeyedOperators::join).
pub struct JoinOperator<K, L, R, U> {
    logic: JoinLogic<L, R, U>,
    strategy: Strategy<L, R>,
    late: (Output<L>, Output<R>),
    key: PhantomData<fn(K)>,
}

impl<K, L, R, U> std::fmt::Debug for JoinOperator<K, L, R, U> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("JoinOperator").finish_non_exhaustive()
    }
}

type Combine<L, R, U> = Box<dyn Fn(Option<&L>, Option<&R>) -> Fallible<Option<U>> + Send>;
type JoinContext<'a, K, L, R, U> = Context<'a, JoinOperator<K, L, R, U>>;

struct JoinLogic<L, R, U> {
    join: Join<L, R>,
    combine: Combine<L, R, U>,
}

enum Strategy<L, R> {
    Interval(interval::Interval<L, R>),
    AsOf(as_of::AsOf<L, R>),
}

impl<K: KeyType, L: Data, R: Data, U: Record> JoinOperator<K, L, R, U> {
    /// Emits what `combine` makes of each pair, and of each unmatched record of an outer join.
    pub fn new(
        setup: &mut Setup<Self>,
        join: Join<L, R>,
        combine: impl Fn(Option<&L>, Option<&R>) -> Fallible<U> + Send + 'static,
    ) -> Fallible<Self> {
        Self::filtering(setup, join, move |left, right| combine(left, right).map(Some))
    }

    /// The same, where `combine` may make nothing of a result, as SQL's `WHERE` does. Its records still count as matched.
    pub fn filtering(
        setup: &mut Setup<Self>,
        join: Join<L, R>,
        combine: impl Fn(Option<&L>, Option<&R>) -> Fallible<Option<U>> + Send + 'static,
    ) -> Fallible<Self> {
        setup.require_event_time();
        setup.drain_completely();
        let strategy = if let Some((lower, upper)) = join.between {
            require(
                -LONGEST <= lower && lower <= upper && upper <= LONGEST,
                "`between`",
                "a lower bound, then an upper one, within 10,000 years",
            )?;
            require(join.ttl.is_none(), "`ttl`", "left out, but for an as-of join")?;
            setup.setting("join", format_args!("between {lower} and {upper}"));
            let waits = [(join.kind.keeps_left(), upper), (join.kind.keeps_right(), -lower)];
            setup.delay_watermark(
                waits.iter().filter(|(kept, _)| *kept).map(|(_, wait)| *wait).max().unwrap_or_default(),
            );
            Strategy::Interval(interval::Interval::new(setup, lower, upper)?)
        } else {
            require(
                matches!(join.kind, JoinKind::Inner | JoinKind::Left),
                "the `kind` of an as-of join",
                "inner or left",
            )?;
            join.ttl.map_or(Ok(()), |ttl| require_positive(ttl, "`ttl`"))?;
            setup.setting("join", "as of");
            Strategy::AsOf(as_of::AsOf::new(setup)?)
        };
        let late = (
            setup.output(&format!("{LATE}.{}", join.names[0]))?,
            setup.output(&format!("{LATE}.{}", join.names[1]))?,
        );
        Ok(Self { logic: JoinLogic { join, combine: Box::new(combine) }, strategy, late, key: PhantomData })
    }
}

impl<L: Data, R: Data> Join<L, R> {
    /// Adds to `upgrade` that the stored records of each side are converted.
    pub fn upgrade_records(
        &self,
        upgrade: Upgrade,
        left: impl Fn(L) -> L + Send + Sync + 'static,
        right: impl Fn(R) -> R + Send + Sync + 'static,
    ) -> Upgrade {
        type Arrival = (Timestamp, u32);
        match self.between {
            Some(_) => upgrade
                .map::<Arrival, (L, bool), _>("left", move |(record, is_matched)| (left(record), is_matched))
                .map::<Arrival, (R, bool), _>("right", move |(record, is_matched)| {
                    (right(record), is_matched)
                }),
            None => upgrade.map::<Arrival, _, _>("left", left).map::<Timestamp, _, _>("right", right),
        }
    }
}

impl<L: Data, R: Data, U: Record> JoinLogic<L, R, U> {
    /// The result for two records of one key and the right times, if they are partners.
    #[inline]
    fn pair(&self, left: &L, right: &R) -> Option<Fallible<Option<U>>> {
        match self.join.condition.as_ref().map_or(Ok(true), |condition| condition(left, right)) {
            Ok(true) if !self.join.kind.gives_pairs() => Some(Ok(None)),
            Ok(met) => met.then(|| (self.combine)(Some(left), Some(right))),
            Err(error) => Some(Err(error)),
        }
    }

    #[inline]
    fn unmatched<K: KeyType>(
        &self,
        time: Timestamp,
        left: Option<&L>,
        right: Option<&R>,
        ctx: &mut JoinContext<K, L, R, U>,
    ) -> Fallible {
        let kind = self.join.kind;
        let is_kept =
            if left.is_some() { kind.keeps_left() && kind != JoinKind::Semi } else { kind.keeps_right() };
        if is_kept { emit(time, (self.combine)(left, right), ctx) } else { Ok(()) }
    }
}

#[inline]
fn emit<C: Computation>(
    time: Timestamp,
    result: Fallible<Option<C::Output>>,
    ctx: &mut Context<C>,
) -> Fallible {
    match result {
        Ok(Some(output)) => ctx.emit_at(time, output),
        Ok(None) => {}
        Err(error) => ctx.reject_if_bad_row(error)?,
    }
    Ok(())
}

impl<K: KeyType, L: Data, R: Data, U: Record> Computation for JoinOperator<K, L, R, U> {
    type Key = K;
    type Input = Side<L, R>;
    type Output = U;

    #[inline]
    fn on_message(&mut self, record: Side<L, R>, ctx: &mut Context<Self>) -> Fallible {
        let has_null_key = self.logic.join.has_null_key.as_ref().is_some_and(|test| test(&record));
        match (record, &mut self.strategy) {
            (Side::Left(left), _) if ctx.is_late() => self.late.0.emit(ctx, left),
            // It is too late for the left records that have gone, but those to come must not meet a stale version.
            (Side::Right(right), Strategy::AsOf(as_of)) if ctx.is_late() && !has_null_key => {
                self.late.1.emit(ctx, right.clone());
                as_of.add(Side::Right(right), self.logic.join.ttl, ctx)?;
            }
            (Side::Right(right), _) if ctx.is_late() => self.late.1.emit(ctx, right),
            (Side::Left(left), _) if has_null_key => {
                self.logic.unmatched(ctx.time(), Some(&left), None, ctx)?
            }
            (Side::Right(right), _) if has_null_key => {
                self.logic.unmatched(ctx.time(), None, Some(&right), ctx)?
            }
            (record, Strategy::Interval(interval)) => interval.add(&self.logic, record, ctx)?,
            (record, Strategy::AsOf(as_of)) => as_of.add(record, self.logic.join.ttl, ctx)?,
        }
        Ok(())
    }

    #[inline]
    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        match &self.strategy {
            Strategy::Interval(interval) => interval.expire(&self.logic, timer.trigger(), ctx),
            Strategy::AsOf(as_of) => as_of.on_timer(&self.logic, timer, ctx),
        }
    }
}
