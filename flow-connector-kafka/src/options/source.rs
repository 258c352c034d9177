//! A source's options.

use std::collections::BTreeMap;

use flow_connector::{Abilities, AnyDecoder, AnySource, Connection, SourceFactory};
use flow_core::{BoxError, Fallible, Row, Schema, Timestamp};
use flow_format::Decoder;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::metadata::Metadata;
use super::{KafkaOptionError, cluster, key_format, key_places, without};
use crate::source::{Incoming, KafkaSource, Start};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "some are read by themselves, and are listed here so that other keys are refused"
)]
struct Options {
    brokers: IgnoredAny,
    topic: IgnoredAny,
    group: Option<String>,
    start: Option<String>,
    stop: Option<Stop>,
    #[serde(default)]
    skip_lost: Vec<String>,
    format: Option<IgnoredAny>,
    key: Option<IgnoredAny>,
    key_format: Option<IgnoredAny>,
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

pub(super) struct Sources;

impl SourceFactory for Sources {
    fn abilities(&self, connection: &Connection<'_>) -> Fallible<Abilities> {
        Ok(connection.format("format", "json")?.abilities())
    }

    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySource> {
        let options: Options = connection.options()?;
        let topics = connection.texts("topic")?;
        let mut reader = RowReader::new(connection, &options)?;
        let for_warnings = reader.value.decoder.clone();
        let source =
            KafkaSource::flat(cluster(connection, &options.properties)?, &topics[0], move |record, rows| {
                reader.read(record, rows)
            });
        let source = topics[1..]
            .iter()
            .fold(source.warnings_of(for_warnings), |source, topic| source.and_topic(topic));
        let source = source.start(start(&options).map_err(|error| connection.refuse("start", error))?);
        let source = options.group.iter().fold(source, |source, group| source.group(group));
        let source = options.skip_lost.iter().fold(source, |source, loss| source.skip_lost(loss));
        Ok(AnySource::new(source.stop_at_end(options.stop.is_some())))
    }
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
        Some(time) => {
            let time = time.parse().ok().or(time.parse().ok().map(Timestamp::from_millis));
            time.map(Start::At).ok_or(wrong("earliest, latest, committed or a timestamp"))
        }
    }
}

/// The decoder of a key or a value, and where its columns are in the whole row.
#[derive(Clone)]
struct Part {
    decoder: AnyDecoder,
    places: Vec<usize>,
}

impl Part {
    fn spread(&self, part: Row, whole: &mut Row) {
        self.places
            .iter()
            .zip(part.into_values())
            .for_each(|(&place, value)| whole.values_mut()[place] = value);
    }
}

#[derive(Debug, thiserror::Error)]
#[error("its key cannot be read: {source}; check `key_format`, which for Java's numbers is `big_endian`")]
struct BadKey {
    source: BoxError,
}

#[derive(Clone)]
struct RowReader {
    schema: Schema,
    value: Part,
    /// More than one only where `metadata` puts the key in several columns.
    keys: Vec<Part>,
    metadata: Vec<(usize, Metadata)>,
}

impl RowReader {
    fn new(connection: &Connection<'_>, options: &Options) -> Fallible<Self> {
        let schema = connection.schema();
        let mut keys = Vec::from_iter(
            Some(key_places(connection, options.key.is_some())?).filter(|places| !places.is_empty()),
        );
        let mut metadata = Vec::new();
        for (column, role) in &options.metadata {
            let refuse = |error: BoxError| connection.refuse("metadata", error);
            match role.as_str() {
                "key" => keys.push(vec![schema.require(column).map_err(|error| refuse(error.into()))?]),
                _ => metadata.push(Metadata::for_column(schema, column, role).map_err(refuse)?),
            }
        }
        if keys.is_empty() && options.key_format.is_some() {
            let wanted = "left out, unless `key` names the columns that it fills";
            return Err(
                connection.refuse("key_format", KafkaOptionError::Wrong { option: "key_format", wanted })
            );
        }
        let taken: Vec<_> =
            keys.iter().flatten().copied().chain(metadata.iter().map(|(place, _)| *place)).collect();
        let (of_value, places) = without(schema, &taken)?;
        let value =
            Part { decoder: connection.format("format", "json")?.for_columns(of_value).decoder()?, places };
        let key =
            |places: Vec<usize>| Ok(Part { decoder: key_format(connection, &places)?.decoder()?, places });
        Ok(Self { schema, value, keys: keys.into_iter().map(key).collect::<Fallible<_>>()?, metadata })
    }

    fn read(&mut self, record: &Incoming<'_>, rows: &mut Vec<Row>) -> Fallible {
        let value = record.value().filter(|_| !self.value.places.is_empty());
        if let Some(value) = value {
            self.value.decoder.decode_all(value, rows)?;
            if self.value.places.len() == self.schema.len() {
                return Ok(());
            }
        }
        let mut around = Row::nulls(self.schema);
        for (part, key) in self.keys.iter_mut().zip(std::iter::repeat(record.key()).map_while(|key| key)) {
            let key = part.decoder.decode(key).map_err(|source| {
                if source.is::<flow_core::Error>() { source } else { BadKey { source }.into() }
            })?;
            part.spread(key, &mut around);
        }
        for (place, metadata) in &self.metadata {
            around.values_mut()[*place] = metadata.of(record, &self.schema.columns()[*place])?;
        }
        if value.is_none() {
            rows.push(around);
        } else {
            let count = rows.len();
            for (row, whole) in rows.iter_mut().zip(std::iter::repeat_n(around, count)) {
                self.value.spread(std::mem::replace(row, whole), row);
            }
        }
        Ok(rows.iter().try_for_each(Row::check_required)?)
    }
}
