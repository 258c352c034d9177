//! What a document or a spec has in it.

use std::collections::BTreeMap;

use flow_core::{Error, Result, Schema, StepConfig};

use crate::error::Fault;
use crate::function::Function;

/// The streams and computations of a [`Document`](crate::Document).
#[derive(Debug, Clone, Default)]
pub struct Outline {
    pub(crate) streams: Vec<(String, Option<Schema>)>,
    pub(crate) computations: Vec<ComputationOutline>,
}

impl Outline {
    /// Adds a function that no document connects, with the streams that it declares itself. It has no key columns.
    #[doc(hidden)]
    pub fn add_function(&mut self, name: &str, function: &dyn Function, config: StepConfig) -> Result<()> {
        let (mut inputs, mut outputs) = function.streams(name, &config)?;
        if inputs.is_empty() {
            inputs.push("input".to_owned());
        }
        outputs.push("output".to_owned());
        self.computations.push(ComputationOutline {
            name: name.to_owned(),
            inputs,
            outputs,
            group_by: Schema::new(Vec::<flow_core::Column>::new()).map_err(Error::invalid)?,
            routing_only: Vec::new(),
            function: Some(name.to_owned()),
            config,
            schemas: BTreeMap::new(),
        });
        Ok(())
    }

    /// Each stream that is produced or read, with its schema. Only a YTsaurus Flow spec may lack one.
    pub fn streams(&self) -> impl Iterator<Item = (&str, Option<Schema>)> {
        self.streams.iter().map(|(name, schema)| (name.as_str(), *schema))
    }

    /// The schema of a stream, if it is known.
    pub fn schema_of(&self, stream: &str) -> Option<Schema> {
        self.streams().find(|(name, _)| *name == stream)?.1
    }

    /// The computations.
    pub fn computations(&self) -> &[ComputationOutline] {
        &self.computations
    }

    /// One computation, or an error with the nearest name.
    pub fn computation(&self, name: &str) -> Result<&ComputationOutline> {
        let unknown = || {
            Error::invalid(Fault::unknown(
                "computation",
                name,
                self.computations.iter().map(|known| &known.name),
            ))
        };
        self.computations.iter().find(|known| known.name == name).ok_or_else(unknown)
    }
}

/// How one computation is connected.
#[derive(Debug, Clone)]
pub struct ComputationOutline {
    pub(crate) name: String,
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<String>,
    pub(crate) group_by: Schema,
    /// Key columns that an expression computes. They only route, and take no part in a key's identity.
    pub(crate) routing_only: Vec<String>,
    pub(crate) function: Option<String>,
    pub(crate) config: StepConfig,
    pub(crate) schemas: BTreeMap<String, Schema>,
}

impl ComputationOutline {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The streams that it reads, by the names that it knows them by.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// The streams that it writes, by the names that it knows them by.
    pub fn outputs(&self) -> &[String] {
        &self.outputs
    }

    /// The columns of its key.
    pub fn key(&self) -> Schema {
        self.group_by
    }

    #[doc(hidden)]
    pub fn only_routes(&self, column: &str) -> bool {
        self.routing_only.iter().any(|name| name == column)
    }

    #[doc(hidden)]
    pub fn function(&self) -> Option<&str> {
        self.function.as_deref()
    }

    #[doc(hidden)]
    pub fn config(&self) -> StepConfig {
        self.schemas
            .iter()
            .fold(self.config.clone(), |config, (stream, schema)| config.stream_schema(stream, *schema))
    }

    /// The schema of one of its inputs or outputs.
    #[doc(hidden)]
    pub fn schema_of(&self, stream: &str) -> Option<Schema> {
        self.schemas.get(stream).copied()
    }
}
