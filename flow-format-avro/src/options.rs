//! The format `avro`, from options.

use std::path::PathBuf;
use std::sync::Arc;

use flow_connector::{AnyDecoder, AnyEncoder, Connection, Connectors, Format};
use flow_core::Fallible;
use flow_format::{ContainerFormat, RowMapping};
use serde::Deserialize;

use crate::container::{AvroCodec, AvroFiles};
use crate::decode::AvroDecoder;
use crate::derive::schema_of;
use crate::encode::AvroEncoder;
use crate::schema::AvroSchema;

/// The format `avro`: container files, and in a topic messages with no frame.
pub fn connectors() -> Connectors {
    Connectors::new().format("avro", Avro)
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read the schema {}: {source}", path.display())]
struct Unreadable {
    path: PathBuf,
    source: std::io::Error,
}

/// An option that is a schema's JSON, or else the path of a file that has it.
#[derive(Deserialize)]
#[doc(hidden)]
pub struct SchemaText(String);

impl SchemaText {
    pub fn read(&self, connection: &Connection<'_>) -> Fallible<String> {
        if self.0.trim_start().starts_with(['{', '[', '"']) {
            return Ok(self.0.clone());
        }
        let path = connection.base().join(&self.0);
        std::fs::read_to_string(&path)
            .map_err(|source| connection.refuse("schema", Unreadable { path, source }))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    schema: Option<SchemaText>,
    #[serde(default)]
    compression: AvroCodec,
    #[serde(default)]
    flink_times: bool,
}

impl Options {
    fn schema(&self, connection: &Connection<'_>) -> Fallible<AvroSchema> {
        Ok(match &self.schema {
            Some(given) => AvroSchema::parse(&given.read(connection)?)?,
            None => schema_of(connection.schema(), self.flink_times)?,
        })
    }
}

struct Avro;

impl Format for Avro {
    fn decoder(&self, connection: &Connection<'_>) -> Fallible<AnyDecoder> {
        let schema = connection.options::<Options>()?.schema(connection)?;
        Ok(AnyDecoder::new(
            AvroDecoder::new(&schema, RowMapping::rows(connection.schema()))?.limits(connection.limits()),
        ))
    }

    fn encoder(&self, connection: &Connection<'_>) -> Fallible<AnyEncoder> {
        let schema = connection.options::<Options>()?.schema(connection)?;
        Ok(AnyEncoder::new(AvroEncoder::new(&schema, RowMapping::rows(connection.schema()))?))
    }

    fn container(&self, connection: &Connection<'_>) -> Fallible<Option<Arc<dyn ContainerFormat>>> {
        let options: Options = connection.options()?;
        let files = AvroFiles::new().codec(options.compression).flink_times(options.flink_times);
        Ok(Some(Arc::new(if options.schema.is_some() {
            files.schema(options.schema(connection)?)
        } else {
            files
        })))
    }
}
