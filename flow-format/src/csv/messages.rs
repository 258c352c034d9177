//! CSV in messages, which have no header.

use flow_core::{Fallible, Row};

use super::CsvRows;
use super::body::Body;
use super::header::Header;
use crate::Decoder;
use crate::error::FormatError;

#[derive(Debug, thiserror::Error)]
#[error("the message has {count} lines of CSV, where one is expected")]
struct NotOneRow {
    count: usize,
}

/// Reads messages of one or more lines of CSV, whose cells are in the order of the schema.
pub struct CsvMessages {
    format: CsvRows,
    body: Option<Box<Body>>,
}

flow_core::debug_by_name!(for CsvMessages);

/// The separator is a comma unless `format` has another.
impl From<CsvRows> for CsvMessages {
    fn from(format: CsvRows) -> Self {
        Self { format, body: None }
    }
}

impl Clone for CsvMessages {
    fn clone(&self) -> Self {
        self.format.clone().into()
    }
}

impl Decoder for CsvMessages {
    type Record = Row;

    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        let mut rows = Vec::new();
        self.decode_all(message, &mut rows)?;
        let count = rows.len();
        rows.pop().filter(|_| count == 1).ok_or_else(|| NotOneRow { count }.into())
    }

    fn decode_all(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible {
        let format = &self.format;
        if message.len() > format.limits.row_size {
            return Err(FormatError::TooLarge { limit: format.limits.row_size }.into());
        }
        let body = match &mut self.body {
            Some(body) => body,
            none => {
                let names =
                    format.columns.schema.columns().iter().map(|column| column.name().to_owned()).collect();
                let header = Header { separator: format.separator.unwrap_or(b','), names, quoted: None };
                none.insert(Box::new(Body::new(header, format, format.quote.unwrap_or(Some(b'"')))?))
            }
        };
        if message.is_empty() && format.columns.schema.len() == 1 {
            let null = Row::nulls(format.columns.schema);
            return Ok(null.check_required().map(|()| rows.push(null))?);
        }
        let mut rest = message;
        while let Some(start) = rest.iter().position(|byte| !matches!(byte, b'\n' | b'\r')) {
            let len = body.splitter.split(&rest[start..], true).ok_or(FormatError::StrayQuote)?;
            if body.splitter.has_stray_quote {
                return Err(FormatError::StrayQuote.into());
            }
            // One message must not change how the next is read, so none remembers a decimal mark.
            rows.push(body.row(format, &mut None)?);
            rest = &rest[start + len..];
        }
        Ok(())
    }
}
