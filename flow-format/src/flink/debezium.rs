//! Flink's `debezium-json`.

use flow_core::{Fallible, Row, Schema, Timestamp, Type, Value};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{CHANGE_COLUMN, FlinkJson, FlinkJsonEncoder, FlinkStyle};
use crate::error::FormatError;
use crate::{Decoder, Encoder, Limits};

/// A column whose name is `$` and one of these gets that part of the envelope.
pub const DEBEZIUM_METADATA: [(&str, Type); 5] = [
    ("ingestion-timestamp", Type::Timestamp),
    ("source.timestamp", Type::Timestamp),
    ("source.database", Type::String),
    ("source.schema", Type::String),
    ("source.table", Type::String),
];

#[derive(Debug, thiserror::Error)]
enum DebeziumError {
    #[error(
        "a change has the `op` {op:?}, and only r, c, u and d are known. If its envelope has a `payload`, set `debezium-json.schema-include`"
    )]
    Operation { op: String },
    #[error("an update or a delete has no `before`; in PostgreSQL, set the table's REPLICA IDENTITY to FULL")]
    NoBefore,
    #[error("a change has no `after`")]
    NoAfter,
    #[error("a message has {count} changes, where one is expected")]
    NotOne { count: usize },
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
    op: Option<String>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
    #[serde(borrow)]
    source: Option<&'a RawValue>,
    #[serde(borrow)]
    ts_ms: Option<&'a RawValue>,
}

/// Reads a change as one or two rows. It writes an update as a delete and an insert.
#[derive(Clone)]
pub struct Debezium {
    rows: FlinkJson,
    has_schema: bool,
    encoder: FlinkJsonEncoder,
    change: Option<usize>,
    /// Each column's place, and that of its name in [`DEBEZIUM_METADATA`].
    metadata: Vec<(usize, usize)>,
}

impl Debezium {
    /// With `has_schema`, each change is in the field `payload`.
    pub fn new(
        schema: Schema,
        style: FlinkStyle,
        has_schema: bool,
        encoder: FlinkJsonEncoder,
        limits: Limits,
    ) -> Self {
        let place =
            |(part, (name, _)): (usize, &(&str, Type))| Some((schema.index_of(&format!("${name}"))?, part));
        let metadata = DEBEZIUM_METADATA.iter().enumerate().filter_map(place).collect();
        Self {
            rows: FlinkJson::new(schema, style, limits),
            has_schema,
            encoder,
            change: schema.index_of(CHANGE_COLUMN),
            metadata,
        }
    }

    fn changes(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible {
        let mut envelope: Envelope<'_> =
            serde_json::from_str(self.rows.text(message)?).map_err(FormatError::from)?;
        if let Some(payload) = envelope.payload.filter(|_| self.has_schema) {
            envelope = serde_json::from_str(payload.get()).map_err(FormatError::from)?;
        }
        let [before, after] =
            [envelope.before.ok_or(DebeziumError::NoBefore), envelope.after.ok_or(DebeziumError::NoAfter)];
        let sides = match envelope.op.as_deref() {
            Some("c" | "r") => [None, Some(("+I", after?))],
            Some("u") => [Some(("-U", before?)), Some(("+U", after?))],
            Some("d") => [Some(("-D", before?)), None],
            other => {
                return Err(DebeziumError::Operation {
                    op: other.unwrap_or_default().chars().take(20).collect(),
                }
                .into());
            }
        };
        for (kind, json) in sides.into_iter().flatten() {
            let mut row = self.rows.row(json.get().as_bytes())?;
            self.change.into_iter().for_each(|place| row.values_mut()[place] = kind.into());
            self.metadata
                .iter()
                .for_each(|&(place, part)| row.values_mut()[place] = metadata(&envelope, part));
            rows.push(row);
        }
        Ok(())
    }
}

fn metadata(envelope: &Envelope<'_>, part: usize) -> Value {
    let parsed = |json: Option<&RawValue>| {
        json.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or(serde_json::Value::Null)
    };
    match part {
        0 => parsed(envelope.ts_ms).as_i64().map(Timestamp::from_millis).into(),
        1 => parsed(envelope.source)["ts_ms"].as_i64().map(Timestamp::from_millis).into(),
        _ => parsed(envelope.source)[["db", "schema", "table"][part - 2]].as_str().into(),
    }
}

impl Decoder for Debezium {
    type Record = Row;

    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        let mut rows = Vec::new();
        self.decode_all(message, &mut rows)?;
        let count = rows.len();
        rows.pop().filter(|_| count == 1).ok_or_else(|| DebeziumError::NotOne { count }.into())
    }

    fn decode_all(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible {
        let outcome = if message.is_empty() { Ok(()) } else { self.changes(message, rows) };
        self.rows.tolerance.record(outcome)
    }

    fn warnings(&self) -> Vec<String> {
        self.rows.warnings()
    }
}

impl Encoder<Row> for Debezium {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        let is_taken_back = self.change.is_some_and(
            |place| matches!(&row.values()[place], Value::String(kind) if kind.starts_with('-')),
        );
        let (start, end) = match is_taken_back {
            true => (r#"{"before":"#, r#","after":null,"op":"d"}"#),
            false => (r#"{"before":null,"after":"#, r#","op":"c"}"#),
        };
        out.extend_from_slice(start.as_bytes());
        self.encoder.object(row, out)?;
        out.extend_from_slice(end.as_bytes());
        Ok(())
    }
}
