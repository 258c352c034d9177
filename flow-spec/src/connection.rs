//! What a document tells a connector.

use std::path::Path;

use flow_core::{BoxError, Fallible, Result, Schema};
use flow_format::{CsvRows, JsonRows};
use serde::de::DeserializeOwned;

use crate::limits::Limits;
use crate::tree::Cursor;

/// One source or sink of a document, for the connector that makes it. Errors get the place of its options.
pub struct Connection<'a> {
    pub(crate) name: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) options: Cursor<'a>,
    pub(crate) schema: Schema,
    pub(crate) time_formats: Vec<(String, String)>,
    pub(crate) limits: Limits,
    pub(crate) base: &'a Path,
}

flow_core::debug_by_name!(for Connection<'_>);

impl Connection<'_> {
    /// The name of the source or sink.
    pub fn name(&self) -> &str {
        self.name
    }

    /// The key that names the connector, such as `file`.
    pub fn kind(&self) -> &str {
        self.kind
    }

    /// What is under the connector's key. Give `T` `#[serde(deny_unknown_fields)]`, so that a misspelt key is
    /// refused with the nearest one.
    pub fn options<T: DeserializeOwned>(&self) -> Fallible<T> {
        Ok(self.options.read()?)
    }

    /// An option that is one text, or a list of at least one.
    #[doc(hidden)]
    pub fn texts(&self, option: &str) -> Fallible<Vec<String>> {
        let option = self.options.require(option)?;
        let texts = option.items().into_iter().map(Cursor::read).collect::<Result<Vec<_>, _>>()?;
        if texts.is_empty() { Err(option.expected("at least one").into()) } else { Ok(texts) }
    }

    /// An error that points at one of the options.
    pub fn refuse(&self, option: &str, fault: impl Into<BoxError>) -> BoxError {
        self.options.get(option).unwrap_or(self.options).fault(fault).into()
    }

    /// The schema of the rows to read or write.
    pub fn schema(&self) -> Schema {
        self.schema
    }

    /// Where relative paths start.
    pub fn base(&self) -> &Path {
        self.base
    }

    /// Reads JSON by the source's schema, its columns' formats and the document's limits.
    pub fn json(&self) -> Result<JsonRows> {
        self.json_for(self.schema)
    }

    /// The same for some of the source's columns.
    #[doc(hidden)]
    pub fn json_for(&self, schema: Schema) -> Result<JsonRows> {
        let mut formats = self.time_formats.iter().filter(|(column, _)| schema.index_of(column).is_some());
        formats.try_fold(JsonRows::new(schema).limits(self.row_limits()), |rows, (column, format)| {
            rows.time_format(column, format)
        })
    }

    /// The same for CSV.
    pub fn csv(&self) -> Result<CsvRows> {
        let rows = CsvRows::new(self.schema).limits(self.row_limits());
        self.time_formats.iter().try_fold(rows, |rows, (column, format)| rows.time_format(column, format))
    }

    fn row_limits(&self) -> flow_format::Limits {
        flow_format::Limits::default().row_size(self.limits.row_size.bytes()).nesting(self.limits.nesting)
    }
}
