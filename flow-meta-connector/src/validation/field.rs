//! A field of a record, named plainly or by JSON Pointer.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::{ConnectorError, Result};

pub(crate) struct Field {
    pointer: String,
    steps: Vec<String>,
}

impl Field {
    pub(crate) fn new(key: &'static str, name: &str) -> Result<Self> {
        if name.trim().is_empty() {
            return Err(ConnectorError::setting(key, "must name a field, as in `id` or `/user/id`"));
        }
        let pointer = if name.starts_with('/') {
            name.to_owned()
        } else {
            format!("/{}", name.replace('~', "~0").replace('/', "~1"))
        };
        let steps =
            pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
        Ok(Self { pointer, steps })
    }

    pub(super) fn pointer(&self) -> &str {
        &self.pointer
    }

    pub(crate) fn of<'a>(&self, record: &'a Json) -> Option<&'a Json> {
        self.steps.iter().try_fold(record, |outer, step| match outer {
            Json::Array(items) => items.get(step.parse::<usize>().ok()?),
            _ => outer.get(step),
        })
    }

    /// The field as the record's text spells it, where 1.10 is not 1.1.
    pub(super) fn spelling<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.steps.iter().try_fold(text, |outer, step| {
            let inner = match serde_json::from_str::<Vec<&RawValue>>(outer) {
                Ok(items) => *items.get(step.parse::<usize>().ok()?)?,
                Err(_) => serde_json::from_str::<BTreeMap<String, &RawValue>>(outer).ok()?.remove(step)?,
            };
            Some(inner.get())
        })
    }

    /// A number with a fraction, or beyond 64 bits, may have been rounded, so it identifies nobody. To ConnId, control
    /// characters are blank too.
    pub(super) fn identifier(&self, record: &Json) -> Option<String> {
        match self.of(record)? {
            Json::String(text) if text.contains(|c: char| !c.is_whitespace() && !c.is_control()) => {
                Some(text.clone())
            }
            Json::Number(number) if !number.is_f64() => Some(number.to_string()),
            _ => None,
        }
    }
}
