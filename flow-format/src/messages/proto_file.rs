//! A `.proto` file as a schema registry keeps it: as text, with the files that it imports.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use flow_core::{Column, Fallible, Schema, Type};
use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};

use super::ProtoRows;
use crate::SourceSchema;
use crate::logical::Sightings;

const MAIN: &str = "schema-in-the-registry.proto";
/// A message with more fields than this, nested ones included, gets `json` for the rest.
const MOST_FIELDS: usize = 10_000;

/// What a registry takes as known, and so does not list among a schema's references.
const KNOWN: [(&str, &str); 4] = [
    (
        "confluent/meta.proto",
        r#"package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
    (
        "confluent/type/decimal.proto",
        "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        "google/type/date.proto",
        "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

#[derive(Debug, thiserror::Error)]
enum ProtoFileError {
    #[error("it is not valid protobuf: {reason}")]
    Invalid { reason: String },
    #[error("the schema has no message type at index {indexes:?}")]
    NoMessageAt { indexes: Vec<u64> },
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: std::io::Error },
}

struct Texts(BTreeMap<String, String>);

impl FileResolver for Texts {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let known = || {
            KNOWN.iter().find(|(own, _)| *own == name).map(|(_, text)| format!("syntax = \"proto3\"; {text}"))
        };
        let text =
            self.0.get(name).cloned().or_else(known).ok_or_else(|| protox::Error::file_not_found(name))?;
        // Clients outside Java register a compiled file, and not every registry turns that into text.
        match BASE64_STANDARD.decode(text.trim()) {
            Ok(bytes) => {
                let compiled = File::decode_file_descriptor_proto(&bytes[..]).map_err(protox::Error::new)?;
                let mut renamed = compiled.file_descriptor_proto().clone();
                renamed.name = Some(name.to_owned());
                Ok(File::from_file_descriptor_proto(renamed))
            }
            Err(_) => File::from_source(name, &text),
        }
    }
}

#[derive(Clone)]
#[doc(hidden)]
pub struct ProtoFile(FileDescriptor);

impl ProtoFile {
    /// `imports` are by the names that import them.
    pub fn compile(text: &str, mut imports: BTreeMap<String, String>) -> Fallible<Self> {
        imports.insert(MAIN.to_owned(), text.to_owned());
        let mut resolver = ChainFileResolver::new();
        resolver.add(GoogleFileResolver::new());
        resolver.add(Texts(imports));
        let mut compiler = protox::Compiler::with_file_resolver(resolver);
        // Only its `Debug` has the line.
        let invalid = |error| ProtoFileError::Invalid { reason: format!("{error:?}") };
        compiler.include_imports(true).open_file(MAIN).map_err(invalid)?;
        Ok(Self(compiler.descriptor_pool().get_file_by_name(MAIN).ok_or("the schema has not been compiled")?))
    }

    /// The text of a file, and the name and the path of each file that it imports. Those are looked for in `roots`, and then in
    /// its own folder and above.
    pub fn read(path: &Path, roots: &[PathBuf]) -> Fallible<(String, Vec<(String, PathBuf)>)> {
        let unreadable = |source| ProtoFileError::Read { path: path.to_owned(), source };
        let text =
            std::fs::read_to_string(path).map_err(unreadable)?.trim_start_matches('\u{feff}').to_owned();
        let parsed = File::from_source(MAIN, &text)
            .map_err(|error| ProtoFileError::Invalid { reason: format!("{error:?}") })?;
        let whole = path.canonicalize().map_err(unreadable)?;
        let find = |name: &String| {
            let folders = roots.iter().map(PathBuf::as_path).chain(whole.ancestors());
            Some((name.clone(), folders.map(|folder| folder.join(name)).find(|file| file.is_file())?))
        };
        let own = parsed
            .file_descriptor_proto()
            .dependency
            .iter()
            .filter(|name| !name.starts_with("google/protobuf/"));
        let imports = own.filter_map(find).collect();
        Ok((text, imports))
    }

    fn message_at(&self, indexes: &[u64]) -> Result<MessageDescriptor, ProtoFileError> {
        let nth = |index: &u64| usize::try_from(*index).unwrap_or(usize::MAX);
        let outermost = self.0.messages().nth(indexes.first().map_or(0, nth));
        let found =
            indexes.iter().skip(1).fold(outermost, |outer, index| outer?.child_messages().nth(nth(index)));
        found.ok_or_else(|| ProtoFileError::NoMessageAt { indexes: indexes.to_vec() })
    }

    /// One for each field of the message type at `indexes`.
    pub fn columns(&self, indexes: &[u64]) -> Fallible<Schema> {
        schema_of(&self.message_at(indexes)?)
    }

    /// Reads the message type at `indexes`. A column that it has no field for is null.
    pub fn reader(
        &self,
        indexes: &[u64],
        columns: SourceSchema,
        sightings: &Sightings,
    ) -> Fallible<ProtoRows> {
        let message = self.message_at(indexes)?;
        for column in columns.schema.columns() {
            sightings.note(column.name(), message.get_field_by_name(column.name()).is_some());
        }
        Ok(ProtoRows::unchecked(message, columns))
    }

    /// Writes the message type `name`, or else the first.
    pub fn writer(&self, name: Option<&str>, schema: Schema) -> Fallible<ProtoRows> {
        let first =
            self.0.messages().next().map(|message| message.full_name().to_owned()).unwrap_or_default();
        Ok(ProtoRows::of_pool(self.0.parent_pool(), name.unwrap_or(&first), schema.into())?.for_writing()?)
    }
}

pub(super) fn schema_of(message: &MessageDescriptor) -> Fallible<Schema> {
    columns_of(message, &mut Vec::new(), &mut 0)
}

/// `outer` are the messages that it is inside of, and `count` the fields so far.
fn columns_of(
    message: &MessageDescriptor,
    outer: &mut Vec<MessageDescriptor>,
    count: &mut usize,
) -> Fallible<Schema> {
    outer.push(message.clone());
    let column = |field: FieldDescriptor| Ok(Column::new(field.name(), type_of(&field, outer, count)?));
    let columns = message.fields().map(column).collect::<Fallible<Vec<_>>>()?;
    outer.pop();
    Ok(Schema::new(columns)?)
}

fn type_of(field: &FieldDescriptor, outer: &mut Vec<MessageDescriptor>, count: &mut usize) -> Fallible<Type> {
    *count += 1;
    let one = match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            let key = type_of(&entry.map_entry_key_field(), outer, count)?;
            return Ok(Type::Map(
                Box::new(key),
                Box::new(type_of(&entry.map_entry_value_field(), outer, count)?),
            ));
        }
        Kind::Message(inner) => match inner.full_name().strip_prefix("google.protobuf.") {
            Some("Timestamp") => Type::timestamp(9),
            Some(name)
                if name.ends_with("Value")
                    && let Some(wrapped) = inner.get_field_by_name("value") =>
            {
                type_of(&wrapped, outer, count)?
            }
            None if !outer.contains(&inner) && outer.len() < 12 && *count < MOST_FIELDS => {
                Type::Struct(columns_of(&inner, outer, count)?)
            }
            _ => Type::Json,
        },
        Kind::Double => Type::Double,
        Kind::Float => Type::Float,
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Type::Int32,
        Kind::Uint64 | Kind::Fixed64 => Type::UInt64,
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => Type::Int64,
        Kind::Bool => Type::Boolean,
        Kind::String | Kind::Enum(_) => Type::String,
        Kind::Bytes => Type::Bytes,
    };
    Ok(if field.is_list() { Type::List(Box::new(one)) } else { one })
}
