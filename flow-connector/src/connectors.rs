//! Factories, by name.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use crate::connection::{
    Connection, Endpoint, Format, Formats, LookupFactory, SinkFactory, SourceFactory, Sources,
};
use crate::{backfill, built_in};

/// Sources, sinks and formats, by the names that documents and scripts know them by. A later entry replaces an earlier one of
/// the same name. The built-in formats are always there, unless they are replaced.
#[derive(Clone, Default)]
#[must_use]
pub struct Connectors {
    sources: Sources,
    lookups: BTreeMap<String, Arc<dyn LookupFactory>>,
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

    /// Lets a source be a `backfill`, which reads one of the other sources and then another.
    #[doc(hidden)]
    pub fn with_backfill(self) -> Self {
        self.source("backfill", backfill::from_options)
    }

    /// Lets a lookup join ask a source of the connector `kind` for the rows of some keys, in place of reading all of it.
    pub fn lookup(mut self, kind: &str, factory: impl LookupFactory) -> Self {
        self.lookups.insert(kind.to_owned(), Arc::new(factory));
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
        self.lookups.extend(other.lookups);
        self.sinks.extend(other.sinks);
        self.added_formats.extend(other.added_formats);
        Self { formats: OnceLock::new(), ..self }
    }

    #[doc(hidden)]
    pub fn sources(&self) -> &BTreeMap<String, Arc<dyn SourceFactory>> {
        &self.sources
    }

    #[doc(hidden)]
    pub fn lookups(&self) -> &BTreeMap<String, Arc<dyn LookupFactory>> {
        &self.lookups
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
        Connection {
            endpoint,
            formats,
            sources: &self.sources,
            options: endpoint.options.clone(),
            columns: endpoint.columns.clone(),
        }
    }
}
