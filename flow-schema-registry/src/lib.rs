//! Avro, protobuf and JSON Schema through a schema registry that has Confluent's API.
//!
//! A message starts with a zero byte and the id of the schema that it was written with. A [`RegistryDecoder`] fetches each schema when
//! it first meets its id, and a [`RegistryEncoder`] registers its own when its sink is opened.
//!
//! ```
//! use flow_format::RowMapping;
//! use flow_schema_registry::{RegistryDecoder, RegistryEncoder, SchemaRegistry};
//!
//! #[derive(Clone, serde::Serialize, serde::Deserialize)]
//! struct Payment {
//!     id: i64,
//!     card: Option<String>,
//! }
//!
//! let registry = SchemaRegistry::new("https://registry.example.com")?.login("flow", "secret");
//! let decoder = RegistryDecoder::new(&registry, RowMapping::<Payment>::of());
//! let encoder = RegistryEncoder::avro(&registry, RowMapping::<Payment>::of())?;
//! # Ok::<(), flow_core::Error>(())
//! ```
//!
//! Give those to `KafkaSource::decoded` and `KafkaSink::encoded`.

mod client;
mod codecs;
mod debezium;
mod decoder;
mod encoder;
mod error;
mod frame;
#[cfg(feature = "json-schema")]
mod json_schema;
mod options;
mod schemas;

pub use client::SchemaRegistry;
pub use decoder::RegistryDecoder;
pub use encoder::RegistryEncoder;
pub use flow_format_avro::AvroSchema;
pub use flow_net::Tls;
pub use options::connectors;

/// What Flow's own crates need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::client::SchemaKind;
    pub use crate::decoder::describe;
}
