//! Keys as a test gives them, to keys as the engine holds them.

use flow_core::engine::{Payload, RecordType, codec};
use flow_core::{Fallible, Key, Row, Schema, Value};
use flow_spec::ComputationOutline;
use flow_spec::engine::RowMaker;

/// The columns of a computation's key, each with whether it counts: one that only routes does not.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct KeyColumns(Vec<(&'static flow_core::Column, bool)>);

impl KeyColumns {
    pub(super) fn of(outline: &ComputationOutline) -> Self {
        Self(
            outline
                .key()
                .columns()
                .iter()
                .map(|column| (column, !outline.only_routes(column.name())))
                .collect(),
        )
    }

    fn counting(&self) -> impl Iterator<Item = &'static flow_core::Column> {
        self.0.iter().filter(|(_, counts)| *counts).map(|(column, _)| *column)
    }

    fn in_row(&self, row: &Row) -> Fallible<Key> {
        let values: Vec<&Value> =
            self.counting().map(|column| row.get(column.name())).collect::<Result<_, _>>()?;
        Ok(Key::of_values(values.into_iter()))
    }

    /// A key may be given as a row, or as a tuple with or without the columns that only route.
    pub(super) fn canonical(&self, given: Key) -> Key {
        // Without a spec there are no columns, and a row is then a key like any other.
        let row = codec::decode::<Row>(given.as_bytes())
            .ok()
            .filter(|row| !self.0.is_empty() || row.values().is_empty());
        if let Some(key) = row.and_then(|row| self.in_row(&row).ok()) {
            return key;
        }
        match codec::decode::<Vec<Value>>(given.as_bytes()) {
            Ok(values) if values.len() == self.0.len() && self.counting().count() < values.len() => {
                Key::of_values(
                    values
                        .iter()
                        .zip(&self.0)
                        .filter(|(_, (_, counts))| *counts)
                        .map(|(value, _)| value)
                        .collect::<Vec<_>>()
                        .into_iter(),
                )
            }
            _ => given,
        }
    }

    pub(super) fn in_message(&self, stream: &str, payload: &Payload, record: &RecordType) -> Fallible<Key> {
        match payload.get::<Row>() {
            Some(row) => self.in_row(row),
            None if self.0.is_empty() => Ok(Key::default()),
            None => self.in_row(
                &RowMaker::new(stream, record.clone(), Schema::new(self.counting().cloned())?)
                    .row(payload)?,
            ),
        }
    }
}
