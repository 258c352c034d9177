//! A source's options.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use flow_connector::{Abilities, AnySource, ChosenFormat, Connection, SourceFactory};
use flow_core::{Fallible, Row, Span};
use flow_format::engine::InFolders;
use flow_format::{RowMapping, TextFormat};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{OF_CSV, OptionError, format, inside_files, store, wrong};
use crate::source::FileSource;
use crate::store_source::StoreSource;

type Text = Arc<dyn TextFormat<Record = Row>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "the format reads its own options, which are listed here so that other keys are refused"
)]
struct Options {
    path: String,
    #[serde(default)]
    follow: bool,
    list_every: Option<Span>,
    #[serde(default)]
    whole_files: bool,
    #[serde(default)]
    skip_lost: Vec<String>,
    encoding: Option<String>,
    format: Option<IgnoredAny>,
    separator: Option<IgnoredAny>,
    decimal: Option<IgnoredAny>,
    quote: Option<IgnoredAny>,
    nulls: Option<IgnoredAny>,
    #[serde(default)]
    partitioned_by: Vec<String>,
    #[serde(default)]
    s3: BTreeMap<String, String>,
}

#[derive(Default)]
pub(super) struct Sources {
    reader_of_stdin: OnceLock<String>,
}

impl SourceFactory for Sources {
    fn abilities(&self, connection: &Connection<'_>) -> Fallible<Abilities> {
        Ok(connection.format("format", "json")?.abilities())
    }

    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySource> {
        let options: Options = connection.options()?;
        if options.path == "-"
            && self.reader_of_stdin.get_or_init(|| connection.name().to_owned()) != connection.name()
        {
            return Err(connection.refuse("path", OptionError::StdinTwice));
        }
        let store = store(connection, &options.path, &options.s3)?;
        let by_name =
            ["parquet", "avro"].into_iter().find(|name| options.path.ends_with(&format!(".{name}")));
        let chosen = (options.format.is_some() || by_name.is_some())
            .then(|| format(connection, by_name.unwrap_or("jsonl")))
            .transpose()?;
        let container = chosen.as_ref().map(ChosenFormat::container).transpose()?.flatten();

        let source = match (container, store.as_local()) {
            (Some(_), _) if options.path == "-" => {
                return Err(wrong(
                    connection,
                    "path",
                    "a file, since this format cannot be read from a pipe",
                ));
            }
            (Some(format), _) => StoreSource::of_container(
                store,
                format,
                RowMapping::rows(connection.schema()),
                connection.limits(),
            )
            .partitioned_by(&options.partitioned_by)?,
            (None, None) => StoreSource::of_texts(store, texts(connection, &options, chosen)?),
            (None, Some((_, path))) => {
                return of_local_text(connection, &options, path, texts(connection, &options, chosen)?);
            }
        };
        if !options.skip_lost.is_empty() {
            return Err(wrong(
                connection,
                "skip_lost",
                "left out, since it is for local text that is followed",
            ));
        }
        let source =
            options.list_every.into_iter().fold(source.follow(options.follow), StoreSource::list_every);
        let source = options.encoding.iter().try_fold(source, |source, label| source.encoding(label));
        source.map(AnySource::new).map_err(|error| connection.refuse("encoding", error))
    }
}

/// The formats by the extensions of their files. The last is for all others.
fn texts(
    connection: &Connection<'_>,
    options: &Options,
    chosen: Option<ChosenFormat<'_>>,
) -> Fallible<Vec<(String, Text)>> {
    let inside = inside_files(connection, &options.partitioned_by)?;
    let reader = |format: ChosenFormat<'_>| {
        let format = format.for_columns(inside).file_reader()?;
        Fallible::Ok(match options.partitioned_by.is_empty() {
            true => format,
            false => Arc::new(InFolders { format, inside, all: connection.schema() }),
        })
    };
    Ok(match chosen {
        Some(format) => vec![(String::new(), reader(format)?)],
        None => {
            let csv = reader(connection.format("format", "csv")?.with_options_of(connection, &OF_CSV)?)?;
            let json = reader(connection.format("format", "json")?)?;
            vec![(".csv".to_owned(), csv.clone()), (".tsv".to_owned(), csv), (String::new(), json)]
        }
    })
}

fn of_local_text(
    connection: &Connection<'_>,
    options: &Options,
    path: &std::path::Path,
    mut texts: Vec<(String, Text)>,
) -> Fallible<AnySource> {
    let (_, usual) = texts.pop().ok_or("the source has no format")?;
    let source = texts.into_iter().fold(FileSource::new(path, usual), |source, (extension, format)| {
        source.format_for(&extension[1..], format)
    });
    let source =
        source.relative_to(connection.base()).follow(options.follow).whole_files(options.whole_files);
    let source = options.skip_lost.iter().fold(source, |source, loss| source.skip_lost(loss));
    let source = options.encoding.iter().try_fold(source, |source, label| source.encoding(label));
    source.map(AnySource::new).map_err(|error| connection.refuse("encoding", error))
}
