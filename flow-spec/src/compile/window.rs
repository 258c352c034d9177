//! `window`, with its `select` and `having`.

use flow_core::{Fallible, Row, Schema, Type};
use flow_expr::engine::{
    AggregateCall, Aggregator, Binder, Expr, Formula, Projection, Scope, SqlError, Tables, Typed,
};
use flow_operators::Windows;
use flow_plan::engine::{Keying, Node, Operator, Relation, Window};

use super::Compiler;
use super::computation::{Keyed, Step};
use super::lineage::Stores;
use super::sql::Sql;
use crate::error::{Checked, Fault};
use crate::tree::Cursor;

const KINDS: [&str; 5] = ["tumbling", "sliding", "session", "count", "global"];

/// Until an expression has been searched for the key, the input's columns are in this row, which no result has.
pub(super) const INPUT: usize = 2;

impl Compiler<'_> {
    pub(super) fn window(&mut self, step: &mut Step<'_>, window: Cursor<'_>) -> Checked<Relation> {
        let windows =
            windows(window)?.allowed_lateness(step.node.optional("allowed_lateness")?.unwrap_or_default());
        let Keyed { inputs, key, schema: input, name } = self.keyed(step)?;
        let mut scope = WindowScope {
            sql: step.sql,
            rows: Tables::new([(name.as_str(), input)]),
            input,
            key: &key,
            has_bounds: window.one_of(&["count", "global"])?.is_none(),
            aggregators: Vec::new(),
            selected: None,
        };
        let select = step.sql.projection(step.node, &mut scope)?;
        scope.selected = Some(select.clone());
        let having = step
            .node
            .optional("having")?
            .map(|having| step.sql.condition(&having, &mut scope))
            .transpose()?;

        let (aggregators, schema) = (scope.aggregators, select.schema);
        step.stores = Stores::Columns(aggregators.iter().map(|(one, ..)| one.sql.clone()).collect());
        let operator = Operator::Window(Box::new(Window {
            windows: flow_plan::engine::WindowKind::ByEventTime(windows),
            key,
            aggregators,
            having,
            select,
        }));
        let results = self.plan.add(Node { site: step.site.at(window.node.place), inputs, operator, schema });
        self.streams.add_side(&step.site, "late", input, &results);
        Ok(results)
    }
}

fn windows(window: Cursor<'_>) -> Checked<Windows<Row>> {
    window.forbid(&["allowed_lateness", "having"], "goes beside `window`, not inside it")?;
    let kind = window.allow(&[&KINDS[..], &["every", "offset", "zone"]].concat())?.one_of(&KINDS)?;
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
    let windows = window.optional("zone")?.into_iter().fold(windows, Windows::zone);
    Ok(windows.offset(window.optional("offset")?.unwrap_or_default()))
}

/// Fails if `expr` still reads a column of `input`, of which `rule` says why it may not.
pub(super) fn without_input(expr: Expr, input: Schema, rule: &'static str) -> Fallible<Expr> {
    let mut stray = None;
    expr.for_each_slot(&mut |row, index| stray = stray.or((row == INPUT).then_some(index)));
    stray.map_or(Ok(expr), |index| {
        Err(SqlError::Misplaced { name: input.columns()[index].name().to_owned(), rule }.into())
    })
}

struct WindowScope<'a> {
    sql: Sql<'a>,
    rows: Tables,
    input: Schema,
    key: &'a Keying,
    has_bounds: bool,
    aggregators: Vec<(Aggregator, Formula, String)>,
    /// For `having`, which may use these names.
    selected: Option<Projection>,
}

impl WindowScope<'_> {
    /// The columns of a result that has no `select`.
    fn own_columns(&self) -> Vec<(String, Typed)> {
        let key = self.key.schema.columns().iter().enumerate();
        let key = key
            .map(|(index, column)| (column.name(), Typed::slot(Window::KEY, index, column.kind().clone())));
        let bounds = Window::BOUNDS.into_iter().enumerate().filter(|_| self.has_bounds);
        let bounds = bounds.map(|(index, name)| (name, Typed::slot(Window::RESULTS, index, Type::Timestamp)));
        key.chain(bounds).map(|(name, typed)| (name.to_owned(), typed)).collect()
    }
}

impl Scope for WindowScope<'_> {
    fn column(&mut self, table: Option<&str>, name: &str) -> Fallible<Typed> {
        let selected =
            self.selected.iter().flat_map(|select| select.schema.columns().iter().zip(&select.formulas));
        let selected = selected.map(|(column, formula)| {
            (column.name().to_owned(), Typed::new(formula.expr.clone(), column.kind().clone()))
        });
        let known: Vec<_> = self.own_columns().into_iter().chain(selected).collect();
        if let Some((_, typed)) = known.iter().find(|(known, _)| table.is_none() && known == name) {
            return Ok(typed.clone());
        }
        match self.rows.column(table, name) {
            Ok(column) => {
                Ok(column.with(column.expr.with_slots(|_, index| Expr::Slot { row: INPUT, index })))
            }
            Err(unknown) if table.is_some() => Err(unknown),
            Err(_) => Err(Fault::unknown("column", name, known.iter().map(|(name, _)| name)).into()),
        }
    }

    fn star(&mut self, table: Option<&str>) -> Fallible<Vec<(String, Typed)>> {
        self.rows.star(table).map(|_| self.own_columns())
    }

    fn aggregate_arguments(&mut self, binder: &Binder, call: &AggregateCall<'_>) -> Fallible<Vec<Typed>> {
        binder.arguments_of(call, &mut self.rows)
    }

    fn aggregate(&mut self, aggregator: Aggregator) -> Expr {
        let known = self.aggregators.iter().position(|(known, ..)| known.is_same(&aggregator));
        let index = Window::BOUNDS.len() + known.unwrap_or(self.aggregators.len());
        if known.is_none() {
            let (formula, shown) =
                (self.sql.formula(Expr::NULL, &aggregator.sql), self.sql.written.shown(&aggregator.sql));
            self.aggregators.push((aggregator, formula, shown));
        }
        Expr::Slot { row: Window::RESULTS, index }
    }

    fn resolve(&mut self, expr: Expr) -> Fallible<Expr> {
        let expr = self.key.find_in(&expr, INPUT, |index| Expr::Slot { row: Window::KEY, index });
        without_input(
            expr,
            self.input,
            "has many values in a window; add it to `key`, or put it in an aggregate",
        )
    }
}
