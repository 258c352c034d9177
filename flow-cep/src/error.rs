//! What can be wrong with a pattern, or go wrong in matching one.

use flow_core::{Error, Timestamp};

/// A pattern that cannot be built, or an event that cannot be matched.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum PatternError {
    #[error("pattern step `{step}`: {fault}")]
    #[non_exhaustive]
    Step { step: String, fault: &'static str },
    #[error("the pattern {fault}")]
    #[non_exhaustive]
    Whole { fault: &'static str },
    #[error("the pattern has no step `{step}` that takes rows; {hint}")]
    #[non_exhaustive]
    UnknownStep { step: String, hint: String },
    #[error(
        "the pattern `{pattern}` has more than {limit} partial matches; bound it with `within` or `after_match`, \
         raise `limits.partial_matches`, or set `when_full` to `drop_oldest`"
    )]
    #[non_exhaustive]
    TooManyPartialMatches { pattern: String, limit: usize },
    #[error(
        "the partial matches of the pattern `{pattern:.200}` can go on in too many ways; use fewer optional steps and nested \
     repetitions, or bound it with `within` or `after_match`"
    )]
    #[non_exhaustive]
    TooManyWays { pattern: String },
    #[error("an event of {time} came after time had reached {reached}; push events in time order")]
    #[non_exhaustive]
    OutOfOrder { time: Timestamp, reached: Timestamp },
}

impl From<PatternError> for Error {
    fn from(error: PatternError) -> Self {
        Self::invalid(error)
    }
}
