//! What can go wrong with PostgreSQL. No variant holds a password.

use std::path::PathBuf;

use flow_core::{BoxError, Error, ErrorKind, Type};

#[derive(Debug, thiserror::Error)]
pub(crate) enum PostgresError {
    #[error("the address must be like postgresql://USER@HOST:5432/DATABASE: {reason}")]
    Url { reason: String },
    #[error("the address has the parameter `{name}`, which is not supported; {hint}")]
    Parameter { name: String, hint: String },
    #[error("cannot use {} for TLS: {source}; it must be a file in PEM", path.display())]
    Pem { path: PathBuf, source: BoxError },
    #[error("cannot connect to PostgreSQL at {server}: {reason}{advice}")]
    Connect { server: String, reason: String, advice: &'static str },
    #[error("cannot {action} at {server}: {reason}")]
    Request { action: &'static str, server: String, reason: String, may_pass: bool },
    #[error("there is no table `{table}` at {server}; create it, or check its name and its schema")]
    NoTable { table: String, server: String },
    #[error("{table} has no column `{column}`; {hint}")]
    NoColumn { table: String, column: String, hint: String },
    #[error("column `{column}` is {kind} here, and {declared} in {table}, {problem}; change one of them")]
    ColumnType { table: String, column: String, kind: Type, declared: String, problem: &'static str },
    #[error("{table} cannot be used: {problem}")]
    Unusable { table: String, problem: String },
    #[error(
        "{table} does not take the row {row}: {reason}. Change the table and run again, or lose such rows with `refused: skip`, in a script `sink.refused`"
    )]
    Refused { table: String, row: String, reason: String },
    #[error("the row {row:.200} has no value in `{column}`, which is a part of the table's key")]
    NullKey { row: String, column: &'static str },
    #[error("a row is to be deleted from {table}, and the sink has no `key` to find it by")]
    DeleteWithoutKey { table: String },
    #[error(
        "{markers} shows that another job has written to {table}{when}, so this one could repeat its rows. Resume that job's checkpoints, or start from a later savepoint. To write all the same, run once with `--fresh`, or delete that job's rows from {markers}"
    )]
    EarlierOutput { markers: String, table: String, when: &'static str },
    #[error("{table} was altered while rows were written to it")]
    Altered { table: String },
    #[error(
        "rows that wait in the checkpoint have the column `{column}`, and {table} does not. Give it that column until they are written"
    )]
    PendingColumn { table: String, column: String },
    #[error("another process has taken over the marker in {markers}")]
    Fenced { markers: String },
    #[error(
        "{table} has no primary key, and its first {rows} rows are not those that were read before; give it one, or start over with `--fresh`"
    )]
    Changed { table: String, rows: u64 },
    #[error(
        "the rows of {table} for one batch of keys take more than {limit} bytes; join by a key that has fewer"
    )]
    TooManyPartners { table: String, limit: usize },
    #[error(
        "the checkpoint holds {what} that this release cannot read; use the release, and the kind of connector, that wrote it"
    )]
    Unreadable { what: &'static str },
}

impl PostgresError {
    pub(crate) fn boxed(self) -> BoxError {
        Error::from(self).into()
    }
}

impl From<PostgresError> for Error {
    fn from(error: PostgresError) -> Self {
        use PostgresError::*;
        let kind = match error {
            Connect { .. } | Request { may_pass: true, .. } | Altered { .. } | Fenced { .. } => {
                ErrorKind::Unavailable
            }
            Refused { .. } | NullKey { .. } | Changed { .. } | TooManyPartners { .. } => ErrorKind::Input,
            Unreadable { .. } => ErrorKind::Damaged,
            _ => ErrorKind::Invalid,
        };
        Self::new(kind, error)
    }
}

/// The server's own words if it has any, and else the deepest cause.
pub(crate) fn reason_of(error: &tokio_postgres::Error) -> String {
    match error.as_db_error() {
        Some(own) => format!(
            "{:.300}{:.300}",
            own.message(),
            own.detail().map(|detail| format!(" ({detail})")).unwrap_or_default()
        ),
        None => std::error::Error::source(error)
            .map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")),
    }
}

/// The first two characters of the server's code for the error.
pub(crate) fn class_of(error: &tokio_postgres::Error) -> Option<&str> {
    error.code().and_then(|code| code.code().get(..2))
}
