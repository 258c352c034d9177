//! The formats of a record's value.

use std::path::PathBuf;

use flow_core::{Fallible, Row, Schema};
use flow_format::{Decoder, Encoder, JsonEncoder, JsonRows, ProtoRows, SchemaChecked, Unframed, Whole};
use flow_spec::Connection;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Format {
    #[default]
    #[serde(alias = "jsonl")]
    Json,
    JsonSchema(PathBuf),
    Protobuf(Proto),
    Text,
    Bytes,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Proto {
    file: PathBuf,
    message: String,
    #[serde(default)]
    imports: Vec<PathBuf>,
}

impl Proto {
    fn load(&self, connection: &Connection<'_>, schema: Schema) -> flow_core::Result<ProtoRows> {
        let roots: Vec<_> = self.imports.iter().map(|root| connection.base().join(root)).collect();
        ProtoRows::load_with_imports(&connection.base().join(&self.file), &roots, &self.message, schema)
    }
}

#[derive(Clone)]
pub(super) enum ValueDecoder {
    Json(Unframed<JsonRows>),
    Checked(Unframed<SchemaChecked<JsonRows>>),
    Protobuf(Unframed<ProtoRows>),
    Whole(Whole),
}

#[derive(Clone)]
pub(super) enum ValueEncoder {
    Json(JsonEncoder),
    Protobuf(Box<ProtoRows>),
    Whole(Whole),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {source}", path.display())]
struct Unreadable {
    path: PathBuf,
    source: std::io::Error,
}

impl Format {
    pub(super) fn decoder(&self, connection: &Connection<'_>, schema: Schema) -> Fallible<ValueDecoder> {
        Ok(match self {
            Self::Json => ValueDecoder::Json(Unframed::json(connection.json_for(schema)?)),
            Self::JsonSchema(path) => {
                let text = std::fs::read_to_string(connection.base().join(path))
                    .map_err(|source| Unreadable { path: path.clone(), source })?;
                ValueDecoder::Checked(Unframed::json(SchemaChecked::new(
                    connection.json_for(schema)?,
                    &text,
                )?))
            }
            Self::Protobuf(proto) => {
                ValueDecoder::Protobuf(Unframed::protobuf(proto.load(connection, schema)?))
            }
            Self::Text | Self::Bytes => ValueDecoder::Whole(Whole::new(schema)?),
        })
    }

    pub(super) fn encoder(&self, connection: &Connection<'_>, schema: Schema) -> Fallible<ValueEncoder> {
        Ok(match self {
            Self::Json => ValueEncoder::Json(JsonEncoder::new()),
            Self::JsonSchema(_) => {
                return Err(super::KafkaOptionError::Wrong {
                    option: "format",
                    wanted: "json, protobuf, text or bytes in a sink",
                }
                .into());
            }
            Self::Protobuf(proto) => {
                ValueEncoder::Protobuf(Box::new(proto.load(connection, schema)?.for_writing()?))
            }
            Self::Text | Self::Bytes => ValueEncoder::Whole(Whole::new(schema)?),
        })
    }
}

impl Decoder for ValueDecoder {
    type Record = Row;

    #[inline]
    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        match self {
            Self::Json(decoder) => decoder.decode(message),
            Self::Checked(decoder) => decoder.decode(message),
            Self::Protobuf(decoder) => decoder.decode(message),
            Self::Whole(decoder) => decoder.decode(message),
        }
    }

    fn warnings(&self) -> Vec<String> {
        match self {
            Self::Json(decoder) => decoder.warnings(),
            Self::Checked(decoder) => decoder.warnings(),
            Self::Protobuf(_) | Self::Whole(_) => Vec::new(),
        }
    }
}

impl Encoder<Row> for ValueEncoder {
    #[inline]
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        match self {
            Self::Json(encoder) => encoder.encode(row, out),
            Self::Protobuf(encoder) => encoder.encode(row, out),
            Self::Whole(encoder) => encoder.encode(row, out),
        }
    }
}
