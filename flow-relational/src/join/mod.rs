//! The join with no bound in time.

mod probe;
mod store;

use std::marker::PhantomData;
use std::sync::Arc;

use flow_core::{
    Computation, Context, Data, Fallible, KeyType, MapState, Record, Setup, Span, TimeDomain, Timer,
    TimerStream, Timestamp, ValueState,
};
use flow_operators::{JoinKind, Side};

use crate::expiry::Expiry;
use crate::{Change, opaque};
use probe::{Probe, Progress};
pub use store::Input;
use store::Store;

type Condition<L, R> = Arc<dyn Fn(&L, &R) -> Fallible<bool> + Send + Sync>;
type Test<T> = Arc<dyn Fn(&T) -> bool + Send + Sync>;

/// Which records of one key are partners, and how long each side is kept.
#[derive(Clone)]
#[must_use]
pub struct RegularJoin<L, R> {
    kind: JoinKind,
    inputs: [Input; 2],
    ttl: [Option<Span>; 2],
    condition: Option<Condition<L, R>>,
    is_loner: Option<Test<Side<L, R>>>,
}

opaque!(RegularJoin<L, R>);

impl<L, R> RegularJoin<L, R> {
    /// All records of a key are partners, and are kept until they are taken back.
    pub fn new(kind: JoinKind) -> Self {
        Self { kind, inputs: Default::default(), ttl: [None; 2], condition: None, is_loner: None }
    }

    /// Says what is known of each input.
    pub fn inputs(self, left: Input, right: Input) -> Self {
        Self { inputs: [left, right], ..self }
    }

    /// Forgets a side's record so long, by the wall clock, after it was added. Its results are not taken back.
    pub fn ttl(self, left: Option<Span>, right: Option<Span>) -> Self {
        Self { ttl: [left, right], ..self }
    }

    /// Partners must also meet `condition`.
    pub fn filter(self, condition: impl Fn(&L, &R) -> Fallible<bool> + Send + Sync + 'static) -> Self {
        Self { condition: Some(Arc::new(condition)), ..self }
    }

    /// Names records that can have no partner, as SQL's with a null key. They are never stored.
    #[doc(hidden)]
    pub fn loners(self, is_loner: impl Fn(&Side<L, R>) -> bool + Send + Sync + 'static) -> Self {
        Self { is_loner: Some(Arc::new(is_loner)), ..self }
    }
}

type Combine<L, R, U> = Box<dyn Fn(Option<&L>, Option<&R>) -> Fallible<Option<U>> + Send>;
type Arrival<L, R> = Change<Side<L, R>>;

/// Keeps the join of two tables up to date.
///
/// A record with very many partners meets them some thousands at a time, with checkpoints and other keys in between. The later
/// changes of its key wait in state until it is done.
pub struct RegularJoinOperator<K, L, R, U> {
    join: RegularJoin<L, R>,
    combine: Combine<L, R, U>,
    left: Store<L>,
    right: Store<R>,
    unfinished: ValueState<(Arrival<L, R>, Timestamp, Progress)>,
    waiting: MapState<u64, (Arrival<L, R>, Timestamp)>,
    turns: TimerStream,
    expiry: Expiry,
    key: PhantomData<fn(K)>,
}

opaque!(RegularJoinOperator<K, L, R, U>);

/// How many entries, or copies of one, are looked at in one turn.
const TURN: usize = 8192;

impl<K: KeyType, L: Data, R: Data, U: Record> RegularJoinOperator<K, L, R, U> {
    /// The result has what `combine` makes of each pair, and of each record that the join's kind gives alone. An error of `combine`
    /// or of the condition fails the job.
    pub fn new(
        setup: &mut Setup<Self>,
        join: RegularJoin<L, R>,
        combine: impl Fn(Option<&L>, Option<&R>) -> Fallible<Option<U>> + Send + 'static,
    ) -> Fallible<Self> {
        setup.drain_completely();
        setup.setting("join", format_args!("{:?}", join.kind));
        let [left_ttl, right_ttl] = join.ttl;
        Ok(Self {
            left: Store::new(setup, "left", join.inputs[0], left_ttl)?,
            right: Store::new(setup, "right", join.inputs[1], right_ttl)?,
            unfinished: setup.value("unfinished")?,
            waiting: setup.map("waiting")?,
            turns: setup.timers("turns", TimeDomain::WallClock)?,
            expiry: Expiry::new(
                setup,
                left_ttl.zip(right_ttl).map(|(left, right)| left.max(right)).or(left_ttl).or(right_ttl),
            )?,
            join,
            combine: Box::new(combine),
            key: PhantomData,
        })
    }

    /// Starts on a change, or goes on with it. What the budget does not reach to is left for another turn.
    fn work(
        &self,
        change: Arrival<L, R>,
        time: Timestamp,
        progress: Option<Progress>,
        budget: &mut usize,
        ctx: &mut Context<Self>,
    ) -> Fallible {
        let (kind, adds) = (self.join.kind, change.kind.adds());
        let holds = |left: &L, right: &R| {
            self.join.condition.as_ref().map_or(Ok(true), |condition| condition(left, right))
        };
        let is_loner = self.join.is_loner.as_ref().is_some_and(|test| test(&change.record));
        let [left_alone, right_alone] =
            [kind.keeps_left().then_some(kind == JoinKind::Semi), kind.keeps_right().then_some(false)];
        let rest = match &change.record {
            Side::Left(record) => Probe {
                record,
                adds,
                time,
                is_loner,
                own: &self.left,
                other: &self.right,
                own_alone: left_alone,
                other_alone: right_alone,
                gives_pairs: kind.gives_pairs(),
                holds: &holds,
                combine: &*self.combine,
            }
            .run(progress, budget, ctx),
            Side::Right(record) => Probe {
                record,
                adds,
                time,
                is_loner,
                own: &self.right,
                other: &self.left,
                own_alone: right_alone,
                other_alone: left_alone,
                gives_pairs: kind.gives_pairs(),
                holds: &|right, left| holds(left, right),
                combine: &|right, left| (self.combine)(left, right),
            }
            .run(progress, budget, ctx),
        };
        // A change that is half done cannot be set aside as a bad row.
        if let Some(progress) = rest.map_err(flow_core::Error::from)? {
            self.unfinished.set(ctx, (change, time, progress));
        }
        Ok(())
    }

    fn is_busy(&self, ctx: &Context<Self>) -> bool {
        self.unfinished.get(ctx).is_some() || !self.waiting.is_empty(ctx)
    }

    /// A timer that is due at once would be fired to its end before the key's next change, so this one is a moment ahead.
    fn after_turn(&self, time: Timestamp, ctx: &mut Context<Self>) {
        if self.is_busy(ctx) {
            let next = ctx.now() + Span::TICK;
            self.turns.set_with_event_time(ctx, next, time);
        } else if self.left.entries.is_empty(ctx) && self.right.entries.is_empty(ctx) {
            self.expiry.forget(ctx);
        }
    }
}

impl<K: KeyType, L: Data, R: Data, U: Record> Computation for RegularJoinOperator<K, L, R, U> {
    type Key = K;
    type Input = Change<Side<L, R>>;
    type Output = Change<U>;

    fn on_message(&mut self, change: Self::Input, ctx: &mut Context<Self>) -> Fallible {
        let time = ctx.time();
        self.expiry.touch(ctx);
        if self.is_busy(ctx) {
            let place = self.waiting.last(ctx)?.map_or(0, |(last, _)| last + 1);
            self.waiting.insert(ctx, place, (change, time))?;
            return Ok(());
        }
        self.work(change, time, None, &mut { TURN }, ctx)?;
        self.after_turn(time, ctx);
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        if timer.stream() == self.turns {
            let mut budget = TURN;
            if let Some((change, time, progress)) = self.unfinished.take(ctx) {
                self.work(change, time, Some(progress), &mut budget, ctx)?;
            }
            while budget > 0
                && self.unfinished.get(ctx).is_none()
                && let Some((_, (change, time))) = self.waiting.pop_first_if(ctx, |_| true)?
            {
                budget -= 1;
                self.work(change, time, None, &mut budget, ctx)?;
            }
            self.after_turn(ctx.time(), ctx);
        } else if self.expiry.has_come(timer, ctx) && !self.is_busy(ctx) {
            self.join.ttl[0].into_iter().for_each(|_| self.left.entries.clear(ctx));
            self.join.ttl[1].into_iter().for_each(|_| self.right.entries.clear(ctx));
        }
        Ok(())
    }
}
