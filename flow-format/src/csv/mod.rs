//! CSV, with a header.

mod body;
mod encode;
mod header;
mod messages;
mod quoting;
mod read;
mod split;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flow_core::{Error, Fallible, Result, Row};

pub use encode::CsvEncoder;

pub use messages::CsvMessages;
pub(crate) use split::Splitter;

use crate::schema::SourceSchema;
use crate::text::TextReader;
use crate::{Limits, TextFormat};

#[derive(Debug, thiserror::Error)]
enum OptionError {
    #[error("{0:?} cannot separate cells; use one ASCII character such as `,`, `;`, `|` or a tab")]
    Separator(char),
    #[error("{0:?} is not a decimal mark; use `.` or `,`")]
    Decimal(char),
    #[error("{0:?} cannot quote cells; use `\"`, `'` or none")]
    Quote(char),
}

fn separator_byte(separator: char) -> Result<u8> {
    let usable = separator.is_ascii() && !matches!(separator, '"' | '\n' | '\r');
    usable.then_some(separator as u8).ok_or_else(|| Error::invalid(OptionError::Separator(separator)))
}

/// Reads CSV as rows of a schema, finding columns by the names in the header.
///
/// It finds the separator and skips title lines and empty rows by itself. An empty cell with no quotes is null, as are `NA`,
/// `N/A` and `NULL` outside string columns.
#[derive(Clone)]
pub struct CsvRows {
    columns: SourceSchema,
    limits: Limits,
    separator: Option<u8>,
    decimal: Option<char>,
    nulls: Vec<String>,
    /// None unless it is set, and then none for no quoting.
    quote: Option<Option<u8>>,
    passed_over: Arc<PassedOver>,
}

flow_core::debug_by_name!(for CsvRows);

/// Lines that were not taken for rows, counted by all clones.
#[derive(Default)]
struct PassedOver {
    empty_rows: AtomicU64,
    headers: AtomicU64,
}

impl CsvRows {
    /// Reads rows of `schema`.
    pub fn new(schema: impl Into<SourceSchema>) -> Self {
        Self {
            columns: schema.into(),
            limits: Limits::default(),
            separator: None,
            decimal: None,
            nulls: Vec::new(),
            quote: None,
            passed_over: Arc::default(),
        }
    }

    /// Sets the separator, in place of finding `,`, `;`, `|` or a tab in the header.
    pub fn separator(self, separator: char) -> Result<Self> {
        Ok(Self { separator: Some(separator_byte(separator)?), ..self })
    }

    /// Sets the character around quoted cells, or that there is none. Unless set it is `"`, and between tabs only if the
    /// file shows that it quotes.
    pub fn quote(self, quote: Option<char>) -> Result<Self> {
        match quote {
            None | Some('"' | '\'') => Ok(Self { quote: Some(quote.map(|quote| quote as u8)), ..self }),
            Some(other) => Err(Error::invalid(OptionError::Quote(other))),
        }
    }

    /// Sets the decimal mark, `.` or `,`. The other one, or a space, may then separate thousands.
    pub fn decimal(self, mark: char) -> Result<Self> {
        match mark {
            '.' | ',' => Ok(Self { decimal: Some(mark), ..self }),
            _ => Err(Error::invalid(OptionError::Decimal(mark))),
        }
    }

    /// Names more texts that mean null, in all columns.
    #[must_use]
    pub fn nulls(self, nulls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { nulls: nulls.into_iter().map(Into::into).collect(), ..self }
    }

    /// Reads a timestamp column by the codes of `strftime`, such as `%d/%m/%Y`, in UTC unless they give an offset.
    pub fn time_format(self, column: &str, format: &str) -> Result<Self> {
        Ok(Self { columns: self.columns.time_format(column, format)?, ..self })
    }

    /// With other limits.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }
}

impl crate::text::sealed::Sealed for CsvRows {}

impl TextFormat for CsvRows {
    type Record = Row;

    fn reader(&self, memory: Option<&str>) -> Fallible<Box<dyn TextReader<Row>>> {
        Ok(Box::new(read::Reader::new(self.clone(), memory)?))
    }

    fn file_warnings(&self) -> Vec<String> {
        let PassedOver { empty_rows, headers } = &*self.passed_over;
        let counts = [(empty_rows.load(Relaxed), "empty rows"), (headers.load(Relaxed), "repeated headers")];
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{what} passed over: {count}"))
            .collect()
    }
}
