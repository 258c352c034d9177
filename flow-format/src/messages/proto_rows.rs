//! Protobuf messages as rows.

use std::path::{Path, PathBuf};

use flow_core::{Error, Fallible, Result, Row, Type, did_you_mean};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, Syntax};

use super::proto_fields::{apply_proto2, missing_field, takes};
use super::proto_values::{to_message, to_row};
use crate::error::FormatError;
use crate::schema::SourceSchema;
use crate::{Decoder, Encoder, Limits};

#[derive(Debug, thiserror::Error)]
enum ProtoError {
    #[error("cannot load {}: {reason}", path.display())]
    Load { path: PathBuf, reason: String },
    #[error("there is no message `{name}`; {hint}")]
    NoMessage { name: String, hint: String },
    #[error("message `{message}` has no field for the column `{column}`; {hint}")]
    NoField { message: String, column: String, hint: String },
    #[error(
        "column `{column}` is {kind}, which the field `{field}` does not take; cast the column, or change the field"
    )]
    Unfit { column: String, kind: Type, field: String },
    #[error("the required field `{field}` has no column; select one of that name")]
    NoColumn { field: String },
}

/// Reads and writes rows as messages of one protobuf type, whose fields are named like the columns. An enum is its
/// name, a `google.protobuf.Timestamp` a timestamp, a nested message a struct, and a map a map. Any field can be `json`.
#[derive(Clone)]
pub struct ProtoRows {
    message: MessageDescriptor,
    columns: SourceSchema,
    has_proto2: bool,
    limits: Limits,
}

flow_core::debug_by_name!(for ProtoRows);

impl ProtoRows {
    /// Takes the type `message` from a `.proto` file, or else from a descriptor set. An import is looked for in the file's
    /// folder, and then in each folder above that.
    pub fn load(path: &Path, message: &str, schema: impl Into<SourceSchema>) -> Result<Self> {
        Self::load_with_imports(path, &[], message, schema)
    }

    /// Like [`load`](Self::load), and looks for imports in the folders `roots` first.
    pub fn load_with_imports(
        path: &Path,
        roots: &[PathBuf],
        message: &str,
        schema: impl Into<SourceSchema>,
    ) -> Result<Self> {
        let pool = pool(path, roots).map_err(|error| {
            Error::invalid(ProtoError::Load { path: path.to_owned(), reason: error.to_string() })
        })?;
        Self::of_pool(&pool, message, schema.into())
    }

    pub(super) fn of_pool(pool: &DescriptorPool, message: &str, columns: SourceSchema) -> Result<Self> {
        let unknown = || ProtoError::NoMessage {
            name: message.to_owned(),
            hint: did_you_mean(message, pool.all_messages().map(|known| known.full_name().to_owned())),
        };
        // A script names the Java class, whose package need not be the message's.
        let own_name = message.rsplit(['.', '$']).next();
        let namesakes: Vec<_> = pool.all_messages().filter(|known| Some(known.name()) == own_name).collect();
        let descriptor = pool
            .get_message_by_name(message)
            .or(namesakes.first().filter(|_| namesakes.len() == 1).cloned())
            .ok_or_else(unknown)
            .map_err(Error::invalid)?;

        if let Some((column, within)) = missing_field(&descriptor, columns.schema) {
            let hint = did_you_mean(column, within.fields().map(|field| field.name().to_owned()));
            let message = within.full_name().to_owned();
            return Err(Error::invalid(ProtoError::NoField { message, column: column.to_owned(), hint }));
        }
        Ok(Self::unchecked(descriptor, columns))
    }

    pub(super) fn unchecked(message: MessageDescriptor, columns: SourceSchema) -> Self {
        let has_proto2 = message.parent_pool().files().any(|file| file.syntax() == Syntax::Proto2);
        Self { message, columns, has_proto2, limits: Limits::default() }
    }

    /// A column for each field of the message.
    #[doc(hidden)]
    pub fn all_columns(&self) -> Fallible<flow_core::Schema> {
        super::proto_file::schema_of(&self.message)
    }

    /// With another limit on the size of a message.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Refuses columns that their fields cannot take, so that a sink does not find out at its first row.
    pub fn for_writing(self) -> Result<Self> {
        for column in self.columns.schema.columns() {
            if let Some(field) =
                self.message.get_field_by_name(column.name()).filter(|field| !takes(field, column.kind()))
            {
                let (column, kind, field) =
                    (column.name().to_owned(), column.kind().clone(), field.full_name().to_owned());
                return Err(Error::invalid(ProtoError::Unfit { column, kind, field }));
            }
        }
        let lacking = self
            .message
            .fields()
            .find(|field| field.is_required() && self.columns.schema.index_of(field.name()).is_none());
        match lacking {
            Some(field) => Err(Error::invalid(ProtoError::NoColumn { field: field.full_name().to_owned() })),
            None => Ok(self),
        }
    }
}

fn pool(path: &Path, roots: &[PathBuf]) -> Fallible<DescriptorPool> {
    if path.extension().is_none_or(|extension| extension != "proto") {
        return Ok(DescriptorPool::decode(&std::fs::read(path)?[..])?);
    }
    let folder = Path::new(".").join(path.parent().unwrap_or(Path::new(""))).canonicalize()?;
    let file = folder.join(path.file_name().unwrap_or_default());
    let roots = roots.iter().map(|root| root.canonicalize()).collect::<Result<Vec<_>, _>>()?;
    let mut compiler = protox::Compiler::new(roots.iter().map(PathBuf::as_path).chain(folder.ancestors()))?;
    // Only its `Debug` has the line.
    compiler.include_imports(true).open_file(file).map_err(|error| format!("{error:?}"))?;
    Ok(compiler.descriptor_pool())
}

impl Decoder for ProtoRows {
    type Record = Row;

    fn decode(&mut self, message: &[u8]) -> Fallible<Row> {
        if message.len() > self.limits.row_size {
            return Err(FormatError::TooLarge { limit: self.limits.row_size }.into());
        }
        let mut decoded = DynamicMessage::decode(self.message.clone(), message)?;
        if self.has_proto2 {
            apply_proto2(&mut decoded, true)?;
        }
        to_row(&decoded, &self.columns)
    }

    fn message_indexes(&self) -> Vec<u64> {
        // The path has a field's number before each index.
        self.message.path().iter().skip(1).step_by(2).map(|&index| index as u64).collect()
    }
}

impl Encoder<Row> for ProtoRows {
    fn encode(&mut self, row: &Row, out: &mut Vec<u8>) -> Fallible {
        let mut message = to_message(row, &self.message)?;
        if self.has_proto2 {
            apply_proto2(&mut message, false)?;
        }
        Ok(message.encode(out)?)
    }
}
