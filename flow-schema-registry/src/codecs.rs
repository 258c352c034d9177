//! The decoder and the encoder for a schema of each kind.

use flow_connector::{AnyDecoder, AnyEncoder};
use flow_core::{Fallible, Schema};
use flow_format::engine::Sightings;
#[cfg(feature = "protobuf")]
use flow_format::{Decoder, engine::ProtoFile};
use flow_format::{Limits, RowMapping, SourceSchema};
use flow_format_avro::{AvroDecoder, AvroEncoder, AvroSchema};

use crate::client::{Definition, SchemaKind};
#[cfg(feature = "protobuf")]
use crate::frame;

#[cfg(not(all(feature = "protobuf", feature = "json-schema")))]
#[derive(Debug, thiserror::Error)]
#[error("this build of Flow lacks the feature for {}", .0.name())]
struct NotBuilt(SchemaKind);

/// What all schemas of a source are read as.
#[derive(Clone)]
pub(crate) struct Reading {
    pub(crate) columns: SourceSchema,
    pub(crate) reader: Option<AvroSchema>,
    pub(crate) limits: Limits,
    pub(crate) sightings: Sightings,
}

impl Definition {
    fn avro(&self) -> Fallible<AvroSchema> {
        Ok(AvroSchema::parse_with_references(
            &self.text,
            self.references.iter().map(|(_, text)| text.as_str()),
        )?)
    }

    #[cfg(feature = "protobuf")]
    fn protobuf(&self) -> Fallible<ProtoFile> {
        ProtoFile::compile(&self.text, self.references.iter().cloned().collect())
    }

    /// Takes off `body` what says which type of the schema it has.
    #[inline]
    #[cfg_attr(not(feature = "protobuf"), expect(unused_variables))]
    pub(crate) fn take_type(kind: SchemaKind, body: &mut &[u8]) -> Fallible<Vec<u64>> {
        #[cfg(feature = "protobuf")]
        if kind == SchemaKind::Protobuf {
            return Ok(frame::take_indexes(body)?);
        }
        Ok(Vec::new())
    }

    #[cfg_attr(not(feature = "protobuf"), expect(unused_variables))]
    pub(crate) fn columns(&self, indexes: &[u64]) -> Fallible<Schema> {
        match self.kind {
            SchemaKind::Avro => Ok(self.avro()?.columns()?),
            #[cfg(feature = "protobuf")]
            SchemaKind::Protobuf => self.protobuf()?.columns(indexes),
            #[cfg(feature = "json-schema")]
            SchemaKind::Json => crate::json_schema::columns_of(&self.text),
            #[cfg(not(all(feature = "protobuf", feature = "json-schema")))]
            other => Err(flow_core::Error::invalid(NotBuilt(other)).into()),
        }
    }

    #[cfg_attr(not(feature = "protobuf"), expect(unused_variables))]
    pub(crate) fn decoder(&self, indexes: &[u64], reading: &Reading) -> Fallible<AnyDecoder> {
        let Reading { columns, reader, limits, sightings } = reading;
        match self.kind {
            SchemaKind::Avro => {
                let mapping = RowMapping::rows(columns.schema());
                let decoder =
                    AvroDecoder::resolving(&self.avro()?, reader.as_ref(), mapping, sightings.clone())?;
                Ok(AnyDecoder::new(decoder.limits(*limits)))
            }
            #[cfg(feature = "protobuf")]
            SchemaKind::Protobuf => Ok(AnyDecoder::new(
                self.protobuf()?.reader(indexes, columns.clone(), sightings)?.limits(*limits),
            )),
            #[cfg(feature = "json-schema")]
            SchemaKind::Json => {
                crate::json_schema::note_fields(&self.text, columns.schema(), sightings);
                let rows = flow_format::JsonRows::new(columns.clone()).limits(*limits);
                Ok(AnyDecoder::new(flow_format::SchemaChecked::with_references(
                    rows,
                    &self.text,
                    &self.references,
                )?))
            }
            #[cfg(not(all(feature = "protobuf", feature = "json-schema")))]
            other => Err(flow_core::Error::invalid(NotBuilt(other)).into()),
        }
    }

    /// An encoder, and what stands between the schema's id and each message. `message` names a type of protobuf.
    #[cfg_attr(not(feature = "protobuf"), expect(unused_variables))]
    pub(crate) fn encoder(&self, columns: Schema, message: Option<&str>) -> Fallible<(AnyEncoder, Vec<u8>)> {
        match self.kind {
            SchemaKind::Avro => {
                Ok((AnyEncoder::new(AvroEncoder::new(&self.avro()?, RowMapping::rows(columns))?), Vec::new()))
            }
            #[cfg(feature = "protobuf")]
            SchemaKind::Protobuf => {
                let rows = self.protobuf()?.writer(message, columns)?;
                let indexes = frame::indexes(&rows.message_indexes());
                Ok((AnyEncoder::new(rows), indexes))
            }
            #[cfg(feature = "json-schema")]
            SchemaKind::Json => {
                Ok((AnyEncoder::new(crate::json_schema::Checking::new(self, columns)?), Vec::new()))
            }
            #[cfg(not(all(feature = "protobuf", feature = "json-schema")))]
            other => Err(flow_core::Error::invalid(NotBuilt(other)).into()),
        }
    }
}
