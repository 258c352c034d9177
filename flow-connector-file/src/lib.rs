//! Files and standard streams: [`FileSource`], the exactly-once [`FileSink`], and [`StdoutSink`].

mod error;
mod sink;
mod source;
mod stdout;

pub use flow_format::{CsvEncoder, CsvRows, Encoder, Json, JsonEncoder, JsonRows, Limits, TextFormat};
pub use sink::FileSink;
pub use source::FileSource;
pub use stdout::StdoutSink;

/// Refuses a path such as `s3://bucket/key`, which would otherwise mean a local folder named `s3:`.
#[doc(hidden)]
pub fn check_is_local(path: &std::path::Path) -> flow_core::Result<()> {
    match path.to_string_lossy().split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
        Some((scheme, _)) => Err(error::FileError::Scheme { scheme: scheme.to_owned() }.into()),
        None => Ok(()),
    }
}
