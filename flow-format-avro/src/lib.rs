//! Avro as rows, or as records of a Rust type: single messages, and container files.
//!
//! ```
//! use flow_core::{Row, Schema};
//! use flow_format::{Decoder, Encoder, RowMapping};
//! use flow_format_avro::{AvroDecoder, AvroEncoder, AvroSchema};
//!
//! let columns = Schema::parse([("id", "int64"), ("amount", "decimal(12,2)")])?;
//! let avro = AvroSchema::of(columns)?;
//! let row = Row::builder(columns).set("id", 7).build()?;
//!
//! let mut message = Vec::new();
//! AvroEncoder::new(&avro, RowMapping::rows(columns))?.encode(&row, &mut message)?;
//! assert_eq!(AvroDecoder::new(&avro, RowMapping::rows(columns))?.decode(&message)?, row);
//! # Ok::<(), flow_core::BoxError>(())
//! ```
//!
//! A decoder is compiled from the writer's schema and the columns. It goes straight from bytes to values, and skips the fields that
//! no column needs.

mod binary;
mod container;
mod decode;
mod derive;
mod encode;
mod error;
mod options;
mod schema;

pub use container::{AvroCodec, AvroFiles};
pub use decode::AvroDecoder;
pub use encode::AvroEncoder;
pub use options::connectors;
pub use schema::AvroSchema;

/// What Flow's own crates need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::derive::schema_of;
    pub use crate::options::SchemaText;
}
