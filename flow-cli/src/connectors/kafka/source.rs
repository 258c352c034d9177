//! A source's `kafka`.

use std::collections::BTreeMap;

use flow_connector_kafka::{Incoming, KafkaSource, Start};
use flow_core::engine::lossless_text;
use flow_core::{Column, Fallible, Row, Schema, Timestamp, Type, Value, did_you_mean};
use flow_format::Decoder;
use flow_spec::Connection;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::formats::Format;
use super::{KafkaOptionError, cluster, column_of, without};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    #[serde(rename = "brokers")]
    _brokers: IgnoredAny,
    #[serde(rename = "topic")]
    _topic: IgnoredAny,
    group: Option<String>,
    start: Option<String>,
    stop: Option<Stop>,
    #[serde(default)]
    skip_lost: Vec<String>,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    #[serde(default)]
    properties: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stop {
    End,
}

#[derive(Clone)]
enum Metadata {
    Key,
    Header(String),
    Headers,
    Timestamp,
    Topic,
    Partition,
    Offset,
    Tombstone,
}

pub(crate) fn source(connection: &Connection<'_>) -> Fallible<KafkaSource<Row>> {
    let (options, schema, topics): (Options, _, _) =
        (connection.options()?, connection.schema(), connection.texts("topic")?);
    let metadata = options.metadata.iter().map(|(column, role)| Metadata::for_column(schema, column, role));
    let metadata =
        metadata.collect::<Fallible<Vec<_>>>().map_err(|error| connection.refuse("metadata", error))?;
    let (of_value, places) = without(schema, &metadata.iter().map(|(place, _)| *place).collect::<Vec<_>>())?;
    let mut decoder =
        options.format.decoder(connection, of_value).map_err(|error| connection.refuse("format", error))?;
    let for_warnings = decoder.clone();
    let read = move |record: &Incoming<'_>| {
        let mut row = match record
            .value()
            .filter(|_| !places.is_empty())
            .map(|value| decoder.decode(value))
            .transpose()?
        {
            Some(whole) if metadata.is_empty() => return Ok(whole),
            Some(mut value) => {
                let mut row = Row::nulls(schema);
                places
                    .iter()
                    .zip(value.values_mut())
                    .for_each(|(&place, value)| row.values_mut()[place] = std::mem::take(value));
                row
            }
            None => Row::nulls(schema),
        };
        for (place, metadata) in &metadata {
            row.values_mut()[*place] = metadata.of(record, &schema.columns()[*place])?;
        }
        row.check_required()?;
        Ok(row)
    };
    let source = KafkaSource::new(cluster(connection, &options.properties)?, &topics[0], read)
        .warnings_of(for_warnings);
    let source = topics[1..]
        .iter()
        .fold(source, |source, topic| source.and_topic(topic))
        .start(start(&options).map_err(|error| connection.refuse("start", error))?);
    let source = options.group.iter().fold(source, |source, group| source.group(group));
    let source = options.skip_lost.iter().fold(source, |source, loss| source.skip_lost(loss));
    Ok(source.stop_at_end(options.stop.is_some()))
}

fn start(options: &Options) -> Result<Start, KafkaOptionError> {
    let wrong = |wanted| KafkaOptionError::Wrong { option: "start", wanted };
    match options.start.as_deref() {
        None | Some("earliest") => Ok(Start::Earliest),
        Some("latest") => Ok(Start::Latest),
        Some("committed") => options
            .group
            .as_ref()
            .map(|_| Start::Committed)
            .ok_or(wrong("other than committed, or the source must have a `group`")),
        Some(time) => time
            .parse()
            .ok()
            .or(time.parse().ok().map(Timestamp::from_millis))
            .map(Start::At)
            .ok_or(wrong("earliest, latest, committed or a timestamp")),
    }
}

impl Metadata {
    fn for_column(schema: Schema, column: &str, role: &str) -> Fallible<(usize, Self)> {
        let all: [(&str, Self, &[Type]); 8] = [
            ("key", Self::Key, &[]),
            ("header.NAME", Self::Header(role.trim_start_matches("header.").to_owned()), &[]),
            ("headers", Self::Headers, &[Type::Json]),
            ("timestamp", Self::Timestamp, &[Type::Timestamp]),
            ("topic", Self::Topic, &[Type::String]),
            ("partition", Self::Partition, &[Type::Int64]),
            ("offset", Self::Offset, &[Type::Int64]),
            ("tombstone", Self::Tombstone, &[Type::Boolean]),
        ];
        let wanted = if role.starts_with("header.") { "header.NAME" } else { role };
        let unknown = || KafkaOptionError::UnknownMetadata {
            name: role.to_owned(),
            hint: did_you_mean(role, all.iter().map(|(name, ..)| name)),
        };
        let (_, metadata, types) = all.iter().find(|(name, ..)| *name == wanted).ok_or_else(unknown)?;
        Ok((column_of(schema, column, role, types)?, metadata.clone()))
    }

    fn of(&self, record: &Incoming<'_>, column: &'static Column) -> Fallible<Value> {
        let read = |role, bytes: Option<&[u8]>| {
            let value = |bytes| match column.kind() {
                Type::Bytes => Some(Value::from(bytes)),
                kind @ (Type::Json | Type::List(_)) => {
                    flow_format::engine::read_json(str::from_utf8(bytes).ok()?, kind)
                }
                kind => flow_format::engine::read_text(str::from_utf8(bytes).ok()?, kind),
            };
            bytes.map_or(Some(Value::Null), value).ok_or(KafkaOptionError::Unfit {
                role,
                column: column.name(),
                kind: column.kind(),
            })
        };
        Ok(match self {
            Self::Key => read("key", record.key())?,
            Self::Header(name) => read(
                "header",
                record.headers()?.filter(|(own, _)| own == name).last().and_then(|(_, value)| value),
            )?,
            Self::Headers => {
                let texts: BTreeMap<_, _> =
                    record.headers()?.map(|(name, value)| (name, value.map(lossless_text))).collect();
                Value::Json(serde_json::to_string(&texts)?.into())
            }
            Self::Timestamp => record.timestamp().into(),
            Self::Topic => record.topic().into(),
            Self::Partition => record.partition().into(),
            Self::Offset => record.offset().into(),
            Self::Tombstone => record.value().is_none().into(),
        })
    }
}
