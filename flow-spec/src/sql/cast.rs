//! `CAST`.

use flow_core::{Timestamp, Type, Value};

use super::EvalError;
use super::error::Failure;
use super::numbers::{narrow, wide};

pub(super) fn is_possible(from: &Type, to: &Type) -> bool {
    use Type::*;
    match (from, to) {
        (List(from), List(to)) => is_possible(from, to),
        (_, String | Json) | (Json, _) | (Bytes, Bytes) | (Timestamp, Timestamp) => true,
        (String, to) => !matches!(to, List(_)),
        (Int64 | UInt64 | Double | Boolean, Int64 | UInt64 | Double | Boolean) => true,
        (Int64 | UInt64, Timestamp) | (Timestamp, Int64 | UInt64) => true,
        _ => false,
    }
}

pub(super) fn convert(value: &Value, to: &Type) -> Result<Value, EvalError> {
    converted(value, to).ok_or_else(|| {
        Failure::Cast { value: serde_json::to_string(value).unwrap_or_default(), to: to.clone() }.into()
    })
}

fn converted(value: &Value, to: &Type) -> Option<Value> {
    let integer = |number: Option<i128>| narrow(number, *to == Type::UInt64).ok();
    match (value, to) {
        (Value::Null, _) => Some(Value::Null),
        (Value::Json(_), Type::Json)
        | (Value::Double(_), Type::Double)
        | (Value::Boolean(_), Type::Boolean)
        | (Value::Bytes(_), Type::Bytes)
        | (Value::Timestamp(_), Type::Timestamp) => Some(value.clone()),
        (Value::Bytes(bytes), Type::String) => str::from_utf8(bytes).ok().map(Into::into),
        (_, Type::String) => Some(value.to_string().into()),
        (Value::String(text), Type::Json) => flow_format::engine::read_json(text, to),
        (Value::Json(text), _) => flow_format::engine::read_json(text, to),
        (_, Type::Json) => Some(Value::Json(serde_json::to_string(value).ok()?.into())),
        (Value::List(items), Type::List(item)) => {
            items.iter().map(|value| converted(value, item)).collect::<Option<_>>().map(Value::List)
        }
        (Value::String(text), Type::Bytes) => Some(text.as_bytes().into()),
        (Value::String(text), _) => flow_format::engine::read_text(text, to),
        (Value::Double(number), Type::Boolean) => Some((*number != 0.0).into()),
        (Value::Double(number), _) => integer(number.is_finite().then_some(*number as i128)),
        (Value::Boolean(flag), _) => converted(&Value::Int64((*flag).into()), to),
        (Value::Timestamp(time), _) => integer(Some(time.as_millis().into())),
        (Value::Int64(number), Type::Double) => Some((*number as f64).into()),
        (_, Type::Double) => Some((wide(value)? as f64).into()),
        (_, Type::Boolean) => Some((wide(value)? != 0).into()),
        (_, Type::Timestamp) => Some(Timestamp::from_millis(wide(value)?.try_into().ok()?).into()),
        _ => integer(wide(value)),
    }
}
