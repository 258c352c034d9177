//! What can be wrong with an expression, before and while it runs.

use flow_core::Type;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SqlError {
    #[error("not valid SQL: {reason}")]
    Syntax { reason: String },
    #[error("`{sql:.80}` is not supported in expressions")]
    Unsupported { sql: String },
    #[error("{what} needs {wanted}, not {found}; use CAST to convert")]
    Type { what: String, wanted: &'static str, found: Type },
    #[error("{first} and {second} do not go together; use CAST to convert one")]
    Mixed { first: Type, second: Type },
    #[error("{from} cannot be cast to {to}")]
    Cast { from: Type, to: Type },
    #[error("`{function}` takes {wanted}")]
    Arguments { function: String, wanted: &'static str },
    #[error("`{name}` {rule}")]
    Misplaced { name: String, rule: &'static str },
    #[error("{literal:.80} is not {wanted}")]
    Literal { literal: String, wanted: &'static str },
}

/// Boxed, to keep results small on the way that does not fail.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(crate) struct EvalError(Box<Failure>);

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("overflow: the result does not fit its type")]
    Overflow,
    #[error("division by zero")]
    DivisionByZero,
    #[error("bad cast: {value:.80} is not a valid {to}; TRY_CAST gives null for such values")]
    Cast { value: String, to: Type },
    #[error("{what}")]
    Argument { what: &'static str },
    #[error(
        "the result has {size} bytes, and the limit is {limit}; if that is meant, raise `limits.row_size`"
    )]
    TooLarge { size: usize, limit: usize },
}

impl From<Failure> for EvalError {
    #[cold]
    fn from(failure: Failure) -> Self {
        Self(Box::new(failure))
    }
}
