//! What a record says of an identity, in a sync, a lookup or a listing.

use flow_connector_kafka::Incoming;
use flow_core::Timestamp;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::rejection::{ErrorCode, Rejection};
use crate::validation::{Field, Identity, Parsed, Validator};
use crate::{ConnectorError, Result};

pub(crate) enum Change {
    Update(Identity),
    /// An event that `deleteWhen` names.
    Delete {
        uid: String,
    },
    /// It deletes the UID that is its key, unless other records show that keys are not UIDs.
    Tombstone {
        key: String,
    },
}

/// The key `deleteWhen`.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DeleteWhen {
    pub(crate) field: String,
    pub(crate) values: Vec<Json>,
}

pub(crate) struct DeleteRule {
    field: Field,
    values: Vec<String>,
}

/// Values compare as text, since a manager's form cannot tell `true` from `"true"`.
fn text_of(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Bool(_) | Json::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

impl DeleteRule {
    pub(crate) fn new(given: &DeleteWhen) -> Result<Self> {
        let values =
            given.values.iter().map(text_of).collect::<Option<Vec<_>>>().filter(|values| !values.is_empty());
        let wrong = || {
            ConnectorError::setting(
                "deleteWhen",
                "must have one or more `values`: strings, numbers or booleans",
            )
        };
        Ok(Self { field: Field::new("deleteWhen", &given.field)?, values: values.ok_or_else(wrong)? })
    }

    fn holds_for(&self, record: &Json) -> bool {
        self.field.of(record).and_then(text_of).is_some_and(|value| self.values.contains(&value))
    }
}

/// None for a key that is wrapped, as a binary number, a registry's frame or JSON is. Taken as it stands, it would name nobody.
pub(crate) fn plain_key<'a>(record: &'a Incoming<'_>) -> Option<&'a str> {
    let key = str::from_utf8(record.key()?).ok()?;
    let is_json =
        || matches!(serde_json::from_str(key), Ok(Json::String(_) | Json::Object(_) | Json::Array(_)));
    (!key.trim().is_empty() && !key.contains(char::is_control) && !is_json()).then_some(key)
}

impl Change {
    /// A change is not lost because it is read late, and an identity does not expire. So a date is good if it was when its
    /// record was written, or is `now`.
    pub(crate) fn of(
        record: &Incoming<'_>,
        validator: &Validator,
        deletes: Option<&DeleteRule>,
        now: Timestamp,
    ) -> Result<Self, Rejection> {
        let written = record.timestamp().map_or(now, |written| written.min(now));
        match Self::at(record, validator, deletes, written) {
            Err(rejection) if rejection.code() == ErrorCode::Date => {
                Self::at(record, validator, deletes, now)
            }
            change => change,
        }
    }

    fn at(
        record: &Incoming<'_>,
        validator: &Validator,
        deletes: Option<&DeleteRule>,
        now: Timestamp,
    ) -> Result<Self, Rejection> {
        let Some(value) = record.value() else {
            let key = plain_key(record);
            let no_uid = || {
                Rejection::of(
                    ErrorCode::NullValue,
                    "",
                    "Record value is null, and its key is not a UID in plain text",
                )
            };
            return key.map(|key| Self::Tombstone { key: key.to_owned() }).ok_or_else(no_uid);
        };
        let parsed = Parsed::of(value)?;
        // Such an event need have nothing but its UID, so no other rule applies to it.
        if deletes.is_some_and(|rule| rule.holds_for(&parsed.record)) {
            return validator.uid_of(&parsed.record).map(|uid| Self::Delete { uid });
        }
        validator.validate(parsed, now).map(Self::Update)
    }
}
