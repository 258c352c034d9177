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

impl<D> SchemaChecked<D> {
    /// The same for a schema whose `$ref`s may also name the schemas in `references`.
    #[doc(hidden)]
    pub fn with_references(inner: D, schema: &str, references: &[(String, String)]) -> Result<Self> {
        let unusable =
            |reason: &dyn ToString| Error::invalid(SchemaError::Unusable { reason: reason.to_string() });
        let parse = |text: &str| serde_json::from_str(text).map_err(|error| unusable(&error));
        let known =
            references.iter().map(|(name, text)| Ok((name.clone(), parse(text)?))).collect::<Result<_>>()?;
        let options = jsonschema::options().with_retriever(References(known)).should_validate_formats(false);
        Ok(Self {
            inner,
            validator: Arc::new(options.build(&parse(schema)?).map_err(|error| unusable(&error))?),
        })
    }

    #[doc(hidden)]
    pub fn validate(&self, message: &[u8]) -> Fallible {
        self.validator.validate(&serde_json::from_slice(message).map_err(FormatError::from)?).map_err(
            |unmet| {
                SchemaError::Unmet { path: unmet.instance_path().to_string(), reason: unmet.to_string() }
                    .into()
            },
        )
    }
}

/// Schemas by the names that a registry has for them. Nothing else is fetched.
struct References(Vec<(String, serde_json::Value)>);

impl jsonschema::Retrieve for References {
    fn retrieve(&self, uri: &jsonschema::Uri<String>) -> Fallible<serde_json::Value> {
        let is_meant = |name: &str| {
            uri.as_str() == name || uri.as_str().ends_with(&format!("/{}", name.trim_start_matches("./")))
        };
        let found = self.0.iter().find(|(name, _)| is_meant(name));
        found
            .map(|(_, schema)| schema.clone())
            .ok_or_else(|| "it is not among the schema's references".into())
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
        self.validate(message).map(|()| record)
    }

    fn warnings(&self) -> Vec<String> {
        self.inner.warnings()
    }
}
