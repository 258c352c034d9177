//! `file` and `stdout` in documents.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use flow_connector_file::{FileSink, FileSource, StdoutSink};
use flow_core::{Fallible, Row, Span};
use flow_format::{CsvEncoder, CsvRows, Encoder, JsonEncoder};
use flow_spec::engine::Size;
use flow_spec::{Connection, Registry};
use serde::Deserialize;

#[derive(Debug, thiserror::Error)]
enum OptionError {
    #[error("another source reads standard input already; let both steps read that source")]
    StdinTwice,
    #[error("`{option}` is for CSV, and the `format` here is jsonl")]
    OnlyForCsv { option: &'static str },
    #[error("`{option}` must be {wanted}")]
    Wrong { option: &'static str, wanted: &'static str },
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[serde(alias = "json", alias = "ndjson")]
    Jsonl,
    Csv,
    Tsv,
}

pub(super) fn connectors() -> Registry {
    let reader_of_stdin = OnceLock::new();
    Registry::new()
        .source("file", move |connection| file_source(connection, &reader_of_stdin))
        .sink("file", file_sink)
        .sink("stdout", stdout_sink)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceOptions {
    path: PathBuf,
    format: Option<Format>,
    #[serde(default)]
    follow: bool,
    #[serde(default)]
    skip_lost: Vec<String>,
    encoding: Option<String>,
    separator: Option<String>,
    decimal: Option<String>,
    quote: Option<String>,
    nulls: Option<Vec<Option<String>>>,
}

fn file_source(connection: &Connection<'_>, reader_of_stdin: &OnceLock<String>) -> Fallible<FileSource<Row>> {
    let options: SourceOptions = connection.options()?;
    if options.path.as_os_str() == "-"
        && reader_of_stdin.get_or_init(|| connection.name().to_owned()) != connection.name()
    {
        return Err(connection.refuse("path", OptionError::StdinTwice));
    }
    let (path, csv) = (checked_path(connection, &options.path)?, csv_rows(connection, &options)?);
    let source = match options.format {
        Some(Format::Jsonl) => {
            refuse_for_json(
                connection,
                [
                    ("separator", options.separator.is_some()),
                    ("decimal", options.decimal.is_some()),
                    ("quote", options.quote.is_some()),
                    ("nulls", options.nulls.is_some()),
                ],
            )?;
            FileSource::new(path, connection.json()?)
        }
        Some(Format::Csv | Format::Tsv) => FileSource::new(path, csv),
        None => {
            FileSource::new(path, connection.json()?).format_for("csv", csv.clone()).format_for("tsv", csv)
        }
    };
    let source = source.relative_to(connection.base()).follow(options.follow);
    let source = options.skip_lost.iter().fold(source, |source, loss| source.skip_lost(loss));
    options
        .encoding
        .iter()
        .try_fold(source, |source, label| source.encoding(label))
        .map_err(|error| connection.refuse("encoding", error))
}

fn csv_rows(connection: &Connection<'_>, options: &SourceOptions) -> Fallible<CsvRows> {
    // YAML reads a bare NULL in the list as nothing.
    let nulls = options
        .nulls
        .iter()
        .flatten()
        .flat_map(|null| null.as_deref().map_or(vec!["NULL", "null"], |text| vec![text]));
    let mut csv = connection.csv()?.nulls(nulls);
    if let Some(separator) = &options.separator {
        csv = csv
            .separator(character(connection, "separator", separator)?)
            .map_err(|error| connection.refuse("separator", error))?;
    }
    if let Some(mark) = &options.decimal {
        csv = csv
            .decimal(character(connection, "decimal", mark)?)
            .map_err(|error| connection.refuse("decimal", error))?;
    }
    if let Some(quote) = &options.quote {
        let wrong = || {
            connection
                .refuse("quote", OptionError::Wrong { option: "quote", wanted: "one character, or `none`" })
        };
        let quote = (quote != "none").then(|| quote.parse().map_err(|_| wrong())).transpose()?;
        csv = csv.quote(quote).map_err(|error| connection.refuse("quote", error))?;
    }
    Ok(csv)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SinkOptions {
    path: PathBuf,
    format: Option<Format>,
    separator: Option<String>,
    for_spreadsheet: Option<bool>,
    #[serde(default)]
    roll: Roll,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Roll {
    size: Option<Size>,
    age: Option<Span>,
}

#[derive(Clone)]
enum RowEncoder {
    Json(JsonEncoder),
    Csv(CsvEncoder),
}

impl Encoder<Row> for RowEncoder {
    #[inline]
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        match self {
            Self::Json(json) => json.encode(row, out),
            Self::Csv(csv) => csv.encode(row, out),
        }
    }

    fn start_file(&mut self, first: &Row, out: &mut Vec<u8>) {
        if let Self::Csv(csv) = self {
            csv.start_file(first, out);
        }
    }
}

fn file_sink(connection: &Connection<'_>) -> Fallible<FileSink<RowEncoder>> {
    let options: SinkOptions = connection.options()?;
    let folder = connection.base().join(checked_path(connection, &options.path)?);
    if options.path.as_os_str() == "-" {
        return Err(connection.refuse(
            "path",
            OptionError::Wrong {
                option: "path",
                wanted: "a folder; for standard output, write `stdout: {}`",
            },
        ));
    }
    let sink = match options.format.unwrap_or(Format::Jsonl) {
        Format::Jsonl => {
            refuse_for_json(
                connection,
                [
                    ("separator", options.separator.is_some()),
                    ("for_spreadsheet", options.for_spreadsheet.is_some()),
                ],
            )?;
            FileSink::new(folder, "jsonl", RowEncoder::Json(JsonEncoder::new()))
        }
        format => {
            let (extension, usual) = if format == Format::Tsv { ("tsv", "\t") } else { ("csv", ",") };
            let csv = CsvEncoder::new().separator(character(
                connection,
                "separator",
                options.separator.as_deref().unwrap_or(usual),
            )?);
            let csv = csv
                .map_err(|error| connection.refuse("separator", error))?
                .for_spreadsheet(options.for_spreadsheet.unwrap_or(false));
            FileSink::new(folder, extension, RowEncoder::Csv(csv))
        }
    };
    if options.roll.age.is_some_and(|age| age <= Span::ZERO) {
        return Err(connection.refuse("roll", OptionError::Wrong { option: "age", wanted: "more than zero" }));
    }
    let sink = options.roll.size.map(|size| size.bytes() as u64).into_iter().fold(sink, FileSink::roll_size);
    Ok(options.roll.age.into_iter().fold(sink, FileSink::roll_age))
}

fn stdout_sink(connection: &Connection<'_>) -> Fallible<StdoutSink> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct NoOptions {}
    connection.options::<NoOptions>().map(|_| StdoutSink::new())
}

/// An empty variable must not turn into the document's whole folder.
fn checked_path(connection: &Connection<'_>, path: &Path) -> Fallible<PathBuf> {
    flow_connector_file::check_is_local(path).map_err(|error| connection.refuse("path", error))?;
    let empty =
        || connection.refuse("path", OptionError::Wrong { option: "path", wanted: "given, and is empty" });
    Some(path.to_owned()).filter(|path| !path.as_os_str().is_empty()).ok_or_else(empty)
}

fn refuse_for_json<const N: usize>(
    connection: &Connection<'_>,
    options: [(&'static str, bool); N],
) -> Fallible {
    options
        .into_iter()
        .find(|(_, is_set)| *is_set)
        .map_or(Ok(()), |(option, _)| Err(connection.refuse(option, OptionError::OnlyForCsv { option })))
}

fn character(connection: &Connection<'_>, option: &'static str, text: &str) -> Fallible<char> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        _ => text
            .parse()
            .map_err(|_| connection.refuse(option, OptionError::Wrong { option, wanted: "one character" })),
    }
}
