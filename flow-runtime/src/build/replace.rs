//! Swaps the ends of a pipeline that is built, so that a test can run the very steps that `main` does.

use std::any::Any;
use std::sync::Arc;

use flow_core::engine::short_type_name;
use flow_core::{Error, Record, Result, Sink, Source, did_you_mean};

use super::Pipeline;
use crate::link::SinkNode;
use crate::task::SourceSocket;

#[derive(Debug, thiserror::Error)]
enum ReplaceError {
    #[error("the pipeline has no {kind} `{name}`; {hint}")]
    Unknown { kind: &'static str, name: String, hint: String },
    #[error("{kind} `{name}` carries {has}, and its replacement {given}")]
    Type { kind: &'static str, name: String, has: String, given: String },
}

fn unknown<'a>(kind: &'static str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    Error::invalid(ReplaceError::Unknown { kind, name: name.to_owned(), hint: did_you_mean(name, known) })
}

fn other_type<T>(kind: &'static str, name: &str, has: String) -> Error {
    Error::invalid(ReplaceError::Type { kind, name: name.to_owned(), has, given: short_type_name::<T>() })
}

impl Pipeline {
    /// Reads `source` in place of the source `name`, with the same event time and other settings.
    pub fn replace_source<S: Source>(&self, name: &str, source: S) -> Result<()> {
        let sources = &mut self.0.lock().graph.sources;
        let index = sources.iter().position(|known| known.name() == name);
        let index = index.ok_or_else(|| unknown("source", name, sources.iter().map(|known| known.name())))?;
        let socket = sources[index].socket().downcast_ref::<SourceSocket<S::Record>>();
        let socket =
            socket.ok_or_else(|| other_type::<S::Record>("source", name, sources[index].record_type()))?;
        sources[index] = socket.plug(source);
        Ok(())
    }

    /// Writes to `sink` in place of the sink `name`.
    pub fn replace_sink<T: Record>(&self, name: &str, sink: impl Sink<T>) -> Result<()> {
        let sinks = &mut self.0.lock().graph.sinks;
        let old = sinks.get(name).ok_or_else(|| unknown("sink", name, sinks.keys().map(String::as_str)))?;
        if !(&**old as &dyn Any).is::<SinkNode<T>>() {
            return Err(other_type::<T>("sink", name, old.record_type()));
        }
        sinks.insert(name.to_owned(), Arc::new(SinkNode::new(sink)));
        Ok(())
    }
}
