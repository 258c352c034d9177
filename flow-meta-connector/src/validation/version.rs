//! The versions that a record may have.

use serde::Deserialize;
use serde_json::Value as Json;

use super::Field;
use crate::rejection::Violation;
use crate::{ConnectorError, Result};

/// The versions that a field may hold. Dotted numbers compare by segment, so 1.10 is after 1.9 and 1 is 1.0. Anything
/// else can only be `allowed`, by its exact text.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct VersionRule {
    field: String,
    allowed: Option<Vec<String>>,
    min: Option<String>,
    max: Option<String>,
}

impl VersionRule {
    /// A rule for `field`, which must then be there.
    pub fn new(field: &str) -> Self {
        Self { field: field.to_owned(), allowed: None, min: None, max: None }
    }

    /// Only these.
    pub fn allowed(self, versions: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { allowed: Some(versions.into_iter().map(Into::into).collect()), ..self }
    }

    /// None before this.
    pub fn min(self, version: &str) -> Self {
        Self { min: Some(version.to_owned()), ..self }
    }

    /// None after this.
    pub fn max(self, version: &str) -> Self {
        Self { max: Some(version.to_owned()), ..self }
    }
}

/// Without zeros at the end, so that they compare as vectors.
fn segments(version: &str) -> Option<Vec<u64>> {
    let number = |part: &str| part.parse().ok().filter(|_| !part.starts_with('+'));
    let mut all: Vec<u64> = version.split('.').map(number).collect::<Option<_>>()?;
    while all.pop_if(|last| *last == 0).is_some() {}
    Some(all)
}

pub(super) struct VersionCheck {
    rule: VersionRule,
    field: Field,
    allowed: Vec<Vec<u64>>,
    min: Option<Vec<u64>>,
    max: Option<Vec<u64>>,
}

impl VersionCheck {
    pub(super) fn new(rule: &VersionRule) -> Result<Self> {
        let wrong = |problem: &str| {
            ConnectorError::setting("versionRules", format_args!("has a rule for `{}` {problem}", rule.field))
        };
        let bound = |text: &Option<String>| {
            text.as_deref()
                .map(|text| {
                    segments(text)
                        .ok_or_else(|| wrong("whose `min` or `max` is not a dotted number, such as 1.10"))
                })
                .transpose()
        };
        let (min, max) = (bound(&rule.min)?, bound(&rule.max)?);
        if (max.is_some() && min > max) || rule.allowed.as_ref().is_some_and(Vec::is_empty) {
            return Err(wrong("that no version can meet"));
        }
        let allowed = rule.allowed.iter().flatten().filter_map(|version| segments(version)).collect();
        Ok(Self { rule: rule.clone(), field: Field::new("versionRules", &rule.field)?, allowed, min, max })
    }

    /// `text` is that of `record`.
    pub(super) fn violation(&self, record: &Json, text: &str) -> Option<Violation> {
        let version = match self.field.of(record) {
            Some(Json::String(version)) => Some(version.as_str()),
            Some(Json::Number(_)) => self.field.spelling(text),
            _ => None,
        };
        let problem = version.map_or_else(
            || Some("is missing, or is not a string or a number".to_owned()),
            |version| self.problem(version),
        )?;
        Some(Violation::new(self.field.pointer(), format_args!("the version {problem}")))
    }

    fn problem(&self, version: &str) -> Option<String> {
        let (numbers, VersionRule { allowed, min, max, .. }) = (segments(version), &self.rule);
        let is_listed = |allowed: &[String]| {
            allowed.iter().any(|one| one == version)
                || numbers.as_ref().is_some_and(|numbers| self.allowed.contains(numbers))
        };
        match (allowed, min, max) {
            (Some(allowed), ..) if !is_listed(allowed) => {
                Some(format!("is not one of {}", allowed.join(", ")))
            }
            (_, None, None) => None,
            _ if numbers.is_none() => Some("is not a dotted number".to_owned()),
            (_, Some(min), _) if numbers < self.min => Some(format!("is before {min}")),
            (.., Some(max)) if numbers > self.max => Some(format!("is after {max}")),
            _ => None,
        }
    }
}
