//! A source's options.

use std::collections::BTreeMap;

use flow_connector::{Abilities, AnyDecoder, AnySource, Connection, SourceFactory};
use flow_core::{BoxError, Fallible, Row, Schema, Timestamp};
use flow_format::Decoder;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::metadata::Metadata;
use super::{KafkaOptionError, cluster, key_format, key_places, without};
use crate::questions::Offsets;
use crate::source::{Incoming, KafkaSource, Start, Stop};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "some are read by themselves, and are listed here so that other keys are refused"
)]
struct Options {
    brokers: IgnoredAny,
    topic: Option<IgnoredAny>,
    topic_pattern: Option<String>,
    group: Option<String>,
    start: Option<String>,
    #[serde(default)]
    start_offsets: BTreeMap<String, String>,
    stop: Option<String>,
    #[serde(default)]
    stop_offsets: BTreeMap<String, String>,
    #[serde(default)]
    skip_lost: Vec<String>,
    format: Option<IgnoredAny>,
    key: Option<IgnoredAny>,
    key_format: Option<IgnoredAny>,
    #[serde(default)]
    skip_tombstones: bool,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    #[serde(default)]
    properties: BTreeMap<String, String>,
}

pub(super) struct Sources;

impl SourceFactory for Sources {
    fn abilities(&self, connection: &Connection<'_>) -> Fallible<Abilities> {
        Ok(connection.format("format", "json")?.abilities())
    }

    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySource> {
        let options: Options = connection.options()?;
        let pattern = |pattern| {
            regex::Regex::new(&format!("^(?:{pattern})$"))
                .map_err(|error| connection.refuse("topic_pattern", error))
        };
        let pattern = options.topic_pattern.as_ref().map(pattern).transpose()?;
        let topics = match (&pattern, &options.topic) {
            (None, _) => connection.texts("topic")?,
            (Some(_), None) => vec![String::new()],
            _ => {
                return Err(connection.refuse(
                    "topic",
                    KafkaOptionError::Wrong { option: "topic", wanted: "left out beside `topic_pattern`" },
                ));
            }
        };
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
        let start_offsets = offsets("start_offsets", &options.start_offsets)
            .map_err(|error| connection.refuse("start_offsets", error))?;
        let stop = stop(&options).map_err(|error| connection.refuse("stop", error))?;
        Ok(AnySource::new(source.topics_like(pattern).within(start_offsets, stop)))
    }
}

fn start(options: &Options) -> Result<Start, KafkaOptionError> {
    let wrong = |wanted| KafkaOptionError::Wrong { option: "start", wanted };
    match options.start.as_deref() {
        None | Some("earliest") => Ok(Start::Earliest),
        Some("latest") => Ok(Start::Latest),
        Some("committed" | "committed_or_latest") if options.group.is_none() => Err(wrong(NEEDS_GROUP)),
        Some("committed") => Ok(Start::Committed),
        Some("committed_or_latest") => Ok(Start::CommittedOrLatest),
        Some(text) => time(text).map(Start::At).ok_or(wrong("earliest, latest, committed or a timestamp")),
    }
}

fn stop(options: &Options) -> Result<Option<Stop>, KafkaOptionError> {
    let wrong = |wanted| KafkaOptionError::Wrong { option: "stop", wanted };
    Ok(Some(match (options.stop.as_deref(), options.stop_offsets.is_empty()) {
        (None, true) => return Ok(None),
        (None, false) => Stop::Offsets(offsets("stop_offsets", &options.stop_offsets)?),
        (_, false) => return Err(wrong("left out beside `stop_offsets`")),
        (Some("end"), _) => Stop::End,
        (Some("committed"), _) => {
            options.group.as_ref().map(|_| Stop::Committed).ok_or(wrong(NEEDS_GROUP))?
        }
        (Some(text), _) => Stop::At(time(text).ok_or(wrong("end, committed or a timestamp"))?),
    }))
}

const NEEDS_GROUP: &str = "other than committed, or the source must have a `group`";

fn time(text: &str) -> Option<Timestamp> {
    text.parse().ok().or(text.parse().ok().map(Timestamp::from_millis))
}

fn offsets(option: &'static str, given: &BTreeMap<String, String>) -> Result<Offsets, KafkaOptionError> {
    let pair = |(partition, offset): (&String, &String)| {
        partition.parse().ok().zip(offset.parse().ok().filter(|offset| *offset >= 0))
    };
    given
        .iter()
        .map(pair)
        .collect::<Option<_>>()
        .ok_or(KafkaOptionError::Wrong { option, wanted: "numbers of partitions, each with an offset" })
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
    skips_tombstones: bool,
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
        Ok(Self {
            schema,
            value,
            skips_tombstones: options.skip_tombstones,
            keys: keys.into_iter().map(key).collect::<Fallible<_>>()?,
            metadata,
        })
    }

    fn read(&mut self, record: &Incoming<'_>, rows: &mut Vec<Row>) -> Fallible {
        if self.skips_tombstones && record.value().is_none() {
            return Ok(());
        }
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
