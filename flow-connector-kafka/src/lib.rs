//! Kafka topics as a source and as an exactly-once sink. `docs/kafka.md` gives the guarantees and the operator's view.
//!
//! ```no_run
//! use flow_connector_kafka::{KafkaSink, KafkaSource};
//! # let flow = flow_runtime::Pipeline::new("copy");
//!
//! flow.source("in", KafkaSource::json::<serde_json::Value>("localhost:9092", "payments"))
//!     .sink("out", KafkaSink::json("localhost:9092", "copies"));
//! ```
//!
//! With no job, a [`SourceReader`](flow_core::SourceReader) reads [`KafkaSource::records`], and a [`KafkaWriter`] writes them.
//! For exactly once, write through a `Checkpointer` of `flow-checkpoint`, as `examples/mirror.rs` does.

mod cluster;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
mod error;
#[doc(hidden)]
mod events;
mod fleet;
mod native;
mod options;
mod plain;
mod prefetch;
mod questions;
mod sink;
mod source;

pub use cluster::Cluster;

pub use flow_format::{Decoder, Encoder, Json, Protobuf, Unframed};
pub use options::connectors;
pub use plain::{KafkaRecord, KafkaWriter, ReceivedRecord};
pub use sink::{Guarantee, KafkaSink, MissingMarker, Outgoing, Refused};
pub use source::{Incoming, KafkaSource, Start};
