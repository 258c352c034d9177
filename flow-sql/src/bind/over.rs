//! Calls with `OVER`.

use flow_core::{Fallible, Type};
use flow_expr::engine::{AggregateCall, Aggregator, Ast, Binder, Expr, Parser, Scope, Typed};
use flow_options::engine::Place;
use flow_plan::engine::SortColumn;
use flow_relational::Frame;

use super::measure;
use super::scope::SelectScope;
use super::select::without_repeats;
use crate::error::{invalid, unknown, unsupported};
use crate::logical::{Columns, Measure, Operation, Over, Rank};
use crate::syntax::{self, OverSyntax, Start};

/// Hands an aggregate its arguments, which are bound already, and takes its aggregators.
struct Collecting<'a> {
    arguments: Vec<Typed>,
    at: Place,
    measures: &'a mut Vec<Measure>,
    columns: &'a mut Columns,
}

impl Scope for Collecting<'_> {
    fn column(&mut self, _: Option<&str>, _: &str) -> Fallible<Typed> {
        Ok(Typed::NULL)
    }

    fn star(&mut self, _: Option<&str>) -> Fallible<Vec<(String, Typed)>> {
        Ok(Vec::new())
    }

    fn aggregate_arguments(&mut self, _: &Binder, _: &AggregateCall<'_>) -> Fallible<Vec<Typed>> {
        Ok(std::mem::take(&mut self.arguments))
    }

    fn aggregate(&mut self, aggregator: Aggregator) -> Expr {
        measure(aggregator, self.at, self.measures, self.columns)
    }
}

impl SelectScope<'_, '_> {
    pub(super) fn over(&mut self, tree: &Ast, window: &Parser) -> Fallible<Typed> {
        let named = self.windows.take().ok_or_else(|| {
            invalid(tree.at, "OVER", "belongs in SELECT or QUALIFY, and not inside another")
        })?;
        let mut window = window.clone().whole(syntax::over)?;
        // Each may add only to one before it, so this ends.
        let mut in_reach = named;
        while let Some(base) = window.base.take() {
            let position = in_reach.iter().position(|(name, _)| name.value == base.value);
            let position = position.ok_or_else(|| {
                unknown(base.at, "window", &base.value, in_reach.iter().map(|(name, _)| &name.value))
            })?;
            let base = in_reach[position].1.clone().whole(syntax::over)?;
            let order = if window.order.is_empty() { base.order } else { window.order };
            (window, in_reach) =
                (OverSyntax { order, frame: window.frame.or(base.frame), ..base }, &in_reach[..position]);
        }
        let value = self.call_over(tree, &window);
        self.windows = Some(named);
        value
    }

    fn call_over(&mut self, tree: &Ast, window: &OverSyntax) -> Fallible<Typed> {
        let (call, ttl) = (AggregateCall::of(tree)?, self.planner.ttl());
        let partition =
            without_repeats(window.partition.iter().map(|key| self.column_of(key)).collect::<Fallible<_>>()?);
        let sorted = |by: &syntax::Order| {
            Ok(SortColumn {
                column: self.column_of(&by.value)?,
                is_descending: by.is_descending,
                nulls_first: by.nulls_first,
            })
        };
        let order: Vec<_> = window.order.iter().map(sorted).collect::<Fallible<_>>()?;
        let time = match (call.name.as_str(), &order[..]) {
            (_, []) => return Err(invalid(tree.at, "OVER", "needs an ORDER BY")),
            ("row_number", _) => {
                let column = self.planner.logical.columns.add("row_number", Some(Type::Int64));
                self.add(
                    tree.at,
                    Operation::Rank(Rank {
                        partition,
                        order,
                        column,
                        skipped: 0,
                        last: None,
                        is_limit: false,
                        ttl,
                    }),
                );
                return Ok(self.planner.typed(column));
            }
            ("rank" | "dense_rank" | "percent_rank" | "cume_dist" | "ntile" | "lead", _) => {
                return Err(unsupported(
                    tree.at,
                    call.name.to_uppercase(),
                    "on a stream, there are ROW_NUMBER and LAG",
                ));
            }
            (_, [only]) if !only.is_descending => only.column,
            _ => {
                return Err(unsupported(
                    tree.at,
                    "an aggregate OVER this order",
                    "order by one time attribute, ascending",
                ));
            }
        };
        let frame = match &window.frame {
            Some(Start::Rows(count)) => Frame::Rows(*count),
            Some(Start::Range(Some(span))) => Frame::Range(Some(self.planner.span(span)?)),
            _ => Frame::Range(None),
        };
        let arguments = self.planner.binder.clone().arguments_of(&call, self)?;

        // Calls over one window share a step, which moves behind whatever their arguments need.
        let is_same = |operation: &Operation| matches!(operation, Operation::Over(over) if (&over.partition, over.time, over.frame) == (&partition, time, frame));
        let mut over = match self
            .pending
            .iter()
            .position(|pending| is_same(&pending.operation))
            .map(|same| self.pending.remove(same).operation)
        {
            Some(Operation::Over(over)) => over,
            _ => Over { partition, time, frame, measures: Vec::new(), ttl },
        };
        let value = self.measure_over(tree, &call, arguments, &mut over.measures)?;
        self.add(tree.at, Operation::Over(over));
        Ok(value)
    }

    fn measure_over(
        &mut self,
        tree: &Ast,
        call: &AggregateCall<'_>,
        arguments: Vec<Typed>,
        measures: &mut Vec<Measure>,
    ) -> Fallible<Typed> {
        let planner = &mut *self.planner;
        if call.name != "lag" {
            let plain = Ast::call(tree.at, &call.name, Vec::new());
            if !planner.binder.is_aggregate(&plain) {
                return Err(invalid(
                    tree.at,
                    format_args!("`{}`", call.name),
                    "is no aggregate, so it cannot have OVER",
                ));
            }
            return planner.binder.aggregate(
                call,
                &mut Collecting { arguments, at: tree.at, measures, columns: &mut planner.logical.columns },
            );
        }
        let Some((value, rest @ ([] | [_] | [_, _]))) =
            arguments.split_first().filter(|_| !call.ignores_nulls && call.filter.is_none())
        else {
            return Err(invalid(
                tree.at,
                "LAG",
                "takes a value, and optionally an offset and a default, and nothing else",
            ));
        };
        let offset = rest.first().cloned().unwrap_or(Typed::literal(1, Type::Int32));
        let earlier = planner.aggregate("$from_last", vec![value.clone(), offset], tree.at, measures)?;
        match rest.get(1) {
            Some(default) => planner.binder.built_in("coalesce", vec![earlier, default.clone()]),
            None => Ok(earlier),
        }
    }
}
