//! Formats of whole messages, as a topic has them.

mod big_endian;
#[cfg(feature = "json-schema")]
mod checked;
mod framing;
#[cfg(feature = "protobuf")]
mod proto_fields;
#[cfg(feature = "protobuf")]
mod proto_file;
#[cfg(feature = "protobuf")]
mod proto_rows;
#[cfg(feature = "protobuf")]
mod proto_values;
mod protobuf;
mod whole;

pub use big_endian::BigEndian;
#[cfg(feature = "json-schema")]
pub use checked::{SchemaChecked, compile_json_schema};
pub use framing::{Unframed, unframed_json};
#[cfg(feature = "protobuf")]
pub use proto_file::ProtoFile;
#[cfg(feature = "protobuf")]
pub use proto_rows::ProtoRows;
pub use protobuf::Protobuf;
pub use whole::Whole;
