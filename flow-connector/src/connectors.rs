//! Factories, by name.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use flow_core::Fallible;

use crate::abilities::Abilities;
use crate::any::{AnySink, AnySource};
use crate::built_in;
use crate::connection::{Connection, Endpoint, Format, Formats};

/// Makes the sources of one connector. Neither method may touch the source itself, since `flow check` calls them.
///
/// A function from a [`Connection`] to an [`AnySource`] is one.
pub trait SourceFactory: Send + Sync + 'static {
    /// What the source of `connection` gives.
    fn abilities(&self, _connection: &Connection<'_>) -> Fallible<Abilities> {
        Ok(Abilities::default())
    }

    /// The source of `connection`.
    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySource>;
}

/// Makes the sinks of one connector. Neither method may touch the destination.
///
/// A function from a [`Connection`] to an [`AnySink`] is one.
pub trait SinkFactory: Send + Sync + 'static {
    /// What the sink of `connection` takes.
    fn abilities(&self, _connection: &Connection<'_>) -> Fallible<Abilities> {
        Ok(Abilities::default())
    }

    /// The sink of `connection`.
    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySink>;
}

impl<F: Fn(&Connection<'_>) -> Fallible<AnySource> + Send + Sync + 'static> SourceFactory for F {
    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySource> {
        self(connection)
    }
}

impl<F: Fn(&Connection<'_>) -> Fallible<AnySink> + Send + Sync + 'static> SinkFactory for F {
    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySink> {
        self(connection)
    }
}

/// Sources, sinks and formats, by the names that documents and scripts know them by. A later entry replaces an earlier one of
/// the same name. The built-in formats are always there, unless they are replaced.
#[derive(Clone, Default)]
#[must_use]
pub struct Connectors {
    sources: BTreeMap<String, Arc<dyn SourceFactory>>,
    sinks: BTreeMap<String, Arc<dyn SinkFactory>>,
    added_formats: Formats,
    /// The built-in ones with those, put together when first needed.
    formats: OnceLock<Formats>,
}

flow_core::debug_by_name!(for Connectors);

impl Connectors {
    /// No sources and no sinks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets a source be of the connector `kind`.
    pub fn source(mut self, kind: &str, factory: impl SourceFactory) -> Self {
        self.sources.insert(kind.to_owned(), Arc::new(factory));
        self
    }

    /// Lets a sink be of the connector `kind`.
    pub fn sink(mut self, kind: &str, factory: impl SinkFactory) -> Self {
        self.sinks.insert(kind.to_owned(), Arc::new(factory));
        self
    }

    /// Lets any connector use the format `name`.
    pub fn format(mut self, name: &str, format: impl Format) -> Self {
        self.added_formats.insert(name.to_owned(), Arc::new(format));
        Self { formats: OnceLock::new(), ..self }
    }

    /// Adds all that `other` has.
    pub fn merge(mut self, other: Self) -> Self {
        self.sources.extend(other.sources);
        self.sinks.extend(other.sinks);
        self.added_formats.extend(other.added_formats);
        Self { formats: OnceLock::new(), ..self }
    }

    #[doc(hidden)]
    pub fn sources(&self) -> &BTreeMap<String, Arc<dyn SourceFactory>> {
        &self.sources
    }

    #[doc(hidden)]
    pub fn sinks(&self) -> &BTreeMap<String, Arc<dyn SinkFactory>> {
        &self.sinks
    }

    #[doc(hidden)]
    pub fn connection<'a>(&'a self, endpoint: &'a Endpoint) -> Connection<'a> {
        let formats = self
            .formats
            .get_or_init(|| built_in::formats().into_iter().chain(self.added_formats.clone()).collect());
        Connection { endpoint, formats, options: endpoint.options.clone(), columns: endpoint.columns.clone() }
    }
}
