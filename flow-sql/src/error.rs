//! What can be wrong with a script, beside its syntax and its expressions.

use flow_core::BoxError;
use flow_options::engine::{Fault, Place};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ScriptError {
    #[error("{what} is not supported{}{advice}", if advice.is_empty() { "" } else { "; " })]
    Unsupported { what: String, advice: &'static str },
    #[error("{what} {rule}")]
    Invalid { what: String, rule: String },
    #[error("the script has more than {limit} {what}; divide it into several jobs")]
    TooMany { what: &'static str, limit: usize },
    #[error("cannot read the script: {source}")]
    Read { source: std::io::Error },
}

/// For what Flink may run, and Flow does not.
pub(crate) fn unsupported(at: Place, what: impl ToString, advice: &'static str) -> BoxError {
    at.fault(ScriptError::Unsupported { what: what.to_string(), advice }).into()
}

/// For a mistake.
pub(crate) fn invalid(at: Place, what: impl ToString, rule: impl ToString) -> BoxError {
    at.fault(ScriptError::Invalid { what: what.to_string(), rule: rule.to_string() }).into()
}

pub(crate) fn unknown<S: AsRef<str>>(
    at: Place,
    what: &'static str,
    name: &str,
    known: impl IntoIterator<Item = S>,
) -> BoxError {
    at.fault(Fault::unknown(what, name, known)).into()
}
