//! Makes file sources and sinks, and `stdout`, from options.

mod sink;
mod source;

use std::collections::BTreeMap;

use flow_connector::{AnySink, ChosenFormat, Connection, Connectors};
use flow_core::{Fallible, Schema};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::stdout::StdoutSink;
use crate::store::Store;

/// The options of CSV, which may stand beside the connector's own.
const OF_CSV: [&str; 5] = ["separator", "decimal", "quote", "nulls", "for_spreadsheet"];

#[derive(Debug, thiserror::Error)]
enum OptionError {
    #[error("another source reads standard input already; let both steps read that source")]
    StdinTwice,
    #[error("`{option}` is for CSV, and the `format` here is {format}")]
    OnlyForCsv { option: String, format: String },
    #[error("`{option}` must be {wanted}")]
    Wrong { option: &'static str, wanted: &'static str },
}

/// The source `file`, and the sinks `file` and `stdout`.
pub fn connectors() -> Connectors {
    Connectors::new()
        .source("file", source::Sources::default())
        .sink("file", sink::Sinks)
        .sink("stdout", stdout_sink)
}

fn wrong(connection: &Connection<'_>, option: &'static str, wanted: &'static str) -> flow_core::BoxError {
    connection.refuse(option, OptionError::Wrong { option, wanted })
}

/// The columns that are not in the names of folders.
fn inside_files(connection: &Connection<'_>, partitioned_by: &[String]) -> Fallible<Schema> {
    let columns = connection.schema().columns().iter();
    Ok(Schema::new(
        columns.filter(|column| !partitioned_by.iter().any(|name| name == column.name())).cloned(),
    )?)
}

fn stdout_sink(connection: &Connection<'_>) -> Fallible<AnySink> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct NoOptions {}
    connection.options::<NoOptions>().map(|_| AnySink::new(StdoutSink::new()))
}

fn format<'a>(connection: &Connection<'a>, default: &str) -> Fallible<ChosenFormat<'a>> {
    let format = connection.format("format", default)?;
    let keys: BTreeMap<String, IgnoredAny> = connection.options()?;
    match keys.into_keys().find(|key| OF_CSV.contains(&key.as_str())) {
        Some(option) if !["csv", "tsv"].contains(&format.name()) => Err(connection
            .refuse(&option.clone(), OptionError::OnlyForCsv { option, format: format.name().to_owned() })),
        _ => format.with_options_of(connection, &OF_CSV),
    }
}

fn store(connection: &Connection<'_>, path: &str, s3: &BTreeMap<String, String>) -> Fallible<Store> {
    // An empty variable must not turn into the document's whole folder.
    if path.is_empty() {
        return Err(wrong(connection, "path", "given, and is empty"));
    }
    let store =
        Store::parse(path).map_err(|error| connection.refuse("path", error))?.relative_to(connection.base());
    s3.iter()
        .try_fold(store, |store, (name, value)| store.s3_option(name, value))
        .map_err(|error| connection.refuse("s3", error))
}
