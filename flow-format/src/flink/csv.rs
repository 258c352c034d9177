//! Flink's `csv`, which has no header.

use flow_core::{Fallible, Row, Schema, Type, Value};

use super::{FlinkStyle, Tolerance, scalars};
use crate::csv::Splitter;
use crate::error::FormatError;
use crate::{Decoder, Encoder, Lines};

#[derive(Debug, Clone)]
pub struct CsvDialect {
    pub separator: u8,
    pub quote: Option<u8>,
    /// What parts the items of a list, or the fields of a struct.
    pub inner_separator: String,
    pub null: Option<String>,
    pub allows_comments: bool,
}

pub struct FlinkCsv {
    schema: Schema,
    dialect: CsvDialect,
    tolerance: Tolerance,
    splitter: Splitter,
}

impl Clone for FlinkCsv {
    fn clone(&self) -> Self {
        Self {
            tolerance: self.tolerance.clone(),
            ..Self::new(self.schema, self.dialect.clone(), self.tolerance.style)
        }
    }
}

const HEADER: &str =
    ", so this looks like a header, which Flink's `csv` does not have. Use the format `flow-csv`";

impl FlinkCsv {
    pub fn new(schema: Schema, dialect: CsvDialect, style: FlinkStyle) -> Self {
        Self {
            schema,
            splitter: Splitter::new(dialect.separator, dialect.quote),
            dialect,
            tolerance: Tolerance::new(style),
        }
    }

    fn row(&mut self, message: &[u8]) -> Fallible<Row> {
        self.splitter
            .split(message, true)
            .filter(|_| !self.splitter.has_stray_quote)
            .ok_or(FormatError::StrayQuote)?;
        let (found, expected) = (self.splitter.len(), self.schema.len());
        let has_more = self.splitter.cells().skip(expected).any(|cell| !cell.is_empty());
        if has_more || (found < expected && !self.tolerance.style.ignores_errors) {
            return Err(FormatError::CellsOfTable { found, expected }.into());
        }
        let mut row = Row::nulls(self.schema);
        for ((slot, column), cell) in
            row.values_mut().iter_mut().zip(self.schema.columns()).zip(self.splitter.cells())
        {
            let text = str::from_utf8(cell).or(Err(FormatError::NotUtf8))?;
            let explain = |error: FormatError| {
                let is_name = text.trim().eq_ignore_ascii_case(column.name());
                if is_name { super::unfit(text, column.kind(), HEADER) } else { error }.inside(column.name())
            };
            *slot = self.value(text, column.kind()).map_err(explain)?;
        }
        Ok(row)
    }

    fn value(&self, text: &str, kind: &Type) -> Result<Value, FormatError> {
        let parts = || text.split(&self.dialect.inner_separator).filter(|_| !text.is_empty());
        match kind {
            _ if self.dialect.null.as_deref() == Some(text) => Ok(Value::Null),
            Type::List(item) => {
                parts().map(|part| self.value(part, item)).collect::<Result<_, _>>().map(Value::List)
            }
            Type::String | Type::Bytes | Type::Boolean => {
                self.tolerance.field(scalars::read(text, kind, self.tolerance.style))
            }
            _ if text.is_empty() => Ok(Value::Null),
            Type::Struct(fields) if parts().count() == fields.len() => {
                let values =
                    parts().zip(fields.columns()).map(|(part, field)| self.value(part, field.kind()));
                Ok(Row::of_values(*fields, values.collect::<Result<Vec<_>, _>>()?).into())
            }
            _ => self.tolerance.field(scalars::read(text, kind, self.tolerance.style)),
        }
    }

    fn cell(&self, value: &Value, out: &mut Vec<u8>) -> std::io::Result<()> {
        let parts = match value {
            Value::List(items) => items,
            Value::Struct(fields) => fields.values(),
            Value::Null => {
                return std::io::Write::write_all(
                    out,
                    self.dialect.null.as_deref().unwrap_or_default().as_bytes(),
                );
            }
            _ => return scalars::write(value, false, out),
        };
        parts.iter().enumerate().try_for_each(|(index, part)| {
            out.extend_from_slice(if index == 0 { b"" } else { self.dialect.inner_separator.as_bytes() });
            self.cell(part, out)
        })
    }
}

impl Decoder for FlinkCsv {
    type Record = Row;

    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        let row = self.row(message);
        self.tolerance.record(row)
    }

    fn decode_all(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible {
        let is_comment = self.dialect.allows_comments && message.trim_ascii_start().starts_with(b"#");
        if is_comment { Ok(()) } else { self.decode(message).map(|row| rows.push(row)) }
    }

    fn warnings(&self) -> Vec<String> {
        self.tolerance.warnings()
    }

    fn lines(&self) -> Lines {
        let CsvDialect { separator, quote, allows_comments, .. } = self.dialect;
        Lines { csv: quote.map(|quote| (separator, quote)), allows_comments, keeps_blank: false }
    }
}

impl Encoder<Row> for FlinkCsv {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        let CsvDialect { separator, quote, .. } = self.dialect;
        for (index, value) in row.values().iter().enumerate() {
            out.extend((index > 0).then_some(separator));
            let start = out.len();
            self.cell(value, out)?;
            let is_special =
                |byte: &u8| [Some(separator), quote].contains(&Some(*byte)) || b"\n\r #".contains(byte);
            // A line with nothing on it would be passed over.
            if let Some(quote) = quote.filter(|_| {
                out[start..].iter().any(is_special) || (out.len() == start && row.values().len() == 1)
            }) {
                let text = out.split_off(start);
                out.push(quote);
                out.extend(
                    text.into_iter()
                        .flat_map(|byte| std::iter::repeat_n(byte, 1 + usize::from(byte == quote))),
                );
                out.push(quote);
            }
        }
        Ok(())
    }
}
