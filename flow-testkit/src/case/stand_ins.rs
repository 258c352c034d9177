//! A case's rows in place of a document's sources, and collectors in place of its sinks.

use std::collections::BTreeMap;

use flow_core::{Fallible, Result, Row, Schema};
use flow_format::Decoder;
use flow_runtime::{Pipeline, SourceStream, Stream};
use flow_spec::engine::StandIns;
use flow_spec::{Connection, Document};
use serde_json::Value as Json;

use super::Parts;
use crate::error::HarnessError;
use crate::{TestSink, TestSource};

#[derive(Debug, thiserror::Error)]
#[error("the case gives it no rows; list them under `given.{name}`, as [] if there are none")]
struct NotGiven {
    name: String,
}

pub(super) struct ForCase<'a> {
    parts: &'a Parts,
    /// What is expected of and is no sink.
    streams: Vec<String>,
    sinks: BTreeMap<String, (Schema, TestSink<Row>)>,
}

impl<'a> ForCase<'a> {
    pub(super) fn new(parts: &'a Parts, document: &Document) -> Result<Self> {
        let tree = document.to_json();
        let sources = || tree["sources"].as_object().into_iter().flat_map(|sources| sources.keys());
        if let Some(stray) = parts.given.keys().find(|name| !sources().any(|source| source == *name)) {
            return Err(HarnessError::unknown("source", stray, sources()));
        }
        Ok(Self {
            parts,
            streams: parts.expect.keys().filter(|name| tree["sinks"].get(name).is_none()).cloned().collect(),
            sinks: BTreeMap::new(),
        })
    }

    pub(super) fn rows_of(&self, name: &str) -> Fallible<(Schema, Vec<Json>)> {
        let (schema, sink) = self
            .sinks
            .get(name)
            .ok_or_else(|| HarnessError::unknown("sink or stream", name, self.sinks.keys()))?;
        Ok((*schema, sink.output().values().iter().map(Row::to_json).collect()))
    }
}

impl StandIns for ForCase<'_> {
    fn source(
        &mut self,
        pipeline: &Pipeline,
        connection: &Connection<'_>,
    ) -> Fallible<Option<SourceStream<Row>>> {
        let Some(rows) = self.parts.given.get(connection.name()) else {
            let reads_inputs = self.parts.inputs.is_some() && connection.kind() == "file";
            return if reads_inputs {
                Ok(None)
            } else {
                Err(NotGiven { name: connection.name().to_owned() }.into())
            };
        };
        let mut json = connection.json()?;
        let texts = rows.iter().map(|row| row.as_str().map_or_else(|| row.to_string(), str::to_owned));
        let decoded =
            texts.map(|text| (json.decode(text.as_bytes()).map_err(|error| error.to_string()), text));
        Ok(Some(pipeline.source(connection.name(), TestSource::decoded(decoded.collect()))))
    }

    fn sink(&mut self, name: &str, rows: &Stream<Row>, schema: Schema) {
        rows.sink(name, self.sinks.entry(name.to_owned()).or_insert((schema, TestSink::new())).1.clone());
    }

    fn watched_streams(&self) -> Vec<String> {
        self.streams.clone()
    }
}
