//! Turns a change, however it was encoded, into rows.

use base64::prelude::{BASE64_STANDARD, Engine};
use flow_core::{Fallible, Row, Schema, Type, Value};
use serde::Deserialize;

use crate::flink::CHANGE_COLUMN;

/// A column whose name is `$` and one of these gets that part of the envelope.
pub const DEBEZIUM_METADATA: [(&str, Type); 5] = [
    ("ingestion-timestamp", Type::Timestamp),
    ("source.timestamp", Type::Timestamp),
    ("source.database", Type::String),
    ("source.schema", Type::String),
    ("source.table", Type::String),
];

/// What Debezium sends for a large value of PostgreSQL's that an update has left as it was.
const UNAVAILABLE: &str = "__debezium_unavailable_value";

#[derive(Debug, thiserror::Error)]
enum ChangeError {
    #[error("a change has the `op` {op:?}, and only r, c, u and d are known; is this what Debezium writes?")]
    Operation { op: String },
    #[error(
        "the table was truncated, and its rows cannot be taken back; start the job over, or have Debezium skip `t`"
    )]
    Truncated,
    #[error(
        "an update has no `before`; give the table here a PRIMARY KEY, or in PostgreSQL set its REPLICA IDENTITY to FULL"
    )]
    UpdateWithoutBefore,
    #[error(
        "a delete does not say which row is gone; in PostgreSQL, set the table's REPLICA IDENTITY to FULL"
    )]
    DeleteWithoutKey,
    #[error("a change has no `after`")]
    NoAfter,
    #[error(
        "the update has left out the value of `{column}`, which is large and has not changed; in PostgreSQL, set the table's REPLICA IDENTITY to FULL"
    )]
    Unavailable { column: &'static str },
    #[error("it needs `deleted`, the name of a boolean column that says whether a row is gone")]
    NoDeletedColumn,
    #[error("a message has {count} changes, where one is expected")]
    NotOne { count: usize },
}

/// How a decimal is spelled in JSON that has no schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decimals {
    Text,
    Base64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DebeziumOptions {
    /// The columns by which a later step finds the row that a change replaces.
    pub key: Vec<String>,
    /// With this column, a change is only its key's latest row.
    pub deleted: Option<String>,
    pub decimals: Option<Decimals>,
}

#[derive(Clone)]
pub struct ChangeReader {
    schema: Schema,
    /// The columns that come from the table, and where they are among all.
    table: Schema,
    places: Vec<usize>,
    key: Vec<usize>,
    change: Option<usize>,
    deleted: Option<usize>,
    /// Each column's place, and that of its name in [`DEBEZIUM_METADATA`].
    metadata: Vec<(usize, usize)>,
}

impl ChangeReader {
    pub fn new(schema: Schema, options: &DebeziumOptions) -> Fallible<Self> {
        let deleted = options.deleted.as_ref().map(|name| schema.require(name)).transpose()?;
        let change = schema.index_of(CHANGE_COLUMN);
        if deleted.map_or(change.is_none(), |place| *schema.columns()[place].kind() != Type::Boolean) {
            return Err(ChangeError::NoDeletedColumn.into());
        }
        let place =
            |(part, (name, _)): (usize, &(&str, Type))| Some((schema.index_of(&format!("${name}"))?, part));
        let metadata: Vec<_> = DEBEZIUM_METADATA.iter().enumerate().filter_map(place).collect();
        let is_added =
            |place| [change, deleted].contains(&Some(place)) || metadata.iter().any(|(own, _)| *own == place);
        let places: Vec<_> = (0..schema.len()).filter(|&place| !is_added(place)).collect();
        Ok(Self {
            schema,
            table: Schema::new(places.iter().map(|&place| schema.columns()[place].clone().required(false)))?,
            places,
            key: options.key.iter().filter_map(|name| schema.index_of(name)).collect(),
            change,
            deleted,
            metadata,
        })
    }

    pub fn table(&self) -> Schema {
        self.table
    }

    /// Whether `row` takes an earlier one back.
    pub fn is_taken_back(row: &Row) -> bool {
        let change = row.schema().index_of(CHANGE_COLUMN).map(|place| &row.values()[place]);
        matches!(change, Some(Value::String(kind)) if kind.starts_with('-'))
    }

    /// The row of a message that must have exactly one.
    pub fn only(mut rows: Vec<Row>) -> Fallible<Row> {
        let count = rows.len();
        rows.pop().filter(|_| count == 1).ok_or_else(|| ChangeError::NotOne { count }.into())
    }

    /// `before` and `after` have the table's columns, or all. `metadata` gives a part of the envelope.
    pub fn push(
        &self,
        op: &str,
        [before, after]: [Option<Row>; 2],
        metadata: impl Fn(usize) -> Value,
        rows: &mut Vec<Row>,
    ) -> Fallible {
        let before = before.map(|row| self.widened(row));
        let after = after.map(|row| self.widened(row)).ok_or(ChangeError::NoAfter);
        let mut push = |kind: &str, mut row: Row| {
            let values = row.values_mut();
            self.change.into_iter().for_each(|place| values[place] = kind.into());
            self.deleted.into_iter().for_each(|place| values[place] = (kind == "-D").into());
            self.metadata.iter().for_each(|&(place, part)| values[place] = metadata(part));
            rows.push(row);
        };
        let has_key = |row: &Row| self.key.iter().all(|&place| !row.values()[place].is_null());
        match op {
            "c" | "r" => push("+I", after?),
            "d" => push("-D", before.filter(has_key).ok_or(ChangeError::DeleteWithoutKey)?),
            "u" => {
                let after = after?;
                check_is_whole(&after)?;
                let is_moved =
                    |old: &Row| self.key.iter().any(|&place| old.values()[place] != after.values()[place]);
                match before.filter(has_key) {
                    Some(before) if is_moved(&before) => push("-D", before),
                    _ if self.deleted.is_some() => {}
                    Some(before) => push("-U", before),
                    None if self.key.is_empty() => return Err(ChangeError::UpdateWithoutBefore.into()),
                    None => {}
                }
                push("+U", after);
            }
            "t" => return Err(ChangeError::Truncated.into()),
            _ => return Err(ChangeError::Operation { op: op.chars().take(20).collect() }.into()),
        }
        Ok(())
    }

    fn widened(&self, part: Row) -> Row {
        if part.schema() == self.schema {
            return part;
        }
        let mut row = Row::nulls(self.schema);
        self.places
            .iter()
            .zip(part.into_values())
            .for_each(|(&place, value)| row.values_mut()[place] = value);
        row
    }
}

fn check_is_whole(row: &Row) -> Result<(), ChangeError> {
    match row.values().iter().position(is_unavailable) {
        Some(place) => Err(ChangeError::Unavailable { column: row.schema().columns()[place].name() }),
        None => Ok(()),
    }
}

fn is_unavailable(value: &Value) -> bool {
    match value {
        Value::String(text) if text.len() == 40 => **text == BASE64_STANDARD.encode(UNAVAILABLE),
        Value::String(text) => &**text == UNAVAILABLE,
        Value::Json(json) => json.trim_matches('"') == UNAVAILABLE,
        Value::Bytes(bytes) => **bytes == *UNAVAILABLE.as_bytes(),
        // In a list of integers, each is one of its bytes.
        Value::List(items) => {
            items.first().is_some_and(is_unavailable)
                || items.iter().cloned().eq(UNAVAILABLE.bytes().map(|byte| Value::Int64(byte.into())))
        }
        _ => false,
    }
}
