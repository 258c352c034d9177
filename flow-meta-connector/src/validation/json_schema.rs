//! A JSON Schema, from the configuration or from a file.

use std::path::Path;

use flow_format::engine::compile_json_schema;
use serde_json::Value as Json;

use crate::rejection::Violation;
use crate::{ConnectorError, Result};

/// With the bound on each one's length, this keeps an error message below Kafka's usual limit.
const MAX_VIOLATIONS: usize = 250;

pub(crate) struct Schema {
    pub(super) source: Json,
    validator: jsonschema::Validator,
}

impl Schema {
    /// `given` is the schema, its text, or its path.
    pub(crate) fn load(key: &'static str, given: &Json, base: &Path) -> Result<Self> {
        let parse = |text: &str| {
            serde_json::from_str(text.trim_start_matches('\u{feff}'))
                .map_err(|error| ConnectorError::setting(key, format_args!("is not JSON: {error}")))
        };
        let source = match given.as_str() {
            None => given.clone(),
            Some(text) if text.trim_start().starts_with('{') => parse(text)?,
            Some(path) => {
                let path = base.join(path);
                let unreadable = |error| {
                    ConnectorError::setting(
                        key,
                        format_args!("names {}, which cannot be read: {error}", path.display()),
                    )
                };
                parse(&std::fs::read_to_string(&path).map_err(unreadable)?)?
            }
        };
        let validator = compile_json_schema(&source)
            .map_err(|reason| ConnectorError::setting(key, format_args!("cannot be used: {reason}")))?;
        Ok(Self { source, validator })
    }

    pub(crate) fn violations(&self, value: &Json) -> Vec<Violation> {
        if self.validator.is_valid(value) {
            return Vec::new();
        }
        let mut errors = self.validator.iter_errors(value);
        let mut found: Vec<_> = errors
            .by_ref()
            .take(MAX_VIOLATIONS)
            .map(|error| Violation::new(error.instance_path().as_str(), error.masked()))
            .collect();
        found.extend(
            Some(errors.count())
                .filter(|&more| more > 0)
                .map(|more| Violation::new("", format_args!("and {more} more"))),
        );
        found
    }
}
