//! Makes a row of the cells of one record below the header.

use std::borrow::Cow;

use flow_core::{Fallible, Row, Type, Value};

use super::CsvRows;
use super::header::Header;
use super::split::Splitter;
use crate::error::FormatError;
use crate::json;
use crate::numbers;

pub(super) struct Body {
    pub(super) header: Header,
    /// It holds the record in question.
    pub(super) splitter: Splitter,
    places: Vec<usize>,
    /// Whether a space follows each separator, as in `a, b`.
    padded: bool,
}

/// After a space, the parser has not taken a quote for one.
fn unpadded(cell: &str) -> Cow<'_, str> {
    let Some(bare) = cell.strip_prefix(' ') else { return cell.into() };
    bare.strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .map_or(bare.into(), |inside| inside.replace("\"\"", "\"").into())
}

impl Body {
    pub(super) fn new(header: Header, format: &CsvRows, quote: Option<u8>) -> Result<Self, FormatError> {
        let (splitter, places) = (Splitter::new(header.separator, quote), header.places(&format.columns)?);
        let padded = header.names.len() > 1
            && !header.names[0].starts_with(' ')
            && header.names[1..].iter().all(|name| name.starts_with(' '));
        Ok(Self { header, splitter, places, padded })
    }

    /// The header that the record is, as in files that were joined end to end. It may have its columns in another order.
    ///
    /// With one column, that cannot be told from a value; with more, a row of the same texts shows by being quoted
    /// differently.
    pub(super) fn next_header(&self, row: &Fallible<Row>) -> Option<Header> {
        let is_quoted_alike = self.header.quoted.is_none_or(|quoted| quoted == self.splitter.quoted_cells());
        let is_text =
            |row: &Row| row.values().iter().all(|value| matches!(value, Value::String(_) | Value::Bytes(_)));
        if self.header.names.len() < 2 || row.as_ref().is_ok_and(|row| !is_quoted_alike || !is_text(row)) {
            return None;
        }
        // One text that is a column's name is too little to go by, so then all names must be there.
        let all: Vec<usize> =
            if self.places.len() < 2 { (0..self.header.names.len()).collect() } else { Vec::new() };
        self.header.named_by(&self.splitter, if all.is_empty() { &self.places } else { &all })
    }

    /// A spreadsheet saves an empty row as separators with nothing between them.
    pub(super) fn is_at_empty_row(&self, row: &Fallible<Row>) -> bool {
        self.splitter.cells().all(|cell| cell.trim_ascii().is_empty())
            && !row.as_ref().is_ok_and(|row| row.values().iter().any(|value| !value.is_null()))
    }

    /// Whether a record above the header would pass for a row below it. A title fills few cells.
    pub(super) fn is_like_a_row(&self, format: &CsvRows) -> bool {
        let filled = self.splitter.cells().filter(|cell| !cell.trim_ascii().is_empty()).count();
        self.splitter.len() == self.header.names.len()
            && filled * 2 > self.splitter.len()
            && self.row(format, &mut None).is_ok()
    }

    pub(super) fn row(&self, format: &CsvRows, decimal: &mut Option<char>) -> Fallible<Row> {
        let (found, expected) = (self.splitter.len(), self.header.names.len());
        // Only cells that have no name and no value may be missing or extra.
        let named = || self.header.names.iter().skip(found).any(|name| !name.trim().is_empty());
        if found != expected && (named() || self.splitter.cells().skip(expected).any(|cell| !cell.is_empty()))
        {
            return Err(FormatError::CellCount { found, expected }.into());
        }
        let mut row = Row::nulls(format.columns.schema);
        let cells = row.values_mut().iter_mut().zip(&self.places).enumerate();
        for (slot, (value, &place)) in cells.filter(|(_, (_, place))| **place < found) {
            let text = str::from_utf8(self.splitter.cell(place)).or(Err(FormatError::NotUtf8))?;
            let text = if self.padded && place > 0 { unpadded(text) } else { text.into() };
            *value = self
                .value(&text, self.splitter.is_quoted(place), slot, format, decimal)
                .map_err(|error| error.inside(&format.columns.name(slot)))?;
        }
        row.check_required()?;
        Ok(row)
    }

    fn value(
        &self,
        text: &str,
        is_quoted: bool,
        slot: usize,
        format: &CsvRows,
        decimal: &mut Option<char>,
    ) -> Result<Value, FormatError> {
        let cell = &format.columns.cells[slot];
        let kind = &cell.kind;
        let bare = text.trim();
        let refuse = |advice| cell.refuse(text, advice);
        let is_usual_null = || ["", "NA", "N/A", "NULL"].iter().any(|null| bare.eq_ignore_ascii_case(null));
        match kind {
            _ if (text.is_empty() && !is_quoted) || format.nulls.iter().any(|null| null == bare) => {
                Ok(Value::Null)
            }
            Type::String => Ok(text.into()),
            // `NULL` is Base64 too.
            Type::Bytes if is_quoted && (text.is_empty() || text.eq_ignore_ascii_case("NULL")) => {
                cell.scalar(text).map_err(refuse)
            }
            _ if is_usual_null() => Ok(Value::Null),
            _ if cell.is_number() => {
                let plain = match format.decimal {
                    Some(mark) => numbers::with_known_mark(bare, mark),
                    None => numbers::with_found_mark(
                        bare,
                        kind.integer_range().is_some(),
                        self.header.separator,
                        decimal,
                    ),
                };
                plain.and_then(|plain| cell.scalar(&plain)).map_err(refuse)
            }
            _ => json::convert_text(text, cell),
        }
    }
}
