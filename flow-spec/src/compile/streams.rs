//! The streams that steps have produced so far, by name.

use flow_core::{BadRow, Row, Schema};
use flow_runtime::Stream;

use super::Table;

#[derive(Default)]
pub(super) struct Streams {
    all: Vec<Named>,
    unread: Vec<String>,
}

struct Named {
    name: String,
    schema: Schema,
    /// Reading a step's errors changes what the step does, so a stream is attached only once something reads it.
    attach: Option<Box<dyn FnOnce() -> Stream<Row>>>,
    rows: Option<Stream<Row>>,
}

impl Streams {
    pub(super) fn add(
        &mut self,
        name: impl Into<String>,
        schema: Schema,
        attach: impl FnOnce() -> Stream<Row> + 'static,
    ) {
        self.all.push(Named { name: name.into(), schema, attach: Some(Box::new(attach)), rows: None });
    }

    /// Adds a name only for the sake of suggestions.
    pub(super) fn add_unread(&mut self, name: String) {
        self.unread.push(name);
    }

    /// Adds `STEP.errors`, of all the places in the step where a row can fail.
    pub(super) fn add_errors(&mut self, step: &str, places: Vec<Stream<BadRow>>, quiet: &Stream<Row>) {
        let (schema, quiet) = (Schema::of::<BadRow>().all_nullable(), quiet.clone());
        self.add(format!("{step}.errors"), schema, move || {
            let as_row = move |bad: BadRow| {
                let mut row = Row::nulls(schema);
                row.values_mut().swap_with_slice(&mut [bad.position, bad.error, bad.raw].map(Into::into));
                row
            };
            places
                .iter()
                .map(|place| place.map(as_row))
                .reduce(|all, one| all.union(&one))
                .unwrap_or_else(|| quiet.filter(|_| false))
        });
    }

    pub(super) fn get(&mut self, name: &str) -> Option<Table> {
        let named = self.all.iter_mut().find(|named| named.name == name)?;
        named.rows = named.attach.take().map(|attach| attach()).or(named.rows.take());
        Some(Table { rows: named.rows.as_ref()?.named(name), schema: named.schema })
    }

    /// The main streams, and all those of `step`.
    pub(super) fn names_near(&self, step: &str) -> Vec<String> {
        let names = self.all.iter().map(|named| &named.name).chain(&self.unread).cloned();
        names.filter(|name| name.split_once('.').is_none_or(|(producer, _)| producer == step)).collect()
    }

    /// The main streams, and the others that are read.
    pub(super) fn in_use(&self) -> Vec<(String, Option<Schema>)> {
        let used = self.all.iter().filter(|named| named.rows.is_some() || !named.name.contains('.'));
        used.map(|named| (named.name.clone(), Some(named.schema))).collect()
    }
}

/// One or more tables whose columns differ at most in being required.
pub(super) fn union(tables: Vec<Table>) -> Table {
    let mut tables = of_one_schema(tables).into_iter();
    let first = tables.next().unwrap_or_else(|| unreachable!("`from` names at least one stream"));
    tables.fold(first, |all, one| Table { rows: all.rows.union(&one.rows), ..all })
}

pub(super) fn of_one_schema(tables: Vec<Table>) -> Vec<Table> {
    if tables.iter().all(|table| table.schema == tables[0].schema) {
        return tables;
    }
    let schema = tables[0].schema.all_nullable();
    let relabel = move |mut old: Row| {
        let mut row = Row::nulls(schema);
        row.values_mut().swap_with_slice(old.values_mut());
        row
    };
    tables.iter().map(|table| Table { rows: table.rows.map(relabel), schema }).collect()
}
