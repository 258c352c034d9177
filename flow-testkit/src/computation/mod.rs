//! A computation as a plain function: a request in, a response out.

mod call;
mod keys;
mod recorder;
mod request;
mod response;
mod state;

use std::collections::BTreeMap;

use flow_core::engine::state_name;
use flow_core::{Result, Schema, Span};
use flow_spec::{Document, Outline, Registry, Syntax};

pub use request::Request;
pub use response::{EmittedMessage, Response};
pub use state::StateView;

use crate::TestClock;
use crate::error::HarnessError;

/// Runs one registered computation on a [`Request`]. It keeps nothing between requests, and fires no timer by itself.
pub struct ComputationHarness {
    registry: Registry,
    outline: Outline,
    external_schemas: BTreeMap<String, Schema>,
    clock: TestClock,
    time_limit: Span,
}

flow_core::debug_by_name!(for ComputationHarness);

/// The parts of a [`ComputationHarness`]. A registry and a spec are required.
#[must_use]
pub struct ComputationHarnessBuilder {
    registry: Option<Registry>,
    spec: Option<Result<Document>>,
    external_schemas: BTreeMap<String, Schema>,
    clock: TestClock,
    time_limit: Span,
}

flow_core::debug_by_name!(for ComputationHarnessBuilder);

impl ComputationHarnessBuilder {
    /// The computations and typed streams: the registry that `main` uses, with fakes for its dependencies.
    pub fn registry(self, registry: Registry) -> Self {
        Self { registry: Some(registry), ..self }
    }

    /// A pipeline document or a YTsaurus Flow spec. [`Document`] reads one from a file, a reader or a parsed tree.
    pub fn spec(self, spec: Document) -> Self {
        Self { spec: Some(Ok(spec)), ..self }
    }

    /// The same, as text.
    pub fn spec_text(self, text: &str, syntax: Syntax) -> Self {
        Self { spec: Some(Document::parse(text, syntax)), ..self }
    }

    /// The schema of an external state, in place of any that the spec gives.
    pub fn external_schema(mut self, state: &str, schema: Schema) -> Self {
        self.external_schemas.insert(state_name(state).to_owned(), schema);
        self
    }

    /// The wall clock. Fakes may move it, to stand for slow calls.
    pub fn clock(self, clock: TestClock) -> Self {
        Self { clock, ..self }
    }

    /// How long a request may take by that clock: 10 minutes unless set.
    pub fn time_limit(self, time_limit: Span) -> Self {
        Self { time_limit, ..self }
    }

    /// Checks the spec against the registry.
    pub fn build(self) -> Result<ComputationHarness> {
        let registry = self.registry.ok_or(HarnessError::Missing { part: "registry", method: "registry" })?;
        let outline =
            self.spec.ok_or(HarnessError::Missing { part: "spec", method: "spec" })??.outline(&registry)?;
        Ok(ComputationHarness {
            registry,
            outline,
            external_schemas: self.external_schemas,
            clock: self.clock,
            time_limit: self.time_limit,
        })
    }
}

impl ComputationHarness {
    /// Starts a harness.
    pub fn builder() -> ComputationHarnessBuilder {
        ComputationHarnessBuilder {
            registry: None,
            spec: None,
            external_schemas: BTreeMap::new(),
            clock: TestClock::default(),
            time_limit: Span::minutes(10),
        }
    }

    /// The schema of a stream, for building its rows.
    pub fn stream_schema(&self, stream: &str) -> Result<Schema> {
        let by_alias =
            || self.outline.computations().iter().find_map(|computation| computation.schema_of(stream));
        let known = self.outline.streams().filter_map(|(name, schema)| schema.map(|_| name));
        self.outline
            .schema_of(stream)
            .or_else(by_alias)
            .ok_or_else(|| HarnessError::unknown("stream with a schema named", stream, known))
    }

    /// The columns of a computation's key. A row of them can stand wherever a key is asked for.
    pub fn group_by_schema(&self, computation: &str) -> Result<Schema> {
        Ok(self.outline.computation(computation)?.key())
    }

    /// Runs the request's messages in the order given, and then its timers.
    pub fn process(&self, request: Request) -> Result<Response> {
        let outline = self.outline.computation(&request.computation)?;
        flow_core::engine::catch_panic(|| call::run(self, outline, request))
            .map_err(|error| error.in_step(outline.name()))
    }
}
