//! Sources and sinks in place of a document's own.

use flow_core::{Fallible, Partition, Row, Schema, Source, SourceContext};
use flow_runtime::{Pipeline, SourceStream, Stream};

use flow_connector::Connection;

#[doc(hidden)]
pub trait StandIns: Send {
    /// None leaves the source to its connector.
    fn source(
        &mut self,
        pipeline: &Pipeline,
        connection: &Connection<'_>,
    ) -> Fallible<Option<SourceStream<Row>>>;

    /// A stream that is only watched has no `connection`.
    fn sink(
        &mut self,
        name: &str,
        rows: &Stream<Row>,
        schema: Schema,
        connection: Option<&Connection<'_>>,
    ) -> Fallible;

    /// Streams that should go to `sink` as well, under their own names.
    fn watched_streams(&self) -> Vec<String>;
}

/// Reads and writes nothing.
#[doc(hidden)]
pub struct EmptyStandIns;

impl StandIns for EmptyStandIns {
    fn source(
        &mut self,
        pipeline: &Pipeline,
        connection: &Connection<'_>,
    ) -> Fallible<Option<SourceStream<Row>>> {
        Ok(Some(pipeline.source(connection.name(), Self)))
    }

    fn sink(&mut self, _: &str, _: &Stream<Row>, _: Schema, _: Option<&Connection<'_>>) -> Fallible {
        Ok(())
    }

    fn watched_streams(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Source for EmptyStandIns {
    type Record = Row;

    fn partitions(&self) -> Fallible<Vec<String>> {
        Ok(Vec::new())
    }

    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<Row>>> {
        Err(flow_options::engine::Fault::unknown("partition", context.partition(), [""; 0]).into())
    }

    fn is_bounded(&self) -> bool {
        true
    }
}
