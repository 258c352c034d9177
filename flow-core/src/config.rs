//! What a computation is told from outside its code.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::names::state_name;
use crate::{Schema, TimeDomain};

/// Parameters and schemas for a computation. A pipeline document fills this in from the step's keys.
#[derive(Debug, Clone)]
#[must_use]
pub struct StepConfig {
    pub(crate) parameters: serde_json::Map<String, serde_json::Value>,
    pub(crate) stream_schemas: BTreeMap<String, Schema>,
    pub(crate) external_schemas: BTreeMap<String, Schema>,
    pub(crate) timer_domains: BTreeMap<String, TimeDomain>,
    pub(crate) max_iterations: u32,
    pub(crate) base: PathBuf,
}

impl Default for StepConfig {
    fn default() -> Self {
        Self {
            parameters: serde_json::Map::new(),
            stream_schemas: BTreeMap::new(),
            external_schemas: BTreeMap::new(),
            timer_domains: BTreeMap::new(),
            max_iterations: 1000,
            base: PathBuf::new(),
        }
    }
}

impl StepConfig {
    /// No parameters and no schemas.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a parameter, which [`Setup::parameter`](crate::Setup::parameter) reads.
    pub fn parameter(mut self, name: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        self.parameters.insert(name.into(), value.into());
        self
    }

    /// Gives the schema of an untyped stream.
    pub fn stream_schema(mut self, stream: impl Into<String>, schema: Schema) -> Self {
        self.stream_schemas.insert(stream.into(), schema);
        self
    }

    /// Gives the schema of an external state.
    pub fn external_schema(mut self, state: &str, schema: Schema) -> Self {
        self.external_schemas.insert(state_name(state).to_owned(), schema);
        self
    }

    /// Makes a timer stream go by another clock than the code says.
    pub fn timer_domain(mut self, stream: impl Into<String>, domain: TimeDomain) -> Self {
        self.timer_domains.insert(stream.into(), domain);
        self
    }

    /// Says where relative paths in parameters start.
    pub fn relative_to(self, folder: impl Into<PathBuf>) -> Self {
        Self { base: folder.into(), ..self }
    }

    /// How many rounds of feedback one message may cause before the job fails: 1,000 unless set.
    pub fn max_iterations(self, max_iterations: u32) -> Self {
        Self { max_iterations, ..self }
    }
}
