//! A stream whose records have keys.

use std::marker::PhantomData;
use std::sync::Arc;

use flow_core::engine::Factory;
use flow_core::{Computation, Data, Fallible, Key, KeyType, Record, Result, Setup, StepConfig};

use super::{StepStream, Stream};
use crate::link::{Edge, Exchange, Routing, Wire};
use crate::shuffle::Outbound;

/// One or more streams of `T`, keyed by `K`, ready for a stateful step.
#[must_use = "a keyed stream does nothing until a step such as `process` or `window` reads it"]
pub struct KeyedStream<K, T> {
    inputs: Vec<Input<T>>,
    key: PhantomData<fn(K)>,
}

flow_core::debug_by_name!(<K, T> for KeyedStream<K, T>);

impl<K, T: Record> Clone for KeyedStream<K, T> {
    fn clone(&self) -> Self {
        Self { inputs: self.inputs.clone(), key: PhantomData }
    }
}

/// A stream, and how its records yield keys.
#[derive(Clone)]
pub(super) struct Input<T> {
    /// Only for its name and its sources.
    pub(super) origin: Stream<()>,
    pub(super) connect: Arc<dyn Fn(Edge) + Send + Sync>,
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
        let connect = move |edge| {
            let (name, split, wire) = (name.clone(), splits.clone(), wires.clone());
            port.add_reader(Arc::new(move |wiring| {
                Ok(match (&wiring.run.slot_context, &wire) {
                    (Some(slot_context), Some(wire)) => Box::new(Outbound::new(
                        name.clone(),
                        split.clone(),
                        wire.clone(),
                        edge,
                        slot_context,
                        wiring,
                    )?),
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
    pub(super) fn new(input: Input<T>) -> Self {
        Self { inputs: vec![input], key: PhantomData }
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
        KeyedStream { inputs: self.inputs.iter().map(mapped).collect(), key: PhantomData }
    }

    /// Both streams as inputs of one step, which can tell them and their watermarks apart by name.
    pub fn union(&self, other: &Self) -> Self {
        Self { inputs: [&self.inputs[..], &other.inputs].concat(), key: PhantomData }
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
        StepStream::computation(name, config, factory, self.inputs.clone(), Routing::ByKey)
    }
}
