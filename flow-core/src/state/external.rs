//! State that is meant to be read from outside the job.

use serde::{Deserialize, Serialize};

use super::ValueState;
use crate::{Error, ErrorKind, KeyContext, KeyType, Output, Result, Row, RowBuilder, Schema};

/// A change to an [`ExternalState`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StateChange<K> {
    /// Whose row changed.
    pub key: K,
    /// The new row, or none for a deletion.
    pub row: Option<Row>,
}

#[derive(Debug, thiserror::Error)]
#[error("external state `{name}` holds rows of {expected}, but was given one of {given}")]
struct WrongSchema {
    name: String,
    expected: Schema,
    given: Schema,
}

/// One row of a declared schema for each key. Every change is also emitted, as a [`StateChange`], to the
/// side output of the same name.
pub struct ExternalState<K> {
    name: String,
    schema: Schema,
    rows: ValueState<Row>,
    changes: Output<StateChange<K>>,
}

crate::debug_by_name!(<K> for ExternalState<K>);

impl<K: KeyType> ExternalState<K> {
    pub(crate) fn new(
        name: &str,
        schema: Schema,
        rows: ValueState<Row>,
        changes: Output<StateChange<K>>,
    ) -> Self {
        Self { name: name.to_owned(), schema, rows, changes }
    }

    /// The schema of its rows.
    pub fn schema(&self) -> Schema {
        self.schema
    }

    /// The current key's row. Columns added to the schema since it was stored are null.
    pub fn get(&self, ctx: &KeyContext) -> Option<Row> {
        let stored = self.rows.get(ctx)?;
        if stored.schema() == self.schema {
            return Some(stored.clone());
        }
        let mut row = Row::nulls(self.schema);
        for (column, value) in self.schema.columns().iter().zip(row.values_mut()) {
            *value = stored
                .schema()
                .index_of(column.name())
                .map(|at| stored.values()[at].clone())
                .unwrap_or_default();
        }
        Some(row)
    }

    /// Replaces the current key's row.
    pub fn set(&self, ctx: &mut KeyContext, row: Row) -> Result<()> {
        if row.schema() != self.schema {
            let wrong = WrongSchema { name: self.name.clone(), expected: self.schema, given: row.schema() };
            return Err(Error::new(ErrorKind::Failed, wrong));
        }
        self.rows.set(ctx, row.clone());
        self.changed(ctx, Some(row))
    }

    /// Changes some columns of the current key's row, starting from nulls if it has none.
    pub fn update(&self, ctx: &mut KeyContext, change: impl FnOnce(RowBuilder) -> RowBuilder) -> Result<()> {
        let row = self.get(ctx).unwrap_or_else(|| Row::nulls(self.schema));
        let row = change(row.into()).build().map_err(|error| Error::new(ErrorKind::Failed, error))?;
        self.set(ctx, row)
    }

    /// Removes the current key's row and returns it.
    pub fn take(&self, ctx: &mut KeyContext) -> Result<Option<Row>> {
        let row = self.get(ctx);
        self.rows.clear(ctx);
        if row.is_some() {
            self.changed(ctx, None)?;
        }
        Ok(row)
    }

    fn changed(&self, ctx: &mut KeyContext, row: Option<Row>) -> Result<()> {
        let key = K::from_key(ctx.raw_key())?;
        self.changes.emit(ctx, StateChange { key, row });
        Ok(())
    }
}
