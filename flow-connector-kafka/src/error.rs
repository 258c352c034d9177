//! What can go wrong with Kafka. No variant holds a property's value.

use flow_core::{BoxError, Error, ErrorKind};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

#[derive(Debug, thiserror::Error)]
pub(crate) enum KafkaFault {
    #[error("the property `{name}` cannot be set: {reason}")]
    Property { name: String, reason: String },
    #[error(
        "`{name}` is set and `security.protocol` is not, so Kafka would be spoken in plain text, with no login; set it to SSL, SASL_SSL or SASL_PLAINTEXT"
    )]
    NoProtocol { name: String },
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
     on without just those, set the source's `skip_lost: [{losses}]`"
    )]
    OffsetsLost { partition: String, from: i64, to: i64, losses: String },
    #[error(
        "{partition} has been read up to offset {offset}, but its log was truncated before that, or made anew; it now ends at \
     {end}. Go on from where the new records start, with `--read-from SOURCE={partition}@OFFSET` or `SOURCE=TIME`"
    )]
    Truncated { partition: String, offset: i64, end: i64 },
    #[error(
        "topic `{topic}` was deleted and made anew, so its offsets mean other records, and any that were unread are lost. Check \
     `brokers`; to read the new topic from its start, set the source's `skip_lost: [{loss}]`"
    )]
    Recreated { topic: String, loss: String },
    #[error(
        "the marker in group `{group}` shows that another job has written to topic `{topic}`{when}, so this one could repeat its \
     output. Resume that job's checkpoints, or start from a later savepoint. To write all the same, run once with `--fresh`; \
     if another job shares the topic, give this sink an `id_prefix` of its own"
    )]
    EarlierOutput { group: String, topic: String, when: &'static str },
    #[error(
        "topic `{topic}` does not take {record}: {reason}; raise its limit, or set `refused: skip` to lose such records"
    )]
    Refused { topic: String, record: String, reason: String },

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
            | NoProtocol { .. }
            | EarlierOutput { .. }
            | Namesake { .. }
            | TopicAdded { .. } => ErrorKind::Invalid,
            Request { .. } | Topic { .. } => ErrorKind::Unavailable,
            Read { .. } | OffsetsLost { .. } | Truncated { .. } | Recreated { .. } | Refused { .. } => {
                ErrorKind::Input
            }
            SharedTopicGone { .. } | ForeignMarker { .. } | Unreadable { .. } => ErrorKind::Damaged,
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
