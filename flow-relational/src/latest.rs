//! Operators that keep the latest record of each key.

use std::marker::PhantomData;

use flow_core::{Computation, Context, Data, Fallible, KeyType, Record, Setup, Span, Timer, ValueState};
use flow_operators::Side;

use crate::change::replace;
use crate::expiry::Expiry;
use crate::{Change, opaque};

/// Makes a whole changelog of upserts: a record replaces its key's last one, and `None` deletes that. A repeat changes nothing.
pub struct Normalize<K, T> {
    latest: ValueState<T>,
    expiry: Expiry,
    key: PhantomData<fn(K)>,
}

opaque!(Normalize<K, T>);

impl<K: KeyType, T: Data + PartialEq> Normalize<K, T> {
    /// With a `ttl`, a key that has had no change for so long by the wall clock is forgotten.
    pub fn new(setup: &mut Setup<Self>, ttl: Option<Span>) -> Fallible<Self> {
        Ok(Self { latest: setup.value("latest")?, expiry: Expiry::new(setup, ttl)?, key: PhantomData })
    }
}

impl<K: KeyType, T: Data + PartialEq> Computation for Normalize<K, T> {
    type Key = K;
    type Input = Option<T>;
    type Output = Change<T>;

    fn on_message(&mut self, new: Option<T>, ctx: &mut Context<Self>) -> Fallible {
        if new.is_some() {
            self.expiry.touch(ctx)
        } else {
            self.expiry.forget(ctx)
        }
        if self.latest.get(ctx) != new.as_ref() {
            let old = self.latest.take(ctx);
            new.iter().for_each(|new| self.latest.set(ctx, new.clone()));
            replace(old, new, ctx);
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Context<Self>) -> Fallible {
        if self.expiry.has_come(timer, ctx) {
            self.latest.clear(ctx);
        }
        Ok(())
    }
}

type Combine<L, R, U> = Box<dyn Fn(L, Option<&R>) -> Fallible<Option<U>> + Send>;

/// Joins each left record, as it comes, with its key's current row of a table. On the right, `None` deletes that row.
///
/// It needs no event time and never revises a result. Make the table's source a table, with `SourceStream::as_table`, so that it is
/// loaded before the stream is read.
pub struct TableJoin<K, L, R, U> {
    row: ValueState<R>,
    combine: Combine<L, R, U>,
    key: PhantomData<fn(K)>,
}

opaque!(TableJoin<K, L, R, U>);

impl<K: KeyType, L: Record, R: Data, U: Record> TableJoin<K, L, R, U> {
    /// Emits what `combine` makes of each left record and its row, if it has one.
    pub fn new(
        setup: &mut Setup<Self>,
        combine: impl Fn(L, Option<&R>) -> Fallible<Option<U>> + Send + 'static,
    ) -> Fallible<Self> {
        setup.look_up_tables();
        Ok(Self { row: setup.value("row")?, combine: Box::new(combine), key: PhantomData })
    }
}

impl<K: KeyType, L: Record, R: Data, U: Record> Computation for TableJoin<K, L, R, U> {
    type Key = K;
    type Input = Side<L, Option<R>>;
    type Output = U;

    fn on_message(&mut self, record: Self::Input, ctx: &mut Context<Self>) -> Fallible {
        match record {
            Side::Left(left) => {
                (self.combine)(left, self.row.get(ctx))?.into_iter().for_each(|result| ctx.emit(result))
            }
            Side::Right(Some(row)) => self.row.set(ctx, row),
            Side::Right(None) => self.row.clear(ctx),
        }
        Ok(())
    }
}
