//! Debezium's changes through a registry. The envelope is read as a row, whose `before` and `after` are structs.

use flow_core::{Column, Fallible, Row, Schema, Type, Value};
use flow_format::engine::{CHANGE_COLUMN, ChangeReader, DebeziumOptions};
use flow_format::{Decoder, Encoder};

use crate::decoder::RegistryDecoder;
use crate::encoder::RegistryEncoder;

/// The envelope of changes to `table`. Its `source` is left out unless a column of `all` needs it.
fn envelope(table: Schema, all: Option<Schema>) -> Fallible<Schema> {
    let mut columns = vec![
        Column::new("before", Type::Struct(table)),
        Column::new("after", Type::Struct(table)),
        Column::new("op", Type::String),
    ];
    if all.is_some_and(|all| {
        all.columns().iter().any(|column| column.name().starts_with('$') && column.name() != CHANGE_COLUMN)
    }) {
        let source =
            Schema::parse([("ts_ms", "int64"), ("db", "string"), ("schema", "string"), ("table", "string")])?;
        columns.extend([Column::new("ts_ms", Type::Int64), Column::new("source", Type::Struct(source))]);
    }
    Ok(Schema::new(columns)?)
}

#[derive(Clone)]
pub(crate) struct ChangeDecoder {
    envelopes: RegistryDecoder<Row>,
    changes: ChangeReader,
}

impl ChangeDecoder {
    pub(crate) fn new(
        schema: Schema,
        options: &DebeziumOptions,
        decoder_of: impl FnOnce(Schema) -> Fallible<RegistryDecoder<Row>>,
    ) -> Fallible<Self> {
        let changes = ChangeReader::new(schema, options)?;
        Ok(Self { envelopes: decoder_of(envelope(changes.table(), Some(schema))?)?, changes })
    }
}

impl Decoder for ChangeDecoder {
    type Record = Row;

    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        let mut rows = Vec::new();
        self.decode_all(message, &mut rows)?;
        ChangeReader::only(rows)
    }

    fn decode_all(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible {
        if message.is_empty() {
            return Ok(());
        }
        let mut envelope = self.envelopes.decode(message)?;
        let sides = [0, 1].map(|side| match std::mem::take(&mut envelope.values_mut()[side]) {
            Value::Struct(row) => Some(*row),
            _ => None,
        });
        let metadata = |part: usize| {
            let value = match (part, &envelope.values()[4]) {
                (0, _) => &envelope.values()[3],
                (_, Value::Struct(source)) => &source.values()[part - 1],
                _ => &Value::Null,
            };
            if let Value::Int64(millis) = value {
                flow_core::Timestamp::from_millis(*millis).into()
            } else {
                value.clone()
            }
        };
        self.changes.push(envelope.get::<Option<&str>>("op")?.unwrap_or_default(), sides, metadata, rows)
    }

    fn warnings(&self) -> Vec<String> {
        self.envelopes.warnings().into_iter().filter(|warning| warning.contains("`after")).collect()
    }
}

/// Writes an update as a delete and an insert, as Flink does.
#[derive(Clone)]
pub(crate) struct ChangeEncoder {
    envelopes: RegistryEncoder<Row>,
    table: Schema,
    envelope: Schema,
}

impl ChangeEncoder {
    pub(crate) fn new(
        schema: Schema,
        encoder_of: impl FnOnce(Schema) -> Fallible<RegistryEncoder<Row>>,
    ) -> Fallible<Self> {
        let table =
            Schema::new(schema.columns().iter().filter(|column| column.name() != CHANGE_COLUMN).cloned())?;
        let envelope = envelope(table, None)?;
        Ok(Self { envelopes: encoder_of(envelope)?, table, envelope })
    }
}

impl Encoder<Row> for ChangeEncoder {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        let own = Row::of_values(self.table, row.values().iter().cloned()).into();
        let parts = match ChangeReader::is_taken_back(row) {
            true => [own, Value::Null, "d".into()],
            false => [Value::Null, own, "c".into()],
        };
        self.envelopes.encode(&Row::of_values(self.envelope, parts), out)
    }

    fn check_start(&self, subject: &str) -> Fallible {
        self.envelopes.check_start(subject)
    }

    fn open(&self, subject: &str) -> Fallible {
        self.envelopes.open(subject)
    }
}
