//! Protobuf messages as rows, by way of protobuf's own mapping to JSON.

use std::path::{Path, PathBuf};

use flow_core::engine::did_you_mean;
use flow_core::{Error, Fallible, Result, Row, Schema};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};

use crate::{Decoder, Encoder, JsonRows};

#[derive(Debug, thiserror::Error)]
enum ProtoError {
    #[error("cannot load {}: {reason}", path.display())]
    Load { path: PathBuf, reason: String },
    #[error("there is no message `{name}`; {hint}")]
    NoMessage { name: String, hint: String },
    #[error("message `{message}` has no field for the column `{column}`; {hint}")]
    NoField { message: String, column: String, hint: String },
}

/// Reads and writes rows as messages of one protobuf type, whose fields are named like the columns. An enum is its
/// name, a `google.protobuf.Timestamp` a timestamp, and a nested message or a map `json`.
#[derive(Clone)]
pub struct ProtoRows {
    message: MessageDescriptor,
    rows: JsonRows,
    json: Vec<u8>,
}

flow_core::debug_by_name!(for ProtoRows);

impl ProtoRows {
    /// Takes the type `message` from a `.proto` file, whose imports are beside it, or else from a descriptor set.
    pub fn load(path: &Path, message: &str, schema: Schema) -> Result<Self> {
        let pool = pool(path).map_err(|error| {
            Error::invalid(ProtoError::Load { path: path.to_owned(), reason: error.to_string() })
        })?;
        let unknown = || ProtoError::NoMessage {
            name: message.to_owned(),
            hint: did_you_mean(message, pool.all_messages().map(|known| known.full_name().to_owned())),
        };
        let descriptor = pool.get_message_by_name(message).ok_or_else(unknown).map_err(Error::invalid)?;
        if let Some(column) = schema
            .columns()
            .iter()
            .map(|column| column.name())
            .find(|name| descriptor.get_field_by_name(name).is_none())
        {
            let hint = did_you_mean(column, descriptor.fields().map(|field| field.name().to_owned()));
            return Err(Error::invalid(ProtoError::NoField {
                message: message.to_owned(),
                column: column.to_owned(),
                hint,
            }));
        }
        Ok(Self { message: descriptor, rows: JsonRows::new(schema), json: Vec::new() })
    }
}

fn pool(path: &Path) -> Fallible<DescriptorPool> {
    if path.extension().is_none_or(|extension| extension != "proto") {
        return Ok(DescriptorPool::decode(&std::fs::read(path)?[..])?);
    }
    let folder = Path::new(".").join(path.parent().unwrap_or(Path::new("")));
    let mut compiler = protox::Compiler::new([folder])?;
    // Only its `Debug` has the line.
    compiler
        .include_imports(true)
        .open_file(path.file_name().unwrap_or_default())
        .map_err(|error| format!("{error:?}"))?;
    Ok(compiler.descriptor_pool())
}

impl Decoder for ProtoRows {
    type Record = Row;

    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        let options = SerializeOptions::new()
            .use_proto_field_name(true)
            .stringify_64_bit_integers(false)
            .skip_default_fields(false);
        self.json.clear();
        DynamicMessage::decode(self.message.clone(), message)?
            .serialize_with_options(&mut serde_json::Serializer::new(&mut self.json), &options)?;
        self.rows.decode(&self.json)
    }
}

impl Encoder<Row> for ProtoRows {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        Ok(DynamicMessage::deserialize(self.message.clone(), serde_json::to_value(row)?)?.encode(out)?)
    }
}
