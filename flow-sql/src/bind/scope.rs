//! What the expressions of a `SELECT` mean, and the operations that their subqueries and `OVER` calls need.

use flow_core::Fallible;
use flow_expr::engine::{
    AggregateCall, Aggregator, Ast, Binder, Expr, Parser, Scope, SqlError, Syntax, Typed,
};
use flow_options::engine::Place;

use super::grouping::Grouping;
use super::names::Names;
use super::{Planner, measure};
use crate::logical::{Id, Operation, Rel, Term};
use crate::syntax::Name;

/// An operation that is yet to be put on top of the rows, with the other input if it is a join.
pub(super) struct Pending {
    pub(super) at: Place,
    pub(super) operation: Operation,
    pub(super) other: Option<Rel>,
}

pub(super) struct SelectScope<'s, 'a> {
    pub(super) planner: &'s mut Planner<'a>,
    pub(super) names: &'s Names,
    pub(super) pending: Vec<Pending>,
    pub(super) grouping: Option<Grouping>,
    /// The named windows, where `OVER` may be used.
    pub(super) windows: Option<&'s [(Name, Parser)]>,
    /// The names of the select list, for `QUALIFY` and `ORDER BY`.
    pub(super) aliases: Vec<(String, Id)>,
    pub(super) aliases_come_first: bool,
    /// That of the call which is being bound.
    at: Place,
}

impl<'s, 'a> SelectScope<'s, 'a> {
    pub(super) fn new(planner: &'s mut Planner<'a>, names: &'s Names) -> Self {
        Self {
            planner,
            names,
            pending: Vec::new(),
            grouping: None,
            windows: None,
            aliases: Vec::new(),
            aliases_come_first: false,
            at: Place::default(),
        }
    }

    pub(super) fn bind(&mut self, tree: &Ast) -> Fallible<Typed> {
        self.planner.binder.clone().bind(tree, self)
    }

    pub(super) fn condition(&mut self, tree: &Ast) -> Fallible<Term> {
        Ok(Term::new(self.planner.binder.clone().condition(tree, self)?, tree))
    }

    /// A column with the value of `tree`.
    pub(super) fn column_of(&mut self, tree: &Ast) -> Fallible<Id> {
        let typed = self.bind(tree)?;
        Ok(self.column_for(typed, tree))
    }

    pub(super) fn column_for(&mut self, typed: Typed, tree: &Ast) -> Id {
        let extensions = self.pending.iter().filter_map(|pending| {
            if let Operation::Extend(added) = &pending.operation { Some(added) } else { None }
        });
        if let Some((id, _)) =
            extensions.flatten().find(|(_, term)| term.expr == typed.expr && !term.expr.is_volatile())
        {
            return *id;
        }
        let mut added = Vec::new();
        let id = self.planner.column_for(
            &format!("{:.40}", tree.to_string()),
            typed,
            |expr| Term::new(expr, tree),
            &mut added,
        );
        self.add(tree.at, Operation::Extend(added));
        id
    }

    pub(super) fn add(&mut self, at: Place, operation: Operation) {
        if !matches!(&operation, Operation::Extend(added) if added.is_empty()) {
            self.pending.push(Pending { at, operation, other: None });
        }
    }

    /// Leaves the rows for which `tree` holds.
    pub(super) fn filter(&mut self, tree: &Ast) -> Fallible {
        let mut conditions = Vec::new();
        for part in tree.chain("AND") {
            if !self.as_semi_join(part)? {
                conditions.push(self.condition(part)?);
            }
        }
        self.add(tree.at, Operation::Filter(conditions));
        Ok(())
    }

    /// Puts all that is pending on top of `rel`.
    pub(super) fn apply(&mut self, rel: &mut Rel) -> Fallible {
        for Pending { at, operation, other } in std::mem::take(&mut self.pending) {
            self.planner.push(rel, at, operation)?;
            rel.inputs.extend(other);
        }
        Ok(())
    }
}

impl Scope for SelectScope<'_, '_> {
    fn column(&mut self, table: Option<&str>, name: &str) -> Fallible<Typed> {
        let alias = self.aliases.iter().find(|(own, _)| table.is_none() && own == name).map(|(_, id)| *id);
        let id = match alias {
            Some(id) if self.aliases_come_first => id,
            _ => self.names.find(table, name).or_else(|unknown| alias.ok_or(unknown))?,
        };
        Ok(self.planner.typed(id))
    }

    fn star(&mut self, table: Option<&str>) -> Fallible<Vec<(String, Typed)>> {
        let columns = self.names.star(table)?;
        let typed = |(name, id)| {
            let column = self.planner.typed(id);
            Ok((name, column.with(self.resolve(column.expr.clone())?)))
        };
        columns.into_iter().map(typed).collect()
    }

    fn aggregate_arguments(&mut self, binder: &Binder, call: &AggregateCall<'_>) -> Fallible<Vec<Typed>> {
        let Some(grouping) = &mut self.grouping else {
            let rule = "is an aggregate, which belongs in SELECT or HAVING, and not inside another";
            return Err(SqlError::Misplaced { name: call.name.clone(), rule }.into());
        };
        let mut rows = SelectScope::new(self.planner, self.names);
        rows.pending = std::mem::take(&mut grouping.below);
        let arguments = binder.arguments_of(call, &mut rows);
        grouping.below = rows.pending;
        arguments
    }

    fn aggregate(&mut self, aggregator: Aggregator) -> Expr {
        let columns = &mut self.planner.logical.columns;
        self.grouping
            .as_mut()
            .map_or(Expr::NULL, |grouping| measure(aggregator, self.at, &mut grouping.measures, columns))
    }

    fn special(&mut self, binder: &Binder, tree: &Ast) -> Option<Fallible<Typed>> {
        match &tree.syntax {
            Syntax::Query(query) => Some(self.scalar(query, tree)),
            Syntax::Exists | Syntax::In { .. } | Syntax::Quantified { .. } => self.as_value(tree),
            Syntax::Call(call) if let Some(window) = &call.over => Some(self.over(tree, window)),
            Syntax::Call(_) if binder.is_aggregate(tree) => {
                self.at = tree.at;
                None
            }
            Syntax::Call(_) => self.of_grouping(tree),
            _ => None,
        }
    }

    fn resolve(&mut self, expr: Expr) -> Fallible<Expr> {
        match &self.grouping {
            Some(grouping) => grouping.resolve(&expr, self.names, &self.planner.logical.columns),
            None => Ok(expr),
        }
    }
}
