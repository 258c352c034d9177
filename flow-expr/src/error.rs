//! What can be wrong with an expression, before and while it runs.

use flow_core::{BoxError, Type};

#[derive(Debug, thiserror::Error)]
pub enum SqlError {
    #[error("not valid SQL: {reason}")]
    Syntax { reason: String },
    #[error("`{sql:.80}` is not supported{within}")]
    Unsupported { sql: String, within: &'static str },
    #[error("{what} needs {wanted}, not {found}; use CAST to convert")]
    Type { what: String, wanted: &'static str, found: Type },
    #[error("{first} and {second} do not go together; use CAST to convert one")]
    Mixed { first: Type, second: Type },
    #[error("{from} cannot be cast to {to}")]
    Cast { from: Type, to: Type },
    #[error("`{function}` takes {wanted}")]
    Arguments { function: String, wanted: String },
    #[error("`{name}` {rule}")]
    Misplaced { name: String, rule: &'static str },
    #[error("{literal:.80} is not {wanted}")]
    Literal { literal: String, wanted: &'static str },
}

/// Why an expression has no value for a row. It is boxed, to keep results small on the way that does not fail.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct EvalError(Box<Failure>);

pub(crate) type Outcome<T = flow_core::Value> = Result<T, EvalError>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("overflow: the result does not fit its type")]
    Overflow,
    #[error(
        "overflow: {values:.200} does not fit {kind}. Cast to a wider type, or get Flink's wrapped number or null with SET 'flow.overflow' = 'ignore'"
    )]
    OverflowInScript { values: String, kind: Type },
    #[error(
        "column `{column}` is NOT NULL, but a row has null for it; filter such rows out, or SET 'table.exec.sink.not-null-enforcer' = 'DROP'"
    )]
    Null { column: String },
    #[error("division by zero")]
    DivisionByZero,
    #[error("bad cast: {value:.80} is not a valid {to}; TRY_CAST gives null for such values")]
    Cast { value: String, to: Type },
    #[error("{what}")]
    Argument { what: &'static str },
    #[error("{text:?} is not {wanted}: {reason}")]
    Pattern { text: String, wanted: &'static str, reason: String },
    #[error(
        "the result has {size} bytes, and the limit is {limit}; if that is meant, raise `limits.row_size`"
    )]
    TooLarge { size: usize, limit: usize },
    #[error("`{function}` failed: {source}")]
    Registered { function: String, source: BoxError },
}

impl From<Failure> for EvalError {
    #[cold]
    fn from(failure: Failure) -> Self {
        Self(Box::new(failure))
    }
}

#[cold]
pub(crate) fn bad_argument(what: &'static str) -> EvalError {
    Failure::Argument { what }.into()
}

#[cold]
pub(crate) fn bad_pattern(text: &str, wanted: &'static str, reason: impl ToString) -> EvalError {
    Failure::Pattern {
        text: text.chars().take(80).collect(),
        wanted,
        reason: format!("{:.200}", reason.to_string()),
    }
    .into()
}
