//! Reads a schema.

use flow_core::{Column, Schema, Type};

use crate::error::Checked;
use crate::tree::Cursor;

/// The schema, and the `format` of each column that has one.
pub(super) fn with_formats(columns: Cursor<'_>) -> Checked<(Schema, Vec<(String, String)>)> {
    let (mut all, mut formats) = (Vec::new(), Vec::new());
    for entry in columns.entries()? {
        let column = columns.at(&entry.value);
        let type_name = if column.is_map() {
            column.allow(&["type", "required", "format"])?.require("type")?
        } else {
            column
        };
        let kind: Type = type_name.text()?.parse().map_err(|error| type_name.fault(error))?;
        all.push(Column::new(&entry.key, kind).required(column.optional("required")?.unwrap_or(false)));
        formats.extend(column.optional("format")?.map(|format| (entry.key.clone(), format)));
    }
    if all.is_empty() {
        return Err(columns.expected("at least one column, as in { id: int64 }"));
    }
    Ok((Schema::new(all).map_err(|error| columns.fault(error))?, formats))
}

pub(super) fn plain(columns: Cursor<'_>) -> Checked<Schema> {
    for entry in
        columns.entries()?.iter().map(|entry| columns.at(&entry.value)).filter(|column| column.is_map())
    {
        entry.forbid(&["format"], "is only for the columns of a source")?;
    }
    with_formats(columns).map(|(schema, _)| schema)
}
