//! What a command of a script did. An error has those of the commands before the one that failed.

use std::collections::BTreeMap;

use serde::Serialize;

/// What one command did. It serializes with `command` and the fields that it has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CommandResult {
    /// Its name, such as `SEEK`.
    pub command: &'static str,
    /// Where a message went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    /// The partition of a message or of a `SEEK`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<i32>,
    /// The offset of a message or of a `SEEK`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
    /// A message's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// By partition, what `GET_OFFSET` found or `COMMIT` committed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offsets: Option<BTreeMap<i32, i64>>,
}
