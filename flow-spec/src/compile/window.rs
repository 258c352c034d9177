//! `window`, with its `select` and `having`.

use std::sync::Arc;

use flow_core::{Fallible, Key, Row, Schema, Type, Value};
use flow_operators::{Window, WindowOperator, Windows};
use flow_runtime::{KeyedStream, StepStream};
use smallvec::SmallVec;

use super::accumulators::{Accumulating, Aggregators, Cells, Tallies};
use super::computation::Step;
use super::lineage::Stores;
use super::{Compiler, Table};
use crate::error::{Checked, Fault};
use crate::sql::{
    AggregateCall, Aggregator, Cell, Expr, Formula, Projection, Scope, Setting, Sql, SqlError, Tables, Typed,
};
use crate::tree::Cursor;

const KINDS: [&str; 5] = ["tumbling", "sliding", "session", "count", "global"];
const BOUNDS: [&str; 2] = ["window_start", "window_end"];

/// Expressions on a window's result read its bounds and aggregates as one row, and its key as the other.
const RESULTS: usize = 0;
const KEY: usize = 1;

type Results = SmallVec<[Value; 7]>;

impl Compiler<'_, '_> {
    pub(super) fn window(&mut self, step: &mut Step<'_>, window: Cursor<'_>) -> Checked<Table> {
        let windows =
            windows(window)?.allowed_lateness(step.node.optional("allowed_lateness")?.unwrap_or_default());
        let input = self.keyed(step)?;
        let (key, rows) = (step.outline.group_by, Tables::new([(input.name.as_str(), input.schema)]));
        let has_bounds = window.one_of(&["count", "global"])?.is_none();
        let mut scope = WindowScope {
            sql: step.sql,
            rows,
            key,
            has_bounds,
            aggregators: Vec::new(),
            selected: None,
            reads_key: false,
        };
        let select = step.sql.projection(step.node, &mut scope)?;
        (scope.selected, scope.reads_key) = (Some(select.clone()), false);
        let having = step
            .node
            .optional("having")?
            .map(|having| step.sql.condition(&having, &mut scope))
            .transpose()?;

        // Stored in the order of their text, so that rearranging `select` keeps the state.
        let mut places: Vec<usize> = (0..scope.aggregators.len()).collect();
        places.sort_by_key(|&place| &scope.aggregators[place].0.sql);
        let stored: Vec<_> = places.iter().map(|&place| scope.aggregators[place].clone()).collect();
        let (aggregators, schema): (Aggregators, _) = (stored.into(), select.schema);
        step.stores = Stores::Columns(aggregators.iter().map(|(one, _)| one.sql.clone()).collect());
        let described =
            aggregators.iter().map(|(one, _)| (&*one.sql, format!(" of {} as {}", one.input, one.result)));
        let described = step.sql.setting_of(described, ", ");
        let key_types = key.columns().iter().map(|column| column.kind().clone()).collect();
        let finish = Finish {
            aggregators: aggregators.clone(),
            described,
            places,
            key,
            key_types,
            having,
            having_reads_key: scope.reads_key,
            select,
        };
        let results = match aggregators.iter().all(|(one, _)| one.is_tally()).then_some(aggregators.len()) {
            Some(..=2) => finish.after(Tallies::<2>(aggregators), windows, &input.rows, step.name),
            Some(..=5) => finish.after(Tallies::<5>(aggregators), windows, &input.rows, step.name),
            _ => finish.after(Cells(aggregators), windows, &input.rows, step.name),
        };
        self.check(window)?;
        step.errors.push(results.errors());
        let rows = (*results).clone();
        self.add_late(step, "late", input.schema, &results.into());
        Ok(Table { rows, schema })
    }
}

fn windows(window: Cursor<'_>) -> Checked<Windows<Row>> {
    window.forbid(&["allowed_lateness", "having"], "goes beside `window`, not inside it")?;
    let kind = window.allow(&[&KINDS[..], &["every", "offset"]].concat())?.one_of(&KINDS)?;
    let (kind, size) = kind.ok_or_else(|| {
        window.fault(Fault::expected("`tumbling`, `sliding`, `session`, `count` or `global`", "none"))
    })?;
    if kind != "sliding" {
        window.forbid(&["every"], "is only for a `sliding` window")?;
    }
    let windows = match kind {
        "tumbling" => Windows::tumbling(size.read()?),
        "sliding" => Windows::sliding(size.read()?, window.require("every")?.read()?),
        "session" => Windows::session(size.read()?),
        "count" => Windows::count(size.read()?),
        _ if size.read()? => Windows::global(),
        _ => return Err(size.expected("true")),
    };
    Ok(windows.offset(window.optional("offset")?.unwrap_or_default()))
}

struct WindowScope<'a> {
    sql: Sql<'a>,
    rows: Tables,
    key: Schema,
    has_bounds: bool,
    /// Each with a formula to describe its failures.
    aggregators: Vec<(Aggregator, Formula)>,
    /// For `having`, which may use these names.
    selected: Option<Projection>,
    reads_key: bool,
}

impl Scope for WindowScope<'_> {
    fn column(&mut self, table: Option<&str>, name: &str) -> Fallible<Typed> {
        if let Some(index) = self.key.index_of(name) {
            self.reads_key = true;
            return self
                .rows
                .column(table, name)
                .map(|column| Typed { expr: Expr::Slot { row: KEY, index }, ..column });
        }
        if let Some(index) =
            BOUNDS.iter().position(|bound| *bound == name && table.is_none() && self.has_bounds)
        {
            return Ok(Typed::slot(RESULTS, index, Type::Timestamp));
        }
        if let Some((select, index)) =
            self.selected.as_ref().and_then(|select| Some((select, select.schema.index_of(name)?)))
        {
            self.reads_key |= !matches!(select.formulas[index].expr, Expr::Slot { row: RESULTS, .. });
            return Ok(Typed::new(
                select.formulas[index].expr.clone(),
                select.schema.columns()[index].kind().clone(),
            ));
        }
        if self.rows.column(table, name).is_ok() {
            return Err(SqlError::Misplaced {
                name: name.to_owned(),
                rule: "has many values in a window; add it to `key`, or put it in an aggregate",
            }
            .into());
        }
        let selected = self
            .selected
            .iter()
            .flat_map(|select| select.schema.columns())
            .map(|column| column.name().to_owned())
            .collect::<Vec<_>>();
        Err(Fault::unknown(
            "column",
            name,
            self.star(None)?.into_iter().map(|(name, _)| name).chain(selected),
        )
        .into())
    }

    fn star(&mut self, table: Option<&str>) -> Fallible<Vec<(String, Typed)>> {
        self.rows.star(table)?;
        let names = self
            .key
            .columns()
            .iter()
            .map(|column| column.name())
            .chain(BOUNDS.into_iter().filter(|_| self.has_bounds));
        names
            .collect::<Vec<_>>()
            .into_iter()
            .map(|name| Ok((name.to_owned(), self.column(None, name)?)))
            .collect()
    }

    fn aggregate(&mut self, call: &AggregateCall<'_>) -> Fallible<Typed> {
        call.star.iter().try_for_each(|table| self.rows.star(table.as_deref()).map(drop))?;
        let mut values = Vec::new();
        for aggregator in call.aggregators(&mut self.rows)? {
            let known = self.aggregators.iter().position(|(known, _)| known.is_same(&aggregator));
            values.push(Typed::slot(
                RESULTS,
                BOUNDS.len() + known.unwrap_or(self.aggregators.len()),
                aggregator.result.clone(),
            ));
            if known.is_none() {
                let formula = self.sql.formula(Expr::Literal(Value::Null), &aggregator.sql);
                self.aggregators.push((aggregator, formula));
            }
        }
        Ok(AggregateCall::result(values))
    }
}

struct Finish {
    aggregators: Aggregators,
    described: Setting,
    /// Where expressions look for each aggregate.
    places: Vec<usize>,
    key: Schema,
    key_types: Vec<Type>,
    having: Option<Formula>,
    /// If not, the keys of results that it drops are never decoded.
    having_reads_key: bool,
    select: Projection,
}

impl Finish {
    /// The step that keeps `aggregate` for `windows`, and ends in this.
    fn after<A: Accumulating>(
        self,
        aggregate: A,
        windows: Windows<Row>,
        rows: &KeyedStream<Key, Row>,
        name: &str,
    ) -> StepStream<Row> {
        let finish = Arc::new(self);
        rows.process(name, move |setup| {
            setup.setting("key", finish.key);
            finish.described.declare("aggregates", setup);
            let (finish, own) = (finish.clone(), aggregate.clone());
            let operator = WindowOperator::new(setup, windows.clone(), aggregate.clone(), move |result| {
                finish.row(&result.key, result.window, own.cells(result.value))
            })?;
            Ok(operator.overflowing(aggregate.overflow(setup)?))
        })
    }

    #[inline]
    fn row(&self, key: &Key, window: Window, cells: impl Iterator<Item = Cell>) -> Fallible<Option<Row>> {
        let raw = || {
            format!(r#"{{"key":{key},"window_start":"{}","window_end":"{}"}}"#, window.start(), window.end())
        };
        let mut results =
            Results::from_buf_and_len([const { Value::Null }; 7], 7.min(BOUNDS.len() + self.places.len()));
        (results.len()..BOUNDS.len() + self.places.len()).for_each(|_| results.push(Value::Null));
        (results[0], results[1]) = (window.start().into(), window.end().into());
        for (((aggregator, formula), cell), place) in self.aggregators.iter().zip(cells).zip(&self.places) {
            results[BOUNDS.len() + place] =
                aggregator.finish(cell).map_err(|error| formula.failure(&error, raw()))?;
        }
        if let Some(having) = &self.having {
            let key = if self.having_reads_key { key.to_values(&self.key_types)? } else { Vec::new() };
            if !having.holds(&[&results, &key], raw)? {
                return Ok(None);
            }
        }
        self.select.row(&[&results, &key.to_values(&self.key_types)?], raw).map(Some)
    }
}
