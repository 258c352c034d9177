//! What names in an expression mean.

use flow_core::{Fallible, Schema};
use flow_options::engine::Fault;

use super::Binder;
use crate::aggregate::{AggregateCall, Aggregator};
use crate::error::SqlError;
use crate::expr::Expr;
use crate::syntax::Ast;
use crate::typed::Typed;

pub trait Scope {
    fn column(&mut self, table: Option<&str>, name: &str) -> Fallible<Typed>;

    /// The columns of `*` or `table.*`, each with its name in the result.
    fn star(&mut self, table: Option<&str>) -> Fallible<Vec<(String, Typed)>>;

    /// Checks the arguments of an aggregate against the rows that it ranges over.
    fn aggregate_arguments(&mut self, _binder: &Binder, call: &AggregateCall<'_>) -> Fallible<Vec<Typed>> {
        let rule = "is an aggregate, which belongs in a pattern, or in the `select` or `having` of a window, and not inside another";
        Err(SqlError::Misplaced { name: call.name.clone(), rule }.into())
    }

    /// Where the value of an aggregator is found. It is called after `aggregate_arguments`, for each that the call needs.
    fn aggregate(&mut self, _aggregator: Aggregator) -> Expr {
        unreachable!("a scope that takes aggregates has a place for them")
    }

    /// Has the first look at each node, for what only a front end knows, such as a subquery.
    fn special(&mut self, _binder: &Binder, _tree: &Ast) -> Option<Fallible<Typed>> {
        None
    }

    /// Has the last look at a whole expression, as to find a key in it.
    fn resolve(&mut self, expr: Expr) -> Fallible<Expr> {
        Ok(expr)
    }
}

/// The columns of one stream, or of the two of a join.
pub struct Tables(Vec<(String, Schema)>);

impl Tables {
    pub fn new<'a>(tables: impl IntoIterator<Item = (&'a str, Schema)>) -> Self {
        Self(tables.into_iter().map(|(name, schema)| (name.to_owned(), schema)).collect())
    }

    fn named(&self, table: Option<&str>) -> Fallible<Vec<(usize, Schema)>> {
        let is_wanted = |(_, (name, _)): &(usize, &(String, Schema))| table.is_none_or(|table| table == name);
        let found: Vec<_> =
            self.0.iter().enumerate().filter(is_wanted).map(|(row, (_, schema))| (row, *schema)).collect();
        if found.is_empty() {
            let columns = self.0.iter().flat_map(|(_, schema)| schema.columns()).map(|column| column.name());
            let tables = self.0.iter().map(|(name, _)| name.as_str()).filter(|name| !name.is_empty());
            return Err(
                Fault::unknown("input or column", table.unwrap_or_default(), tables.chain(columns)).into()
            );
        }
        Ok(found)
    }
}

impl Scope for Tables {
    fn column(&mut self, table: Option<&str>, name: &str) -> Fallible<Typed> {
        let tables = self.named(table)?;
        let mut found =
            tables.iter().filter_map(|&(row, schema)| Some((row, schema, schema.index_of(name)?)));
        match (found.next(), found.next()) {
            (Some((row, schema, index)), None) => {
                Ok(Typed::slot(row, index, schema.columns()[index].kind().clone()))
            }
            (Some(_), Some(_)) => Err(SqlError::Misplaced {
                name: name.to_owned(),
                rule: "is a column of both inputs; write ALIAS.COLUMN",
            }
            .into()),
            (None, _) => {
                let columns =
                    tables.iter().flat_map(|(_, schema)| schema.columns()).map(|column| column.name());
                Err(Fault::unknown("column", name, columns).into())
            }
        }
    }

    /// A name that both inputs have gets its alias in front.
    fn star(&mut self, table: Option<&str>) -> Fallible<Vec<(String, Typed)>> {
        let tables = self.named(table)?;
        let mut columns = Vec::new();
        for &(row, schema) in &tables {
            for (index, column) in schema.columns().iter().enumerate() {
                let is_shared = tables
                    .iter()
                    .any(|(other, schema)| *other != row && schema.index_of(column.name()).is_some());
                let name = if is_shared {
                    format!("{}_{}", self.0[row].0, column.name())
                } else {
                    column.name().to_owned()
                };
                columns.push((name, Typed::slot(row, index, column.kind().clone())));
            }
        }
        Ok(columns)
    }
}
