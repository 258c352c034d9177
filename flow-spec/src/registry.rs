//! What a document's names stand for.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::engine::{Factory, RecordType};
use flow_core::{Computation, Data, Error, Fallible, Result, Row, Schema, Setup, Sink, Source};
use flow_runtime::{Pipeline, SourceStream, Stream};
use serde::Serialize;

use crate::Connection;
use crate::error::Fault;
use crate::function::Function;

type MakeSource = Arc<dyn Fn(&Pipeline, &Connection<'_>) -> Fallible<SourceStream<Row>> + Send + Sync>;
type MakeSink = Arc<dyn Fn(&Stream<Row>, &Connection<'_>) -> Fallible + Send + Sync>;

/// The functions, typed streams and connectors that documents may name. A later entry replaces an earlier one of
/// the same name, which is how a test puts in a fake.
#[derive(Clone, Default)]
#[must_use]
pub struct Registry {
    pub(crate) sources: BTreeMap<String, MakeSource>,
    pub(crate) sinks: BTreeMap<String, MakeSink>,
    pub(crate) streams: BTreeMap<String, (RecordType, Schema)>,
    functions: BTreeMap<String, Arc<dyn Function>>,
}

flow_core::debug_by_name!(for Registry);

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets `function: NAME` run the computation that `create` makes. In a YTsaurus Flow spec, `name` is the
    /// computation's id.
    pub fn function<C>(
        mut self,
        name: &str,
        create: impl Fn(&mut Setup<C>) -> Fallible<C> + Send + Sync + 'static,
    ) -> Self
    where
        C: Computation<Input: Data, Output: Serialize>,
    {
        self.functions.insert(name.to_owned(), Arc::new(Arc::new(create) as Factory<C>));
        self
    }

    /// Says that the stream `name` carries `T`. Its schema is then that of `T`'s fields, whatever a YTsaurus Flow
    /// spec says, and a function's `outputs` may leave it out.
    pub fn stream<T: Data>(mut self, name: &str) -> Self {
        self.streams.insert(name.to_owned(), (RecordType::serializable::<T>(), Schema::of::<T>()));
        self
    }

    /// Lets a source have the key `kind`. `create` must not touch the source itself, since `flow check` calls it.
    pub fn source<S: Source<Record = Row>>(
        mut self,
        kind: &str,
        create: impl Fn(&Connection<'_>) -> Fallible<S> + Send + Sync + 'static,
    ) -> Self {
        self.sources.insert(
            kind.to_owned(),
            Arc::new(move |pipeline, connection| Ok(pipeline.source(connection.name, create(connection)?))),
        );
        self
    }

    /// Lets a sink have the key `kind`. `create` must not touch the destination either.
    pub fn sink<S: Sink<Row>>(
        mut self,
        kind: &str,
        create: impl Fn(&Connection<'_>) -> Fallible<S> + Send + Sync + 'static,
    ) -> Self {
        self.sinks.insert(
            kind.to_owned(),
            Arc::new(move |stream, connection| {
                create(connection).map(|sink| stream.sink(connection.name, sink))
            }),
        );
        self
    }

    /// Adds all that `other` has.
    pub fn merge(mut self, other: Self) -> Self {
        self.sources.extend(other.sources);
        self.sinks.extend(other.sinks);
        self.streams.extend(other.streams);
        self.functions.extend(other.functions);
        self
    }

    #[doc(hidden)]
    pub fn find_function(&self, name: &str) -> Result<&dyn Function> {
        let unknown = || Error::invalid(Fault::unknown("registered function", name, self.functions.keys()));
        self.functions.get(name).map(|function| &**function).ok_or_else(unknown)
    }

    #[doc(hidden)]
    pub fn record_type(&self, stream: &str) -> Option<&RecordType> {
        self.streams.get(stream).map(|(record, _)| record)
    }
}
