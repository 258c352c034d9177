//! A computation's keys, with their state and timers.

use flow_core::engine::state_name;
use flow_core::{Error, ErrorKind, Result, Schema, did_you_mean};
use flow_runtime::KeyState;
use flow_runtime::engine::{Inspector, StepReader};
use serde_json::{Map, Value as Json, json};

use super::arguments::Inspect;
use crate::console::print_json;
use crate::key_words::{key_columns, keys_meant, spell_out, types_of};

#[derive(Debug, thiserror::Error)]
enum KeyError {
    #[error("`{computation}` has no state `{state}`; {hint}")]
    UnknownState { computation: String, state: String, hint: String },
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
        spell_out(&mut report, key_columns)?;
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

/// The row with its key's columns or, where those have no names, with the column `$key`.
fn with_key(mut row: Map<String, Json>, report: KeyState, columns: Option<Schema>) -> Result<Json> {
    match columns {
        Some(key) => {
            let values = key.columns().iter().zip(report.raw_key.to_values(&types_of(key))?);
            row.extend(values.map(|(column, value)| (column.name().to_owned(), value.to_json())));
        }
        None => drop(row.insert("$key".to_owned(), report.key)),
    }
    Ok(row.into())
}
