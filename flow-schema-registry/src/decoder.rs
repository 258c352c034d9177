//! Reads each message with the schema that it names.

use std::sync::Arc;

use flow_connector::AnyDecoder;
use flow_core::{Error, ErrorKind, Fallible, Record, Schema};
use flow_format::{Decoder, Limits, RowMapping, SourceSchema};
use flow_format_avro::AvroSchema;

use crate::client::{Definition, SchemaKind, SchemaRegistry};
use crate::codecs::Reading;
use crate::error::RegistryError;
use crate::frame;
use crate::schemas::Schemas;

/// Each partition keeps the decoders of so many schemas.
const MOST_DECODERS: usize = 64;

#[derive(Clone)]
struct Compiled {
    id: u32,
    kind: SchemaKind,
    /// For protobuf, which type of the schema it reads.
    indexes: Vec<u64>,
    /// The error says why no message of that schema can be read.
    decoder: Result<AnyDecoder, RegistryError>,
}

/// Reads messages of Avro, protobuf and JSON Schema, each by the schema that it was written with.
///
/// Fields go to the columns of their names, and a column that a schema has no field for is null. While the registry is down, a topic
/// waits at the first message whose schema is not known yet.
#[must_use]
pub struct RegistryDecoder<T> {
    schemas: Arc<Schemas>,
    reading: Reading,
    mapping: RowMapping<T>,
    compiled: Vec<Compiled>,
}

flow_core::debug_by_name!(<T> for RegistryDecoder<T>);

impl<T> Clone for RegistryDecoder<T> {
    fn clone(&self) -> Self {
        Self {
            schemas: self.schemas.clone(),
            reading: self.reading.clone(),
            mapping: self.mapping,
            compiled: Vec::new(),
        }
    }
}

impl<T> RegistryDecoder<T> {
    /// Reads the columns of `mapping`.
    pub fn new(registry: &SchemaRegistry, mapping: RowMapping<T>) -> Self {
        let reading = Reading {
            columns: mapping.schema().into(),
            reader: None,
            limits: Limits::default(),
            sightings: Default::default(),
        };
        Self { schemas: Arc::new(Schemas::new(registry)), reading, mapping, compiled: Vec::new() }
    }

    /// Gives a column that a writer's schema lacks its default in `schema`, and follows the aliases there.
    pub fn reader_schema(mut self, schema: AvroSchema) -> Self {
        self.reading.reader = Some(schema);
        self
    }

    /// With other limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.reading.limits = limits;
        self
    }

    /// The same columns, with how their times are spelled.
    pub(crate) fn spelled(mut self, columns: SourceSchema) -> Self {
        self.reading.columns = columns;
        self
    }

    #[inline]
    fn compiled_for(&mut self, id: u32, body: &mut &[u8]) -> Fallible<usize> {
        let kind = match self.compiled.iter().find(|known| known.id == id) {
            Some(known) => known.kind,
            None => self.schemas.get(id)?.kind,
        };
        let indexes = Definition::take_type(kind, body)?;
        if let Some(place) = self.compiled.iter().position(|known| known.id == id && known.indexes == indexes)
        {
            return Ok(place);
        }
        let decoder = self.schemas.get(id)?.decoder(&indexes, &self.reading);
        let decoder = decoder.map_err(|error| RegistryError::Unusable { id, reason: error.to_string() });
        self.compiled.truncate(MOST_DECODERS - 1);
        self.compiled.insert(0, Compiled { id, kind, indexes, decoder });
        Ok(0)
    }
}

impl<T: Record> Decoder for RegistryDecoder<T> {
    type Record = T;

    #[inline]
    fn decode(&mut self, message: &[u8]) -> Fallible<T> {
        let (id, mut body) = frame::split(message)?;
        let place = self.compiled_for(id, &mut body)?;
        let row = self.compiled[place].decoder.as_mut().map_err(|error| error.clone())?.decode(body)?;
        self.mapping.to_record(row)
    }

    fn warnings(&self) -> Vec<String> {
        self.reading.sightings.warnings()
    }
}

/// The kind of the schema that `message` names, and a column for each of its fields. With no message, that of the subject's latest
/// schema. It blocks.
pub fn describe(
    registry: &SchemaRegistry,
    subject: &str,
    message: Option<&[u8]>,
) -> Fallible<(SchemaKind, Schema)> {
    let framed = message.map(frame::split).transpose()?;
    let fetch = async {
        match framed {
            Some((id, _)) => registry.by_id(id).await,
            None => registry.latest(subject).await.map(|(_, definition)| definition),
        }
    };
    let definition = flow_net::wait(fetch).map_err(|error| match error.is_not_found() {
        true => error.into(),
        false => flow_core::BoxError::from(Error::new(ErrorKind::Unavailable, error)),
    })?;
    let indexes =
        framed.map(|(_, mut body)| Definition::take_type(definition.kind, &mut body)).transpose()?;
    Ok((definition.kind, definition.columns(&indexes.unwrap_or_default())?))
}
