//! Keys as people type them and read them.

use std::collections::{BTreeMap, BTreeSet};

use flow_core::{Error, Key, Result, Schema, Type, Value};
use flow_format::engine::{read_json, read_text};
use flow_runtime::KeyState;
use serde_json::Value as Json;
use serde_json::value::RawValue;

/// Each column is tried as every type that it can be read as, so the keys to look for multiply.
const MAX_COLUMNS: usize = 6;
const SCALARS: [Type; 12] = [
    Type::Int64,
    Type::UInt64,
    Type::Double,
    Type::Float,
    Type::Boolean,
    Type::Bytes,
    Type::Date,
    Type::Time,
    Type::NanoTimestamp(9),
    Type::DateTime(9),
    Type::Interval,
    Type::Months,
];

#[derive(Debug, thiserror::Error)]
#[error("give a key of more than {MAX_COLUMNS} columns as one JSON array")]
struct TooManyColumns;

pub(crate) fn keys_meant(words: &[String], columns: Option<Schema>) -> Result<Vec<Key>> {
    match columns
        .filter(|columns| !reads_well_as_stored(*columns))
        .and_then(|columns| typed_key(words, columns))
    {
        Some(key) => Ok(vec![key]),
        None => keys_spelled(words),
    }
}

/// The key of `columns` that is given as a word for each, or as it is printed.
pub(crate) fn typed_key(words: &[String], columns: Schema) -> Option<Key> {
    let types = types_of(columns);
    let values: Option<Vec<Value>> = match words {
        [printed] if types.len() > 1 => {
            let parts: Vec<&RawValue> = serde_json::from_str(printed).ok()?;
            parts.iter().zip(&types).map(|(part, kind)| read_json(part.get(), kind)).collect()
        }
        _ => words
            .iter()
            .zip(&types)
            .map(|(word, kind)| read_text(word, kind).or_else(|| read_json(word, kind)))
            .collect(),
    };
    values.filter(|values| values.len() == types.len()).map(|values| Key::of_values(values.iter()))
}

/// Every key that these words can mean. A computation's keys have one type, so it finds the one that was meant.
fn keys_spelled(columns: &[String]) -> Result<Vec<Key>> {
    if columns.len() > MAX_COLUMNS {
        return Err(Error::invalid(TooManyColumns));
    }
    let mut rows = vec![Vec::new()];
    for text in columns {
        let typed =
            SCALARS.iter().filter_map(|kind| read_text(text, kind)).chain(text.parse().map(Value::Decimal));
        let values = typed.chain([text.as_str().into()]).chain((text == "null").then_some(Value::Null));
        // Many types are stored alike.
        let values: BTreeMap<_, _> =
            values.map(|value| (Key::of_values([&value].into_iter()), value)).collect();
        rows = rows
            .iter()
            .flat_map(|row| values.values().map(|value| [&row[..], std::slice::from_ref(value)].concat()))
            .collect();
    }
    let mut keys: BTreeSet<_> = rows.iter().map(|row| Key::of_values(row.iter())).collect();
    if let [only] = columns
        && let Ok(printed) = serde_json::from_str::<Json>(only)
    {
        keys.insert(Key::of(&printed)?);
        // Bytes are printed as text, so each column may need another type.
        let as_word = |column: &Json| column.as_str().map_or_else(|| column.to_string(), str::to_owned);
        if let Some(columns) = printed.as_array().filter(|columns| (2..=MAX_COLUMNS).contains(&columns.len()))
        {
            keys.extend(keys_spelled(&columns.iter().map(as_word).collect::<Vec<_>>())?);
        }
    }
    Ok(keys.into_iter().collect())
}

/// Writes the key by the types of its `columns`, where its stored form would not read well.
pub(crate) fn spell_out(state: &mut KeyState, columns: Option<Schema>) -> Result<()> {
    if let Some(columns) = columns.filter(|columns| !reads_well_as_stored(*columns)) {
        state.key = match &state.raw_key.to_values(&types_of(columns))?[..] {
            [only] => only.to_json(),
            values => values.iter().map(Value::to_json).collect(),
        };
    }
    Ok(())
}

/// A document's steps record them, but for joins.
pub(crate) fn key_columns(settings: &BTreeMap<String, String>) -> Option<Schema> {
    Schema::from_displayed(settings.get(flow_spec::engine::KEY_COLUMNS).or(settings.get("key"))?)
}

pub(crate) fn types_of(columns: Schema) -> Vec<Type> {
    columns.columns().iter().map(|column| column.kind().clone()).collect()
}

/// If not, the key needs its types to be read: a date is stored as a number, for instance, and a struct as a list.
fn reads_well_as_stored(key: Schema) -> bool {
    use Type::*;
    let needs_type = |kind: &Type| {
        matches!(
            kind,
            Float
                | Decimal { .. }
                | Date
                | Time
                | NanoTimestamp(_)
                | DateTime(_)
                | Interval
                | Months
                | Struct(_)
                | Map(..)
        )
    };
    !key.columns().iter().any(|column| column.kind().has(&needs_type))
}
