//! Writes CSV.

use std::fmt::Write;

use flow_core::{Fallible, Result, Row, Value};

use crate::Encoder;

/// Writes rows as CSV under a header: null as an empty cell, empty text as `""`, nested values as JSON.
#[derive(Clone)]
pub struct CsvEncoder {
    separator: u8,
    for_spreadsheet: bool,
    cell: String,
}

flow_core::debug_by_name!(for CsvEncoder);

impl Default for CsvEncoder {
    fn default() -> Self {
        Self { separator: b',', for_spreadsheet: false, cell: String::new() }
    }
}

impl CsvEncoder {
    /// Separates with commas, and writes values exactly.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the separator.
    pub fn separator(self, separator: char) -> Result<Self> {
        Ok(Self { separator: super::separator_byte(separator)?, ..self })
    }

    /// Puts a `'` before text that a spreadsheet would run as a formula.
    #[must_use]
    pub fn for_spreadsheet(self, for_spreadsheet: bool) -> Self {
        Self { for_spreadsheet, ..self }
    }

    fn put(&self, index: usize, text: &str, is_text: bool, must_quote: bool, out: &mut Vec<u8>) {
        out.extend((index > 0).then_some(self.separator));
        let like_formula =
            || text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
        let guard = if self.for_spreadsheet && is_text && like_formula() { "'" } else { "" };
        // A spreadsheet may split at another separator than ours, which would start a new cell inside the text.
        let may_split = |byte| self.for_spreadsheet && matches!(byte, b',' | b';' | b'\t');
        let is_special =
            |byte| matches!(byte, b'"' | b'\n' | b'\r') || byte == self.separator || may_split(byte);
        let is_invisible = text.trim_ascii().is_empty() || text.starts_with('\u{feff}');
        if text.bytes().any(is_special) || must_quote || (is_text && is_invisible) {
            out.extend_from_slice(format!("\"{guard}{}\"", text.replace('"', "\"\"")).as_bytes());
        } else {
            out.extend_from_slice(guard.as_bytes());
            out.extend_from_slice(text.as_bytes());
        }
    }
}

impl Encoder<Row> for CsvEncoder {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        // Quotes tell such a row from a second header.
        let is_name = |value: &Value| matches!(value, Value::String(text) if row.schema().index_of(text.trim_ascii()).is_some());
        let is_like_header = row.values().iter().all(is_name);
        for (index, value) in row.values().iter().enumerate() {
            self.cell.clear();
            write!(self.cell, "{value}")?;
            let must_quote = match value {
                // A header of one name does not show the separator, so a reader assumes commas.
                _ if row.values().len() == 1 && self.separator != b'\t' && self.cell.contains(',') => true,
                Value::Bytes(_) => self.cell.eq_ignore_ascii_case("NULL"),
                _ => is_like_header && row.values().len() > 1,
            };
            let is_like_thousands = |(before, after)| crate::numbers::is_like_thousands(before, after);
            if self.separator == b';'
                && matches!(value, Value::Double(_) | Value::Float(_) | Value::Decimal(_))
                && self.cell.split_once('.').is_some_and(is_like_thousands)
            {
                // Between semicolons, `1.234` may be read as a thousand and more.
                self.cell.push('0');
            }
            self.put(index, &self.cell, matches!(value, Value::String(_) | Value::Bytes(_)), must_quote, out);
        }
        Ok(())
    }

    fn start_file(&mut self, first: &Row, out: &mut Vec<u8>) {
        for (index, column) in first.schema().columns().iter().enumerate() {
            self.put(index, column.name(), true, false, out);
        }
        out.push(b'\n');
    }
}
