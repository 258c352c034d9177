//! Files and standard streams: [`FileSource`], the exactly-once [`FileSink`], and [`StdoutSink`].

mod error;
mod options;
mod sink;
mod source;
mod stdout;

pub use flow_format::{CsvEncoder, CsvRows, Encoder, Json, JsonEncoder, JsonRows, Limits, TextFormat};
pub use options::connectors;
pub use sink::FileSink;
pub use source::FileSource;
pub use stdout::StdoutSink;
