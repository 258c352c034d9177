//! A computation's keys, with their state and timers.

use std::collections::BTreeSet;

use flow_core::engine::state_name;
use flow_core::{Error, ErrorKind, Key, Result, Schema, Type, Value, did_you_mean};
use flow_format::engine::read_text;
use flow_runtime::engine::{Inspector, KeyReport, StepReader};
use serde_json::{Map, Value as Json, json};

use super::Inspect;
use crate::console::print_json;

/// Each column is tried as every type that it can be read as, so the keys to look for multiply.
const MAX_COLUMNS: usize = 6;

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
    let wanted = (!arguments.key.is_empty()).then(|| keys_spelled(&arguments.key)).transpose()?;
    let scratch = arguments.state_dir.clone().unwrap_or_else(std::env::temp_dir);
    let reader = inspector.computation(computation, wanted.as_deref(), &scratch).await?;
    let only = arguments.state.as_deref().map(state_name);
    let is_external = only.map(|state| is_external(&reader, computation, state)).transpose()?;
    let (key_columns, mut found) = (key_columns(&reader), false);
    reader.for_each(|mut report| {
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

/// Every key that these words can mean. A computation's keys have one type, so it finds the one that was meant.
fn keys_spelled(columns: &[String]) -> Result<Vec<Key>> {
    if columns.len() > MAX_COLUMNS {
        return Err(Error::invalid(KeyError::TooManyColumns));
    }
    let mut rows = vec![Vec::new()];
    for text in columns {
        let types = [Type::Int64, Type::UInt64, Type::Double, Type::Boolean, Type::Timestamp, Type::Bytes];
        let typed = types.iter().filter_map(|kind| read_text(text, kind));
        let values: BTreeSet<_> =
            typed.chain([text.as_str().into()]).chain((text == "null").then_some(Value::Null)).collect();
        rows = rows
            .iter()
            .flat_map(|row| values.iter().map(|value| [&row[..], std::slice::from_ref(value)].concat()))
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

/// A document's function records them, as a schema is displayed.
fn key_columns(reader: &StepReader) -> Option<Schema> {
    let listed =
        reader.settings().get(flow_spec::engine::KEY_COLUMNS)?.strip_prefix("{ ")?.strip_suffix(" }")?;
    Schema::parse(listed.split(", ").map(|column| column.rsplit_once(": ")).collect::<Option<Vec<_>>>()?).ok()
}

/// The row with its key's columns or, where those have no names, with the column `$key`.
fn with_key(mut row: Map<String, Json>, report: KeyReport, columns: Option<Schema>) -> Result<Json> {
    match columns.map(Schema::columns) {
        Some(columns) => {
            let types: Vec<_> = columns.iter().map(|column| column.kind().clone()).collect();
            let values = report.raw_key.to_values(&types)?;
            row.extend(
                columns.iter().zip(values).map(|(column, value)| (column.name().to_owned(), json!(value))),
            );
        }
        None => drop(row.insert("$key".to_owned(), report.key)),
    }
    Ok(row.into())
}
