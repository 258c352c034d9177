//! The fields of protobuf messages as values, and back.
//!
//! A field and a column of matching types are converted directly. Any other pair, such as a message and a `json` column,
//! goes by protobuf's own mapping to JSON, for that field alone.

use std::collections::HashMap;

use flow_core::{Fallible, NanoTimestamp, Row, Span, Type, Value};
use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, ReflectMessage, SerializeOptions,
    Value as Field,
};

use super::proto_fields::sort_maps;
use crate::error::FormatError;
use crate::json::{Fields, convert};
use crate::schema::SourceSchema;
use crate::schema::cell::{Cell, Inner};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

fn well_known(message: &MessageDescriptor) -> Option<&str> {
    message.full_name().strip_prefix("google.protobuf.")
}

pub(super) fn to_row(message: &DynamicMessage, columns: &SourceSchema) -> Fallible<Row> {
    let descriptor = message.descriptor();
    let mut row = Row::nulls(columns.schema);
    for ((slot, column), cell) in
        row.values_mut().iter_mut().zip(columns.schema.columns()).zip(&columns.cells)
    {
        let field = descriptor.get_field_by_name(column.name());
        let Some(field) = field.filter(|field| message.has_field(field) || !field.supports_presence()) else {
            continue;
        };
        let value = match direct(&message.get_field(&field), &field.kind(), cell) {
            Some(value) => value,
            None => by_json(message, &field, cell),
        };
        *slot = value.map_err(|error| match error.downcast::<FormatError>() {
            Ok(own) => own.inside(column.name()).into(),
            Err(other) => other,
        })?;
    }
    row.check_required()?;
    Ok(row)
}

/// None if the two types do not match, or the value is out of the column's range.
fn direct(value: &Field, kind: &Kind, cell: &Cell) -> Option<Fallible<Value>> {
    let integer = |number: i128| Value::integer(number, &cell.kind);
    let scalar = match (value, &cell.kind, &cell.inner) {
        (Field::List(items), _, Inner::Item(item)) => {
            let items = items.iter().map(|value| direct(value, kind, item));
            return Some(items.collect::<Option<Fallible<_>>>()?.map(Value::List));
        }
        (Field::Map(entries), _, Inner::KeyAndValue(parts)) => {
            let entry = kind.as_message()?;
            let kinds = [entry.map_entry_key_field().kind(), entry.map_entry_value_field().kind()];
            let pairs = entries.iter().map(|(key, value)| {
                let key = direct(&key.clone().into(), &kinds[0], &parts[0])?;
                let value = direct(value, &kinds[1], &parts[1])?;
                Some(key.and_then(|key| Ok((key, value?))))
            });
            return Some(pairs.collect::<Option<Fallible<Vec<_>>>>()?.map(Value::map));
        }
        (Field::Message(inner), _, _) => return of_message(inner, cell),
        (Field::Bool(flag), Type::Boolean, _) => (*flag).into(),
        (Field::I32(number), ..) => integer((*number).into())?,
        (Field::I64(number), ..) => integer((*number).into())?,
        (Field::U32(number), ..) => integer((*number).into())?,
        (Field::U64(number), ..) => integer((*number).into())?,
        (Field::F32(number), Type::Float, _) => (*number).into(),
        (Field::F64(number), Type::Double, _) => (*number).into(),
        (Field::Bytes(bytes), Type::Bytes, _) => bytes[..].into(),
        (Field::String(text), ..) if !cell.is_nested() => cell.scalar(text).ok()?,
        (Field::EnumNumber(number), Type::String, _) => kind.as_enum()?.get_value(*number)?.name().into(),
        _ => return None,
    };
    Some(Ok(scalar))
}

fn of_message(message: &DynamicMessage, cell: &Cell) -> Option<Fallible<Value>> {
    let nanos = || {
        let seconds = i128::from(message.get_field_by_name("seconds")?.as_i64()?);
        Some(seconds * NANOS_PER_SECOND + i128::from(message.get_field_by_name("nanos")?.as_i32()?))
    };
    match (well_known(&message.descriptor()), &cell.kind) {
        (None, _) => Some(to_row(message, cell.fields()?).map(Value::from)),
        (Some("Timestamp"), Type::Timestamp | Type::NanoTimestamp(_) | Type::DateTime(_)) => {
            let time =
                Some(NanoTimestamp::from_nanos(nanos()?)).filter(|time| time.floor().is_in_calendar())?;
            Some(Ok(Value::instant(time, &cell.kind)))
        }
        (Some("Duration"), Type::Interval) => {
            Some(Ok(Span::millis((nanos()? / 1_000_000).try_into().ok()?).into()))
        }
        _ => None,
    }
}

fn by_json(message: &DynamicMessage, field: &FieldDescriptor, cell: &Cell) -> Fallible<Value> {
    let options = SerializeOptions::new()
        .use_proto_field_name(true)
        .stringify_64_bit_integers(false)
        .skip_default_fields(false);
    // Another field may have no form in JSON, such as an `Any` of an unknown type.
    let mut alone = DynamicMessage::new(message.descriptor());
    alone.set_field(field, message.get_field(field).into_owned());
    let mut unsorted = Vec::new();
    alone.serialize_with_options(&mut serde_json::Serializer::new(&mut unsorted), &options)?;
    let Fields(names, values) = serde_json::from_slice(&unsorted)?;
    let Some(place) = names.iter().position(|name| name == field.name()) else { return Ok(Value::Null) };
    let mut json = Vec::new();
    sort_maps(values[place].get(), field.kind().as_message(), &mut json)?;
    Ok(convert(str::from_utf8(&json)?, cell)?)
}

pub(super) fn to_message(row: &Row, descriptor: &MessageDescriptor) -> Fallible<DynamicMessage> {
    let mut message = DynamicMessage::new(descriptor.clone());
    for (column, value) in row.schema().columns().iter().zip(row.values()) {
        let field = descriptor.get_field_by_name(column.name()).filter(|_| !value.is_null());
        let direct = field.as_ref().and_then(|field| to_field(value, &field.kind())).transpose()?;
        match field.zip(direct) {
            Some((field, direct))
                if direct.is_valid_for_field(&field) && field.containing_oneof().is_none() =>
            {
                message.set_field(&field, direct);
            }
            _ => {
                let alone = DynamicMessage::deserialize(
                    descriptor.clone(),
                    serde_json::json!({ column.name(): value.to_json() }),
                )?;
                for (field, value) in alone.fields() {
                    let mut siblings = field
                        .containing_oneof()
                        .into_iter()
                        .flat_map(|choice| choice.fields().collect::<Vec<_>>());
                    if let Some(other) = siblings.find(|other| message.has_field(other)) {
                        return Err(TwoOfOneof {
                            first: other.name().to_owned(),
                            second: field.name().to_owned(),
                        }
                        .into());
                    }
                    message.set_field(&field, value.clone());
                }
            }
        }
    }
    Ok(message)
}

#[derive(Debug, thiserror::Error)]
#[error("`{first}` and `{second}` both have a value, but are fields of one `oneof`")]
struct TwoOfOneof {
    first: String,
    second: String,
}

/// None if the value does not match the field, or is out of its range.
fn to_field(value: &Value, kind: &Kind) -> Option<Fallible<Field>> {
    let integer = |number: i128| match kind {
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => number.try_into().ok().map(Field::I32),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => number.try_into().ok().map(Field::I64),
        Kind::Uint32 | Kind::Fixed32 => number.try_into().ok().map(Field::U32),
        Kind::Uint64 | Kind::Fixed64 => number.try_into().ok().map(Field::U64),
        _ => None,
    };
    let of_nanos = |message: &MessageDescriptor, seconds: i128, nanos: i128| {
        let mut message = DynamicMessage::new(message.clone());
        message.set_field_by_name("seconds", Field::I64(seconds.try_into().ok()?));
        message.set_field_by_name("nanos", Field::I32(nanos as i32));
        Some(Field::Message(message))
    };
    let scalar = match (value, kind) {
        (Value::List(items), _) => {
            return Some(
                items
                    .iter()
                    .map(|item| to_field(item, kind))
                    .collect::<Option<Fallible<_>>>()?
                    .map(Field::List),
            );
        }
        (Value::Map(entries), Kind::Message(entry)) if entry.is_map_entry() => {
            let kinds = [entry.map_entry_key_field().kind(), entry.map_entry_value_field().kind()];
            let pairs = entries.iter().map(|(key, value)| {
                let key = to_field(key, &kinds[0])?.ok()?.into_map_key()?;
                Some(to_field(value, &kinds[1])?.map(|value| (key, value)))
            });
            return Some(pairs.collect::<Option<Fallible<HashMap<MapKey, _>>>>()?.map(Field::Map));
        }
        (Value::Struct(fields), Kind::Message(inner)) if well_known(inner).is_none() => {
            return Some(to_message(fields, inner).map(Field::Message));
        }
        (Value::Interval(span), Kind::Message(inner)) if well_known(inner) == Some("Duration") => {
            let nanos = i128::from(span.as_millis()) * 1_000_000;
            of_nanos(inner, nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND)?
        }
        (_, Kind::Message(inner)) if well_known(inner) == Some("Timestamp") => {
            let nanos = value.as_instant()?.as_nanos();
            of_nanos(inner, nanos.div_euclid(NANOS_PER_SECOND), nanos.rem_euclid(NANOS_PER_SECOND))?
        }
        (Value::Boolean(flag), Kind::Bool) => Field::Bool(*flag),
        (Value::Int64(number), _) => integer((*number).into())?,
        (Value::UInt64(number), _) => integer((*number).into())?,
        (Value::Months(months), _) => integer((*months).into())?,
        (Value::Float(number), Kind::Float) => Field::F32(*number),
        (Value::Float(number), Kind::Double) => Field::F64((*number).into()),
        (Value::Double(number), Kind::Double) => Field::F64(*number),
        (Value::Bytes(bytes), Kind::Bytes) => Field::Bytes(bytes.to_vec().into()),
        (Value::Null | Value::Json(_) | Value::Struct(_) | Value::Map(_), _) => return None,
        (_, Kind::String) => Field::String(value.to_string()),
        _ => return None,
    };
    Some(Ok(scalar))
}
