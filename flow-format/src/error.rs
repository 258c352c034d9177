//! What can be wrong with text.

use flow_core::{Error, ErrorKind, Type};

#[derive(Debug, thiserror::Error)]
pub(crate) enum FormatError {
    #[error("not valid JSON: {reason} at character {column}")]
    Json { reason: String, column: usize },
    #[error("not valid JSON, nor the start of an object; if the file is CSV, set `format: csv`")]
    NoJsonAtAll,
    #[error(
        "a cell has text after its closing quote; a quote inside a cell must be doubled, and the cell quoted"
    )]
    StrayQuote,
    #[error("a row must be a JSON object, such as {{\"id\": 1}}")]
    NotAnObject,
    #[error("{reason} at character {column}")]
    Fields { reason: String, column: usize },
    #[error("the text is not UTF-8; name the file's `encoding`, such as windows-1252")]
    NotUtf8,
    #[error(
        "the text has zero bytes; if it is UTF-16 with no byte-order mark, set `encoding` to utf-16le or utf-16be"
    )]
    Nul,
    #[error(
        "the field `{field}` is spelled almost like the column `{column}`, which would stay null; name the column `{field}`, and rename it with `AS`. If they are two things, declare both"
    )]
    Misspelt { column: String, field: String },
    #[error(
        "this line has the shape of a row, but stands above the header on line {header}; move the header to the top, or remove the line"
    )]
    RowAboveHeader { header: u64 },
    #[error(
        "a cell starts with `\"`, which may be its text or a quote around it; set `quote` to `none` or to `'\"'`"
    )]
    DoubtfulQuote,
    #[error("column `{column}` is {kind}, but holds {text:?}{advice}")]
    Cell { column: String, kind: Type, text: String, advice: &'static str },
    #[error("column `{column}` is required, but has no value")]
    Required { column: String },
    #[error("both `{first}` and `{second}` could be column `{column}`; rename or remove one")]
    Twice { column: String, first: String, second: String },
    #[error("the row is nested deeper than {limit} levels; raise `limits.nesting` to allow that")]
    TooDeep { limit: usize },
    #[error("the row is larger than {}; raise `limits.row_size` to allow that", size(*.limit))]
    TooLarge { limit: usize },
    #[error("the line has more than {limit} cells; check its `separator` and its line ends")]
    TooWide { limit: usize },
    #[error("the header, or a line above it, is longer than {limit_mib} MiB; check that the file is CSV")]
    LongHeader { limit_mib: usize },
    #[error("{what}, so the rows after it cannot be told apart; mend the file")]
    Structure { what: &'static str },
    #[error("the row has {found} cells and the header {expected}; check its quotes, or set `separator`")]
    CellCount { found: usize, expected: usize },
    #[error(
        "the row has {found} cells and the table {expected} columns; check its quotes, or set `csv.field-delimiter`"
    )]
    CellsOfTable { found: usize, expected: usize },
    #[error("{reason}")]
    Folder { reason: String },
    #[error("the header has no column `{column}`; of its other names, {hint}")]
    MissingColumn { column: String, hint: String },
    #[error(
        "no header with the columns {columns} is among the first {lines} lines; check `separator` and `encoding`"
    )]
    NoHeader { columns: String, lines: usize },
    #[error("the checkpoint read this file in another format; undo the change of `format`")]
    OtherFormat,
}

impl FormatError {
    /// Puts the name of a column or a field before the path of what was wrong inside it.
    #[cold]
    pub(crate) fn inside(mut self, name: &str) -> Self {
        if let Self::Cell { column, .. }
        | Self::Required { column }
        | Self::Misspelt { column, .. }
        | Self::Twice { column, .. } = &mut self
        {
            let joint = if column.is_empty() || column.starts_with('[') { "" } else { "." };
            *column = format!("{name}{joint}{column}");
        }
        self
    }
}

fn size(bytes: usize) -> String {
    if bytes.is_multiple_of(1 << 20) { format!("{} MiB", bytes >> 20) } else { format!("{bytes} bytes") }
}

/// The error without its place, which would contradict the place in the file.
pub fn reason_of(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(&*text, |(reason, _)| reason).to_owned()
}

impl From<serde_json::Error> for FormatError {
    fn from(error: serde_json::Error) -> Self {
        let (reason, column) = (reason_of(&error), error.column());
        if error.is_data() { Self::Fields { reason, column } } else { Self::Json { reason, column } }
    }
}

/// A fault after which the rest of the file cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{position}: {fault}")]
pub(crate) struct BrokenFile {
    pub(crate) position: String,
    pub(crate) fault: FormatError,
}

impl From<BrokenFile> for Error {
    fn from(error: BrokenFile) -> Self {
        Self::new(ErrorKind::Input, error)
    }
}

/// Why a text is not of a type, worded as the end of a sentence. Often there is nothing to add.
pub(crate) type Advice = &'static str;

/// A decoder needs something that has not come yet, such as a schema from a registry that is down.
#[derive(Debug, thiserror::Error)]
#[error("{what} is not there yet; run again to resume")]
pub struct NotReady {
    what: String,
}

impl NotReady {
    /// The error for a [`Decoder`](crate::Decoder) to return while it waits for `what`.
    pub fn error(what: impl Into<String>) -> flow_core::BoxError {
        Error::new(ErrorKind::Unavailable, Self { what: what.into() }).into()
    }

    /// Whether `error` came from [`NotReady::error`].
    pub fn is_cause_of(error: &flow_core::BoxError) -> bool {
        error.downcast_ref::<Error>().is_some_and(|error| error.cause().is::<Self>())
    }
}
