//! The rules for protobuf's fields that its mapping to JSON leaves out.

use flow_core::{Fallible, Schema, Type};
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, ReflectMessage, Value};

use crate::json::Fields;

#[derive(Debug, thiserror::Error)]
#[error("the required field `{field}` is missing")]
struct Missing {
    field: String,
}

/// Checks proto2's `required` at any depth, and with `fills` sets the fields that are absent and declare a default.
pub(super) fn apply_proto2(message: &mut DynamicMessage, fills: bool) -> Fallible {
    for field in message.descriptor().fields() {
        if !message.has_field(&field) {
            if field.is_required() {
                return Err(Missing { field: field.full_name().to_owned() }.into());
            }
            // Setting one field of a `oneof` would clear the one that is there.
            if fills
                && field.field_descriptor_proto().default_value.is_some()
                && field.containing_oneof().is_none()
            {
                message.set_field(&field, field.default_value());
            }
        } else if matches!(field.kind(), Kind::Message(_)) {
            let apply =
                |value: &mut Value| value.as_message_mut().map_or(Ok(()), |inner| apply_proto2(inner, fills));
            match message.get_field_mut(&field) {
                Value::List(items) => items.iter_mut().try_for_each(apply)?,
                Value::Map(entries) => entries.values_mut().try_for_each(apply)?,
                value => apply(value)?,
            }
        }
    }
    Ok(())
}

/// Copies the JSON of a message with the entries of each map in the order of their keys. They come in a new order
/// each time, so that equal messages would differ as keys, and from run to run.
pub(super) fn sort_maps(json: &str, message: Option<&MessageDescriptor>, out: &mut Vec<u8>) -> Fallible {
    if json.starts_with('[') {
        out.push(b'[');
        for (index, item) in
            serde_json::from_str::<Vec<&serde_json::value::RawValue>>(json)?.iter().enumerate()
        {
            out.extend((index > 0).then_some(b','));
            sort_maps(item.get(), message, out)?;
        }
        out.push(b']');
    } else if json.starts_with('{') {
        let Fields(names, values) = serde_json::from_str(json)?;
        let mut entries: Vec<_> = names.iter().zip(values).collect();
        // `Struct` and `Any` may hold maps anywhere.
        let message = message.filter(|message| message.package_name() != "google.protobuf");
        if message.is_none_or(MessageDescriptor::is_map_entry) {
            entries.sort_by_key(|(name, _)| *name);
        }
        out.push(b'{');
        for (index, (name, value)) in entries.into_iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            serde_json::to_writer(&mut *out, name)?;
            out.push(b':');
            let field = message.and_then(|message| {
                message.get_field_by_name(if message.is_map_entry() { "value" } else { name })
            });
            sort_maps(value.get(), field.map(|field| field.kind()).as_ref().and_then(Kind::as_message), out)?;
        }
        out.push(b'}');
    } else {
        out.extend_from_slice(json.as_bytes());
    }
    Ok(())
}

/// The first column, at any depth, that `message` has no field for, and the message that lacks it.
pub(super) fn missing_field(
    message: &MessageDescriptor,
    schema: Schema,
) -> Option<(&'static str, MessageDescriptor)> {
    schema.columns().iter().find_map(|column| {
        let Some(field) = message.get_field_by_name(column.name()) else {
            return Some((column.name(), message.clone()));
        };
        let (kind, column) = match (field.kind(), column.kind()) {
            (Kind::Message(entry), Type::Map(_, value)) if field.is_map() => {
                (entry.map_entry_value_field().kind(), &**value)
            }
            (kind, Type::List(item)) => (kind, &**item),
            other => other,
        };
        match (kind, column) {
            (Kind::Message(inner), Type::Struct(fields))
                if !inner.is_map_entry() && inner.package_name() != "google.protobuf" =>
            {
                missing_field(&inner, *fields)
            }
            _ => None,
        }
    })
}

/// Whether values of a column can be written to a field.
pub(super) fn takes(field: &FieldDescriptor, column: &Type) -> bool {
    match column {
        Type::Json => true,
        Type::List(item) if field.is_list() => takes_one(&field.kind(), item),
        Type::Map(key, value)
            if let Kind::Message(entry) = field.kind()
                && field.is_map() =>
        {
            takes(&entry.map_entry_key_field(), key) && takes(&entry.map_entry_value_field(), value)
        }
        _ => !field.is_list() && !field.is_map() && takes_one(&field.kind(), column),
    }
}

fn takes_one(kind: &Kind, column: &Type) -> bool {
    match (kind, column) {
        (_, Type::Json) => true,
        (Kind::Message(message), _) => match message.full_name().strip_prefix("google.protobuf.") {
            Some("Value") => true,
            Some("ListValue") => matches!(column, Type::List(_)),
            Some("Timestamp") => column.fraction_digits().is_some() || *column == Type::String,
            Some("Duration") if *column == Type::Interval => true,
            None if let Type::Struct(fields) = column => fields.columns().iter().all(|column| {
                message.get_field_by_name(column.name()).is_some_and(|field| takes(&field, column.kind()))
            }),
            Some("Duration" | "FieldMask") => *column == Type::String,
            Some(name) if name.ends_with("Value") => {
                message.fields().any(|inner| takes_one(&inner.kind(), column))
            }
            _ => false,
        },
        (Kind::String, Type::Decimal { .. } | Type::Date | Type::Time | Type::Interval) => true,
        (Kind::String, _) => {
            matches!(column, Type::String | Type::Bytes) || column.fraction_digits().is_some()
        }
        (Kind::Bytes, _) => *column == Type::Bytes,
        (Kind::Bool, _) => *column == Type::Boolean,
        (Kind::Enum(_), Type::String) | (Kind::Float | Kind::Double, Type::Double | Type::Float) => true,
        (Kind::Int32 | Kind::Int64 | Kind::Sint32 | Kind::Sint64, Type::Months) => true,
        _ => column.integer_range().is_some(),
    }
}
