//! A case's rows in place of a document's sources, and collectors in place of its sinks.

use std::collections::BTreeMap;
use std::path::Path;

use flow_core::{Fallible, Result, Row, Schema};
use flow_format::Decoder;
use flow_runtime::{Pipeline, SourceStream, Stream};
use flow_spec::engine::StandIns;
use flow_spec::{Connection, Document};
use serde_json::Value as Json;

use super::Parts;
use super::given::{self, Item};
use crate::error::HarnessError;
use crate::source::Given;
use crate::{TestSink, TestSource};

#[derive(Debug, thiserror::Error)]
#[error("the case gives it no rows; list them under `given.{name}`, as [] if there are none")]
struct NotGiven {
    name: String,
}

#[derive(Debug, thiserror::Error)]
#[error("`{sink}` got a change that takes back a row which it never had: {row}")]
struct NeverAdded {
    sink: String,
    row: String,
}

pub(super) struct ForCase<'a> {
    parts: &'a Parts,
    /// That of the case's file.
    folder: &'a Path,
    /// What is expected of and is no sink.
    streams: Vec<String>,
    sources: Vec<String>,
    sinks: BTreeMap<String, (Schema, TestSink<Row>)>,
    /// The name of each sink that writes to a folder, by that folder's path.
    folders: BTreeMap<String, String>,
}

impl<'a> ForCase<'a> {
    pub(super) fn new(parts: &'a Parts, folder: &'a Path) -> Self {
        Self {
            parts,
            folder,
            streams: Vec::new(),
            sources: Vec::new(),
            sinks: BTreeMap::new(),
            folders: BTreeMap::new(),
        }
    }

    pub(super) fn watch(&mut self, document: &Document) -> Result<()> {
        let tree = document.to_json();
        self.sources =
            tree["sources"].as_object().into_iter().flat_map(|sources| sources.keys().cloned()).collect();
        self.streams =
            self.parts.expect.keys().filter(|name| tree["sinks"].get(name).is_none()).cloned().collect();
        self.check_all_given_are_read()
    }

    pub(super) fn check_all_given_are_read(&self) -> Result<()> {
        let stray = self.parts.given.keys().find(|name| !self.sources.contains(name));
        stray.map_or(Ok(()), |stray| Err(HarnessError::unknown("source", stray, &self.sources)))
    }

    /// Of a sink that gets changes, the rows that are left after all of them.
    pub(super) fn rows_of(&self, name: &str) -> Fallible<(Schema, Vec<Json>)> {
        let found = self.sinks.get(name).or_else(|| self.sinks.get(self.folders.get(name)?));
        let (schema, sink) =
            found.ok_or_else(|| HarnessError::unknown("sink or stream", name, self.sinks.keys()))?;
        let mut counts = BTreeMap::<String, (Json, i64)>::new();
        for mut row in sink.output().values().iter().map(Row::to_json) {
            let change =
                row.as_object_mut().and_then(|fields| fields.remove(flow_format::engine::CHANGE_COLUMN));
            let is_taken_back = change.is_some_and(|change| change == "-U" || change == "-D");
            counts.entry(row.to_string()).or_insert((row, 0)).1 += if is_taken_back { -1 } else { 1 };
        }
        match counts.iter().find(|(_, (_, count))| *count < 0) {
            Some((row, _)) => Err(NeverAdded { sink: name.to_owned(), row: row.clone() }.into()),
            None => Ok((
                *schema,
                counts
                    .into_values()
                    .flat_map(|(row, count)| std::iter::repeat_n(row, count as usize))
                    .collect(),
            )),
        }
    }
}

impl StandIns for ForCase<'_> {
    fn source(
        &mut self,
        pipeline: &Pipeline,
        connection: &Connection<'_>,
    ) -> Fallible<Option<SourceStream<Row>>> {
        self.sources.push(connection.name().to_owned());
        let Some(rows) = self.parts.given.get(connection.name()) else {
            let reads_inputs = self.parts.inputs.is_some() && connection.kind() == "file";
            return if reads_inputs {
                Ok(None)
            } else {
                Err(NotGiven { name: connection.name().to_owned() }.into())
            };
        };
        let items = given::items(rows, self.folder)?;
        // A table has no other fields than its columns, so one that a row has is misspelt.
        let objects =
            items.iter().filter_map(|item| if let Item::Row(row) = item { row.as_object() } else { None });
        let fields = objects.flat_map(|row| row.keys()).filter(|_| self.parts.script.is_some());
        if let Some(stray) = fields.into_iter().find(|name| connection.schema().index_of(name).is_none()) {
            let columns = connection.schema().columns().iter().map(|column| column.name());
            return Err(HarnessError::unknown("column", stray, columns).into());
        }
        let mut json = connection.json()?;
        let decoded = items.into_iter().map(|item| match item {
            Item::Time(staged) => Given::Time(staged),
            Item::Row(row) => {
                let text = row.as_str().map_or_else(|| row.to_string(), str::to_owned);
                Given::Record(json.decode(text.as_bytes()).map_err(|error| error.to_string()), text)
            }
        });
        Ok(Some(pipeline.source(connection.name(), TestSource::decoded(decoded.collect()))))
    }

    fn sink(
        &mut self,
        name: &str,
        rows: &Stream<Row>,
        schema: Schema,
        connection: Option<&Connection<'_>>,
    ) -> Fallible {
        let paths = connection
            .filter(|_| self.parts.script.is_some())
            .and_then(|connection| connection.texts("path").ok());
        self.folders.extend(paths.into_iter().flatten().map(|path| (path, name.to_owned())));
        rows.sink(name, self.sinks.entry(name.to_owned()).or_insert((schema, TestSink::new())).1.clone());
        Ok(())
    }

    fn watched_streams(&self) -> Vec<String> {
        self.streams.clone()
    }
}
