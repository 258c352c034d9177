//! `KAFKA_EXECUTOR` scripts.

mod executor;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::Fault;
use crate::validation::Schema;
use crate::{MetaConnector, Result};

/// The one language of scripts.
pub const SCRIPT_LANGUAGE: &str = "KAFKA_EXECUTOR";

/// `KafkaExecutor.json`, the JSON Schema that a script must meet.
pub const SCRIPT_SCHEMA: &str = include_str!("../../KafkaExecutor.json");

/// A script and its language.
#[derive(Debug, Clone)]
pub struct ScriptContext {
    language: String,
    text: String,
}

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

#[derive(Deserialize)]
struct Script<'a> {
    #[serde(borrow)]
    commands: Vec<Command<'a>>,
}

/// The schema has checked which fields go with which name. Messages stay text, so that no number is rounded.
#[derive(Deserialize)]
struct Command<'a> {
    command: Name,
    #[serde(borrow, alias = "result_verification_message")]
    message: Option<&'a RawValue>,
    partition: Option<i32>,
    offset: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Name {
    SendMessage,
    SendVerificationResult,
    Seek,
    Commit,
    GetOffset,
}

impl Name {
    fn as_str(self) -> &'static str {
        match self {
            Self::SendMessage => "SEND_MESSAGE",
            Self::SendVerificationResult => "SEND_VERIFICATION_RESULT",
            Self::Seek => "SEEK",
            Self::Commit => "COMMIT",
            Self::GetOffset => "GET_OFFSET",
        }
    }
}

impl ScriptContext {
    /// `text`, in `language`.
    pub fn new(language: impl Into<String>, text: impl Into<String>) -> Self {
        Self { language: language.into(), text: text.into() }
    }

    pub(crate) fn run(&self, connector: &MetaConnector) -> Result<Vec<CommandResult>> {
        if self.language != SCRIPT_LANGUAGE {
            return Err(Fault::Language { language: self.language.clone() }.into());
        }
        let (text, unreadable) =
            (self.text.trim_start_matches('\u{feff}'), |reason| Fault::ScriptSyntax { reason });
        let schema = Schema::load("KafkaExecutor.json", &SCRIPT_SCHEMA.into(), "".as_ref())?;
        let violations = schema.violations(&serde_json::from_str(text).map_err(unreadable)?);
        if !violations.is_empty() {
            return Err(Fault::Unmet {
                what: "the script".to_owned(),
                schema: "KafkaExecutor.json",
                violations,
            }
            .into());
        }
        executor::run(connector, &serde_json::from_str::<Script<'_>>(text).map_err(unreadable)?.commands)
    }
}
