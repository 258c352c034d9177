//! A sink's `kafka`.

use std::collections::BTreeMap;
use std::io::Write;

use flow_connector_kafka::{Guarantee, KafkaSink, MissingMarker, Outgoing, Refused};
use flow_core::{Fallible, Row, Schema, Type, Value};
use flow_format::Encoder;
use flow_spec::Connection;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::formats::Format;
use super::{cluster, column_of, without};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    #[serde(rename = "brokers")]
    _brokers: IgnoredAny,
    topic: String,
    key: Option<IgnoredAny>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    timestamp: Option<String>,
    tombstone: Option<String>,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    guarantee: Guarantee,
    id_prefix: Option<String>,
    #[serde(default)]
    missing_marker: MissingMarker,
    #[serde(default)]
    refused: Refused,
    #[serde(default)]
    properties: BTreeMap<String, String>,
}

pub(crate) fn sink(connection: &Connection<'_>) -> Fallible<KafkaSink<Row>> {
    let (options, schema): (Options, _) = (connection.options()?, connection.schema());
    let place = |option, column: &String, types: &[Type]| {
        column_of(schema, column, option, types).map_err(|error| connection.refuse(option, error))
    };
    let key_columns = options.key.map_or(Ok(Vec::new()), |_| connection.texts("key"))?;
    let key = key_columns.iter().map(|column| place("key", column, &[])).collect::<Fallible<Vec<_>>>()?;
    let headers = options
        .headers
        .iter()
        .map(|(name, column)| Ok((name.clone(), place("headers", column, &[])?)))
        .collect::<Fallible<Vec<_>>>()?;
    let timestamp = options
        .timestamp
        .iter()
        .map(|column| place("timestamp", column, &[Type::Timestamp]))
        .next()
        .transpose()?;
    let tombstone = options
        .tombstone
        .iter()
        .map(|column| place("tombstone", column, &[Type::Boolean]))
        .next()
        .transpose()?;

    // Text and bytes have room for one column, so there those that have another use are left out.
    let used = key.iter().copied().chain(headers.iter().map(|(_, place)| *place)).chain(timestamp);
    let is_whole = matches!(options.format, Format::Text | Format::Bytes);
    let left_out: Vec<usize> = used.filter(|_| is_whole && schema.len() > 1).chain(tombstone).collect();
    let (of_value, places) = without(schema, &left_out)?;
    let of_key = Schema::new(key.iter().map(|&place| schema.columns()[place].clone()))?;
    let mut encoder =
        options.format.encoder(connection, of_value).map_err(|error| connection.refuse("format", error))?;
    let write = move |row: &Row, out: &mut Outgoing| {
        let values = row.values();
        match key[..] {
            [] => {}
            [only] if values[only].is_null() => {}
            [only] => put(&values[only], out.key())?,
            _ => serde_json::to_writer(out.key(), &part_of(row, of_key, &key))?,
        }
        for (name, place) in headers.iter().filter(|(_, place)| !values[*place].is_null()) {
            let mut bytes = Vec::new();
            put(&values[*place], &mut bytes)?;
            out.header(name, Some(&bytes));
        }
        if let Some(Value::Timestamp(time)) = timestamp.map(|place| &values[place]) {
            out.timestamp(*time);
        }
        match tombstone.map(|place| &values[place]) {
            Some(Value::Boolean(true)) => Ok(()),
            _ if is_whole && values[places[0]].is_null() => Ok(()),
            _ if left_out.is_empty() => encoder.encode(row, out.value()),
            _ => encoder.encode(&part_of(row, of_value, &places), out.value()),
        }
    };
    let sink = KafkaSink::new(cluster(connection, &options.properties)?, &options.topic, write);
    let sink =
        sink.guarantee(options.guarantee).missing_marker(options.missing_marker).refused(options.refused);
    Ok(options.id_prefix.iter().fold(sink, |sink, prefix| sink.id_prefix(prefix)))
}

/// Bytes as they are, and anything else as text.
fn put(value: &Value, out: &mut Vec<u8>) -> std::io::Result<()> {
    if let Value::Bytes(bytes) = value { out.write_all(bytes) } else { write!(out, "{value}") }
}

fn part_of(row: &Row, schema: Schema, places: &[usize]) -> Row {
    let mut part = Row::nulls(schema);
    part.values_mut()
        .iter_mut()
        .zip(places)
        .for_each(|(value, &place)| value.clone_from(&row.values()[place]));
    part
}
