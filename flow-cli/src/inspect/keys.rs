//! A computation's keys, with their state and timers.

use std::collections::{BTreeMap, BTreeSet};

use flow_core::engine::state_name;
use flow_core::{Error, ErrorKind, Key, Result, Schema, Type, Value, did_you_mean};
use flow_format::engine::{read_json, read_text};
use flow_runtime::engine::{Inspector, KeyReport, StepReader};
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json, json};

use super::Inspect;
use crate::console::print_json;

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
enum KeyError {
    #[error("`{computation}` has no state `{state}`; {hint}")]
    UnknownState { computation: String, state: String, hint: String },
    #[error("give a key of more than {MAX_COLUMNS} columns as one JSON array")]
    TooManyColumns,
    #[error(
        "`{computation}` has nothing for the key {key} in this checkpoint; leave out `--key` to see all its keys"
    )]
    NotFound { computation: String, key: String },
}

pub(super) async fn print_keys(inspector: &Inspector, computation: &str, arguments: &Inspect) -> Result<()> {
    let overview = inspector.overview().await?;
    let key_columns = overview.computations.get(computation).and_then(|step| key_columns(&step.settings));
    let wanted = (!arguments.key.is_empty()).then(|| keys_meant(&arguments.key, key_columns)).transpose()?;
    let scratch = arguments.state_dir.clone().unwrap_or_else(std::env::temp_dir);
    let reader = inspector.computation(computation, wanted.as_deref(), &scratch).await?;
    let only = arguments.state.as_deref().map(state_name);
    let is_external = only.map(|state| is_external(&reader, computation, state)).transpose()?;
    let mut found = false;
    reader.for_each(|mut report| {
        if let Some(columns) = key_columns.filter(|columns| !reads_well_as_stored(*columns)) {
            report.key = match &report.raw_key.to_values(&types_of(columns))?[..] {
                [only] => only.to_json(),
                values => values.iter().map(Value::to_json).collect(),
            };
        }
        let line = match only.map(|state| report.state.remove(state)) {
            None => json!(report),
            Some(None) => return Ok(()),
            Some(Some(Json::Object(row))) if is_external == Some(true) => with_key(row, report, key_columns)?,
            Some(Some(value)) => json!({ "key": report.key, "value": value }),
        };
        found = true;
        print_json(&line)
    })?;
    if wanted.is_some() && !found {
        let missing =
            KeyError::NotFound { computation: computation.to_owned(), key: arguments.key.join(", ") };
        return Err(Error::new(ErrorKind::Input, missing));
    }
    Ok(())
}

fn keys_meant(words: &[String], columns: Option<Schema>) -> Result<Vec<Key>> {
    match columns
        .filter(|columns| !reads_well_as_stored(*columns))
        .and_then(|columns| typed_key(words, columns))
    {
        Some(key) => Ok(vec![key]),
        None => keys_spelled(words),
    }
}

/// The key of `columns` that is given as a word for each, or as it is printed.
fn typed_key(words: &[String], columns: Schema) -> Option<Key> {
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
        return Err(Error::invalid(KeyError::TooManyColumns));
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

fn is_external(reader: &StepReader, computation: &str, state: &str) -> Result<bool> {
    let unknown = || KeyError::UnknownState {
        computation: computation.to_owned(),
        state: state.to_owned(),
        hint: did_you_mean(state, reader.states().map(|known| known.name)),
    };
    reader
        .states()
        .find(|known| known.name == state)
        .map(|known| known.is_external)
        .ok_or_else(|| Error::invalid(unknown()))
}

/// A document's steps record them, but for joins.
fn key_columns(settings: &BTreeMap<String, String>) -> Option<Schema> {
    Schema::from_displayed(settings.get(flow_spec::engine::KEY_COLUMNS).or(settings.get("key"))?)
}

fn types_of(columns: Schema) -> Vec<Type> {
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

/// The row with its key's columns or, where those have no names, with the column `$key`.
fn with_key(mut row: Map<String, Json>, report: KeyReport, columns: Option<Schema>) -> Result<Json> {
    match columns {
        Some(key) => {
            let values = key.columns().iter().zip(report.raw_key.to_values(&types_of(key))?);
            row.extend(values.map(|(column, value)| (column.name().to_owned(), value.to_json())));
        }
        None => drop(row.insert("$key".to_owned(), report.key)),
    }
    Ok(row.into())
}
