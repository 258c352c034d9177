//! Joins a stream with a table that stays outside the job.
//!
//! Records wait in the worker's state, in order. The keys of those at the front that the cache lacks are fetched in one request,
//! while more records queue up behind them.

mod cache;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;

pub use cache::LookupCache;
use flow_core::{
    Batch, Computation, Context, Data, Fallible, Fetching, Lookup, Record, Setup, Timestamp, Value,
    WorkerState,
};

const MOST_RECORDS_PER_FETCH: usize = 2048;
const MOST_WAITING: usize = 2 * MOST_RECORDS_PER_FETCH;
const MOST_WAITING_BYTES: usize = 8 << 20;

type KeyOf<T> = Arc<dyn Fn(&T) -> Fallible<Vec<Value>> + Send + Sync>;
type Combine<T, R, U> = Arc<dyn Fn(T, &[R], &mut Vec<U>) -> Fallible + Send + Sync>;

/// What [`lookup_join`](crate::StreamOperators::lookup_join) asks, and what it remembers.
#[must_use]
pub struct LookupJoin<T, R> {
    table: Arc<dyn Lookup<Record = R>>,
    key_of: KeyOf<T>,
    cache: Option<LookupCache>,
    size_of: fn(&T) -> usize,
}

impl<T, R> Clone for LookupJoin<T, R> {
    fn clone(&self) -> Self {
        Self { table: self.table.clone(), key_of: self.key_of.clone(), ..*self }
    }
}

impl<T, R> std::fmt::Debug for LookupJoin<T, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LookupJoin").field("cache", &self.cache).finish_non_exhaustive()
    }
}

impl<T, R> LookupJoin<T, R> {
    /// Asks `table` for the key of each record. A key with a null in it has no partner.
    pub fn new(
        table: Arc<dyn Lookup<Record = R>>,
        key_of: impl Fn(&T) -> Fallible<Vec<Value>> + Send + Sync + 'static,
    ) -> Self {
        Self { table, key_of: Arc::new(key_of), cache: None, size_of: |_| size_of::<T>() }
    }

    /// Remembers answers. Without this, every key is asked for again.
    pub fn cache(self, cache: LookupCache) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// Says about how much memory a record takes. Up to 4,096 records or 8 MiB wait on each worker.
    pub fn record_size(self, size_of: fn(&T) -> usize) -> Self {
        Self { size_of, ..self }
    }
}

/// Where the partners of a waiting record come from.
enum Partners<R> {
    Known(Arc<[R]>),
    /// The place of its key among those that are being fetched.
    Asked(usize),
    NoKey(flow_core::BoxError),
}

/// The records at the front of the queue, and the request for them.
struct Round<R> {
    partners: Vec<Partners<R>>,
    keys: Vec<Vec<Value>>,
    answer: Fetching<R>,
}

pub(crate) struct LookupOperator<T, R, U> {
    join: LookupJoin<T, R>,
    combine: Combine<T, R, U>,
    waiting: WorkerState<(Timestamp, T)>,
    cache: Option<cache::Cache<R>>,
    round: Option<Round<R>>,
    has_room: bool,
}

impl<T: Data, R: Record + Sync, U: Record> LookupOperator<T, R, U> {
    pub(crate) fn new(
        setup: &mut Setup<Self>,
        join: LookupJoin<T, R>,
        combine: Combine<T, R, U>,
    ) -> Fallible<Self> {
        let cache = join.cache.map(cache::Cache::new);
        Ok(Self {
            join,
            combine,
            waiting: setup.worker_state("waiting")?,
            cache,
            round: None,
            has_room: true,
        })
    }

    fn start_round(&mut self, ctx: &mut Context<Self>) -> Round<R> {
        let now = ctx.now();
        let none: Arc<[R]> = Arc::new([]);
        let mut places = BTreeMap::new();
        let mut keys = Vec::new();
        let mut partners_of = |record: &T| match (self.join.key_of)(record) {
            Err(error) => Partners::NoKey(error),
            Ok(key) if key.iter().any(Value::is_null) => Partners::Known(none.clone()),
            Ok(key) => match self.cache.as_mut().and_then(|cache| cache.get(&key, now)) {
                Some(records) => Partners::Known(records),
                None => Partners::Asked(*places.entry(key).or_insert_with_key(|key| {
                    keys.push(key.clone());
                    keys.len() - 1
                })),
            },
        };
        let front = self.waiting.items(ctx).iter().take(MOST_RECORDS_PER_FETCH);
        let partners = front.map(|(_, record)| partners_of(record)).collect();
        let answer = match keys.is_empty() {
            true => Box::pin(std::future::ready(Ok(Vec::new()))),
            false => self.join.table.fetch(keys.clone()),
        };
        Round { partners, keys, answer }
    }

    fn finish_round(
        &mut self,
        round: Round<R>,
        found: Vec<flow_core::Found<R>>,
        ctx: &mut Context<Self>,
    ) -> Fallible {
        let mut by_key = vec![(Vec::new(), 0); round.keys.len()];
        for one in found {
            let (records, bytes) =
                by_key.get_mut(one.key).ok_or("the lookup has answered for a key that it was not asked")?;
            records.push(one.record);
            *bytes += one.size;
        }
        let by_key: Vec<(Arc<[R]>, usize)> =
            by_key.into_iter().map(|(records, bytes)| (records.into(), bytes)).collect();
        if let Some(cache) = &mut self.cache {
            for (key, (records, bytes)) in round.keys.into_iter().zip(&by_key) {
                cache.insert(key, records.clone(), *bytes, ctx.now());
            }
        }
        let mut results = Vec::new();
        for partners in round.partners {
            let Some((time, record)) = self.waiting.items(ctx).pop_front() else { break };
            let outcome = match partners {
                Partners::Known(records) => (self.combine)(record, &records, &mut results),
                Partners::Asked(place) => (self.combine)(record, &by_key[place].0, &mut results),
                Partners::NoKey(error) => Err(error),
            };
            results.drain(..).for_each(|result| ctx.emit_at(time, result));
            outcome.or_else(|error| ctx.reject_if_bad_row(error))?;
        }
        Ok(())
    }
}

impl<T: Data, R: Record + Sync, U: Record> Computation for LookupOperator<T, R, U> {
    type Key = ();
    type Input = T;
    type Output = U;

    fn open(&mut self, ctx: &mut Context<Self>) -> Fallible {
        self.round =
            Some(Round { partners: Vec::new(), keys: Vec::new(), answer: self.join.table.fetch(Vec::new()) });
        self.on_wake(ctx)
    }

    fn on_message(&mut self, record: T, ctx: &mut Context<Self>) -> Fallible {
        let time = ctx.time();
        self.waiting.items(ctx).push_back((time, record));
        self.on_wake(ctx)
    }

    fn on_batch(&mut self, batch: Batch<Self>) -> Fallible {
        let mut left = batch.iter().len();
        batch.for_each(|record, ctx| {
            let time = ctx.time();
            self.waiting.items(ctx).push_back((time, record));
            left -= 1;
            if left == 0 { self.on_wake(ctx) } else { Ok(()) }
        })
    }

    fn on_wake(&mut self, ctx: &mut Context<Self>) -> Fallible {
        while self.round.is_some() || !self.waiting.items(ctx).is_empty() {
            let mut round = self.round.take().unwrap_or_else(|| self.start_round(ctx));
            let polled = round.answer.as_mut().poll(&mut std::task::Context::from_waker(ctx.waker()));
            let Poll::Ready(found) = polled else {
                self.round = Some(round);
                break;
            };
            self.finish_round(round, found?, ctx)?;
        }
        let waiting = self.waiting.items(ctx);
        let bytes: usize = waiting.iter().map(|(_, record)| (self.join.size_of)(record)).sum();
        self.has_room = waiting.len() < MOST_WAITING && bytes < MOST_WAITING_BYTES;
        let earliest = waiting.iter().map(|(time, _)| *time).min();
        ctx.hold_watermark(earliest);
        Ok(())
    }

    fn is_ready(&self) -> bool {
        self.has_room
    }
}
