//! A number as Java's serializers write it.

use flow_core::{Error, Fallible, Result, Row, Schema, Timestamp, Type, Value};

use crate::{Decoder, Encoder};

#[derive(Debug, thiserror::Error)]
enum BigEndianError {
    #[error(
        "a big-endian number needs exactly one column, of an integer type, float, double, boolean or timestamp, not {schema}"
    )]
    Columns { schema: Schema },
    #[error(
        "it has {found} bytes, and a big-endian {kind} has {width}; Java's Long is int64, its Integer int32 and its Short int16"
    )]
    Width { found: usize, kind: Type, width: usize },
}

/// Reads and writes one number with its highest byte first, as Kafka's `LongSerializer` and its like do. The column's type
/// gives the width. A timestamp is eight bytes of milliseconds.
#[derive(Debug, Clone)]
pub struct BigEndian {
    schema: Schema,
    width: usize,
}

impl BigEndian {
    /// For rows of `schema`, which has one such column.
    pub fn new(schema: Schema) -> Result<Self> {
        let width = match schema.columns().iter().map(|column| column.kind()).collect::<Vec<_>>()[..] {
            [Type::Int8 | Type::Boolean] => 1,
            [Type::Int16] => 2,
            [Type::Int32 | Type::Float] => 4,
            [Type::Int64 | Type::UInt64 | Type::Double | Type::Timestamp] => 8,
            _ => return Err(Error::invalid(BigEndianError::Columns { schema })),
        };
        Ok(Self { schema, width })
    }
}

impl Decoder for BigEndian {
    type Record = Row;

    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        let kind = self.schema.columns()[0].kind();
        if message.len() != self.width {
            return Err(BigEndianError::Width {
                found: message.len(),
                kind: kind.clone(),
                width: self.width,
            }
            .into());
        }
        let unused = 64 - 8 * self.width;
        let bits = message.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let signed = (bits as i64) << unused >> unused;
        let value = match kind {
            Type::Boolean => Value::Boolean(bits != 0),
            Type::UInt64 => Value::UInt64(bits),
            Type::Float => f32::from_bits(bits as u32).into(),
            Type::Double => f64::from_bits(bits).into(),
            Type::Timestamp => Timestamp::from_millis(signed).into(),
            _ => Value::Int64(signed),
        };
        Ok(Row::of_values(self.schema, [value]))
    }
}

/// Null is written as no bytes.
impl Encoder<Row> for BigEndian {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        let bits = match *row.values() {
            [Value::Null] => return Ok(()),
            [Value::Boolean(flag)] => flag.into(),
            [Value::Int64(number)] => number as u64,
            [Value::UInt64(number)] => number,
            [Value::Float(number)] => number.to_bits().into(),
            [Value::Double(number)] => number.to_bits(),
            [Value::Timestamp(time)] => time.as_millis() as u64,
            _ => return Err(BigEndianError::Columns { schema: row.schema() }.into()),
        };
        out.extend_from_slice(&bits.to_be_bytes()[8 - self.width..]);
        Ok(())
    }
}
