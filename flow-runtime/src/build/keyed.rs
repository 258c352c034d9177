//! A stream whose records have keys.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use flow_core::engine::Factory;
use flow_core::{
    BadRow, Combiner, Computation, Data, Fallible, Key, KeyType, Record, Result, Setup, StepConfig,
};

use super::broadcast::{Feed, Ordered, Ordering};
use super::{StepStream, Stream};
use crate::link::{Edge, Exchange, Routing, Wire};
use crate::shuffle::Packer;

/// One or more streams of `T`, keyed by `K`, ready for a stateful step.
#[must_use = "a keyed stream does nothing until a step such as `process` or `window` reads it"]
pub struct KeyedStream<K, T> {
    inputs: Vec<Input<T>>,
    feeds: Vec<Feed>,
    key: PhantomData<fn(K)>,
}

flow_core::debug_by_name!(<K, T> for KeyedStream<K, T>);

impl<K, T: Record> Clone for KeyedStream<K, T> {
    fn clone(&self) -> Self {
        Self { inputs: self.inputs.clone(), feeds: self.feeds.clone(), key: PhantomData }
    }
}

/// A keyed stream from [`Stream::try_key_by`], which also leads to the records that had no key.
#[must_use = "a keyed stream does nothing until a step such as `process` or `window` reads it"]
pub struct TryKeyedStream<K, T> {
    keyed: KeyedStream<K, T>,
    errors: Stream<BadRow>,
}

flow_core::debug_by_name!(<K, T> for TryKeyedStream<K, T>);

impl<K, T> Deref for TryKeyedStream<K, T> {
    type Target = KeyedStream<K, T>;

    fn deref(&self) -> &KeyedStream<K, T> {
        &self.keyed
    }
}

impl<K, T> TryKeyedStream<K, T> {
    /// The rows that were set aside. Unless something reads this, the first of them fails the job.
    pub fn errors(&self) -> Stream<BadRow> {
        self.errors.clone()
    }
}

impl<T: Data> Stream<T> {
    /// Sends records with equal keys to the same worker, for a stateful step.
    pub fn key_by<K: KeyType>(&self, key_of: impl Fn(&T) -> K + Send + Sync + 'static) -> KeyedStream<K, T> {
        let encode = key_encoder();
        KeyedStream::from_pairs(self, String::new(), move |value| Ok((encode(key_of(&value))?, value)))
    }

    /// The same where a record may have no key. An error that is a [`BadRow`] goes to the step's
    /// [`errors`](TryKeyedStream::errors) if those are read; any other fails the job.
    pub fn try_key_by<K: KeyType>(
        &self,
        name: &str,
        key_of: impl Fn(&T) -> Fallible<K> + Send + Sync + 'static,
    ) -> TryKeyedStream<K, T> {
        let encode = key_encoder();
        let pairs = self.try_map(name, move |value| Ok((encode(key_of(&value)?)?, value)));
        TryKeyedStream { keyed: KeyedStream::from_pairs(&pairs, String::new(), Ok), errors: pairs.errors() }
    }
}

/// How many of a stream's first keys are checked to decode to what was encoded.
const CHECKED_KEYS: usize = 4096;

/// Samples cannot be made of every type, so the first real keys are checked too. A type that is refused is reported by the
/// step that reads the stream.
fn key_encoder<K: KeyType>() -> impl Fn(K) -> Result<Key> + Send + Sync + 'static {
    let checks_all = K::check_type().unwrap_or(false);
    let checked = AtomicUsize::new(0);
    move |key: K| {
        let checks = checks_all
            || (checked.load(Relaxed) < CHECKED_KEYS && checked.fetch_add(1, Relaxed) < CHECKED_KEYS);
        if checks { key.into_checked_key() } else { key.into_key() }
    }
}

/// Gives one worker's combiner for a step, if its rows may be combined.
pub(super) type MakeCombiner<T> = Arc<dyn Fn() -> Result<Option<Combiner<T>>> + Send + Sync>;

/// A stream, and how its records yield keys.
#[derive(Clone)]
pub(super) struct Input<T> {
    /// Only for its name and its sources.
    pub(super) origin: Stream<()>,
    pub(super) connect: Arc<dyn Fn(Edge, MakeCombiner<T>) + Send + Sync>,
    /// None if it is not keyed, and so never leaves its worker.
    pub(super) wire: Option<Arc<Wire<T>>>,
    with_keys: Arc<dyn Fn() -> Stream<(Key, T)> + Send + Sync>,
}

impl<T: Record> Input<T> {
    pub(super) fn new<S: Record>(
        stream: &Stream<S>,
        wire: Option<Arc<Wire<T>>>,
        split: impl Fn(S) -> Result<(Key, T)> + Send + Sync + 'static,
    ) -> Self {
        let name: Arc<str> = format!("key_by after {}", stream.name).into();
        let origin = stream.sibling(crate::link::Port::new(), stream.name.clone());
        let (stream, split) = (stream.clone(), Arc::new(split));
        let (port, splits, wires) = (stream.port.clone(), split.clone(), wire.clone());
        let connect = move |edge, combiner: MakeCombiner<T>| {
            let (name, split, wire) = (name.clone(), splits.clone(), wires.clone());
            port.add_reader(Arc::new(move |wiring| {
                Ok(match (&wiring.run.slot_context, &wire) {
                    (Some(_), Some(wire)) => Box::new(
                        Packer::new(name.clone(), split.clone(), wire.clone(), edge, wiring)
                            .combining(combiner()?),
                    ),
                    _ => {
                        let weigh = wire.as_ref().map_or((|_| 0) as fn(&T) -> usize, |wire| wire.weigh);
                        Box::new(Exchange::new(name.clone(), split.clone(), weigh, edge, wiring))
                    }
                })
            }));
        };
        let with_keys = move || {
            let split = split.clone();
            stream.unnamed("key_by", move |message, out| {
                out.emit(message.time, split(message.value)?);
                Ok(())
            })
        };
        Self { origin, wire, connect: Arc::new(connect), with_keys: Arc::new(with_keys) }
    }
}

impl<K: KeyType, T: Data> KeyedStream<K, T> {
    fn new(input: Input<T>) -> Self {
        Self { inputs: vec![input], feeds: Vec::new(), key: PhantomData }
    }

    /// Keys a stream by keys that are encoded already, and that the caller knows to be of type `K`. `layout` names
    /// the columns of rows that are read by index.
    #[doc(hidden)]
    pub fn from_pairs<S: Record>(
        stream: &Stream<S>,
        layout: String,
        split: impl Fn(S) -> Result<(Key, T)> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Input::new(stream, Some(Wire::new(layout)), split))
    }

    /// Changes each record and keeps its key. This brings streams of different types to one, for [`Self::union`].
    pub fn map<U: Data>(&self, change: impl Fn(T) -> U + Send + Sync + 'static) -> KeyedStream<K, U> {
        let change = Arc::new(change);
        let mapped = |input: &Input<T>| {
            let change = change.clone();
            Input::new(
                &(input.with_keys)(),
                input.wire.as_ref().map(|wire| Wire::new(wire.layout.clone())),
                move |(key, value)| Ok((key, change(value))),
            )
        };
        KeyedStream {
            inputs: self.inputs.iter().map(mapped).collect(),
            feeds: self.feeds.clone(),
            key: PhantomData,
        }
    }

    /// Both streams as inputs of one step, which can tell them and their watermarks apart by name.
    pub fn union(&self, other: &Self) -> Self {
        self.union_all([other])
    }

    /// The same for any number of streams.
    pub fn union_all<'a>(&'a self, others: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = self.clone();
        for other in others {
            all.inputs.extend_from_slice(&other.inputs);
            all.feeds.extend_from_slice(&other.feeds);
        }
        all
    }

    /// Sends `changes` to every worker of the next step, for the [`BroadcastState`](flow_core::BroadcastState) that it
    /// declares as `name`. Each gives a key its value from its event time on, or with none removes it.
    ///
    /// A source that feeds nothing else is read first at each start, and is not waited for once it has caught up.
    pub fn with_broadcast<B: Data + Ord, V: Data>(
        &self,
        name: &str,
        changes: &Stream<(B, Option<V>)>,
    ) -> Self {
        let mut fed = self.clone();
        fed.feeds.push(Feed::new(name, changes));
        fed
    }

    /// Runs a computation. `create` makes each worker's instance and declares what it uses.
    pub fn process<C: Computation<Key = K, Input = T>>(
        &self,
        name: &str,
        create: impl Fn(&mut Setup<C>) -> Fallible<C> + Send + Sync + 'static,
    ) -> StepStream<C::Output> {
        self.process_with(name, StepConfig::new(), create)
    }

    /// Runs a computation that takes parameters or schemas.
    pub fn process_with<C: Computation<Key = K, Input = T>>(
        &self,
        name: &str,
        config: StepConfig,
        create: impl Fn(&mut Setup<C>) -> Fallible<C> + Send + Sync + 'static,
    ) -> StepStream<C::Output> {
        let factory: Factory<C> = Arc::new(create);
        let broadcasts = self.feeds.iter().map(|feed| self.put_in_order(name, feed)).collect();
        StepStream::computation(name, config, factory, self.inputs.clone(), broadcasts, Routing::ByKey)
    }

    fn put_in_order(&self, step: &str, feed: &Feed) -> Ordered {
        let is_timed =
            feed.changes.has_event_time() && self.inputs.iter().all(|input| input.origin.has_event_time());
        let (name, step) = (format!("{step}/{}", feed.name), step.to_owned());
        let changes = feed
            .changes
            .key_by(|_| ())
            .process(&name, move |setup| Ok(Ordering::new(setup, &step, is_timed)));
        Ordered::of(feed, changes.into(), is_timed)
    }
}
