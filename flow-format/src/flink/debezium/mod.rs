//! Debezium's changes as JSON, with or without Kafka Connect's schema around them.

mod changes;
mod values;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use changes::{ChangeReader, DEBEZIUM_METADATA, DebeziumOptions};
use flow_core::{Fallible, Row, Schema, Timestamp, Type, Value};
use serde::Deserialize;
use serde_json::value::RawValue;
use values::{ConnectType, Evidence};

use super::json::read_value;
use super::{FlinkJson, FlinkJsonEncoder, FlinkStyle, Tolerance};
use crate::error::FormatError;
use crate::json::Fields;
use crate::logical::Unfit;
use crate::{Decoder, Encoder, Limits};

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
    op: Option<String>,
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    #[serde(borrow)]
    payload: Option<Box<Self>>,
    #[serde(borrow)]
    source: Option<&'a RawValue>,
    #[serde(borrow)]
    ts_ms: Option<&'a RawValue>,
}

/// Reads a change as one or two rows.
#[derive(Clone)]
pub struct Debezium {
    rows: FlinkJson,
    schema: Schema,
    changes: ChangeReader,
    /// Whether a column may have a value in one of Debezium's own spellings.
    has_special_column: bool,
    /// One for each column.
    evidence: Vec<Evidence>,
    /// The last schema that a message had, as text and as read.
    last_schema: Option<(String, Arc<ConnectType>)>,
    has_assumed_scale: Arc<AtomicBool>,
}

impl Debezium {
    pub fn new(
        schema: Schema,
        options: &DebeziumOptions,
        style: FlinkStyle,
        limits: Limits,
    ) -> Fallible<Self> {
        let mut evidence = Evidence::default();
        evidence.decimals = options.decimals;
        Ok(Self {
            rows: FlinkJson::new(schema, style, limits),
            schema,
            changes: ChangeReader::new(schema, options)?,
            has_special_column: schema.columns().iter().any(|column| column.kind().has(&values::is_special)),
            evidence: vec![evidence; schema.len()],
            last_schema: None,
            has_assumed_scale: Arc::default(),
        })
    }

    /// It writes an update as a delete and an insert.
    pub fn encoder(json: FlinkJsonEncoder) -> impl Encoder<Row> {
        ChangeWriter(json)
    }

    /// The columns of the table or the key, if `message` has their schema.
    pub fn columns_in(message: &[u8]) -> Option<Schema> {
        let envelope: Envelope<'_> = serde_json::from_slice(message).ok()?;
        let declared: ConnectType = serde_json::from_str(envelope.schema?.get()).ok()?;
        declared.field("after").unwrap_or(&declared).columns().ok()
    }

    fn changes(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible {
        let mut envelope: Envelope<'_> =
            serde_json::from_str(self.rows.text(message)?).map_err(FormatError::from)?;
        let declared = envelope.schema.map(|json| self.declared(json.get())).transpose()?;
        if let Some(payload) = envelope.payload.take().filter(|_| envelope.op.is_none()) {
            envelope = *payload;
        }
        let table = declared.as_ref().and_then(|declared| declared.field("after"));
        let mut side = |json: Option<&RawValue>| {
            json.map(|json| self.row(json.get(), table, envelope.source.is_some())).transpose()
        };
        let sides = [side(envelope.before)?, side(envelope.after)?];
        self.changes.push(
            envelope.op.as_deref().unwrap_or_default(),
            sides,
            |part| metadata(&envelope, part),
            rows,
        )
    }

    fn declared(&mut self, json: &str) -> Fallible<Arc<ConnectType>> {
        match &self.last_schema {
            Some((text, declared)) if text == json => Ok(declared.clone()),
            _ => {
                let declared = Arc::new(serde_json::from_str(json).map_err(FormatError::from)?);
                Ok(self.last_schema.insert((json.to_owned(), declared)).1.clone())
            }
        }
    }

    fn row(&mut self, json: &str, table: Option<&ConnectType>, is_from_debezium: bool) -> Fallible<Row> {
        if table.is_none() && !self.has_special_column && !json[1..].contains('{') {
            return self.rows.row(json.as_bytes());
        }
        let reading = Reading { tolerance: &self.rows.tolerance, is_from_debezium };
        let row = reading.object(json, self.schema, table, &mut self.evidence)?;
        if self.evidence.iter().any(|evidence| evidence.has_assumed_scale) {
            self.has_assumed_scale.store(true, Relaxed);
        }
        Ok(row)
    }
}

struct Reading<'a> {
    tolerance: &'a Tolerance,
    is_from_debezium: bool,
}

impl Reading<'_> {
    /// The fields of a nested object share the `evidence` of their column.
    fn object(
        &self,
        json: &str,
        schema: Schema,
        declared: Option<&ConnectType>,
        evidence: &mut [Evidence],
    ) -> Fallible<Row> {
        let Fields(names, values) = serde_json::from_str(json).map_err(FormatError::from)?;
        let mut row = Row::nulls(schema);
        for (slot, column) in schema.columns().iter().enumerate() {
            let Some(place) = names.iter().rposition(|name| name == column.name()) else { continue };
            let declared = declared.and_then(|declared| declared.field(column.name()));
            let own = slot.min(evidence.len() - 1);
            let value = self.value(values[place].get(), column.kind(), declared, &mut evidence[own]);
            row.values_mut()[slot] =
                self.tolerance.field(value).map_err(|error| match error.downcast::<FormatError>() {
                    Ok(own) => own.inside(column.name()).into(),
                    Err(other) => Unfit::inside(other, column.name()),
                })?;
        }
        Ok(row)
    }

    fn value(
        &self,
        json: &str,
        kind: &Type,
        declared: Option<&ConnectType>,
        evidence: &mut Evidence,
    ) -> Fallible<Value> {
        match kind {
            Type::Struct(fields) if json.starts_with('{') => {
                self.object(json, *fields, declared, std::slice::from_mut(evidence)).map(Value::from)
            }
            Type::List(item) if json.starts_with('[') => {
                let declared = declared.and_then(|declared| declared.items.as_deref());
                let items = serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter();
                items
                    .map(|one| self.value(one.get(), item, declared, evidence))
                    .collect::<Fallible<_>>()
                    .map(Value::List)
            }
            _ => match values::read(json, kind, declared, evidence, self.is_from_debezium) {
                Some(value) => Ok(value?),
                None if *kind == Type::Json && json != "null" => {
                    Ok(Value::Json(crate::json::without_spaces(json).into()))
                }
                None => Ok(read_value(json, kind, self.tolerance)?),
            },
        }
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
        ChangeReader::only(rows)
    }

    fn decode_all(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible {
        let is_tombstone = matches!(message, b"" | b"null" | br#"{"schema":null,"payload":null}"#);
        let outcome = if is_tombstone { Ok(()) } else { self.changes(message, rows) };
        self.rows.tolerance.record(outcome)
    }

    fn warnings(&self) -> Vec<String> {
        let assumed = "decimals came in base64 with no schema, and were read with the scale of their columns here; that must be the database's";
        self.rows
            .warnings()
            .into_iter()
            .chain(self.has_assumed_scale.load(Relaxed).then(|| assumed.to_owned()))
            .collect()
    }
}

#[derive(Clone)]
struct ChangeWriter(FlinkJsonEncoder);

impl Encoder<Row> for ChangeWriter {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        let (start, end) = match ChangeReader::is_taken_back(row) {
            true => (r#"{"before":"#, r#","after":null,"op":"d"}"#),
            false => (r#"{"before":null,"after":"#, r#","op":"c"}"#),
        };
        out.extend_from_slice(start.as_bytes());
        self.0.object(row, out)?;
        out.extend_from_slice(end.as_bytes());
        Ok(())
    }
}
