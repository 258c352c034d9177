//! `MATCH_RECOGNIZE`.

use flow_core::{Fallible, Type};
use flow_expr::engine::{AggregateCall, Aggregator, Ast, Binder, Expr, Scope, SqlError, Typed};
use flow_options::engine::{Fault, Place};
use flow_plan::engine::Lookback;

use super::names::Names;
use super::scope::SelectScope;
use super::select::without_repeats;
use super::{Planner, measure};
use crate::error::{invalid, unknown, unsupported};
use crate::logical::{Bound, Columns, Id, Measure, Operation, Pattern, Term};
use crate::syntax::{Item, PatternSyntax};

impl Planner<'_> {
    pub(super) fn pattern(&mut self, input: &Item, syntax: &PatternSyntax) -> Fallible<Bound> {
        let (mut rel, names) = self.item(input, &[], None)?;
        let mut rows = SelectScope::new(self, &names);
        let partition =
            without_repeats(syntax.partition.iter().map(|key| rows.column_of(key)).collect::<Fallible<_>>()?);
        let time = match &syntax.order[..] {
            [only] if !only.is_descending => rows.column_of(&only.value)?,
            _ => {
                return Err(unsupported(
                    syntax.at,
                    "a pattern in this order",
                    "order by one time attribute, ascending",
                ));
            }
        };
        rows.apply(&mut rel)?;
        let variables: Vec<&str> = syntax.variables.iter().map(|variable| &*variable.name.value).collect();
        check(syntax, &variables)?;
        let within = syntax.within.as_ref().map(|within| self.span(within)).transpose()?;

        let (binder, columns) = (&self.binder, &mut self.logical.columns);
        let rows = Taken { names: &names, variables: &variables, columns, named: Vec::new() };
        let mut scope = PatternScope {
            binder,
            rows,
            time,
            partition: &partition,
            defining: None,
            range: None,
            at: syntax.at,
            lookbacks: Vec::new(),
            folds: Vec::new(),
        };
        let mut steps = Vec::new();
        for variable in &syntax.variables {
            scope.defining = Some(&variable.name.value);
            let definition = syntax.definitions.iter().find(|(name, _)| name.value == variable.name.value);
            let condition = definition
                .map(|(_, tree)| binder.condition(tree, &mut scope).map(|expr| Term::new(expr, tree)))
                .transpose()?;
            steps.push((
                variable.clone(),
                condition.map(|condition| (condition, std::mem::take(&mut scope.lookbacks))),
            ));
        }
        let running = std::mem::take(&mut scope.folds);
        scope.defining = None;
        let mut result: Vec<_> =
            partition.iter().map(|&id| (scope.rows.columns.name(id).to_owned(), id)).collect();
        let (mut measures, mut times, mut clocks) = (Vec::new(), Vec::new(), Vec::new());
        for (tree, name) in &syntax.measures {
            let value = binder.bind(tree, &mut scope)?;
            let id = scope.rows.columns.add(&name.value, value.kind);
            times.extend((tree.called().as_deref() == Some("match_rowtime")).then_some(id));
            if value.expr.is_processing_time() { &mut clocks } else { &mut measures }
                .push((id, Term::new(value.expr, tree)));
            result.push((name.value.clone(), id));
        }
        let PatternScope { lookbacks, folds, .. } = scope;
        let (after_match, most_partial_matches) =
            (syntax.after_match.clone(), self.catalog.config.partial_matches);
        let pattern = Pattern {
            partition,
            time,
            steps,
            within,
            after_match,
            most_partial_matches,
            running,
            measures,
            lookbacks,
            folds,
            times,
        };
        self.push(&mut rel, syntax.at, Operation::Pattern(Box::new(pattern)))?;
        rel.push(Operation::Extend(clocks));
        Ok(Bound { rel, columns: result })
    }
}

/// Refuses what Flink does, since it has no answer that could be followed.
fn check(syntax: &PatternSyntax, variables: &[&str]) -> Fallible {
    crate::limits::CHAIN.check(variables.len(), syntax.at)?;
    if let Some((stray, _)) = syntax.definitions.iter().find(|(name, _)| !variables.contains(&&*name.value)) {
        return Err(unknown(stray.at, "pattern variable", &stray.value, variables));
    }
    if syntax.variables.iter().all(|variable| variable.least == 0) {
        return Err(unsupported(syntax.at, "a pattern that can match no rows", ""));
    }
    for (position, variable) in syntax.variables.iter().enumerate() {
        let (name, is_optional) = (&variable.name, (variable.least, variable.most) == (0, Some(1)));
        if is_optional && variable.is_reluctant {
            return Err(unsupported(name.at, format_args!("`{}??`", name.value), ""));
        }
        if position + 1 == variables.len()
            && !is_optional
            && !variable.is_reluctant
            && variable.most != Some(variable.least)
        {
            return Err(unsupported(
                name.at,
                format_args!("a greedy `{}` at the end of a pattern", name.value),
                "add a variable for the row that ends it",
            ));
        }
    }
    Ok(())
}

/// The inside of an aggregate, `FIRST` or `LAST`. It notes whose columns are named.
struct Taken<'a> {
    names: &'a Names,
    variables: &'a [&'a str],
    columns: &'a mut Columns,
    named: Vec<Option<String>>,
}

impl Scope for Taken<'_> {
    fn column(&mut self, variable: Option<&str>, name: &str) -> Fallible<Typed> {
        if let Some(stray) = variable.filter(|variable| !self.variables.contains(variable)) {
            return Err(Fault::unknown("pattern variable", stray, self.variables).into());
        }
        let id = self.names.find(None, name)?;
        self.named.push(variable.map(str::to_owned));
        Ok(self.columns.typed(id))
    }

    fn star(&mut self, variable: Option<&str>) -> Fallible<Vec<(String, Typed)>> {
        let name = self.names.columns[0].name.clone();
        self.column(variable, &name).map(|_| Vec::new())
    }
}

struct PatternScope<'a> {
    binder: &'a Binder,
    rows: Taken<'a>,
    time: Id,
    partition: &'a [Id],
    /// The variable whose condition is being bound. None in the measures.
    defining: Option<&'a str>,
    /// The variable that the latest aggregate ranges over. None is all of them.
    range: Option<String>,
    at: Place,
    lookbacks: Vec<Lookback>,
    folds: Vec<(Option<String>, Measure)>,
}

impl PatternScope<'_> {
    fn look_back(&mut self, lookback: Lookback) -> Expr {
        self.lookbacks.push(lookback);
        Expr::Slot { row: 1, index: self.lookbacks.len() - 1 }
    }

    fn has_candidate(&self, variable: Option<&str>) -> bool {
        self.defining.is_some() && (variable.is_none() || variable == self.defining)
    }

    /// Notes the one variable that the columns since the last call are of.
    fn settle_range(&mut self, function: &str) -> Fallible {
        let mut named = std::mem::take(&mut self.rows.named);
        named.dedup();
        if named.len() > 1 {
            return Err(SqlError::Misplaced {
                name: function.to_owned(),
                rule: "ranges over the rows of one variable; write each column in it as VARIABLE.COLUMN",
            }
            .into());
        }
        self.range = named.pop().flatten();
        Ok(())
    }

    /// `value` for the row of `self.range` that is `offset` rows from one end.
    fn row_at(&mut self, from_end: bool, value: Typed, offset: Typed) -> Fallible<Typed> {
        if from_end && offset.expr == Expr::Literal(0.into()) {
            match (self.range.clone(), &value.expr) {
                (range, _) if self.has_candidate(range.as_deref()) => return Ok(value),
                (Some(step), Expr::Slot { index, .. }) => {
                    return Ok(value.with(self.look_back(Lookback::Last { step, column: *index })));
                }
                (None, Expr::Slot { index, .. }) if self.partition.contains(index) => return Ok(value),
                _ => {}
            }
        }
        let binder = self.binder;
        binder.built_in_aggregate(
            if from_end { "$from_last" } else { "$from_first" },
            vec![value, offset],
            &mut |aggregator| self.aggregate(aggregator),
        )
    }

    fn navigate(&mut self, binder: &Binder, function: &str, tree: &Ast) -> Fallible<Typed> {
        let ([value] | [value, _]) = &tree.operands[..] else {
            return Err(invalid(tree.at, function.to_uppercase(), "takes a value and optionally an offset"));
        };
        let offset =
            tree.operands.get(1).map_or(Ok(no_offset()), |offset| binder.bind(offset, &mut self.rows))?;
        self.rows.named.clear();
        let value = binder.bind(value, &mut self.rows)?;
        self.settle_range(function)?;
        self.row_at(function == "last", value, offset)
    }
}

fn no_offset() -> Typed {
    Typed::literal(0, Type::Int32)
}

impl Scope for PatternScope<'_> {
    fn column(&mut self, variable: Option<&str>, name: &str) -> Fallible<Typed> {
        let value = self.rows.column(variable, name)?;
        self.range = variable.map(str::to_owned);
        self.row_at(true, value, no_offset())
    }

    fn star(&mut self, _: Option<&str>) -> Fallible<Vec<(String, Typed)>> {
        Err(unsupported(self.at, "* in a pattern", ""))
    }

    fn aggregate_arguments(&mut self, binder: &Binder, call: &AggregateCall<'_>) -> Fallible<Vec<Typed>> {
        self.rows.named.clear();
        let arguments = binder.arguments_of(call, &mut self.rows)?;
        self.settle_range(&call.name).map(|()| arguments)
    }

    fn aggregate(&mut self, aggregator: Aggregator) -> Expr {
        let mut alone = Vec::new();
        measure(aggregator, self.at, &mut alone, self.rows.columns);
        let index = self.folds.len();
        self.folds.push((self.range.clone(), alone.remove(0)));
        self.look_back(if self.has_candidate(self.range.as_deref()) {
            Lookback::FoldWithCandidate(index)
        } else {
            Lookback::Fold(index)
        })
    }

    fn special(&mut self, binder: &Binder, tree: &Ast) -> Option<Fallible<Typed>> {
        let function = tree.called().filter(|_| std::ptr::eq(tree, tree.bare()))?;
        self.at = tree.at;
        Some(match function.as_str() {
            "first" | "last" => self.navigate(binder, &function, tree),
            "match_proctime" => binder.built_in("proctime", Vec::new()),
            "match_rowtime" => {
                self.range = None;
                self.row_at(true, self.rows.columns.typed(self.time), no_offset())
            }
            "prev" | "next" | "classifier" | "match_number" => {
                Err(unsupported(tree.at, function.to_uppercase(), "FIRST and LAST take an offset"))
            }
            _ => return None,
        })
    }
}
