//! A sink's options.

use std::collections::BTreeMap;
use std::io::Write;

use flow_connector::{Abilities, AnyEncoder, AnySink, ChosenFormat, Connection, SinkFactory};
use flow_core::{Fallible, Row, Schema, Type, Value};
use flow_format::Encoder;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{cluster, column_of, key_format, key_places, without};
use crate::sink::{Guarantee, KafkaSink, MissingMarker, Outgoing, Refused};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "some are read by themselves, and are listed here so that other keys are refused"
)]
struct Options {
    brokers: IgnoredAny,
    topic: String,
    key: Option<IgnoredAny>,
    key_format: Option<IgnoredAny>,
    #[serde(default)]
    not_in_value: Vec<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    header_map: Option<String>,
    timestamp: Option<String>,
    tombstone: Option<String>,
    format: Option<IgnoredAny>,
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

pub(super) struct Sinks;

impl SinkFactory for Sinks {
    fn abilities(&self, connection: &Connection<'_>) -> Fallible<Abilities> {
        let mut abilities = connection.format("format", "json")?.abilities();
        abilities.key = connection.texts("key").unwrap_or_default();
        Ok(abilities)
    }

    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySink> {
        let options: Options = connection.options()?;
        let mut writer = RowWriter::new(connection, &options)?;
        let of_key = writer.key.as_ref().map(|key| key.encoder.clone());
        let of_value = writer.value.encoder.clone();
        let sink = KafkaSink::new(
            cluster(connection, &options.properties)?,
            &options.topic,
            move |row: &Row, out: &mut Outgoing| writer.write(row, out),
        );
        let sink = of_key
            .into_iter()
            .fold(sink.announcing(of_value, "value"), |sink, key| sink.announcing(key, "key"));
        let sink =
            sink.guarantee(options.guarantee).missing_marker(options.missing_marker).refused(options.refused);
        Ok(AnySink::new(options.id_prefix.iter().fold(sink, |sink, prefix| sink.id_prefix(prefix))))
    }
}

/// The encoder of a key or a value, and where its columns are in the whole row.
#[derive(Clone)]
struct Part {
    encoder: AnyEncoder,
    schema: Schema,
    places: Vec<usize>,
    has_one_column: bool,
}

impl Part {
    fn new(format: ChosenFormat<'_>, whole: Schema, places: Vec<usize>) -> Fallible<Self> {
        let schema = Schema::new(places.iter().map(|&place| whole.columns()[place].clone()))?;
        let has_one_column = format.abilities().has_one_column;
        Ok(Self { encoder: format.for_columns(schema).encoder()?, schema, places, has_one_column })
    }

    /// A format of one value has no way to write null, so the record then has no key or no value.
    fn is_absent(&self, row: &Row) -> bool {
        self.has_one_column && row.values()[self.places[0]].is_null()
    }

    fn write(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        if self.schema == row.schema() {
            return self.encoder.encode(row, out);
        }
        self.encoder.encode(
            &Row::of_values(self.schema, self.places.iter().map(|&place| row.values()[place].clone())),
            out,
        )
    }
}

#[derive(Clone)]
struct RowWriter {
    key: Option<Part>,
    value: Part,
    headers: Vec<(String, usize)>,
    header_map: Option<usize>,
    timestamp: Option<usize>,
    tombstone: Option<usize>,
}

impl RowWriter {
    fn new(connection: &Connection<'_>, options: &Options) -> Fallible<Self> {
        let schema = connection.schema();
        let place = |option, column: &String, types: &[Type]| {
            column_of(schema, column, option, types).map_err(|error| connection.refuse(option, error))
        };
        let key = key_places(connection, options.key.is_some() || options.key_format.is_some())?;
        let header = |(name, column): (&String, _)| Ok((name.clone(), place("headers", column, &[])?));
        let headers = options.headers.iter().map(header).collect::<Fallible<Vec<_>>>()?;
        let of_bytes = [Type::Map(Box::new(Type::String), Box::new(Type::Bytes))];
        let header_map =
            options.header_map.as_ref().map(|column| place("header_map", column, &of_bytes)).transpose()?;
        let timestamp = options
            .timestamp
            .as_ref()
            .map(|column| place("timestamp", column, &[Type::Timestamp]))
            .transpose()?;
        let tombstone = options
            .tombstone
            .as_ref()
            .map(|column| place("tombstone", column, &[Type::Boolean]))
            .transpose()?;

        // Where the value has room for one column, those that have another use are left out.
        let format = connection.format("format", "json")?;
        let left_out = options
            .not_in_value
            .iter()
            .map(|column| place("not_in_value", column, &[]))
            .collect::<Fallible<Vec<_>>>()?;
        let is_crowded = format.abilities().has_one_column && schema.len() > 1;
        let used = key
            .iter()
            .copied()
            .chain(headers.iter().map(|(_, place)| *place))
            .chain(header_map)
            .chain(timestamp);
        let (_, places) = without(
            schema,
            &used.filter(|_| is_crowded).chain(tombstone).chain(left_out).collect::<Vec<_>>(),
        )?;
        let key =
            if key.is_empty() { None } else { Some(Part::new(key_format(connection, &key)?, schema, key)?) };
        Ok(Self { key, value: Part::new(format, schema, places)?, headers, header_map, timestamp, tombstone })
    }

    fn write(&mut self, row: &Row, out: &mut Outgoing) -> Fallible {
        let values = row.values();
        if let Some(key) = self.key.as_mut().filter(|key| !key.is_absent(row)) {
            key.write(row, out.key())?;
        }
        for (name, place) in &self.headers {
            match &values[*place] {
                Value::Null => {}
                Value::Bytes(bytes) => out.header(name, Some(bytes)),
                other => {
                    let mut text = Vec::new();
                    write!(text, "{other}")?;
                    out.header(name, Some(&text));
                }
            }
        }
        if let Some(Value::Map(entries)) = self.header_map.map(|place| &values[place]) {
            for (name, value) in entries {
                out.header(
                    &name.to_string(),
                    if let Value::Bytes(bytes) = value { Some(bytes) } else { None },
                );
            }
        }
        if let Some(Value::Timestamp(time)) = self.timestamp.map(|place| &values[place]) {
            out.timestamp(*time);
        }
        let is_tombstone = self.tombstone.is_some_and(|place| values[place] == Value::Boolean(true));
        if is_tombstone || self.value.is_absent(row) { Ok(()) } else { self.value.write(row, out.value()) }
    }
}
