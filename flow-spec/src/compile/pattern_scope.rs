//! What names mean in a pattern's conditions and in its `select`.

use flow_core::{Fallible, Schema};
use flow_expr::engine::{AggregateCall, Aggregator, Binder, Expr, Scope, SqlError, Tables, Typed};
use flow_plan::engine::{Fold, Keying, Lookback};

use super::sql::Sql;
use super::window::{INPUT, without_input};
use crate::error::Fault;

/// Expressions read one row, the candidate or any of the match, and the values that they look back at.
const LOOKBACKS: usize = 1;

pub(super) struct PatternScope<'a> {
    sql: Sql<'a>,
    rows: RowsOfSteps<'a>,
    /// In `select`, all that may stand with no step in front.
    key: Option<&'a Keying>,
    /// The step whose rows the latest aggregate ranges over, or none for all.
    range: Option<String>,
    pub(super) lookbacks: Vec<Lookback>,
    pub(super) folds: Vec<Fold>,
}

impl<'a> PatternScope<'a> {
    pub(super) fn new(sql: Sql<'a>, steps: &'a [&'a str], schema: Schema, key: Option<&'a Keying>) -> Self {
        let rows = RowsOfSteps { steps, schema, named: Vec::new() };
        Self { sql, rows, key, range: None, lookbacks: Vec::new(), folds: Vec::new() }
    }

    fn look_back(&mut self, lookback: Lookback) -> Expr {
        self.lookbacks.push(lookback);
        Expr::Slot { row: LOOKBACKS, index: self.lookbacks.len() - 1 }
    }

    fn key_columns(&self) -> Vec<(String, Typed)> {
        let columns = self.key.iter().flat_map(|key| key.schema.columns().iter().zip(&key.formulas));
        columns
            .map(|(column, formula)| {
                (column.name().to_owned(), Typed::new(formula.expr.clone(), column.kind().clone()))
            })
            .collect()
    }
}

impl Scope for PatternScope<'_> {
    fn column(&mut self, table: Option<&str>, name: &str) -> Fallible<Typed> {
        if let Some((_, typed)) =
            self.key_columns().into_iter().find(|(own, _)| table.is_none() && own == name)
        {
            return Ok(typed);
        }
        let (column, index) = (self.rows.column(table, name)?, self.rows.schema.require(name)?);
        Ok(column.with(match table {
            Some(step) => self.look_back(Lookback::Last { step: step.to_owned(), column: index }),
            None => Expr::Slot { row: if self.key.is_some() { INPUT } else { 0 }, index },
        }))
    }

    /// `*` is the key and each step's last row, as `STEP_COLUMN`.
    fn star(&mut self, table: Option<&str>) -> Fallible<Vec<(String, Typed)>> {
        let names = self.rows.schema.columns().iter().map(|column| column.name());
        if table.is_some() {
            return names.map(|name| Ok((name.to_owned(), self.column(table, name)?))).collect();
        }
        let mut columns = self.key_columns();
        let others: Vec<_> = names.filter(|name| columns.iter().all(|(key, _)| key != name)).collect();
        for step in self.rows.steps {
            for name in &others {
                columns.push((format!("{step}_{name}"), self.column(Some(step), name)?));
            }
        }
        Ok(columns)
    }

    fn aggregate_arguments(&mut self, binder: &Binder, call: &AggregateCall<'_>) -> Fallible<Vec<Typed>> {
        self.rows.named.clear();
        let arguments = binder.arguments_of(call, &mut self.rows)?;
        self.rows.named.dedup();
        self.range = match (&self.rows.named[..], self.key) {
            ([Some(step)], _) => Some(step.clone()),
            ([], _) | ([None], Some(_)) => None,
            _ => {
                let rule = "ranges over the rows of one step; write each column in it as STEP.COLUMN";
                return Err(SqlError::Misplaced { name: call.name.clone(), rule }.into());
            }
        };
        Ok(arguments)
    }

    fn aggregate(&mut self, aggregator: Aggregator) -> Expr {
        let known = self.folds.iter().position(|fold| fold.aggregator.is_same(&aggregator));
        let value = self.look_back(Lookback::Fold(known.unwrap_or(self.folds.len())));
        if known.is_none() {
            self.folds.push(Fold {
                step: self.range.clone(),
                formula: self.sql.formula(Expr::NULL, &aggregator.sql),
                aggregator,
            });
        }
        value
    }

    fn resolve(&mut self, expr: Expr) -> Fallible<Expr> {
        let Some(key) = self.key else { return Ok(expr) };
        let expr = key.find_in(&expr, INPUT, |index| key.formulas[index].expr.clone());
        without_input(expr, self.rows.schema, "is not a key column; say whose it is, as STEP.COLUMN")
    }
}

/// The inside of an aggregate. It notes whose columns are named.
struct RowsOfSteps<'a> {
    steps: &'a [&'a str],
    schema: Schema,
    named: Vec<Option<String>>,
}

impl RowsOfSteps<'_> {
    fn note(&mut self, step: Option<&str>) -> Fallible {
        if let Some(step) = step.filter(|step| !self.steps.contains(step)) {
            return Err(Fault::unknown("step", step, self.steps).into());
        }
        self.named.push(step.map(str::to_owned));
        Ok(())
    }
}

impl Scope for RowsOfSteps<'_> {
    fn column(&mut self, table: Option<&str>, name: &str) -> Fallible<Typed> {
        let column = Tables::new([("", self.schema)]).column(None, name)?;
        self.note(table).map(|()| column)
    }

    fn star(&mut self, table: Option<&str>) -> Fallible<Vec<(String, Typed)>> {
        table.map_or(Ok(()), |_| self.note(table))?;
        Tables::new([("", self.schema)]).star(None)
    }
}
