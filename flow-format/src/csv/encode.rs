//! Writes CSV.

use std::fmt::Write;

use flow_core::{Fallible, Result, Row, Value};

use crate::Encoder;

/// Writes rows as CSV under a header: null as an empty cell, empty text as `""`, lists as JSON.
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

    fn put(&self, index: usize, text: &str, is_text: bool, out: &mut Vec<u8>) {
        out.extend((index > 0).then_some(self.separator));
        let like_formula =
            || text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
        let guard = if self.for_spreadsheet && is_text && like_formula() { "'" } else { "" };
        // A spreadsheet may split at another separator than ours, which would start a new cell inside the text.
        let may_split = |byte| self.for_spreadsheet && matches!(byte, b',' | b';' | b'\t');
        let is_special =
            |byte| matches!(byte, b'"' | b'\n' | b'\r') || byte == self.separator || may_split(byte);
        if text.bytes().any(is_special) || (is_text && text.is_empty()) {
            out.extend_from_slice(format!("\"{guard}{}\"", text.replace('"', "\"\"")).as_bytes());
        } else {
            out.extend_from_slice(guard.as_bytes());
            out.extend_from_slice(text.as_bytes());
        }
    }
}

impl Encoder<Row> for CsvEncoder {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        for (index, value) in row.values().iter().enumerate() {
            self.cell.clear();
            write!(self.cell, "{value}")?;
            self.put(index, &self.cell, matches!(value, Value::String(_) | Value::Bytes(_)), out);
        }
        Ok(())
    }

    fn start_file(&mut self, first: &Row, out: &mut Vec<u8>) {
        for (index, column) in first.schema().columns().iter().enumerate() {
            self.put(index, column.name(), true, out);
        }
        out.push(b'\n');
    }
}
