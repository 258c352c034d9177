//! What can go wrong with a webhook. No variant holds more of its address than the host, since the path is often the secret.

use flow_core::{BoxError, Error, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub(crate) enum WebhookError {
    #[error(
        "a placeholder is written {{COLUMN}}, and may stand only in the path or the query, after the host and a slash"
    )]
    Placeholder,
    #[error("the placeholder {{{name}}} has nothing to fill it")]
    Unfilled { name: String },
    #[error(
        "the header `{name}` cannot be set: it is Flow's own, or its name or value has a character that HTTP forbids"
    )]
    Header { name: String },
    #[error("cannot post to {host}: {reason}")]
    Outage { host: String, reason: String },
    #[error(
        "{host} does not take the record {body:.200}: {reason}; mend the cause, or lose such records with `refused: skip`, in a script `sink.refused`"
    )]
    Refused { host: String, body: String, reason: String },
    #[error(
        "the checkpoint holds requests for an address with other placeholders; put the `url` back, stop the job cleanly, and then change it"
    )]
    OtherAddress,
    #[error(
        "the checkpoint holds requests that a newer release of Flow has stored; resume it with that release"
    )]
    NewerVersion,
}

impl WebhookError {
    pub(crate) fn boxed(self) -> BoxError {
        Error::from(self).into()
    }
}

impl From<WebhookError> for Error {
    fn from(error: WebhookError) -> Self {
        let kind = match error {
            WebhookError::Outage { .. } => ErrorKind::Unavailable,
            WebhookError::Refused { .. } => ErrorKind::Input,
            _ => ErrorKind::Invalid,
        };
        Self::new(kind, error)
    }
}
