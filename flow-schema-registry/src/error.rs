//! What can go wrong with a registry. No variant holds a password.

use flow_core::{BoxError, Error, ErrorKind};

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum RegistryError {
    #[error("cannot reach the schema registry at {registry}: {reason}")]
    Outage { registry: String, reason: String },
    #[error("the schema registry at {registry} cannot be used: {reason}; {advice}")]
    Misconfigured { registry: String, reason: String, advice: &'static str },
    /// The registry has understood the request, and says no.
    #[error("the schema registry at {registry} says: {reason}")]
    Answer { registry: String, status: u16, reason: String },
    #[error(
        "the schema for the subject `{subject}` is not compatible with those that it has{reasons}. Change the columns, write with the subject's own schema by setting `use_latest`, or use another topic"
    )]
    Incompatible { subject: String, reasons: String },
    #[error("the subject `{subject}` {lack}; register a schema there, or let the sink do so")]
    NotRegistered { subject: String, lack: &'static str },
    #[error("schema {id} of the registry cannot be used for this message: {reason}")]
    Unusable { id: u32, reason: String },
    #[error("it has more than {limit} references, or they form a circle")]
    References { limit: usize },
    #[error("the schema is {found}, and {wanted} is needed here")]
    OtherKind { found: &'static str, wanted: &'static str },
    #[error(
        "the message does not start with a zero byte and a schema's id; was it written through a schema registry?"
    )]
    NoFrame,
    #[error("no schema has been registered for this sink; a format of a registry is for topics")]
    NotOpen,
}

impl RegistryError {
    pub(crate) fn boxed(self) -> BoxError {
        let kind =
            if matches!(self, Self::Outage { .. }) { ErrorKind::Unavailable } else { ErrorKind::Invalid };
        Error::new(kind, self).into()
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Answer { status: 404, .. })
    }
}
