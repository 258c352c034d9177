//! Turns what a function emits into rows of a declared schema.

use flow_core::engine::{Payload, RecordType, Untyped};
use flow_core::{BoxError, Fallible, Row, Schema, Type, Value};
use serde_json::Value as Json;

#[derive(Debug, thiserror::Error)]
enum Unfit {
    #[error("stream `{stream}` carries rows of {wanted}, but the message is a row of {found}")]
    Schema { stream: String, wanted: Schema, found: Schema },
    #[error(
        "stream `{stream}` carries rows of {wanted}, and a message of type {found} does not fit: {reason}"
    )]
    Fields { stream: String, wanted: Schema, found: String, reason: BoxError },
}

#[derive(Clone)]
pub struct RowMaker {
    stream: String,
    record: RecordType,
    schema: Schema,
    /// For the changes of an external state: the types of the key's columns, which come first.
    key: Vec<Type>,
}

impl RowMaker {
    pub fn new(stream: &str, record: RecordType, schema: Schema) -> Self {
        Self { stream: stream.to_owned(), record, schema, key: Vec::new() }
    }

    pub(crate) fn with_key(self, key: Vec<Type>) -> Self {
        Self { key, ..self }
    }

    pub fn row(&self, payload: &Payload) -> Fallible<Row> {
        let (stream, wanted) = (|| self.stream.clone(), self.schema);
        match self.record.untype(payload)? {
            Untyped::Row(row) if row.schema() == self.schema => Ok(row),
            Untyped::Row(row) => Err(Unfit::Schema { stream: stream(), wanted, found: row.schema() }.into()),
            Untyped::Fields(fields) => self.of_fields(fields).map_err(|reason| {
                Unfit::Fields { stream: stream(), wanted, found: self.record.name.clone(), reason }.into()
            }),
            Untyped::Change(key, state) => {
                let (mut row, key) = (Row::nulls(self.schema), key.to_values(&self.key)?);
                let values = key.into_iter().chain(state.iter().flat_map(|state| state.values()).cloned());
                row.values_mut().iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
                row.set("deleted", state.is_none())?;
                Ok(row)
            }
        }
    }

    /// Fields go to columns by name, the items of a tuple by position, and anything else to the only column.
    fn of_fields(&self, fields: Json) -> Fallible<Row> {
        let columns = self.schema.columns();
        let values: Vec<Json> = match fields {
            Json::Object(mut fields) => {
                // serde may leave a field out, but beside a field that has no column that is a misspelling.
                if let Some(stray) = fields.keys().find(|name| self.schema.index_of(name).is_none())
                    && columns.iter().any(|column| !fields.contains_key(column.name()))
                {
                    self.schema.require(stray)?;
                }
                columns.iter().map(|column| fields.remove(column.name()).unwrap_or_default()).collect()
            }
            Json::Array(items) if columns.len() > 1 => items,
            only => vec![only],
        };
        if values.len() != columns.len() {
            return Err(flow_options::engine::Fault::expected(
                format_args!("{} values", columns.len()),
                values.len(),
            )
            .into());
        }
        let mut row = Row::builder(self.schema);
        for (column, json) in columns.iter().zip(values) {
            let value = match column.kind() {
                Type::Bytes if json.is_array() => {
                    serde_json::from_value::<Vec<u8>>(json.clone()).ok().map(|bytes| Value::from(&bytes[..]))
                }
                kind => flow_format::engine::read_json(&json.to_string(), kind),
            };
            let unfit = || {
                flow_options::engine::Fault::expected(
                    format_args!("{} in `{}`", column.kind(), column.name()),
                    format_args!("{:.80}", json.to_string()),
                )
            };
            row = row.set(column.name(), value.ok_or_else(unfit)?);
        }
        Ok(row.build()?)
    }
}
