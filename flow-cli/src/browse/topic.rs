//! A topic. Each message shows its own format, unless it is Avro or protobuf with no registry.

use flow_connector::AnyDecoder;
use flow_connector_kafka::{Cluster, KafkaSource, ReceivedRecord};
use flow_core::engine::lossless_text;
use flow_core::{BadRow, Error, Fallible, Schema, Type};
use flow_format::Decoder;
use flow_format::engine::{Debezium, Inference, without_spaces};
use serde_json::value::RawValue;

#[cfg(feature = "schema-registry")]
use super::registry::Registry;
use super::script::{Definition, SAMPLED};
use super::{BrowseError, Browsed, Cat, Format, Init, Item, Place, SAMPLE, Visit, go_on_if, read_all};

pub(super) struct Topic<'a> {
    place: &'a Place,
    brokers: &'a str,
    name: &'a str,
    properties: Vec<(&'a str, &'a str)>,
}

/// Reads keys and values.
struct Reader<'a> {
    place: &'a Place,
    /// For values whose schema is in a file.
    given: Option<AnyDecoder>,
    #[cfg(feature = "schema-registry")]
    registry: Option<Registry<'a>>,
}

fn usage(wanted: &'static str) -> flow_core::BoxError {
    BrowseError::Usage { wanted }.boxed()
}

/// The decoder of Avro with no frame, and its columns.
#[cfg(feature = "avro")]
fn plain_avro(place: &Place) -> Fallible<(AnyDecoder, Schema)> {
    let file =
        place.schema.as_ref().ok_or_else(|| usage("Avro needs --registry URL, or else --schema FILE"))?;
    let text =
        std::fs::read_to_string(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    let schema = flow_format_avro::AvroSchema::parse(&text)?;
    let columns = schema.columns()?;
    Ok((
        AnyDecoder::new(flow_format_avro::AvroDecoder::new(&schema, flow_format::RowMapping::rows(columns))?),
        columns,
    ))
}

#[cfg(not(feature = "avro"))]
fn plain_avro(_: &Place) -> Fallible<(AnyDecoder, Schema)> {
    Err(BrowseError::NotBuilt { feature: "avro" }.boxed())
}

impl<'a> Reader<'a> {
    fn new(place: &'a Place) -> Fallible<Self> {
        let given = match place.format {
            Some(Format::Csv | Format::Parquet) => {
                return Err(usage("that format is for files; read a topic's lines with --format text"));
            }
            _ if place.registry.is_some() => None,
            _ if place.message.is_some() || place.format == Some(Format::Protobuf) => {
                Some(AnyDecoder::new(flow_format::Unframed::protobuf(place.protobuf()?.0)))
            }
            _ if place.schema.is_some() || place.format == Some(Format::Avro) => Some(plain_avro(place)?.0),
            _ => None,
        };
        #[cfg(feature = "schema-registry")]
        return Ok(Self {
            place,
            given,
            registry: place.registry.as_ref().map(|url| Registry::new(place, url)).transpose()?,
        });
        #[cfg(not(feature = "schema-registry"))]
        match place.registry {
            Some(_) => Err(BrowseError::NotBuilt { feature: "schema-registry" }.boxed()),
            None => Ok(Self { place, given }),
        }
    }

    fn value(&mut self, bytes: &[u8]) -> Fallible<Item> {
        if let Some(decoder) = &mut self.given {
            return decoder.decode(bytes).map(Item::Row);
        }
        match self.any(bytes)? {
            Item::Text(_) if self.place.format.is_none() && bytes.len() >= 5 && bytes[0] == 0 => Err(usage(
                "the messages start as those of a schema registry do; give --registry URL, or --format text for their bytes",
            )),
            item => Ok(item),
        }
    }

    fn any(&mut self, bytes: &[u8]) -> Fallible<Item> {
        if self.place.format == Some(Format::Text) {
            return Ok(Item::Text(lossless_text(bytes)));
        }
        #[cfg(feature = "schema-registry")]
        if let Some(registry) = self.registry.as_mut().filter(|_| bytes.len() >= 5 && bytes[0] == 0) {
            return registry.decode(bytes).map(Item::Row);
        }
        Ok(match serde_json::from_slice::<&RawValue>(flow_format::engine::unframed_json(bytes)) {
            Ok(json) => Item::Json(RawValue::from_string(without_spaces(json.get()))?),
            Err(_) => Item::Text(lossless_text(bytes)),
        })
    }

    /// A key that starts with a zero may also be a number.
    fn key(&mut self, bytes: &[u8]) -> Item {
        self.any(bytes).unwrap_or_else(|_| Item::Text(lossless_text(bytes)))
    }
}

#[derive(serde::Serialize)]
struct WithMetadata {
    partition: i32,
    offset: i64,
    timestamp: Option<flow_core::Timestamp>,
    key: Option<Item>,
    value: Option<Item>,
}

/// The table's columns, if `columns` are those of Debezium's envelope.
fn changed_table(columns: Schema) -> Option<Schema> {
    let fields = |name| match columns.columns()[columns.index_of(name)?].kind() {
        Type::Struct(fields) => Some(*fields),
        _ => None,
    };
    fields("after").or_else(|| fields("before")).filter(|_| columns.index_of("op").is_some())
}

impl<'a> Topic<'a> {
    pub(super) fn new(place: &'a Place, address: &'a str) -> Fallible<Self> {
        let (brokers, name) = address.split_once('/').ok_or_else(|| usage("write kafka://BROKERS/TOPIC"))?;
        let properties = place.properties.iter().map(|pair| pair.split_once('=')).collect::<Option<_>>();
        Ok(Self { place, brokers, name, properties: properties.ok_or_else(|| usage("write -X NAME=VALUE"))? })
    }

    fn source(&self) -> Fallible<KafkaSource<ReceivedRecord>> {
        let cluster = self
            .properties
            .iter()
            .try_fold(Cluster::new(self.brokers), |cluster, (name, value)| cluster.property(name, *value))?;
        Ok(KafkaSource::records(cluster, self.name))
    }

    /// The first records that have a value.
    fn sample(&self) -> Fallible<Vec<flow_connector_kafka::KafkaRecord>> {
        let mut records = Vec::new();
        let mut bytes = 0;
        _ = read_all(self.source()?.stop_at_end(true), |received| {
            let record = received?.record;
            bytes += record.value.as_ref().map_or(0, Vec::len);
            records.extend(record.value.is_some().then_some(record));
            go_on_if(records.len() < SAMPLE && bytes < 64 << 20)
        })?;
        Ok(records)
    }

    /// Gives the format and its columns, which for Debezium are those of its envelope.
    fn columns(
        &self,
        reader: &mut Reader<'_>,
        values: &[&[u8]],
        definition: &mut Definition,
    ) -> Fallible<(&'static str, Vec<Schema>)> {
        let mut inference = Inference::default();
        let mut schemas = Vec::new();
        let mut is_text = false;
        for value in values {
            match reader.value(value)? {
                Item::Row(row) => {
                    schemas.extend(Some(row.schema()).filter(|schema| !schemas.contains(schema)))
                }
                Item::Json(json) => match Debezium::columns_in(json.get().as_bytes())
                    .filter(|_| json.get().contains("\"op\""))
                {
                    Some(table) => schemas.extend(Some(table).filter(|schema| !schemas.contains(schema))),
                    None => inference.add_json(json.get())?,
                },
                Item::Text(_) => is_text = true,
            }
        }
        schemas.reverse();
        #[cfg(feature = "schema-registry")]
        if let Some(registry) = &reader.registry {
            let (format, latest) =
                registry.latest(&format!("{}-value", self.name), values.last().copied())?;
            return Ok((format, [vec![latest], schemas].concat()));
        }
        Ok(match inference.columns().filter(|_| !is_text) {
            _ if reader.given.is_some() => ("avro", vec![plain_avro(self.place)?.1]),
            _ if values.is_empty() => return Err(BrowseError::Empty.into()),
            _ if !schemas.is_empty() => ("debezium-json", schemas),
            Some(columns) => {
                definition.note = Some(SAMPLED);
                ("flow-json", vec![columns])
            }
            None if values.iter().all(|value| str::from_utf8(value).is_ok()) => {
                ("raw", vec![Schema::parse([("message", "string")])?])
            }
            None => ("raw", vec![Schema::parse([("message", "bytes")])?]),
        })
    }
}

/// The names of the fields of a key of Debezium's.
fn key_columns(key: Item) -> Vec<String> {
    let schema = match key {
        Item::Row(row) => Some(row.schema()),
        Item::Json(json) => Debezium::columns_in(json.get().as_bytes()).or_else(|| {
            let mut inference = Inference::default();
            inference.add_json(json.get()).ok().and_then(|()| inference.columns())
        }),
        Item::Text(_) => None,
    };
    schema.iter().flat_map(|schema| schema.columns()).map(|column| column.name().to_owned()).collect()
}

impl Browsed for Topic<'_> {
    fn read(&self, options: &Cat, visit: Visit<'_>) -> Fallible {
        let mut reader = Reader::new(self.place)?;
        let print = |received: Result<ReceivedRecord, BadRow>| {
            let ReceivedRecord { partition, offset, record, .. } = received?;
            let value = match record.value.as_deref().map(|bytes| reader.value(bytes)).transpose() {
                Err(error) if error.is::<Error>() => return Err(error),
                Err(error) => {
                    return visit(Err(BadRow::new(
                        format!("partition {partition}, offset {offset}"),
                        error,
                        "",
                    )));
                }
                Ok(value) => value,
            };
            if !options.metadata {
                return value.map_or(go_on_if(true), |value| visit(Ok(value)));
            }
            let key = record.key.as_deref().map(|bytes| reader.key(bytes));
            visit(Ok(Item::Json(serde_json::value::to_raw_value(&WithMetadata {
                partition,
                offset,
                timestamp: record.timestamp,
                key,
                value,
            })?)))
        };
        read_all(self.source()?.stop_at_end(!options.follow), print).map(drop)
    }

    fn define(&self, options: &Init) -> Fallible<Definition> {
        let mut definition = Definition::new(self.name, "kafka");
        definition.option("topic", self.name);
        definition.option("properties.bootstrap.servers", self.brokers);
        for (name, value) in &self.properties {
            match Cluster::is_secret(name) {
                true => definition.secret(
                    &format!("properties.{name}"),
                    &format!("KAFKA_{}", name.replace('.', "_").to_uppercase()),
                ),
                false => definition.option(&format!("properties.{name}"), value),
            }
        }
        definition.option("scan.startup.mode", "earliest-offset");
        let mut reader = Reader::new(self.place)?;
        if self.place.message.is_some() && self.place.registry.is_none() {
            return self.place.define_protobuf(&mut definition, options).map(|()| definition);
        }
        let records = self.sample()?;
        let values: Vec<_> = records.iter().filter_map(|record| record.value.as_deref()).collect();
        let (mut format, mut schemas) = self.columns(&mut reader, &values, &mut definition)?;
        if ["flow-json", "avro-confluent"].contains(&format) && changed_table(schemas[0]).is_some() {
            format = if format == "flow-json" { "debezium-json" } else { "debezium-avro-confluent" };
            schemas = schemas.into_iter().filter_map(changed_table).collect();
            definition.note = definition.note.and(Some(
                "With no schema, times show as numbers and decimals as text. Give them the database's types.",
            ));
        }
        schemas.into_iter().for_each(|columns| definition.add_columns(columns));
        if format.starts_with("debezium") {
            let key = records
                .iter()
                .find_map(|record| record.key.as_deref())
                .map(|key| key_columns(reader.key(key)))
                .unwrap_or_default();
            definition.key = key
                .into_iter()
                .filter(|name| definition.columns.iter().any(|column| column.name() == name))
                .collect();
        }
        definition.option("format", format);
        if let Some(file) = self.place.schema.as_ref().filter(|_| format == "avro") {
            definition.path_option("avro.schema", file, options.output.as_deref());
        }
        #[cfg(feature = "schema-registry")]
        reader.registry.iter().for_each(|registry| registry.define(&mut definition, format, options));
        Ok(definition)
    }
}
