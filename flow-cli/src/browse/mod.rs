//! `flow cat` and `flow init`, which read a file, a topic or a table that nobody has defined.

mod files;
#[cfg(feature = "schema-registry")]
mod registry;
mod script;
#[cfg(feature = "postgres")]
mod table;
#[cfg(feature = "kafka")]
mod topic;

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use flow_core::{BadRow, Error, ErrorKind, Fallible, Result, Row, Source, SourceReader, Span};
use script::Definition;
use serde_json::value::RawValue;

use crate::console::{print, print_json, tell};
use crate::units::counted;

/// How many records `flow init` looks at, where there is no schema.
const SAMPLE: usize = 10_000;

#[derive(Debug, thiserror::Error)]
enum BrowseError {
    #[error("this build of Flow lacks the feature `{feature}`")]
    NotBuilt { feature: &'static str },
    #[error("{wanted}")]
    Usage { wanted: &'static str },
    #[error("there are no records to take columns from")]
    Empty,
    #[error("{} could not be read", counted(*.count, "record"))]
    Unreadable { count: u64 },
    #[error("cannot create {}: {source}", path.display())]
    Output { path: PathBuf, source: std::io::Error },
}

impl BrowseError {
    fn boxed(self) -> flow_core::BoxError {
        Error::invalid(self).into()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Json,
    Csv,
    Text,
    Avro,
    Parquet,
    Protobuf,
}

#[derive(Args)]
struct Place {
    /// A file, a folder or a glob; s3://BUCKET/PREFIX; kafka://BROKERS/TOPIC; or postgresql://USER@HOST/DATABASE
    location: String,
    /// The table of a database
    table: Option<String>,
    /// [default: what the data shows]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// That of text files, such as windows-1252
    #[arg(long)]
    encoding: Option<String>,
    /// The schema registry of a topic
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
    /// Trust the certificates in this PEM file for the registry
    #[arg(long, value_name = "FILE", requires = "registry")]
    registry_ca: Option<PathBuf>,
    /// For Avro messages with no registry, their schema; for protobuf, the .proto file
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// The type of protobuf's messages
    #[arg(long, value_name = "NAME", requires = "schema")]
    message: Option<String>,
    /// A property of librdkafka's, such as security.protocol=SSL
    #[arg(short = 'X', long = "property", value_name = "NAME=VALUE")]
    properties: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Cat {
    #[command(flatten)]
    place: Place,
    /// Stop after so many records
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u64>,
    /// Wait for more records of a topic
    #[arg(short, long)]
    follow: bool,
    /// Print each record of a topic with its partition, offset, timestamp and key
    #[arg(long)]
    metadata: bool,
}

#[derive(Args)]
pub(crate) struct Init {
    #[command(flatten)]
    place: Place,
    /// Write the script to this new file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// One record, by its own schema.
#[derive(Clone, serde::Serialize)]
#[serde(untagged)]
enum Item {
    Row(Row),
    Json(Box<RawValue>),
    Text(String),
}

/// Takes each record, or the reason why it is none, and says whether to go on.
type Visit<'a> = &'a mut dyn FnMut(Result<Item, BadRow>) -> Fallible<ControlFlow<()>>;

/// Says whether all of `source` was read.
fn read_all<S: Source>(
    source: S,
    mut visit: impl FnMut(Result<S::Record, BadRow>) -> Fallible<ControlFlow<()>>,
) -> Fallible<ControlFlow<()>> {
    let mut reader = SourceReader::open(source, None)?;
    while !reader.is_finished() {
        for record in reader.poll(Span::seconds(1))? {
            if visit(record)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn go_on_if(condition: bool) -> Fallible<ControlFlow<()>> {
    Ok(if condition { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
}

/// A file, a topic or a table.
trait Browsed {
    fn read(&self, options: &Cat, visit: Visit<'_>) -> Fallible;

    fn define(&self, options: &Init) -> Fallible<Definition>;
}

impl Place {
    fn open(&self) -> Fallible<Box<dyn Browsed + '_>> {
        match self.location.trim_start_matches("jdbc:").split_once("://") {
            #[cfg(feature = "postgres")]
            Some(("postgresql" | "postgres", _)) => Ok(Box::new(table::Table::new(self)?)),
            #[cfg(not(feature = "postgres"))]
            Some(("postgresql" | "postgres", _)) => {
                Err(BrowseError::NotBuilt { feature: "postgres" }.boxed())
            }
            _ if self.table.is_some() => Err(BrowseError::Usage {
                wanted: "give one location; put a glob in quotes, so that the shell leaves it alone",
            }
            .boxed()),
            #[cfg(feature = "kafka")]
            Some(("kafka", address)) => Ok(Box::new(topic::Topic::new(self, address)?)),
            #[cfg(not(feature = "kafka"))]
            Some(("kafka", _)) => Err(BrowseError::NotBuilt { feature: "kafka" }.boxed()),
            _ => Ok(Box::new(files::Files::new(self)?)),
        }
    }

    #[cfg(feature = "protobuf")]
    fn define_protobuf(&self, definition: &mut Definition, options: &Init) -> Fallible {
        definition.add_columns(self.protobuf()?.1);
        definition.option("format", "protobuf");
        definition.option("protobuf.message-class-name", self.message.as_deref().unwrap_or_default());
        self.schema
            .iter()
            .for_each(|file| definition.path_option("protobuf.file", file, options.output.as_deref()));
        Ok(())
    }

    #[cfg(not(feature = "protobuf"))]
    fn define_protobuf(&self, _: &mut Definition, _: &Init) -> Fallible {
        Err(BrowseError::NotBuilt { feature: "protobuf" }.boxed())
    }

    /// Reads protobuf by `--schema` and `--message`.
    #[cfg(feature = "protobuf")]
    fn protobuf(&self) -> Fallible<(flow_format::ProtoRows, flow_core::Schema)> {
        let wanted = "protobuf with no registry needs --schema FILE.proto and --message NAME";
        let (file, message) = self
            .schema
            .as_ref()
            .zip(self.message.as_ref())
            .ok_or_else(|| BrowseError::Usage { wanted }.boxed())?;
        let columns =
            flow_format::ProtoRows::load(file, message, flow_core::Schema::new([])?)?.all_columns()?;
        Ok((flow_format::ProtoRows::load(file, message, columns)?, columns))
    }
}

pub(crate) fn cat(options: &Cat) -> Result<()> {
    let mut printed = 0;
    let mut count = 0;
    let mut visit = |item: Result<Item, BadRow>| {
        match item {
            _ if options.limit == Some(0) => {}
            Ok(item) => print_json(&item)?,
            Err(bad) => {
                count += 1;
                tell(format_args!("warning: {bad}"));
            }
        }
        printed += 1;
        go_on_if(options.limit.is_none_or(|limit| printed < limit))
    };
    options
        .place
        .open()
        .and_then(|browsed| browsed.read(options, &mut visit))
        .map_err(|error| Error::from_boxed(error, ErrorKind::Input))?;
    if count > 0 { Err(Error::new(ErrorKind::Input, BrowseError::Unreadable { count })) } else { Ok(()) }
}

pub(crate) fn init(options: &Init) -> Result<()> {
    let definition = options.place.open().and_then(|browsed| browsed.define(options));
    let definition = definition.map_err(|error| Error::from_boxed(error, ErrorKind::Input))?;
    let script = definition.to_script();
    match &options.output {
        None => script.lines().try_for_each(print)?,
        Some(path) => {
            let written =
                std::fs::File::create_new(path).and_then(|mut file| file.write_all(script.as_bytes()));
            written.map_err(|source| Error::invalid(BrowseError::Output { path: path.clone(), source }))?;
            tell(format_args!(
                "wrote {0}, with {1}; try `flow run {0}`",
                path.display(),
                counted(definition.columns.len() as u64, "column")
            ));
        }
    }
    definition
        .secrets
        .iter()
        .for_each(|name| tell(format_args!("the script has no secret in it: set {name} before you run it")));
    Ok(())
}
