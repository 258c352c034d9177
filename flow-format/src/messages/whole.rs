//! A message as the one column of a row.

use flow_core::{Error, Fallible, Result, Row, Schema, Type, Value};

use crate::{Decoder, Encoder};

#[derive(Debug, thiserror::Error)]
enum WholeError {
    #[error("a message of text or bytes needs exactly one column, of type string or bytes, not {schema}")]
    Columns { schema: Schema },
    #[error("the message is not UTF-8; make its column bytes")]
    NotUtf8,
}

/// Reads and writes a message as it is: as text if the column is a `string`, and as `bytes` otherwise.
#[derive(Debug, Clone)]
pub struct Whole(Schema);

impl Whole {
    /// For rows of `schema`, which has one such column.
    pub fn new(schema: Schema) -> Result<Self> {
        match schema.columns() {
            [only] if matches!(only.kind(), Type::String | Type::Bytes) => Ok(Self(schema)),
            _ => Err(Error::invalid(WholeError::Columns { schema })),
        }
    }
}

impl Decoder for Whole {
    type Record = Row;

    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        let (mut row, is_text) = (Row::nulls(self.0), *self.0.columns()[0].kind() == Type::String);
        row.values_mut()[0] = if is_text {
            str::from_utf8(message).or(Err(WholeError::NotUtf8))?.into()
        } else {
            message.into()
        };
        Ok(row)
    }
}

impl Encoder<Row> for Whole {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        match row.values() {
            [Value::String(text)] => out.extend_from_slice(text.as_bytes()),
            [Value::Bytes(bytes)] => out.extend_from_slice(bytes),
            [Value::Null] => {}
            _ => return Err(WholeError::Columns { schema: row.schema() }.into()),
        }
        Ok(())
    }
}
