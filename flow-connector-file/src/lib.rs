//! Files and standard streams.
//!
//! | For | Source | Exactly-once sink |
//! |---|---|---|
//! | Text on this machine, which may grow and be rotated | [`FileSource`] | [`FileSink`] |
//! | Whole files in a [`Store`]: Parquet and Avro, and anything in S3 | [`StoreSource`] | [`StoreSink`] |
//!
//! [`StdoutSink`] prints. S3 needs the feature `s3`.

mod error;
mod options;
mod sink;
mod source;
mod stdout;
mod store;
mod store_sink;
mod store_source;

pub use flow_format::{
    CsvEncoder, CsvRows, Encoder, Json, JsonEncoder, JsonRows, Limits, RowMapping, TextFormat,
};
pub use options::connectors;
pub use sink::FileSink;
pub use source::FileSource;
pub use stdout::StdoutSink;
pub use store::Store;
pub use store_sink::{Compression, StoreSink};
pub use store_source::StoreSource;
