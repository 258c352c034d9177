//! A sink's options.

use std::collections::BTreeMap;

use flow_connector::{Abilities, AnyEncoder, AnySink, ChosenFormat, Connection, SinkFactory, Size};
use flow_core::{Fallible, Span};
use flow_format::RowMapping;
use flow_format::engine::{Inside, append_folders};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{OptionError, format, inside_files, store, wrong};
use crate::sink::FileSink;
use crate::store_sink::{Compression, StoreSink};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "the format reads its own options, which are listed here so that other keys are refused"
)]
struct Options {
    path: String,
    #[serde(default)]
    roll: Roll,
    format: Option<IgnoredAny>,
    separator: Option<IgnoredAny>,
    for_spreadsheet: Option<IgnoredAny>,
    compression: Option<IgnoredAny>,
    #[serde(default)]
    partitioned_by: Vec<String>,
    success_file: Option<SuccessFile>,
    #[serde(default)]
    s3: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct OfText {
    #[serde(default)]
    compression: Compression,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SuccessFile {
    name: String,
    at_end: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Roll {
    size: Option<Size>,
    age: Option<Span>,
}

pub(super) struct Sinks;

impl SinkFactory for Sinks {
    fn abilities(&self, connection: &Connection<'_>) -> Fallible<Abilities> {
        Ok(connection.format("format", "json")?.abilities())
    }

    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySink> {
        let options: Options = connection.options()?;
        let store = store(connection, &options.path, &options.s3)?;
        if options.path == "-" {
            return Err(wrong(connection, "path", "a folder; for standard output, write `stdout: {}`"));
        }
        if options.roll.age.is_some_and(|age| age <= Span::ZERO) {
            return Err(
                connection.refuse("roll", OptionError::Wrong { option: "age", wanted: "more than zero" })
            );
        }
        if options.success_file.as_ref().is_some_and(|file| file.name.is_empty() || file.name.contains('/')) {
            return Err(connection
                .refuse("success_file", OptionError::Wrong { option: "name", wanted: "that of a file" }));
        }
        let schema = connection.schema();
        let marker = options.success_file.as_ref().map(|file| (file.name.clone(), file.at_end));
        let size = options.roll.size.map(|size| size.bytes() as u64);
        let format = format(connection, "jsonl")?;

        let sink = match format.container()? {
            Some(_) => {
                let container = format
                    .with_options_of(connection, &["compression"])?
                    .container()?
                    .ok_or("the format has changed")?;
                StoreSink::of_container(store, container, RowMapping::rows(schema))
            }
            None => {
                let encoder = text_encoder(connection, &options, &format)?;
                let OfText { compression } = connection.options()?;
                if let Some((base, path)) = store.as_local().filter(|_| compression == Compression::None) {
                    let mut sink = FileSink::new(base.join(path), format.extension(), encoder);
                    if !options.partitioned_by.is_empty() {
                        let places = options
                            .partitioned_by
                            .iter()
                            .map(|name| schema.require(name))
                            .collect::<Result<Vec<_>, _>>()?;
                        sink = sink.in_folders(move |row, path| append_folders(row, &places, path));
                    }
                    sink = marker
                        .into_iter()
                        .fold(sink, |sink, (name, at_end)| sink.marking_folders(name, at_end));
                    sink = size.into_iter().fold(sink, FileSink::roll_size);
                    return Ok(AnySink::new(options.roll.age.into_iter().fold(sink, FileSink::roll_age)));
                }
                StoreSink::of_text(store, format.extension(), encoder, compression, schema)
            }
        };
        let sink = size.into_iter().fold(
            sink.partitioned_by(&options.partitioned_by)?.marking_folders(marker),
            StoreSink::roll_size,
        );
        Ok(AnySink::new(options.roll.age.into_iter().fold(sink, StoreSink::roll_age)))
    }
}

fn text_encoder(
    connection: &Connection<'_>,
    options: &Options,
    format: &ChosenFormat<'_>,
) -> Fallible<AnyEncoder> {
    if options.partitioned_by.is_empty() {
        return format.file_encoder();
    }
    let inside = inside_files(connection, &options.partitioned_by)?;
    Ok(AnyEncoder::new(Inside::new(
        format.clone().for_columns(inside).file_encoder()?,
        inside,
        connection.schema(),
    )))
}
