//! Checks one record: its JSON, its schema, its date and versions, and its UID.

mod date;
mod field;
mod json_schema;
mod version;

use std::path::PathBuf;

use flow_core::Timestamp;
use flow_format::engine::unframed_json;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::Result;
use crate::rejection::{ErrorCode, Rejection};
use date::DateRule;
pub(crate) use field::Field;
use version::VersionCheck;

pub(crate) use json_schema::Schema;
pub use version::VersionRule;

/// Every nested value gets a copy of its dotted name, so a long one could make a small record fill the memory.
const LONGEST_NAME: usize = 1024;

/// The keys of a [`Configuration`](crate::Configuration) by which records are validated. Deserialize it, or take it
/// from there.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[must_use]
pub struct Rules {
    pub(crate) message_schema: Json,
    pub(crate) unique_attribute: String,
    pub(crate) name_attribute: Option<String>,
    pub(crate) date_field: Option<String>,
    pub(crate) date_format: Option<String>,
    pub(crate) date_max_age_sec: Option<u32>,
    pub(crate) date_max_future_sec: Option<u32>,
    #[serde(default)]
    pub(crate) version_rules: Vec<VersionRule>,
    #[serde(skip)]
    pub(crate) base: PathBuf,
}

impl Rules {
    /// Makes the schema's path start at `folder`.
    pub fn relative_to(self, folder: impl Into<PathBuf>) -> Self {
        Self { base: folder.into(), ..self }
    }
}

/// A record that has passed every check.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Identity {
    /// The value of `uniqueAttribute`.
    pub uid: String,
    /// That of `nameAttribute` or, if it has none, the UID.
    pub name: String,
    /// The whole record.
    pub fields: Map<String, Json>,
}

/// A record's value that is JSON.
pub(crate) struct Parsed<'a> {
    text: &'a str,
    pub(crate) record: Json,
}

impl<'a> Parsed<'a> {
    pub(crate) fn of(value: &'a [u8]) -> Result<Self, Rejection> {
        let malformed = |reason: &dyn std::fmt::Display| {
            Rejection::of(ErrorCode::MalformedJson, "", format_args!("the value is not JSON: {reason}"))
        };
        let text = str::from_utf8(unframed_json(value))
            .map_err(|error| malformed(&error))?
            .trim_start_matches('\u{feff}');
        Ok(Self { text, record: serde_json::from_str(text).map_err(|error| malformed(&error))? })
    }
}

/// Compiled [`Rules`]. It needs no Kafka, so any pipeline can call it.
pub struct Validator {
    schema: Schema,
    date: Option<DateRule>,
    versions: Vec<VersionCheck>,
    uid: Field,
    name: Option<Field>,
}

flow_core::debug_by_name!(for Validator);

impl Validator {
    /// Checks and compiles the rules.
    pub fn new(rules: Rules) -> Result<Self> {
        Ok(Self {
            schema: Schema::load("messageSchema", &rules.message_schema, &rules.base)?,
            date: DateRule::new(&rules)?,
            versions: rules.version_rules.iter().map(VersionCheck::new).collect::<Result<_>>()?,
            uid: Field::new("uniqueAttribute", &rules.unique_attribute)?,
            name: rules.name_attribute.map(|name| Field::new("nameAttribute", &name)).transpose()?,
        })
    }

    /// Checks a record's value, which is none for a tombstone. Its date is held against `now`.
    pub fn check(&self, value: Option<&[u8]>, now: Timestamp) -> Result<Identity, Rejection> {
        let value = value.ok_or_else(|| Rejection::of(ErrorCode::NullValue, "", "Record value is null"))?;
        self.validate(Parsed::of(value)?, now)
    }

    pub(crate) fn validate(
        &self,
        Parsed { text, record }: Parsed<'_>,
        now: Timestamp,
    ) -> Result<Identity, Rejection> {
        Rejection::unless_empty(ErrorCode::Schema, self.schema.violations(&record))?;

        let date = self.date.as_ref().and_then(|rule| rule.violation(&record, now));
        let code = if date.is_some() { ErrorCode::Date } else { ErrorCode::Version };
        Rejection::unless_empty(
            code,
            date.into_iter()
                .chain(self.versions.iter().filter_map(|rule| rule.violation(&record, text)))
                .collect(),
        )?;

        if !has_short_names(&record, LONGEST_NAME + 1) {
            let reason = format_args!("the dotted name of a field is longer than {LONGEST_NAME} bytes");
            return Err(Rejection::of(ErrorCode::Mapping, "", reason));
        }
        self.identify(record)
    }

    /// For a record that has passed the other checks.
    pub(crate) fn identify(&self, record: Json) -> Result<Identity, Rejection> {
        let uid = self.uid_of(&record)?;
        let name =
            self.name.as_ref().and_then(|name| name.identifier(&record)).unwrap_or_else(|| uid.clone());
        match record {
            Json::Object(fields) => Ok(Identity { uid, name, fields }),
            _ => Err(Rejection::of(ErrorCode::Mapping, "", "the record must be a JSON object")),
        }
    }

    pub(crate) fn uid_of(&self, record: &Json) -> Result<String, Rejection> {
        let wanted = "the UID must be a whole number or a string that is not blank";
        self.uid
            .identifier(record)
            .ok_or_else(|| Rejection::of(ErrorCode::Mapping, self.uid.pointer(), wanted))
    }

    pub(crate) fn schema(&self) -> &Json {
        &self.schema.source
    }
}

/// Each name takes its length and a dot of `room`.
fn has_short_names(value: &Json, room: usize) -> bool {
    match value {
        Json::Object(fields) => fields
            .iter()
            .all(|(name, inner)| name.len() < room && has_short_names(inner, room - name.len() - 1)),
        Json::Array(items) => items.iter().all(|item| has_short_names(item, room)),
        _ => true,
    }
}
