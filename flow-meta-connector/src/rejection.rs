//! Why a record is invalid. Nothing here quotes a value of the record.

use std::fmt;

use serde::{Serialize, Serializer};

/// Keeps an error message small enough to send, whatever the record's field names are.
const MAX_CHARS: usize = 300;

/// The first check that a record failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorCode {
    /// It is a tombstone.
    NullValue,
    /// It is not JSON.
    MalformedJson,
    /// It does not meet `messageSchema`.
    Schema,
    /// Its date is missing, unreadable or out of range.
    Date,
    /// A version breaks its rule.
    Version,
    /// It has no usable UID.
    Mapping,
}

impl ErrorCode {
    /// The code as messages spell it, such as `MALFORMED_JSON`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NullValue => "NULL_VALUE",
            Self::MalformedJson => "MALFORMED_JSON",
            Self::Schema => "SCHEMA",
            Self::Date => "DATE",
            Self::Version => "VERSION",
            Self::Mapping => "MAPPING",
        }
    }
}

impl Serialize for ErrorCode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// One thing that is wrong.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// Where, as a JSON Pointer; empty for the whole.
    pub path: String,
    /// What.
    pub message: String,
}

impl Violation {
    pub(crate) fn new(path: &str, message: impl fmt::Display) -> Self {
        Self { path: format!("{path:.MAX_CHARS$}"), message: format!("{:.MAX_CHARS$}", message.to_string()) }
    }

    pub(crate) fn list(violations: &[Self]) -> String {
        violations.iter().map(Self::to_string).collect::<Vec<_>>().join("; ")
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "{}: {}", self.path, self.message)
        }
    }
}

/// Why a record is invalid.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}: {}", code.as_str(), Violation::list(violations))]
pub struct Rejection {
    code: ErrorCode,
    violations: Vec<Violation>,
}

impl Rejection {
    pub(crate) fn of(code: ErrorCode, path: &str, message: impl fmt::Display) -> Self {
        Self { code, violations: vec![Violation::new(path, message)] }
    }

    pub(crate) fn unless_empty(code: ErrorCode, violations: Vec<Violation>) -> Result<(), Self> {
        if violations.is_empty() { Ok(()) } else { Err(Self { code, violations }) }
    }

    /// The first check that it failed.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// All that was found.
    pub fn violations(&self) -> &[Violation] {
        &self.violations
    }
}
