//! What can go wrong with Kafka. No variant holds a property's value.

use flow_core::{BoxError, Error, ErrorKind};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

#[derive(Debug, thiserror::Error)]
pub(crate) enum KafkaFault {
    #[error("the property `{name}` cannot be set: {reason}")]
    Property { name: String, reason: String },
    #[error("cannot make a Kafka client: {reason}")]
    Client { reason: String },
    #[error("`{name}` is not a topic's name, which has 1 to 249 letters, digits, `.`, `_` and `-`")]
    TopicName { name: String },
    #[error("`start: committed` needs a `group`")]
    NoGroup,
    #[error("cannot {action} at {brokers}: {reason}; {advice}")]
    Request { action: &'static str, brokers: String, reason: String, trouble: Trouble, advice: &'static str },
    #[error("cannot use topic `{topic}` at {brokers}: {code}; create it, or check its name and your rights")]
    Topic { topic: String, brokers: String, code: RDKafkaErrorCode },
    #[error("cannot read {partition} at offset {offset}: {reason}")]
    Read { partition: String, offset: i64, reason: String },
    #[error(
        "offsets {from} to {to} of {partition} were deleted before they were read; raise the topic's retention, and to go \
         on without them rename the source and add `--drop-state` with its old name"
    )]
    OffsetsLost { partition: String, from: i64, to: i64 },
    #[error(
        "the checkpoint has read {partition} up to offset {offset}, but it ends at {end}; it was truncated or made anew"
    )]
    Truncated { partition: String, offset: i64, end: i64 },
    #[error(
        "topic `{topic}` does not take {record}: {reason}; raise its limit, or set `refused: skip` to lose such records"
    )]
    Refused { topic: String, record: String, reason: String },
    #[error(
        "the marker in group `{group}` is gone, so it is not known whether the output of checkpoint {checkpoint} is in the topic; \
         look there, then set `missing_marker` to `replay` or `skip` for one run"
    )]
    MarkerMissing { group: String, checkpoint: u64 },
    #[error(
        "the marker in group `{group}` is at checkpoint {marked}, past checkpoint {resumed}, so output would be repeated; \
         restore the newer checkpoints"
    )]
    MarkerAhead { group: String, marked: u64, resumed: u64 },
    #[error(
        "another job named `{job}` has the topic `{topic}`, and other checkpoints. To join it, use its `--checkpoints`; to run both, \
         rename this one; if it is over, delete its topics"
    )]
    Namesake { job: String, topic: String },
    #[error(
        "with slots, the topic `{topic}` cannot join a source that has begun and has `stop` or `start`; give it a source of its own"
    )]
    TopicAdded { topic: String },
    #[error(
        "the job's topic `{topic}` is gone, with any rows that were on their way; check `brokers` and the ACLs, or start a new job"
    )]
    SharedTopicGone { topic: String },
    #[error("the offset in group `{group}` is not this job's marker; nothing else may commit to that group")]
    ForeignMarker { group: String },
    #[error(
        "the checkpoint holds {what} that this release cannot read; use the release, and the kind of connector, that wrote it"
    )]
    Unreadable { what: &'static str },
}

impl KafkaFault {
    pub(crate) fn boxed(self) -> BoxError {
        Error::from(self).into()
    }
}

impl From<KafkaFault> for Error {
    fn from(fault: KafkaFault) -> Self {
        use KafkaFault::*;
        let kind = match fault {
            Property { .. }
            | Client { .. }
            | TopicName { .. }
            | NoGroup
            | Namesake { .. }
            | TopicAdded { .. } => ErrorKind::Invalid,
            Request { .. } | Topic { .. } => ErrorKind::Unavailable,
            Read { .. } | OffsetsLost { .. } | Truncated { .. } | Refused { .. } => ErrorKind::Input,
            SharedTopicGone { .. }
            | MarkerMissing { .. }
            | MarkerAhead { .. }
            | ForeignMarker { .. }
            | Unreadable { .. } => ErrorKind::Damaged,
        };
        Self::new(kind, fault)
    }
}

/// Why a request failed, roughly.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    Configuration,
    Connection,
    Credentials,
    Permission,
    Timeout,
    Other,
}

impl Trouble {
    pub(crate) fn of(code: Option<RDKafkaErrorCode>) -> Self {
        use RDKafkaErrorCode::*;
        match code {
            Some(UnknownTopicOrPartition | UnknownTopic | UnknownPartition | InvalidTopic) => {
                Self::Configuration
            }
            Some(BrokerTransportFailure | AllBrokersDown | Resolve | SSL) => Self::Connection,
            Some(Authentication | SaslAuthenticationFailed) => Self::Credentials,
            Some(
                TopicAuthorizationFailed
                | GroupAuthorizationFailed
                | ClusterAuthorizationFailed
                | TransactionalIdAuthorizationFailed,
            ) => Self::Permission,
            Some(
                OperationTimedOut | RequestTimedOut | MessageTimedOut | TimedOutQueue | WaitingForCoordinator,
            ) => Self::Timeout,
            _ => Self::Other,
        }
    }
}

pub fn trouble_of(error: &Error) -> Trouble {
    match error.cause().downcast_ref() {
        Some(KafkaFault::Request { trouble, .. }) => *trouble,
        Some(KafkaFault::Topic { code, .. }) => Trouble::of(Some(*code)),
        _ if error.kind() == ErrorKind::Invalid => Trouble::Configuration,
        _ => Trouble::Other,
    }
}

/// Whether a consumer gets over it by itself.
pub(crate) fn is_passing(error: &KafkaError) -> bool {
    let code = error.rdkafka_error_code();
    matches!(Trouble::of(code), Trouble::Connection | Trouble::Timeout)
        || matches!(
            code,
            Some(RDKafkaErrorCode::NotLeaderForPartition | RDKafkaErrorCode::LeaderNotAvailable)
        )
}
