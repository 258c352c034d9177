//! Flink's `json`.

use flow_core::{Fallible, Row, Schema, Type, Value};
use serde_json::value::RawValue;

use super::{CHANGE_COLUMN, FlinkStyle, Tolerance, scalars, unfit};
use crate::error::FormatError;
use crate::json::{Fields, checked_text, without_spaces, write_text};
use crate::{Decoder, Encoder, JsonRows, Limits, SourceSchema};

/// Names must match exactly, and a value is converted wherever Flink would.
#[derive(Clone)]
pub struct FlinkJson {
    /// Whatever it gives up on is read again with care.
    quick: JsonRows,
    schema: Schema,
    limits: Limits,
    pub(super) tolerance: Tolerance,
}

impl FlinkJson {
    pub fn new(schema: Schema, style: FlinkStyle, limits: Limits) -> Self {
        let strict = Tolerance::none(style);
        let rules: crate::schema::cell::ReadJson =
            std::sync::Arc::new(move |json, kind| read_value(json, kind, &strict));
        let quick =
            JsonRows::new(SourceSchema::read_by(schema, &rules, if style.is_iso { b'T' } else { b' ' }))
                .limits(limits);
        Self { quick, schema, limits, tolerance: Tolerance::new(style) }
    }

    #[inline]
    pub(super) fn row(&mut self, message: &[u8]) -> Fallible<Row> {
        if !self.tolerance.style.fails_on_missing_field
            && let Some(row) = self.quick.decode_quickly(message)
        {
            return Ok(row);
        }
        let json: &RawValue = serde_json::from_str(self.text(message)?).map_err(FormatError::from)?;
        if !json.get().starts_with('{') {
            return Err(FormatError::NotAnObject.into());
        }
        Ok(read_object(json.get(), self.schema, &self.tolerance)?)
    }

    pub(super) fn text<'a>(&self, message: &'a [u8]) -> Result<&'a str, FormatError> {
        checked_text(message, self.limits)
    }
}

impl Decoder for FlinkJson {
    type Record = Row;

    #[inline]
    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        let row = self.row(message);
        self.tolerance.record(row)
    }

    #[inline]
    fn decode_all(&mut self, message: &[u8], rows: &mut Vec<Row>) -> Fallible {
        if !message.trim_ascii_start().starts_with(b"[") {
            return self.decode(message).map(|row| rows.push(row));
        }
        let items = self.text(message).and_then(|text| Ok(serde_json::from_str::<Vec<&RawValue>>(text)?));
        let items = self.tolerance.record(items.map_err(Into::into))?;
        items.into_iter().try_for_each(|item| self.decode(item.get().as_bytes()).map(|row| rows.push(row)))
    }

    #[inline]
    fn decode_start(&mut self, text: &[u8]) -> Option<(Row, usize)> {
        if self.tolerance.style.fails_on_missing_field { None } else { self.quick.decode_start(text) }
    }

    fn warnings(&self) -> Vec<String> {
        self.tolerance.warnings()
    }
}

fn read_object(json: &str, schema: Schema, tolerance: &Tolerance) -> Result<Row, FormatError> {
    let Fields(names, values) = serde_json::from_str(json)?;
    let mut row = Row::nulls(schema);
    for (slot, column) in row.values_mut().iter_mut().zip(schema.columns()) {
        match names.iter().rposition(|name| name == column.name()) {
            Some(place) => {
                *slot = tolerance
                    .field(read_value(values[place].get(), column.kind(), tolerance))
                    .map_err(|error| error.inside(column.name()))?
            }
            None if tolerance.style.fails_on_missing_field => {
                return Err(FormatError::Required { column: column.name().to_owned() });
            }
            None => {}
        }
    }
    Ok(row)
}

/// Converts the text of one valid JSON value.
pub(crate) fn read_value(json: &str, kind: &Type, tolerance: &Tolerance) -> Result<Value, FormatError> {
    let part = |raw: &RawValue, kind| tolerance.field(read_value(raw.get(), kind, tolerance));
    let style = tolerance.style;
    match (json.as_bytes().first(), kind) {
        (Some(b'n'), _) => Ok(Value::Null),
        (Some(b'"'), _) if !json.contains('\\') => scalars::read(&json[1..json.len() - 1], kind, style),
        (Some(b'"'), _) => scalars::read(&serde_json::from_str::<String>(json)?, kind, style),
        (Some(b'[' | b'{'), Type::String) => Ok(without_spaces(json).into()),
        (Some(b'['), Type::List(item)) => serde_json::from_str::<Vec<&RawValue>>(json)?
            .into_iter()
            .map(|raw| part(raw, item))
            .collect::<Result<_, _>>()
            .map(Value::List),
        (Some(b'{'), Type::Struct(fields)) => read_object(json, *fields, tolerance).map(Into::into),
        (Some(b'{'), Type::Map(key, value)) => {
            let Fields(names, values) = serde_json::from_str(json)?;
            let entries = names
                .iter()
                .zip(values)
                .map(|(name, raw)| Ok((scalars::read(name, key, style)?, part(raw, value)?)));
            entries.collect::<Result<Vec<_>, _>>().map(Value::map)
        }
        (Some(b'[' | b'{'), _) => Err(unfit(json, kind, "")),
        // A number with a fraction loses it.
        (_, Type::Int32 | Type::Int64)
            if json.contains(['.', 'e', 'E'])
                && let Ok(number) = json.parse::<f64>() =>
        {
            Value::integer(number as i128, kind).ok_or_else(|| unfit(json, kind, ""))
        }
        _ => scalars::read(json, kind, style),
    }
}

/// Writes all columns but that of a row's kind of change.
#[derive(Debug, Clone, Copy, Default)]
pub struct FlinkJsonEncoder {
    pub is_iso: bool,
    pub omits_nulls: bool,
}

impl FlinkJsonEncoder {
    pub(super) fn object(self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        let fields = row.schema().columns().iter().zip(row.values());
        let written = fields.filter(|(column, value)| {
            column.name() != CHANGE_COLUMN && !(self.omits_nulls && value.is_null())
        });
        self.entries(written.map(|(column, value)| (column.name(), value)), out)
    }

    fn entries<'a>(
        self,
        entries: impl Iterator<Item = (impl AsRef<str>, &'a Value)>,
        out: &mut Vec<u8>,
    ) -> Fallible {
        out.push(b'{');
        for (index, (name, value)) in entries.enumerate() {
            out.extend((index > 0).then_some(b','));
            write_text(name.as_ref(), out)?;
            out.push(b':');
            self.value(value, out)?;
        }
        out.push(b'}');
        Ok(())
    }

    fn value(self, value: &Value, out: &mut Vec<u8>) -> Fallible {
        let is_plain = match value {
            Value::String(text) => return Ok(write_text(text, out)?),
            Value::Int64(number) => {
                out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes());
                return Ok(());
            }
            Value::Struct(fields) => return self.object(fields, out),
            Value::Map(entries) => {
                return self.entries(entries.iter().map(|(key, value)| (key.to_string(), value)), out);
            }
            Value::List(items) => {
                out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    self.value(item, out)?;
                }
                out.push(b']');
                return Ok(());
            }
            Value::Double(number) => number.is_finite(),
            Value::Float(number) => number.is_finite(),
            Value::Time(_) | Value::Timestamp(_) | Value::NanoTimestamp(_) | Value::DateTime(_) => false,
            _ => true,
        };
        if is_plain {
            return Ok(serde_json::to_writer(out, value)?);
        }
        out.push(b'"');
        scalars::write(value, self.is_iso, out)?;
        out.push(b'"');
        Ok(())
    }
}

impl Encoder<Row> for FlinkJsonEncoder {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        self.object(row, out)
    }
}
