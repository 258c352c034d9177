//! What can be wrong with a schema or with bytes.

use flow_core::{BoxError, Error, ErrorKind, Type};

#[derive(Debug, thiserror::Error)]
pub(crate) enum AvroError {
    #[error("the Avro schema cannot be used: {reason}")]
    Schema { reason: String },
    #[error("it is not Avro of its schema: {fault}")]
    Malformed { fault: &'static str },
    #[error("the row is larger than {limit} bytes; raise `limits.row_size` to allow that")]
    TooLarge { limit: usize },
    #[error("the row is nested deeper than {limit} levels")]
    TooDeep { limit: usize },
    #[error(
        "`{name}` cannot name a field in Avro, which takes letters, digits and `_`; rename the column with AS"
    )]
    Name { name: String },
    #[error("the Avro schema has no field for the column `{column}`; {hint}")]
    NoField { column: String, hint: String },
    #[error("the Avro field `{field}` has no column and no default; select a column of that name")]
    NoColumn { field: String },
    #[error(
        "column `{column}` is {kind}, which its Avro field does not hold in full; cast the column, or change the schema"
    )]
    Unfit { column: String, kind: Type },
    #[error("the Avro schema has none of the columns; its fields are {fields}")]
    NothingInCommon { fields: String },
    #[error("it does not start as an Avro container file does; check the source's `path` and `format`")]
    NotAContainer,
    #[error("it is compressed with `{codec}`, and only deflate, snappy and zstandard can be read")]
    Codec { codec: String },
    #[error("the Avro file is damaged or cut short near byte {offset}: {source}")]
    Damaged { offset: u64, source: BoxError },
}

impl AvroError {
    pub(crate) fn schema(reason: impl ToString) -> Self {
        Self::Schema { reason: format!("{:.300}", reason.to_string()) }
    }

    #[cold]
    pub(crate) fn malformed(fault: &'static str) -> Self {
        Self::Malformed { fault }
    }

    /// As an error after which a file cannot be read on.
    pub(crate) fn fatal(self) -> BoxError {
        Error::new(ErrorKind::Input, self).into()
    }
}

impl From<AvroError> for Error {
    fn from(error: AvroError) -> Self {
        Self::invalid(error)
    }
}
