//! What can be wrong with a file, or with columns that are to be written.

use flow_core::{BoxError, Error, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ParquetError {
    #[error(
        "it does not end as a Parquet file does; check that it is whole, and the source's `path` and `format`"
    )]
    NotParquet,
    #[error("it cannot be read as Parquet: {source}")]
    Damaged { source: BoxError },
    #[error("it has none of the columns; its own are {fields}")]
    NothingInCommon { fields: String },
    #[error("the field `{field}` is {what}, which cannot be read; leave its column out")]
    Unsupported { field: String, what: &'static str },
    #[error("the row is larger than {limit} bytes; raise `limits.row_size` to allow that")]
    TooLarge { limit: usize },
    #[error(
        "Parquet needs at least one column beside those of the folders, and at least one field in a struct"
    )]
    NoColumns,
    #[error(
        "the checkpoint holds rows for Parquet that this release cannot read; use the release that wrote them"
    )]
    Staged,
    #[error("Parquet is a format of whole files, and not of messages")]
    OnlyFiles,
}

impl ParquetError {
    /// As an error after which a file cannot be read or written on.
    pub(crate) fn fatal(self) -> BoxError {
        let kind = if matches!(self, Self::Staged) { ErrorKind::Damaged } else { ErrorKind::Input };
        Error::new(kind, self).into()
    }
}
