//! Checks that keys and state come back from their bytes as they went in.
//!
//! serde lets a type break that, and nothing would show it before an eviction or a restore: two keys merge, or a value
//! turns into another. A type is tried on made-up samples when the pipeline is built, and on real values later.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_value::Value;

use super::codec::CodecError;
use super::{codec, tracer};
use crate::names::short_type_name;

pub(crate) fn check_value<T: Serialize + DeserializeOwned>(value: &T) -> Result<(), CodecError> {
    check_bytes(value, &codec::to_bytes(value)?)
}

pub(crate) fn check_samples<T: Serialize + DeserializeOwned>() -> Result<(), CodecError> {
    // A sample that cannot be encoded may be one that the program never makes.
    let check = |sample: &T| codec::to_bytes(sample).map_or(Ok(()), |bytes| check_bytes(sample, &bytes));
    tracer::samples::<T>().values.iter().try_for_each(check)
}

/// Fails unless `bytes` decode to `value`. Types need not be `PartialEq`, so this compares all that serde can see.
pub(crate) fn check_bytes<T: Serialize + DeserializeOwned>(
    value: &T,
    bytes: &[u8],
) -> Result<(), CodecError> {
    let unfaithful = |how: String| CodecError::Unfaithful { rust_type: short_type_name::<T>(), how };
    let back: T = codec::decode(bytes).map_err(|error| unfaithful(error.to_string()))?;
    if std::mem::discriminant(value) != std::mem::discriminant(&back) {
        return Err(unfaithful("it turns into another variant".to_owned()));
    }
    match (serde_value::to_value(value), serde_value::to_value(&back)) {
        (Ok(before), Ok(after)) if before != after && sorted(before.clone()) != sorted(after.clone()) => {
            Err(unfaithful("it turns into another value".to_owned()))
        }
        _ => Ok(()),
    }
}

/// A hash set comes back in another order.
fn sorted(value: Value) -> Value {
    match value {
        Value::Seq(items) => {
            let mut items: Vec<_> = items.into_iter().map(sorted).collect();
            items.sort();
            Value::Seq(items)
        }
        Value::Map(entries) => {
            Value::Map(entries.into_iter().map(|(key, value)| (key, sorted(value))).collect())
        }
        Value::Option(inner) => Value::Option(inner.map(|inner| Box::new(sorted(*inner)))),
        Value::Newtype(inner) => Value::Newtype(Box::new(sorted(*inner))),
        plain => plain,
    }
}

/// Fails if `stored` has a field that `T` passes over. This goes by the data, so it sees into enums however they are
/// tagged, and needs no record of the type that wrote it.
pub(crate) fn check_no_field_is_lost<T: Serialize + DeserializeOwned>(
    stored: &[u8],
) -> Result<(), CodecError> {
    let again = codec::to_bytes(&codec::decode::<T>(stored)?)?;
    if again == stored {
        return Ok(());
    }
    let (Ok(stored), Ok(again)) = (codec::decode::<Value>(stored), codec::decode::<Value>(&again)) else {
        return Ok(());
    };
    let mut missing = Vec::new();
    missing_fields(&stored, &again, &mut missing);
    missing.sort();
    missing.dedup_by_key(|(name, _)| *name);
    for (name, place) in missing {
        // A field may also be missing because it was read under an alias. Only one that nothing reads can hold rubbish.
        if codec::decode::<T>(&codec::to_bytes(&spoiled(&stored, place))?).is_ok() {
            return Err(CodecError::FieldLost { field: name.to_owned() });
        }
    }
    Ok(())
}

/// Collects the name and the value of each field that `stored` has something in, and `again` lacks.
fn missing_fields<'a>(stored: &'a Value, again: &Value, found: &mut Vec<(&'a str, &'a Value)>) {
    match (stored, again) {
        (Value::Seq(stored), Value::Seq(again)) => {
            stored.iter().zip(again).for_each(|(stored, again)| missing_fields(stored, again, found))
        }
        (Value::Map(stored), Value::Map(again)) => {
            for (key, value) in stored {
                match (key, again.get(key)) {
                    (_, Some(again)) => missing_fields(value, again, found),
                    (Value::String(name), None) if *value != Value::Unit => found.push((name, value)),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

/// A copy of `tree` in which its part `place` is something that hardly any type accepts.
fn spoiled(tree: &Value, place: &Value) -> Value {
    match tree {
        _ if std::ptr::eq(tree, place) => Value::Bytes(vec![0xff]),
        Value::Seq(items) => Value::Seq(items.iter().map(|item| spoiled(item, place)).collect()),
        Value::Map(entries) => {
            Value::Map(entries.iter().map(|(key, value)| (key.clone(), spoiled(value, place))).collect())
        }
        plain => plain.clone(),
    }
}
