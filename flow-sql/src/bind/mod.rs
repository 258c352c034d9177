//! Resolves the names of a query and checks its types, which gives its logical form.

mod from;
mod grouping;
mod insert;
mod names;
mod over;
mod pattern;
mod scope;
mod select;
mod sets;
mod subquery;
mod tables;
mod windows;

use std::rc::Rc;
use std::sync::Arc;

use flow_core::{Fallible, Span, Type, Value};
use flow_expr::engine::{Aggregator, Ast, Binder, Expr, Tables, Typed};
use flow_options::engine::Place;
use flow_plan::engine::Relation;
use names::Names;
pub(crate) use tables::Known;

use crate::catalog::Catalog;
use crate::error::invalid;
use crate::logical::{Columns, Id, Logical, Measure, Operation, Rel, Term};
use crate::syntax::{Name, Query};

/// The names of the queries around a subquery.
type Outer = Option<Rc<Names>>;

/// Adds the queries of one statement to those of the script.
pub(crate) struct Planner<'a> {
    catalog: &'a Catalog,
    binder: Binder,
    logical: &'a mut Logical,
    known: &'a mut Known,
    /// The streams of a job that the query may read by name.
    given: &'a [(String, Relation)],
    /// The `WITH` queries in reach, from the outermost.
    with: Vec<With>,
    /// The table that is being filled.
    owner: String,
    /// The views that are being bound, from the outermost.
    views: Vec<String>,
}

struct With {
    name: Name,
    columns: Vec<Name>,
    query: Arc<Query>,
    shared: Option<usize>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(
        catalog: &'a Catalog,
        logical: &'a mut Logical,
        known: &'a mut Known,
        given: &'a [(String, Relation)],
    ) -> Self {
        Self {
            catalog,
            binder: catalog.binder(),
            logical,
            known,
            given,
            with: Vec::new(),
            owner: String::new(),
            views: Vec::new(),
        }
    }

    fn ttl(&self) -> Option<Span> {
        self.catalog.config.ttl
    }

    fn typed(&self, id: Id) -> Typed {
        self.logical.columns.typed(id)
    }

    fn push(&mut self, rel: &mut Rel, at: Place, operation: Operation) -> Fallible {
        rel.push_at(at, operation);
        self.logical.count(at)
    }

    fn join(&mut self, left: &mut Rel, right: Rel, at: Place, join: Operation) -> Fallible {
        self.push(left, at, join)?;
        left.inputs.push(right);
        Ok(())
    }

    /// A column named `name` with the value of `typed`. A new one is added to `added`.
    fn column_for(
        &mut self,
        name: &str,
        typed: Typed,
        term: impl FnOnce(Expr) -> Term,
        added: &mut Vec<(Id, Term)>,
    ) -> Id {
        match typed.expr {
            Expr::Slot { index, .. } if self.typed(index).kind == typed.kind => index,
            expr => {
                let id = self.logical.columns.add(name, typed.kind);
                added.push((id, term(expr)));
                id
            }
        }
    }

    /// The value of a built-in aggregate, whose aggregators are added to `measures`.
    fn aggregate(
        &mut self,
        name: &str,
        arguments: Vec<Typed>,
        at: Place,
        measures: &mut Vec<Measure>,
    ) -> Fallible<Typed> {
        let columns = &mut self.logical.columns;
        self.binder
            .built_in_aggregate(name, arguments, &mut |aggregator| measure(aggregator, at, measures, columns))
    }

    fn span(&self, tree: &Ast) -> Fallible<Span> {
        match self.binder.bind(tree, &mut Tables::new([]))?.expr {
            Expr::Literal(Value::Interval(span)) if span.as_millis().abs() < 10_000 * 366 * 86_400_000 => {
                Ok(span)
            }
            _ => Err(invalid(
                tree.at,
                format_args!("`{tree}`"),
                "must be an interval of days or less, such as INTERVAL '5' MINUTE",
            )),
        }
    }
}

fn truth() -> Typed {
    Typed::literal(true, Type::Boolean)
}

/// The column of `aggregator`, which is added to `measures` unless they have it.
fn measure(aggregator: Aggregator, at: Place, measures: &mut Vec<Measure>, columns: &mut Columns) -> Expr {
    let words = |aggregator: &Aggregator| aggregator.describe(&|_, id| id.to_string());
    let is_same = |Measure { aggregator: known, .. }: &&Measure| {
        (&known.value, &known.by, &known.filter, &known.result)
            == (&aggregator.value, &aggregator.by, &aggregator.filter, &aggregator.result)
            && words(known) == words(&aggregator)
    };
    if let Some(known) = measures.iter().find(is_same) {
        return Expr::column(known.column);
    }
    let name = format!("{:.60}", aggregator.describe(&|_, id| columns.name(id).to_owned()));
    let column = columns.add(&name, Some(aggregator.result.clone()));
    measures.push(Measure { column, sql: Term::at(Expr::NULL, name, at).sql, aggregator });
    Expr::column(column)
}
