//! A computation as a plain function: a request in, a response out.

mod call;
mod keys;
mod recorder;
mod request;
mod response;
mod state;

use std::any::TypeId;
use std::collections::BTreeMap;

use flow_core::engine::state_name;
use flow_core::{Computation, Data, Fallible, Result, Schema, Setup, Span, StepConfig};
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
    /// The functions that have a key, and no spec to say how it is computed.
    need_keys: Vec<String>,
    external_schemas: BTreeMap<String, Schema>,
    clock: TestClock,
    time_limit: Span,
}

flow_core::debug_by_name!(for ComputationHarness);

/// The parts of a [`ComputationHarness`]. It needs a [`function`](Self::function), or else a registry and a spec.
#[must_use]
pub struct ComputationHarnessBuilder {
    registry: Option<Registry>,
    spec: Option<Result<Document>>,
    /// Those that need no spec, each with whether it has a key.
    functions: BTreeMap<String, (Registry, bool)>,
    config: StepConfig,
    external_schemas: BTreeMap<String, Schema>,
    clock: TestClock,
    time_limit: Span,
}

flow_core::debug_by_name!(for ComputationHarnessBuilder);

impl ComputationHarnessBuilder {
    /// A computation with no spec. It reads the stream `input`, or those that it declares, and writes `output` and its side
    /// outputs. Unless its key is `()`, give each message with [`Request::keyed_message`].
    pub fn function<C>(
        mut self,
        name: &str,
        create: impl Fn(&mut Setup<C>) -> Fallible<C> + Send + Sync + 'static,
    ) -> Self
    where
        C: Computation<Input: Data, Output: serde::Serialize>,
    {
        let has_key = TypeId::of::<C::Key>() != TypeId::of::<()>();
        self.functions.insert(name.to_owned(), (Registry::new().function(name, create), has_key));
        self
    }

    /// The parameters and schemas of the computations that have no spec.
    pub fn config(self, config: StepConfig) -> Self {
        Self { config, ..self }
    }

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
        let (mut registry, mut outline) = match (self.registry, self.spec) {
            (Some(registry), Some(spec)) => spec?.outline(&registry).map(|outline| (registry, outline))?,
            (registry, None) if !self.functions.is_empty() => {
                (registry.unwrap_or_default(), Outline::default())
            }
            (None, _) => return Err(HarnessError::Missing { part: "registry", method: "registry" }.into()),
            (_, None) => return Err(HarnessError::Missing { part: "spec", method: "spec" }.into()),
        };
        let with_schema =
            |config: StepConfig, (state, schema): (&String, &Schema)| config.external_schema(state, *schema);
        let config = self.external_schemas.iter().fold(self.config, with_schema);
        let mut need_keys = Vec::new();
        for (name, (function, has_key)) in self.functions {
            registry = registry.merge(function);
            outline.add_function(&name, registry.find_function(&name)?, config.clone())?;
            need_keys.extend(has_key.then_some(name));
        }
        Ok(ComputationHarness {
            registry,
            outline,
            need_keys,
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
            functions: BTreeMap::new(),
            config: StepConfig::new(),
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
