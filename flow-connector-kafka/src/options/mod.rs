//! Makes Kafka sources and sinks of rows from options.

mod metadata;
mod sink;
mod source;

use std::collections::BTreeMap;

use flow_connector::{ChosenFormat, Connection, Connectors};
use flow_core::Fallible;

use crate::cluster::Cluster;

/// The source and the sink `kafka`.
pub fn connectors() -> Connectors {
    Connectors::new().source("kafka", source::Sources).sink("kafka", sink::Sinks)
}

#[derive(Debug, thiserror::Error)]
enum KafkaOptionError {
    #[error("`{option}` must be {wanted}")]
    Wrong { option: &'static str, wanted: &'static str },
    #[error("there is no metadata `{name}`; {hint}")]
    UnknownMetadata { name: String, hint: String },
    #[error("column `{column}` is {found}, but `{role}` needs {wanted}")]
    ColumnType { column: String, found: flow_core::Type, role: String, wanted: String },
    #[error("the {role} does not fit column `{column}`, which is {kind}")]
    Unfit { role: &'static str, column: &'static str, kind: &'static flow_core::Type },
}

fn cluster(connection: &Connection<'_>, properties: &BTreeMap<String, String>) -> Fallible<Cluster> {
    let cluster = Cluster::new(connection.texts("brokers")?.join(","));
    properties
        .iter()
        .try_fold(cluster, |cluster, (name, value)| cluster.property(name, value))
        .and_then(|cluster| cluster.check().map(|()| cluster))
        .map_err(|error| connection.refuse("properties", error))
}

/// Unless `key_format` says otherwise, a key of one column is its text, and one of several is JSON.
fn key_format<'a>(connection: &Connection<'a>, places: &[usize]) -> Fallible<ChosenFormat<'a>> {
    let columns = places.iter().map(|&place| connection.schema().columns()[place].clone());
    let schema = flow_core::Schema::new(columns).map_err(|error| connection.refuse("key", error))?;
    Ok(connection.format("key_format", if places.len() == 1 { "text" } else { "json" })?.for_columns(schema))
}

/// Where the columns of the option `key` are.
fn key_places(connection: &Connection<'_>, is_given: bool) -> Fallible<Vec<usize>> {
    let names = if is_given { connection.texts("key")? } else { Vec::new() };
    names
        .iter()
        .map(|name| connection.schema().require(name).map_err(|error| connection.refuse("key", error)))
        .collect()
}

/// Where `column` is, if it has one of `types`.
fn column_of(
    schema: flow_core::Schema,
    column: &str,
    role: &str,
    types: &[flow_core::Type],
) -> Fallible<usize> {
    let index = schema.require(column)?;
    let found = schema.columns()[index].kind().clone();
    if types.is_empty() || types.contains(&found) {
        return Ok(index);
    }
    let wanted = types.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
    Err(KafkaOptionError::ColumnType { column: column.to_owned(), found, role: role.to_owned(), wanted }
        .into())
}

/// The schema of the value, and where each of its columns is in the whole.
fn without(schema: flow_core::Schema, taken: &[usize]) -> Fallible<(flow_core::Schema, Vec<usize>)> {
    let places: Vec<usize> = (0..schema.len()).filter(|index| !taken.contains(index)).collect();
    Ok((flow_core::Schema::new(places.iter().map(|&index| schema.columns()[index].clone()))?, places))
}
