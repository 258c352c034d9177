//! What a document's names stand for.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_connector::{AnySink, AnySource, Connectors};
use flow_core::engine::{Factory, RecordType};
use flow_core::{Computation, Data, Error, Fallible, Result, Row, Schema, Setup, Sink, Source};
use flow_expr::{Function, Functions};
use serde::Serialize;

use crate::function::AnyComputation;
use flow_connector::Connection;
use flow_options::engine::Fault;

/// The functions, typed streams and connectors that documents may name. A later entry replaces an earlier one of
/// the same name, which is how a test puts in a fake.
#[derive(Clone, Default)]
#[must_use]
pub struct Registry {
    pub(crate) connectors: Connectors,
    sql_functions: Functions,
    streams: BTreeMap<String, (RecordType, Schema)>,
    functions: BTreeMap<String, Arc<dyn AnyComputation>>,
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

    /// Lets expressions call `function`, by the name in its signature.
    pub fn sql_function(self, function: Function) -> Self {
        Self { sql_functions: self.sql_functions.with(function), ..self }
    }

    /// Says that the stream `name` carries `T`. Its schema is then that of `T`'s fields, whatever a YTsaurus Flow
    /// spec says, and a function's `outputs` may leave it out.
    pub fn stream<T: Data>(mut self, name: &str) -> Self {
        self.streams.insert(name.to_owned(), (RecordType::serializable::<T>(), Schema::of::<T>()));
        self
    }

    /// Lets a source have the key `kind`. `create` must not touch the source itself, since `flow check` calls it.
    pub fn source<S: Source<Record = Row>>(
        self,
        kind: &str,
        create: impl Fn(&Connection<'_>) -> Fallible<S> + Send + Sync + 'static,
    ) -> Self {
        self.connectors(
            Connectors::new()
                .source(kind, move |connection: &Connection<'_>| create(connection).map(AnySource::new)),
        )
    }

    /// Lets a sink have the key `kind`. `create` must not touch the destination either.
    pub fn sink<S: Sink<Row>>(
        self,
        kind: &str,
        create: impl Fn(&Connection<'_>) -> Fallible<S> + Send + Sync + 'static,
    ) -> Self {
        self.connectors(
            Connectors::new()
                .sink(kind, move |connection: &Connection<'_>| create(connection).map(AnySink::new)),
        )
    }

    /// Adds the sources, sinks and formats of a connector's crate.
    pub fn connectors(self, connectors: Connectors) -> Self {
        Self { connectors: self.connectors.merge(connectors), ..self }
    }

    /// Adds all that `other` has.
    pub fn merge(mut self, other: Self) -> Self {
        self.connectors = self.connectors.merge(other.connectors);
        self.sql_functions = self.sql_functions.merge(&other.sql_functions);
        self.streams.extend(other.streams);
        self.functions.extend(other.functions);
        self
    }

    #[doc(hidden)]
    pub fn find_function(&self, name: &str) -> Result<&dyn AnyComputation> {
        let unknown = || Error::invalid(Fault::unknown("registered function", name, self.functions.keys()));
        self.functions.get(name).map(|function| &**function).ok_or_else(unknown)
    }

    #[doc(hidden)]
    pub fn known_connectors(&self) -> &Connectors {
        &self.connectors
    }

    #[doc(hidden)]
    pub fn sql_functions(&self) -> &Functions {
        &self.sql_functions
    }

    /// Each stream that has a Rust type, with its schema.
    #[doc(hidden)]
    pub fn typed_streams(&self) -> impl Iterator<Item = (&str, Schema)> {
        self.streams.iter().map(|(name, (_, schema))| (name.as_str(), *schema))
    }

    #[doc(hidden)]
    pub fn record_type(&self, stream: &str) -> Option<&RecordType> {
        self.streams.get(stream).map(|(record, _)| record)
    }
}
