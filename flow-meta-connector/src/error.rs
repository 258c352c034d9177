//! Errors, sorted as ConnId sorts its exceptions.

use flow_connector_kafka::engine::{Trouble, trouble_of};
use flow_core::BoxError;

use crate::{CommandResult, Violation};

/// What to do about a [`ConnectorError`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ConnectorErrorKind {
    /// The configuration, a script or a token is wrong, or names a topic or a partition that does not exist.
    Configuration,
    /// No broker could be reached.
    ConnectionFailed,
    /// Kafka refused a request for another reason, or the index could not be written.
    Io,
    /// Kafka did not answer within `requestTimeoutMs`.
    Timeout,
    /// The login was refused.
    Credentials,
    /// An ACL is missing.
    Permission,
    /// The connector has no such script language or object class.
    Unsupported,
    /// The caller's handler failed.
    Handler,
    /// Records that the answer depends on are gone from the topic. Trying again will not help; the message says what will.
    RecordsLost,
}

/// Why an operation failed.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ConnectorError(Box<Fault>);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("`{key}` {problem}")]
    Setting { key: &'static str, problem: String },
    #[error("{what} does not meet {schema}: {}", Violation::list(violations))]
    Unmet { what: String, schema: &'static str, violations: Vec<Violation> },
    #[error("the script cannot be read: {reason}")]
    ScriptSyntax { reason: serde_json::Error },
    #[error("command {number} cannot be run, so none was: {problem}")]
    Unrunnable { number: usize, problem: String },
    #[error(
        "partition {partition} is not among those of topic `{topic}` that the connector may read, which are {known:?}"
    )]
    NoPartition { topic: String, partition: i64, known: Vec<i32> },
    #[error("{token:.80?} is not a sync token of topic `{topic}`; pass one that `sync` gave, or none")]
    Token { token: String, topic: String },
    #[error(
    "offsets {from} to {} of {topic}/{partition} were deleted before the group had read them. Raise the topic's \
     retention; to go on without them, run a script with SEEK to offset {first} of that partition, and COMMIT",
    first - 1
)]
    GroupBehind { topic: String, partition: i32, from: i64, first: i64 },
    #[error(
        "{what}, so changes would be missed. Reconcile all identities, and then go on from the token {way_on}"
    )]
    TokenLost { what: TokenLoss, way_on: String },
    #[error(
        "{loss}, so an identity that is not found may still exist. Mend that, or set `allowPartialTopic` to go by what is left"
    )]
    PartialTopic { loss: TopicLoss },
    #[error(
        "it is not known whether the tombstone at {place} deletes {uid:.80?}, since {doubt}. Write that identity again, or \
     delete it with `deleteWhen`"
    )]
    DoubtfulTombstone { uid: String, place: String, doubt: String },
    #[error(
        "an open transaction hides the end of topic `{topic}`, so the answer could be wrong; try again, or raise `requestTimeoutMs`"
    )]
    OpenTransaction { topic: String },
    #[error(
        "topic `{topic}` was silent before it had been read to its end, so the answer could be wrong; try again, or raise \
     `pollTimeoutMs`"
    )]
    Incomplete { topic: String },
    #[error("cannot keep the index of identities in {}: {source}; check its disk, or set TMPDIR", std::env::temp_dir().display())]
    Index { source: BoxError },
    #[error("Script language not supported: {language:.80?}; use {supported}")]
    Language { language: String, supported: &'static str },
    #[error("the connector serves the object class `{served}`, not `{wanted}`")]
    ObjectClass { served: String, wanted: String },
    #[error("the handler failed at {place}, which will come again: {source}")]
    Handler { place: String, source: BoxError },
    #[error("command {} ({command}) failed: {cause}; done before it: {}", done.len() + 1, serde_json::json!(done))]
    Command { command: &'static str, done: Vec<CommandResult>, cause: ConnectorError },
    #[error(transparent)]
    Kafka(flow_core::Error),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TopicLoss {
    #[error("retention has deleted the offsets before {first} of {topic}/{partition}")]
    Retention { topic: String, partition: i32, first: i64 },
    #[error("the topic is compacted by keys that are not UIDs, as that of {place} shows")]
    SharedKeys { place: String },
    #[error("compaction may have left nothing of {uid:.80?} but the invalid record at {place}")]
    OnlyInvalid { uid: String, place: String },
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenLoss {
    #[error("topic `{topic}` was made anew after this token")]
    Recreated { topic: String },
    #[error(
        "the sync was to start at offset {offset} of {topic}/{partition}, which was truncated before that or made anew"
    )]
    PastEnd { topic: String, partition: i32, offset: i64 },
    #[error("offsets {from} to {} of {topic}/{partition} were deleted before they were read", first - 1)]
    Expired { topic: String, partition: i32, from: i64, first: i64 },
}

impl ConnectorError {
    /// What to do about it.
    pub fn kind(&self) -> ConnectorErrorKind {
        match &*self.0 {
            Fault::Setting { .. }
            | Fault::Unmet { .. }
            | Fault::ScriptSyntax { .. }
            | Fault::Unrunnable { .. }
            | Fault::NoPartition { .. }
            | Fault::Token { .. } => ConnectorErrorKind::Configuration,
            Fault::Language { .. } | Fault::ObjectClass { .. } => ConnectorErrorKind::Unsupported,
            Fault::Handler { .. } => ConnectorErrorKind::Handler,
            Fault::GroupBehind { .. }
            | Fault::TokenLost { .. }
            | Fault::PartialTopic { .. }
            | Fault::DoubtfulTombstone { .. } => ConnectorErrorKind::RecordsLost,
            Fault::Incomplete { .. } | Fault::OpenTransaction { .. } => ConnectorErrorKind::Timeout,
            Fault::Index { .. } => ConnectorErrorKind::Io,
            Fault::Command { cause, .. } => cause.kind(),
            Fault::Kafka(error) => match trouble_of(error) {
                Trouble::Configuration => ConnectorErrorKind::Configuration,
                Trouble::Connection => ConnectorErrorKind::ConnectionFailed,
                Trouble::Credentials => ConnectorErrorKind::Credentials,
                Trouble::Permission => ConnectorErrorKind::Permission,
                Trouble::Timeout => ConnectorErrorKind::Timeout,
                Trouble::Other => ConnectorErrorKind::Io,
            },
        }
    }

    /// For a script that failed midway, the results of the commands that had taken effect.
    pub fn commands_done(&self) -> &[CommandResult] {
        if let Fault::Command { done, .. } = &*self.0 { done } else { &[] }
    }

    pub(crate) fn setting(key: &'static str, problem: impl ToString) -> Self {
        Fault::Setting { key, problem: problem.to_string() }.into()
    }
}

impl From<Fault> for ConnectorError {
    fn from(fault: Fault) -> Self {
        Self(Box::new(fault))
    }
}

impl From<flow_core::Error> for ConnectorError {
    fn from(error: flow_core::Error) -> Self {
        Fault::Kafka(error).into()
    }
}
