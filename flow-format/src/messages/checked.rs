//! JSON that must meet a JSON Schema.

use std::sync::Arc;

use flow_core::{Error, Fallible, Result};

use crate::Decoder;
use crate::error::FormatError;

#[derive(Debug, thiserror::Error)]
enum SchemaError {
    #[error("the JSON Schema cannot be used: {reason}")]
    Unusable { reason: String },
    #[error("the message does not meet the JSON Schema at `{path}`: {reason:.200}")]
    Unmet { path: String, reason: String },
}

/// Checks each message against a JSON Schema. A `$ref` to another file or to an address is refused, never fetched.
#[derive(Clone)]
pub struct SchemaChecked<D> {
    inner: D,
    validator: Arc<jsonschema::Validator>,
}

flow_core::debug_by_name!(<D> for SchemaChecked<D>);

impl<D> SchemaChecked<D> {
    /// `inner`, for messages that meet `schema`.
    pub fn new(inner: D, schema: &str) -> Result<Self> {
        let unusable =
            |reason: &dyn ToString| Error::invalid(SchemaError::Unusable { reason: reason.to_string() });
        let schema =
            serde_json::from_str(schema.trim_start_matches('\u{feff}')).map_err(|error| unusable(&error))?;
        Ok(Self {
            inner,
            validator: Arc::new(compile_json_schema(&schema).map_err(|error| unusable(&error))?),
        })
    }
}

/// It checks `format` too, and fetches nothing, whatever features other crates turn on.
pub fn compile_json_schema(schema: &serde_json::Value) -> Result<jsonschema::Validator, String> {
    jsonschema::options().offline().should_validate_formats(true).build(schema).map_err(|error| {
        match error.kind() {
            jsonschema::error::ValidationErrorKind::Referencing(_) => {
                format!("{error}; a `$ref` must point inside the schema")
            }
            _ => format!("at `{}`, {error}", error.instance_path()),
        }
    })
}

impl<D: Decoder> Decoder for SchemaChecked<D> {
    type Record = D::Record;

    fn decode(&mut self, message: &[u8]) -> Fallible<D::Record> {
        // The inner one goes first, since it has the limits on size and nesting.
        let record = self.inner.decode(message)?;
        match self.validator.validate(&serde_json::from_slice(message).map_err(FormatError::from)?) {
            Ok(()) => Ok(record),
            Err(unmet) => {
                Err(SchemaError::Unmet { path: unmet.instance_path().to_string(), reason: unmet.to_string() }
                    .into())
            }
        }
    }

    fn warnings(&self) -> Vec<String> {
        self.inner.warnings()
    }
}
