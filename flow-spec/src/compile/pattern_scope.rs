//! What names mean in a pattern's conditions and in its `select`.

use flow_core::{Fallible, Schema, Value};

use crate::error::Fault;
use crate::sql::{AggregateCall, Aggregator, Expr, Formula, Scope, Sql, SqlError, Tables, Typed};

/// Expressions read one row, the candidate or any of the match, and the values that they look back at.
const LOOKBACKS: usize = 1;

/// A value that comes from the rows that a match has taken.
#[derive(Clone)]
pub(super) enum Lookback {
    Last {
        step: String,
        column: usize,
    },
    /// An index into the folds.
    Fold(usize),
}

/// An aggregate over one step's rows, or over all.
pub(super) struct Fold {
    pub(super) step: Option<String>,
    pub(super) aggregator: Aggregator,
    pub(super) formula: Formula,
}

impl Fold {
    pub(super) fn covers(&self, step: &str) -> bool {
        self.step.as_ref().is_none_or(|own| own == step)
    }
}

pub(super) struct PatternScope<'a> {
    pub(super) sql: Sql<'a>,
    pub(super) steps: &'a [&'a str],
    pub(super) schema: Schema,
    /// In `select`, the only columns that may stand bare.
    pub(super) key: Option<Schema>,
    pub(super) lookbacks: Vec<Lookback>,
    pub(super) folds: Vec<Fold>,
}

impl PatternScope<'_> {
    fn step(&self, name: &str) -> Fallible<String> {
        if self.steps.contains(&name) {
            Ok(name.to_owned())
        } else {
            Err(Fault::unknown("step", name, self.steps).into())
        }
    }

    fn look_back(&mut self, lookback: Lookback) -> Expr {
        self.lookbacks.push(lookback);
        Expr::Slot { row: LOOKBACKS, index: self.lookbacks.len() - 1 }
    }
}

fn of_row(schema: Schema, name: &str) -> Fallible<Typed> {
    Tables::new([("", schema)]).column(None, name)
}

impl Scope for PatternScope<'_> {
    fn column(&mut self, table: Option<&str>, name: &str) -> Fallible<Typed> {
        let column = of_row(self.schema, name)?;
        match table {
            Some(step) => Ok(Typed {
                expr: self
                    .look_back(Lookback::Last { step: self.step(step)?, column: self.schema.require(name)? }),
                ..column
            }),
            None if self.key.is_none_or(|key| key.index_of(name).is_some()) => Ok(column),
            None => Err(SqlError::Misplaced {
                name: name.to_owned(),
                rule: "is not a key column; say whose it is, as STEP.COLUMN",
            }
            .into()),
        }
    }

    /// `*` is the key and each step's last row, as `STEP_COLUMN`.
    fn star(&mut self, table: Option<&str>) -> Fallible<Vec<(String, Typed)>> {
        let names = |schema: Schema| schema.columns().iter().map(|column| column.name());
        if table.is_some() {
            return names(self.schema).map(|name| Ok((name.to_owned(), self.column(table, name)?))).collect();
        }
        let (key, mut columns): (Vec<_>, _) = (self.key.into_iter().flat_map(names).collect(), Vec::new());
        for &name in &key {
            columns.push((name.to_owned(), self.column(None, name)?));
        }
        for step in self.steps {
            for name in names(self.schema).filter(|name| !key.contains(name)) {
                columns.push((format!("{step}_{name}"), self.column(Some(step), name)?));
            }
        }
        Ok(columns)
    }

    fn aggregate(&mut self, call: &AggregateCall<'_>) -> Fallible<Typed> {
        let mut rows = RowsOfStep {
            schema: self.schema,
            steps: call.star.iter().flatten().cloned().map(Some).collect(),
        };
        let aggregators = call.aggregators(&mut rows)?;
        rows.steps.dedup();
        let step = match (&rows.steps[..], self.key) {
            ([Some(step)], _) => Some(self.step(step)?),
            ([], _) | ([None], Some(_)) => None,
            _ => {
                return Err(SqlError::Misplaced {
                    name: call.name.clone(),
                    rule: "ranges over the rows of one step; write each column in it as STEP.COLUMN",
                }
                .into());
            }
        };
        let mut values = Vec::new();
        for aggregator in aggregators {
            let known = self.folds.iter().position(|fold| fold.aggregator.is_same(&aggregator));
            values.push(Typed::new(
                self.look_back(Lookback::Fold(known.unwrap_or(self.folds.len()))),
                aggregator.result.clone(),
            ));
            if known.is_none() {
                self.folds.push(Fold {
                    step: step.clone(),
                    formula: self.sql.formula(Expr::Literal(Value::Null), &aggregator.sql),
                    aggregator,
                });
            }
        }
        Ok(AggregateCall::result(values))
    }
}

/// The inside of an aggregate. It notes whose columns are named.
struct RowsOfStep {
    schema: Schema,
    steps: Vec<Option<String>>,
}

impl Scope for RowsOfStep {
    fn column(&mut self, table: Option<&str>, name: &str) -> Fallible<Typed> {
        self.steps.push(table.map(str::to_owned));
        of_row(self.schema, name)
    }

    fn star(&mut self, _: Option<&str>) -> Fallible<Vec<(String, Typed)>> {
        Tables::new([("", self.schema)]).star(None)
    }
}
