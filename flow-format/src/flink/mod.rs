//! JSON, CSV and Debezium's changes as Apache Flink reads and writes them, for scripts.
//!
//! These guess nothing and refuse nothing as doubtful: the same script must give the same rows.

mod csv;
mod debezium;
mod json;
mod scalars;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flow_core::{BoxError, Fallible, Type, Value};

pub use csv::{CsvDialect, FlinkCsv};
pub use debezium::{ChangeReader, DEBEZIUM_METADATA, Debezium, DebeziumOptions};
pub use json::{FlinkJson, FlinkJsonEncoder};

use crate::error::FormatError;

/// The last column of a changelog's rows. It holds `+I`, `-U`, `+U` or `-D`.
pub const CHANGE_COLUMN: &str = "$change";
/// What the error of a record starts with that the script has asked to pass over.
pub const PASSED_OVER: &str = "passed over by ignore-parse-errors";

/// The options that Flink's text formats share.
#[derive(Debug, Clone, Copy, Default)]
pub struct FlinkStyle {
    /// Whether a `T` stands between a date and a time, and not a space.
    pub is_iso: bool,
    pub ignores_errors: bool,
    /// Whether a decimal that is too large is null.
    pub ignores_overflow: bool,
    pub fails_on_missing_field: bool,
}

/// Applies `ignore-parse-errors`, and counts the fields that it has made null. Clones share the count.
#[derive(Clone)]
pub(crate) struct Tolerance {
    pub(crate) style: FlinkStyle,
    nulled: Option<Arc<AtomicU64>>,
}

impl Tolerance {
    fn new(style: FlinkStyle) -> Self {
        Self { style, nulled: style.ignores_errors.then(Arc::default) }
    }

    pub(crate) fn none(style: FlinkStyle) -> Self {
        Self { style, nulled: None }
    }

    fn field<E>(&self, read: Result<Value, E>) -> Result<Value, E> {
        read.or_else(|error| {
            self.nulled.as_ref().map(|count| count.fetch_add(1, Relaxed)).map(|_| Value::Null).ok_or(error)
        })
    }

    fn record<T>(&self, read: Fallible<T>) -> Fallible<T> {
        #[derive(Debug, thiserror::Error)]
        #[error("{PASSED_OVER}: {source}")]
        struct PassedOver {
            source: BoxError,
        }
        read.map_err(|source| if self.style.ignores_errors { PassedOver { source }.into() } else { source })
    }

    fn warnings(&self) -> Vec<String> {
        let count = self.nulled.iter().map(|count| count.load(Relaxed)).filter(|count| *count > 0);
        count.map(|count| format!("fields that ignore-parse-errors has made null: {count}")).collect()
    }
}

#[cold]
fn unfit(text: &str, kind: &Type, advice: &'static str) -> FormatError {
    FormatError::Cell {
        column: String::new(),
        kind: kind.clone(),
        text: text.chars().take(80).collect(),
        advice,
    }
}
