//! A message as the one column of a row.

use std::io::Write;

use flow_core::{Error, Fallible, Result, Row, Schema, Type, Value};

use crate::schema::SourceSchema;
use crate::{Decoder, Encoder};

#[derive(Debug, thiserror::Error)]
enum WholeError {
    #[error("a message of text or bytes needs exactly one column, not {schema}")]
    Columns { schema: Schema },
    #[error("the message is not UTF-8; make its column bytes")]
    NotUtf8,
}

/// Reads and writes a message as one value: as it is if the column is `bytes`, and otherwise as the text of a CSV cell.
#[derive(Debug, Clone)]
pub struct Whole(SourceSchema);

impl Whole {
    /// For rows of `schema`, which has one column.
    pub fn new(schema: impl Into<SourceSchema>) -> Result<Self> {
        let columns: SourceSchema = schema.into();
        match columns.schema.len() {
            1 => Ok(Self(columns)),
            _ => Err(Error::invalid(WholeError::Columns { schema: columns.schema })),
        }
    }
}

impl Decoder for Whole {
    type Record = Row;

    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        let cell = &self.0.cells[0];
        let value = match cell.kind {
            Type::Bytes => message.into(),
            _ => crate::json::convert_text(str::from_utf8(message).or(Err(WholeError::NotUtf8))?, cell)
                .map_err(|error| error.inside(&self.0.name(0)))?,
        };
        Ok(Row::of_values(self.0.schema, [value]))
    }
}

impl Encoder<Row> for Whole {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        match row.values() {
            [Value::String(text)] => out.extend_from_slice(text.as_bytes()),
            [Value::Bytes(bytes)] => out.extend_from_slice(bytes),
            [other] => write!(out, "{other}")?,
            _ => return Err(WholeError::Columns { schema: row.schema() }.into()),
        }
        Ok(())
    }
}
