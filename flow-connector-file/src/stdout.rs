//! Standard output as a sink.

use std::io::Write;

use flow_core::{
    Barrier, Error, ErrorKind, Fallible, Messages, Prepared, Record, Sink, SinkContext, SinkWriter,
};
use flow_format::{Encoder, JsonEncoder};
use serde::Serialize;

/// Prints records as JSON lines as they come. After a crash, those since the last checkpoint come again.
///
/// A failed write ends the job with an error whose cause is the [`std::io::Error`].
#[derive(Clone, Default)]
pub struct StdoutSink {
    encoder: JsonEncoder,
    lines: Vec<u8>,
}

flow_core::debug_by_name!(for StdoutSink);

impl StdoutSink {
    /// The sink. It has no options.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<T: Record + Serialize> Sink<T> for StdoutSink {
    fn writer(&self, _: &SinkContext) -> Fallible<Box<dyn SinkWriter<T>>> {
        Ok(Box::new(Printer(self.clone())))
    }

    fn is_standard_output(&self) -> bool {
        true
    }

    fn for_slot(&self, _: flow_core::Slot) -> Option<Self> {
        Some(self.clone())
    }
}

struct Printer(StdoutSink);

impl<T: Record + Serialize> SinkWriter<T> for Printer {
    fn write(&mut self, messages: Messages<'_, T>) -> Fallible {
        let StdoutSink { encoder, lines } = &mut self.0;
        lines.clear();
        for message in messages {
            encoder.encode(&message.value, lines)?;
            lines.push(b'\n');
        }
        // One write under the lock keeps the workers' lines apart.
        std::io::stdout()
            .lock()
            .write_all(lines)
            .map_err(|error| Error::new(ErrorKind::Unavailable, error).into())
    }

    fn prepare(&mut self, _: &Barrier) -> Fallible<Vec<Prepared>> {
        Ok(Vec::new())
    }
}
