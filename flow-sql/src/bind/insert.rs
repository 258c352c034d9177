//! Where a query's rows go.

use std::sync::Arc;

use flow_core::{Fallible, Type};
use flow_expr::engine::{Tables, Typed, flink_name};
use flow_options::engine::Place;
use flow_relational::OnConflict;

use super::Planner;
use crate::error::invalid;
use crate::logical::{Bound, Operation, Output, Term};
use crate::syntax::{Insert, Name, Query};
use crate::table::Table;

impl Planner<'_> {
    /// `owner` is what the steps of its `WITH` queries are named after.
    pub(crate) fn owned(&mut self, owner: &str, query: &Query) -> Fallible<Bound> {
        owner.clone_into(&mut self.owner);
        self.query(query, None)
    }

    pub(crate) fn insert(&mut self, insert: &Insert) -> Fallible {
        let table = self.catalog.table(&insert.table)?;
        let table = if insert.options.is_empty() {
            table.clone()
        } else {
            Arc::new(Table::clone(table).with_options(&insert.options))
        };
        let query = self.owned(&table.name.value, &insert.query)?;
        let mut values = vec![None; table.columns.len()];
        for (name, tree) in &insert.partition {
            let position = table.position(name)?;
            let value = self.binder.bind(tree, &mut Tables::new([]))?;
            values[position] = Some(
                self.binder
                    .cast(value, &table.columns[position].kind)
                    .map_err(|fault| tree.at.fault(fault))?,
            );
        }
        let positions = match &insert.columns[..] {
            [] => (0..values.len())
                .filter(|&position| table.columns[position].is_written() && values[position].is_none())
                .collect(),
            names => names.iter().map(|name| written(&table, name)).collect::<Fallible<Vec<_>>>()?,
        };
        if positions.len() != query.columns.len() {
            let rule = format_args!(
                "takes {} columns here, and the query has {}",
                positions.len(),
                query.columns.len()
            );
            return Err(invalid(insert.table.at, format_args!("`{}`", table.name.value), rule));
        }
        for (position, id) in positions.into_iter().zip(query.ids()) {
            if values[position].replace(self.typed(id)).is_some() {
                return Err(invalid(
                    insert.table.at,
                    format_args!("`{}`", table.columns[position].name.value),
                    "is given twice",
                ));
            }
        }
        self.fill(table, query, values, insert.on_conflict, insert.table.at, insert.text.to_string())
    }

    /// `values` has one for each of the table's columns that the query fills.
    pub(crate) fn fill(
        &mut self,
        table: Arc<Table>,
        query: Bound,
        values: Vec<Option<Typed>>,
        on_conflict: Option<OnConflict>,
        at: Place,
        sql: String,
    ) -> Fallible {
        let (mut rel, mut columns, mut added) = (query.rel, Vec::new(), Vec::new());
        for (column, value) in table.columns.iter().zip(values).filter(|(column, _)| column.is_written()) {
            let name = &column.name.value;
            let what = format!("column `{name}` of `{}`", table.name.value);
            if value.is_none() && column.is_required {
                return Err(invalid(at, what, "is NOT NULL, so the query must fill it"));
            }
            let value = value.unwrap_or(Typed::NULL);
            if let Some(kind) = value.kind.as_ref().filter(|kind| !is_assignable(kind, &column.kind)) {
                return Err(invalid(
                    at,
                    what,
                    format_args!(
                        "is {}, and the query gives it {}; use CAST to convert",
                        flink_name(&column.kind),
                        flink_name(kind)
                    ),
                ));
            }
            let value = self.binder.cast(value, &column.kind).map_err(|fault| at.fault(fault))?;
            columns.push((
                name.clone(),
                self.column_for(name, value, |expr| Term::at(expr, &what, at), &mut added),
            ));
        }
        rel.push(Operation::Extend(added));
        let (name, config) = (table.name.value.clone(), self.catalog.config.clone());
        self.logical.outputs.push(Output {
            name,
            table: Some(table),
            query: Bound { rel, columns },
            on_conflict,
            config,
            at,
            sql,
        });
        Ok(())
    }

    /// For a query whose rows the caller takes.
    pub(crate) fn result(&mut self, name: &str, query: &Query, sql: String) -> Fallible {
        let (at, query, config) = (query.at, self.owned(name, query)?, self.catalog.config.clone());
        self.logical.outputs.push(Output {
            name: name.to_owned(),
            table: None,
            query,
            on_conflict: None,
            config,
            at,
            sql,
        });
        Ok(())
    }
}

fn written(table: &Table, name: &Name) -> Fallible<usize> {
    let position = table.position(name)?;
    Some(position).filter(|_| table.columns[position].is_written()).ok_or_else(|| {
        invalid(name.at, format_args!("`{}`", name.value), "is computed or virtual, so it cannot be written")
    })
}

/// Whether `INSERT` converts the one to the other with no `CAST`.
fn is_assignable(from: &Type, to: &Type) -> bool {
    let is_fractional = |kind: &Type| matches!(kind, Type::Decimal { .. } | Type::Float | Type::Double);
    match (from, to) {
        _ if let Some((from, to)) = from.integer_range().zip(to.integer_range()) => from.end() <= to.end(),
        (Type::List(from), Type::List(to)) => is_assignable(from, to),
        (Type::Map(from_key, from), Type::Map(to_key, to)) => {
            is_assignable(from_key, to_key) && is_assignable(from, to)
        }
        (Type::Struct(from), Type::Struct(to)) => {
            from.len() == to.len()
                && from
                    .columns()
                    .iter()
                    .zip(to.columns())
                    .all(|(from, to)| is_assignable(from.kind(), to.kind()))
        }
        _ if from.fraction_digits().is_some() => {
            to.fraction_digits().is_some() || matches!(to, Type::Date | Type::Time)
        }
        _ => from == to || (is_fractional(to) && (is_fractional(from) || from.integer_range().is_some())),
    }
}
