//! Makes file sources and sinks, and `stdout`, from options.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use flow_connector::AnyEncoder;
use flow_connector::{
    Abilities, AnySink, AnySource, ChosenFormat, Connection, Connectors, SinkFactory, Size, SourceFactory,
};
use flow_core::{Fallible, Span};
use flow_format::engine::{InFolders, append_folders};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::check_is_local;
use crate::sink::FileSink;
use crate::source::FileSource;
use crate::stdout::StdoutSink;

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
    Connectors::new().source("file", Sources::default()).sink("file", Sinks).sink("stdout", stdout_sink)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "the format reads its own options, which are listed here so that other keys are refused"
)]
struct SourceOptions {
    path: PathBuf,
    #[serde(default)]
    follow: bool,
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
}

#[derive(Default)]
struct Sources {
    reader_of_stdin: OnceLock<String>,
}

impl SourceFactory for Sources {
    fn abilities(&self, connection: &Connection<'_>) -> Fallible<Abilities> {
        Ok(connection.format("format", "json")?.abilities())
    }

    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySource> {
        let options: SourceOptions = connection.options()?;
        if options.path.as_os_str() == "-"
            && self.reader_of_stdin.get_or_init(|| connection.name().to_owned()) != connection.name()
        {
            return Err(connection.refuse("path", OptionError::StdinTwice));
        }
        let path = checked_path(connection, &options.path)?;
        let source = if !options.partitioned_by.is_empty() {
            let inside = inside_files(connection, &options.partitioned_by)?;
            FileSource::new(
                path,
                format(connection)?.for_columns(inside).file_reader_in_folders(connection.schema())?,
            )
        } else if options.format.is_some() {
            FileSource::new(path, format(connection)?.file_reader()?)
        } else {
            let csv =
                connection.format("format", "csv")?.with_options_of(connection, &OF_CSV)?.file_reader()?;
            let json = connection.format("format", "json")?.file_reader()?;
            FileSource::new(path, json).format_for("csv", csv.clone()).format_for("tsv", csv)
        };
        let source =
            source.relative_to(connection.base()).follow(options.follow).whole_files(options.whole_files);
        let source = options.skip_lost.iter().fold(source, |source, loss| source.skip_lost(loss));
        let source = options.encoding.iter().try_fold(source, |source, label| source.encoding(label));
        source.map(AnySource::new).map_err(|error| connection.refuse("encoding", error))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "the format reads its own options, which are listed here so that other keys are refused"
)]
struct SinkOptions {
    path: PathBuf,
    #[serde(default)]
    roll: Roll,
    format: Option<IgnoredAny>,
    separator: Option<IgnoredAny>,
    for_spreadsheet: Option<IgnoredAny>,
    #[serde(default)]
    partitioned_by: Vec<String>,
    success_file: Option<SuccessFile>,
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

struct Sinks;

impl SinkFactory for Sinks {
    fn abilities(&self, connection: &Connection<'_>) -> Fallible<Abilities> {
        Ok(connection.format("format", "json")?.abilities())
    }

    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySink> {
        let options: SinkOptions = connection.options()?;
        let folder = connection.base().join(checked_path(connection, &options.path)?);
        if options.path.as_os_str() == "-" {
            let wanted = "a folder; for standard output, write `stdout: {}`";
            return Err(connection.refuse("path", OptionError::Wrong { option: "path", wanted }));
        }
        if options.roll.age.is_some_and(|age| age <= Span::ZERO) {
            return Err(
                connection.refuse("roll", OptionError::Wrong { option: "age", wanted: "more than zero" })
            );
        }
        let format = format(connection)?;
        let sink = if options.partitioned_by.is_empty() {
            FileSink::new(folder, format.extension(), format.file_encoder()?)
        } else {
            let (all, inside) = (connection.schema(), inside_files(connection, &options.partitioned_by)?);
            let places =
                options.partitioned_by.iter().map(|name| all.require(name)).collect::<Result<Vec<_>, _>>()?;
            let encoder = AnyEncoder::new(InFolders::new(
                format.clone().for_columns(inside).file_encoder()?,
                inside,
                all,
            ));
            FileSink::new(folder, format.extension(), encoder)
                .in_folders(move |row, path| append_folders(row, &places, path))
        };
        let sink = match options.success_file {
            Some(file) if file.name.is_empty() || file.name.contains('/') => {
                return Err(connection.refuse(
                    "success_file",
                    OptionError::Wrong { option: "name", wanted: "that of a file" },
                ));
            }
            Some(file) => sink.marking_folders(file.name, file.at_end),
            None => sink,
        };
        let sink =
            options.roll.size.map(|size| size.bytes() as u64).into_iter().fold(sink, FileSink::roll_size);
        Ok(AnySink::new(options.roll.age.into_iter().fold(sink, FileSink::roll_age)))
    }
}

/// The columns that are not in the names of folders.
fn inside_files(connection: &Connection<'_>, partitioned_by: &[String]) -> Fallible<flow_core::Schema> {
    let columns = connection.schema().columns().iter();
    Ok(flow_core::Schema::new(
        columns.filter(|column| !partitioned_by.iter().any(|name| name == column.name())).cloned(),
    )?)
}

fn stdout_sink(connection: &Connection<'_>) -> Fallible<AnySink> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct NoOptions {}

    connection.options::<NoOptions>().map(|_| AnySink::new(StdoutSink::new()))
}

fn format<'a>(connection: &Connection<'a>) -> Fallible<ChosenFormat<'a>> {
    let format = connection.format("format", "jsonl")?;
    let keys: std::collections::BTreeMap<String, IgnoredAny> = connection.options()?;
    match keys.into_keys().find(|key| OF_CSV.contains(&key.as_str())) {
        Some(option) if !["csv", "tsv"].contains(&format.name()) => Err(connection
            .refuse(&option.clone(), OptionError::OnlyForCsv { option, format: format.name().to_owned() })),
        _ => format.with_options_of(connection, &OF_CSV),
    }
}

/// An empty variable must not turn into the document's whole folder.
fn checked_path(connection: &Connection<'_>, path: &Path) -> Fallible<PathBuf> {
    check_is_local(path).map_err(|error| connection.refuse("path", error))?;
    let empty =
        || connection.refuse("path", OptionError::Wrong { option: "path", wanted: "given, and is empty" });
    Some(path.to_owned()).filter(|path| !path.as_os_str().is_empty()).ok_or_else(empty)
}
