//! What a front end tells a connector, and what a connector tells a format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flow_core::{BoxError, Fallible, Lookup, Result, Row, Schema};
use flow_format::{ContainerFormat, CsvRows, Delimited, JsonRows, Limits, SourceSchema, TextFormat};
use flow_options::engine::{Content, Cursor, Fault, Node, Variables};
use serde::de::DeserializeOwned;

use crate::abilities::Abilities;
use crate::any::{AnyDecoder, AnyEncoder, AnySink, AnySource};

pub(crate) type Formats = BTreeMap<String, Arc<dyn Format>>;
pub(crate) type Sources = BTreeMap<String, Arc<dyn SourceFactory>>;

/// Makes the sources of one connector. Neither method may touch the source itself, since `flow check` calls them.
///
/// A function from a [`Connection`] to an [`AnySource`] is one.
pub trait SourceFactory: Send + Sync + 'static {
    /// What the source of `connection` gives.
    fn abilities(&self, _connection: &Connection<'_>) -> Fallible<Abilities> {
        Ok(Abilities::default())
    }

    /// The source of `connection`.
    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySource>;
}

/// Makes the sinks of one connector. Neither method may touch the destination.
///
/// A function from a [`Connection`] to an [`AnySink`] is one.
pub trait SinkFactory: Send + Sync + 'static {
    /// What the sink of `connection` takes.
    fn abilities(&self, _connection: &Connection<'_>) -> Fallible<Abilities> {
        Ok(Abilities::default())
    }

    /// The sink of `connection`.
    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySink>;
}

/// Makes the lookups of one connector, from the options of its source. It may not touch the table.
pub trait LookupFactory: Send + Sync + 'static {
    /// Finds the rows of `connection` by the columns at the places `key`.
    fn create(&self, connection: &Connection<'_>, key: &[usize]) -> Fallible<Arc<dyn Lookup<Record = Row>>>;
}

impl<F: Fn(&Connection<'_>) -> Fallible<AnySource> + Send + Sync + 'static> SourceFactory for F {
    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySource> {
        self(connection)
    }
}

impl<F: Fn(&Connection<'_>) -> Fallible<AnySink> + Send + Sync + 'static> SinkFactory for F {
    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySink> {
        self(connection)
    }
}

/// A source or a sink as a plan holds it.
#[derive(Clone)]
#[doc(hidden)]
pub struct Endpoint {
    pub name: String,
    /// The name of its connector.
    pub kind: String,
    pub options: Node,
    pub variables: Arc<Variables>,
    pub columns: SourceSchema,
    pub limits: Limits,
    /// Where relative paths start.
    pub base: PathBuf,
}

/// One source or sink, for the connector or the format that makes it. Errors get the place of its options.
#[derive(Clone)]
pub struct Connection<'a> {
    pub(crate) endpoint: &'a Endpoint,
    pub(crate) formats: &'a Formats,
    pub(crate) sources: &'a Sources,
    /// For a format, these two are its own and not the connector's.
    pub(crate) options: Node,
    pub(crate) columns: SourceSchema,
}

flow_core::debug_by_name!(for Connection<'_>);

impl<'a> Connection<'a> {
    /// The name of the source or sink.
    pub fn name(&self) -> &str {
        &self.endpoint.name
    }

    /// The name of the connector, such as `file`.
    pub fn kind(&self) -> &str {
        &self.endpoint.kind
    }

    /// The options of the connector, or of the format. Give `T` `#[serde(deny_unknown_fields)]`, so that a misspelt key is
    /// refused with the nearest one.
    pub fn options<T: DeserializeOwned>(&self) -> Fallible<T> {
        Ok(self.cursor().read()?)
    }

    /// An option that is one text, or a list of at least one.
    pub fn texts(&self, option: &str) -> Fallible<Vec<String>> {
        let option = self.cursor().require(option)?;
        let texts = option.items().into_iter().map(Cursor::read).collect::<Result<Vec<_>, _>>()?;
        if texts.is_empty() { Err(option.expected("at least one").into()) } else { Ok(texts) }
    }

    /// An error that points at one of the options.
    pub fn refuse(&self, option: &str, fault: impl Into<BoxError>) -> BoxError {
        self.cursor().get(option).unwrap_or(self.cursor()).fault(fault).into()
    }

    /// The schema of the rows to read or write.
    pub fn schema(&self) -> Schema {
        self.columns.schema()
    }

    /// The same, with how a source's times are spelled.
    pub fn source_schema(&self) -> SourceSchema {
        self.columns.clone()
    }

    /// What a row may not exceed.
    pub fn limits(&self) -> Limits {
        self.endpoint.limits
    }

    /// Where relative paths start.
    pub fn base(&self) -> &Path {
        &self.endpoint.base
    }

    /// Reads JSON by the source's schema and limits.
    pub fn json(&self) -> Result<JsonRows> {
        Ok(JsonRows::new(self.source_schema()).limits(self.limits()))
    }

    /// The same for CSV.
    pub fn csv(&self) -> Result<CsvRows> {
        Ok(CsvRows::new(self.source_schema()).limits(self.limits()))
    }

    /// The format that `option` names, as `NAME` or as `{ NAME: OPTIONS }`, or else the one named `default`.
    pub fn format(&self, option: &str, default: &str) -> Fallible<ChosenFormat<'a>> {
        let given = self.cursor().get(option);
        let place = given.unwrap_or(self.cursor()).node.place;
        let nothing = Node::new(place, Content::Null);
        let (name, options) = match given {
            None => (default.to_owned(), nothing),
            Some(given) if !given.is_map() => (given.text()?.into_owned(), nothing),
            Some(given) => match given.entries()? {
                [only] => (only.key.clone(), only.value.clone()),
                _ => return Err(given.expected("one format, with its options").into()),
            },
        };
        let unknown = || place.fault(Fault::unknown("format", &name, self.formats.keys()));
        let format = self.formats.get(&name).ok_or_else(unknown)?.clone();
        Ok(ChosenFormat { name, format, connection: Self { options, ..self.clone() } })
    }

    /// The source that `option` describes as `{ CONNECTOR: OPTIONS }`, with the same columns.
    pub(crate) fn inner_source(&self, option: &str) -> Fallible<AnySource> {
        let given = self.cursor().require(option)?;
        let [only] = given.entries()? else {
            return Err(given.expected("one connector, with its options").into());
        };
        let unknown = || only.place.fault(Fault::unknown("connector", &only.key, self.sources.keys()));
        let factory = self.sources.get(&only.key).ok_or_else(unknown)?;
        factory.create(&Self { options: only.value.clone(), ..self.clone() })
    }

    fn cursor(&self) -> Cursor<'_> {
        Cursor { node: &self.options, variables: Some(&self.endpoint.variables) }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("this format cannot be {verb}")]
struct OneWay {
    verb: &'static str,
}

/// Makes the decoders and encoders of one format. The connection has the format's own options, and only the columns that it is
/// to read or write.
pub trait Format: Send + Sync + 'static {
    /// What it can do.
    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    /// A reader of messages.
    fn decoder(&self, _connection: &Connection<'_>) -> Fallible<AnyDecoder> {
        Err(OneWay { verb: "read" }.into())
    }

    /// A writer of messages.
    fn encoder(&self, _connection: &Connection<'_>) -> Fallible<AnyEncoder> {
        Err(OneWay { verb: "written" }.into())
    }

    /// What the names of its files end in, unless that is its own name.
    fn extension(&self) -> Option<&str> {
        None
    }

    /// For a format whose files carry their own schema. The file connector then uses this, and no decoder or encoder.
    fn container(&self, _connection: &Connection<'_>) -> Fallible<Option<Arc<dyn ContainerFormat>>> {
        Ok(None)
    }

    /// For a format whose files are more than messages that follow each other.
    #[doc(hidden)]
    fn file_reader(
        &self,
        _connection: &Connection<'_>,
    ) -> Fallible<Option<Arc<dyn TextFormat<Record = Row>>>> {
        Ok(None)
    }

    #[doc(hidden)]
    fn file_encoder(&self, _connection: &Connection<'_>) -> Fallible<Option<AnyEncoder>> {
        Ok(None)
    }
}

/// A format with its options, for all columns of a connection or for some.
#[derive(Clone)]
pub struct ChosenFormat<'a> {
    name: String,
    format: Arc<dyn Format>,
    connection: Connection<'a>,
}

flow_core::debug_by_name!(for ChosenFormat<'_>);

impl ChosenFormat<'_> {
    /// The name that chose it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it can do.
    pub fn abilities(&self) -> Abilities {
        self.format.abilities()
    }

    /// The same for some of the connection's columns.
    #[must_use]
    pub fn for_columns(mut self, part: Schema) -> Self {
        self.connection.columns = self.connection.columns.select(part);
        self
    }

    /// Gives it those of the connector's options that are among `keys`, as if they were its own.
    #[doc(hidden)]
    pub fn with_options_of(mut self, connector: &Connection<'_>, keys: &[&str]) -> Fallible<Self> {
        let more = connector.cursor().entries()?.iter().filter(|entry| keys.contains(&entry.key.as_str()));
        if more.clone().next().is_some() {
            let all = self.connection.cursor().entries()?.iter().chain(more).cloned().collect();
            self.connection.options = Node::map(self.connection.options.place, all)?;
        }
        Ok(self)
    }

    /// A reader of messages.
    pub fn decoder(&self) -> Fallible<AnyDecoder> {
        self.placed(self.format.decoder(&self.connection))
    }

    /// A writer of messages.
    pub fn encoder(&self) -> Fallible<AnyEncoder> {
        self.placed(self.format.encoder(&self.connection))
    }

    /// A reader of files.
    #[doc(hidden)]
    pub fn file_reader(&self) -> Fallible<Arc<dyn TextFormat<Record = Row>>> {
        match self.placed(self.format.file_reader(&self.connection))? {
            Some(own) => Ok(own),
            None => Ok(Arc::new(self.delimited(self.decoder()?))),
        }
    }

    /// What reads and writes its files, if they carry their own schema.
    pub fn container(&self) -> Fallible<Option<Arc<dyn ContainerFormat>>> {
        self.placed(self.format.container(&self.connection))
    }

    /// A writer of files.
    #[doc(hidden)]
    pub fn file_encoder(&self) -> Fallible<AnyEncoder> {
        match self.placed(self.format.file_encoder(&self.connection))? {
            Some(own) => Ok(own),
            None => Ok(AnyEncoder::new(self.delimited(self.encoder()?))),
        }
    }

    /// What the names of its files end in.
    pub fn extension(&self) -> &str {
        self.format.extension().unwrap_or(&self.name)
    }

    fn delimited<C>(&self, codec: C) -> Delimited<C> {
        let delimited =
            if self.abilities().is_text { Delimited::lines(codec) } else { Delimited::by_length(codec) };
        delimited.limits(self.connection.limits())
    }

    fn placed<T>(&self, outcome: Fallible<T>) -> Fallible<T> {
        outcome.map_err(|error| self.connection.options.place.fault(error).into())
    }
}
