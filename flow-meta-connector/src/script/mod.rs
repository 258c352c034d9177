//! `KAFKA_EXECUTOR` scripts.

mod executor;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Result;
use crate::command_result::CommandResult;
use crate::error::Fault;
use crate::settings::Settings;
use crate::validation::Schema;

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

    pub(crate) fn run(&self, settings: &Settings) -> Result<Vec<CommandResult>> {
        if self.language != SCRIPT_LANGUAGE {
            return Err(
                Fault::Language { language: self.language.clone(), supported: SCRIPT_LANGUAGE }.into()
            );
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
        executor::run(settings, &serde_json::from_str::<Script<'_>>(text).map_err(unreadable)?.commands)
    }
}
