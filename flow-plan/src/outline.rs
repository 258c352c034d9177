//! What a document or a spec has in it.

use std::collections::BTreeMap;

use flow_core::{Error, Result, Schema, StepConfig};

use crate::function::AnyComputation;
use flow_options::engine::Fault;

/// The streams and computations of a document.
#[derive(Debug, Clone, Default)]
pub struct Outline {
    #[doc(hidden)]
    pub streams: Vec<(String, Option<Schema>)>,
    #[doc(hidden)]
    pub computations: Vec<ComputationOutline>,
}

impl Outline {
    /// Adds a function that no document connects, with the streams that it declares itself. It has no key columns.
    #[doc(hidden)]
    pub fn add_function(
        &mut self,
        name: &str,
        function: &dyn AnyComputation,
        config: StepConfig,
    ) -> Result<()> {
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
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub inputs: Vec<String>,
    #[doc(hidden)]
    pub outputs: Vec<String>,
    #[doc(hidden)]
    pub group_by: Schema,
    /// Key columns that an expression computes. They only route, and take no part in a key's identity.
    #[doc(hidden)]
    pub routing_only: Vec<String>,
    #[doc(hidden)]
    pub function: Option<String>,
    #[doc(hidden)]
    pub config: StepConfig,
    #[doc(hidden)]
    pub schemas: BTreeMap<String, Schema>,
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
