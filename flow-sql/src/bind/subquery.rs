//! Subqueries in expressions. Each becomes a join, whose conditions are those by which the subquery depends on the outer row.

use std::rc::Rc;

use flow_core::{Fallible, Type};
use flow_expr::engine::{Ast, Expr, Op, Parser, Scope, Syntax, Typed};
use flow_operators::JoinKind;
use flow_options::engine::Place;

use super::scope::{Pending, SelectScope};
use super::truth;
use crate::error::{invalid, unsupported};
use crate::logical::{Aggregate, Bound, Columns, Id, Operation, Rel, Term, equated, reads};
use crate::syntax::{self, items_of};

/// A subquery, of whose columns `first` has the lowest number. Any lower one is of an outer query.
struct Subquery {
    query: Bound,
    first: Id,
}

/// `EXISTS`, `IN`, `ANY` or `ALL`, after any `NOT`.
struct Test<'a> {
    tree: &'a Ast,
    query: &'a Parser,
    /// None for `EXISTS`.
    values: Option<&'a Ast>,
    /// What some row of the query must be to the values.
    comparison: Op,
    is_negated: bool,
}

impl<'a> Test<'a> {
    fn of(tree: &'a Ast) -> Option<Self> {
        match (&tree.syntax, &tree.operands[..]) {
            (Syntax::Brackets, [inner]) => Self::of(inner),
            (Syntax::Prefix("NOT"), [inner]) => {
                Self::of(inner).map(|test| Self { is_negated: !test.is_negated, ..test })
            }
            (Syntax::Exists, [Ast { syntax: Syntax::Query(query), .. }]) => {
                Some(Self { tree, query, values: None, comparison: Op::EQUAL, is_negated: false })
            }
            (Syntax::In { negated }, [values, Ast { syntax: Syntax::Query(query), .. }]) => {
                Some(Self { tree, query, values: Some(values), comparison: Op::EQUAL, is_negated: *negated })
            }
            // A comparison holds for all rows if its opposite holds for none.
            (Syntax::Quantified { operator, is_all }, [values, Ast { syntax: Syntax::Query(query), .. }]) => {
                let comparison = Op::Compare(['<', '=', '>'].map(|mark| operator.contains(mark) != *is_all));
                Some(Self { tree, query, values: Some(values), comparison, is_negated: *is_all })
            }
            _ => None,
        }
    }
}

fn is_null(expr: Expr) -> Expr {
    Op::IsNull.of([expr])
}

fn is_not_false(expr: Expr) -> Expr {
    Op::Not.of([Op::Same.of([expr, Expr::Literal(false.into())])])
}

impl SelectScope<'_, '_> {
    fn subquery(&mut self, text: &Parser) -> Fallible<Subquery> {
        let first = self.planner.logical.columns.next();
        let query =
            self.planner.query(&text.clone().whole(syntax::query)?, Some(Rc::new(self.names.clone())))?;
        Ok(Subquery { query, first })
    }

    fn join(&mut self, kind: JoinKind, other: Rel, conditions: Vec<Term>, at: Place) -> Fallible {
        let resolved = |condition: Term| Ok(condition.with(self.resolve(condition.expr.clone())?));
        let conditions = conditions.into_iter().map(resolved).collect::<Fallible<_>>()?;
        self.pending.push(Pending {
            at,
            operation: Operation::join(kind, conditions, self.planner.ttl()),
            other: Some(other),
        });
        Ok(())
    }

    /// The subquery of `test`, and the equalities that an `IN` asks of its rows.
    fn tested(&mut self, test: &Test<'_>) -> Fallible<(Subquery, Vec<Term>)> {
        let values = test.values.map_or(Vec::new(), |values| items_of(values.clone()));
        let values = values.iter().map(|value| self.bind(value)).collect::<Fallible<Vec<_>>>()?;
        if values.len() > 1 && test.comparison != Op::EQUAL {
            return Err(unsupported(test.tree.at, "ANY or ALL with several columns", ""));
        }
        let subquery = self.subquery(test.query)?;
        if test.values.is_some() && values.len() != subquery.query.columns.len() {
            return Err(invalid(
                test.query.at(),
                "the subquery",
                format_args!("must have as many columns as there are values before IN: {}", values.len()),
            ));
        }
        let equal = |(value, id)| {
            Ok(Term::new(
                self.planner.binder.compared(test.comparison.clone(), value, self.planner.typed(id))?,
                test.tree,
            ))
        };
        let equalities = values.into_iter().zip(subquery.query.ids()).map(equal).collect::<Fallible<_>>();
        Ok((subquery, equalities.map_err(|fault| test.tree.at.fault(fault))?))
    }

    /// Says whether `tree`, a whole condition, is a test of a subquery, which is then seen to.
    pub(super) fn as_semi_join(&mut self, tree: &Ast) -> Fallible<bool> {
        let Some(test) = Test::of(tree) else { return Ok(false) };
        let (Subquery { mut query, first }, equalities) = self.tested(&test)?;
        let mut conditions = uncorrelate(&mut query.rel, first, &mut self.planner.logical.columns)?;
        // For NOT IN, a comparison with null counts as a match. A join by key cannot find those, so a second one does.
        let has_second_join =
            test.is_negated && conditions.is_empty() && equalities.len() == 1 && query.ids()[0] >= first;
        let unless_null = |equality: Term| {
            if test.is_negated && !has_second_join {
                equality.with(is_not_false(equality.expr.clone()))
            } else {
                equality
            }
        };
        conditions.extend(equalities.into_iter().map(unless_null));
        self.join(
            if test.is_negated { JoinKind::Anti } else { JoinKind::Semi },
            query.rel,
            conditions,
            tree.at,
        )?;
        if has_second_join {
            let (Subquery { mut query, .. }, equalities) = self.tested(&test)?;
            let [outer, inner] = [0, 1].map(|side| is_null(equalities[0].expr.operands()[side].clone()));
            let has_null = query.rel.column_for(equalities[0].with(inner), &mut self.planner.logical.columns);
            query.rel.push(Operation::group(vec![has_null], Vec::new(), self.planner.ttl()));
            self.join(
                JoinKind::Anti,
                query.rel,
                vec![equalities[0].with(Op::Or.of([outer, Expr::column(has_null)]))],
                tree.at,
            )?;
        }
        Ok(true)
    }

    /// The value of `EXISTS` or `IN` where it is only a part of an expression. None for `IN` with a list.
    pub(super) fn as_value(&mut self, tree: &Ast) -> Option<Fallible<Typed>> {
        let test = Test::of(tree)?;
        Some(self.truth_of(&test).map(|truth| {
            Typed::new(if test.is_negated { Op::Not.of([truth]) } else { truth }, Type::Boolean)
        }))
    }

    fn truth_of(&mut self, test: &Test<'_>) -> Fallible<Expr> {
        let (subquery, equalities) = self.tested(test)?;
        let has_match =
            Op::Not.of([is_null(self.counts(subquery, equalities, Vec::new(), test.tree.at)?.remove(0))]);
        let (subquery, equalities) = match test.values {
            None => return Ok(has_match),
            Some(_) => self.tested(test)?,
        };
        let [equality] = &equalities[..] else {
            return Err(unsupported(
                test.tree.at,
                "IN with several columns here",
                "make it a whole condition of WHERE",
            ));
        };
        let inner = self.planner.typed(subquery.query.ids()[0]);
        let [all, known] = self
            .counts(subquery, Vec::new(), vec![inner], test.tree.at)?
            .try_into()
            .unwrap_or([Expr::NULL; 2]);
        let is_in_doubt = Op::Or.of([
            is_null(equality.expr.operands()[0].clone()),
            Op::Compare([true, false, false]).of([known, all.clone()]),
        ]);
        let [yes, no] = [true, false].map(|truth| Expr::Literal(truth.into()));
        Ok(Op::Case { has_value: false }.of([
            has_match,
            yes,
            is_null(all),
            no.clone(),
            is_in_doubt,
            Expr::NULL,
            no,
        ]))
    }

    /// Of the subquery's rows that meet `conditions`: how many there are, and in how many each of `values` is not null. All are null
    /// if there are none.
    fn counts(
        &mut self,
        Subquery { mut query, first }: Subquery,
        conditions: Vec<Term>,
        values: Vec<Typed>,
        at: Place,
    ) -> Fallible<Vec<Expr>> {
        let mut measures = Vec::new();
        let count = |value| Ok(self.planner.aggregate("count", vec![value], at, &mut measures)?.expr);
        let counts = [truth()].into_iter().chain(values).map(count).collect::<Fallible<_>>()?;
        query.rel.push(Operation::Filter(conditions));
        query.rel.push_at(at, Operation::group(Vec::new(), measures, self.planner.ttl()));
        let conditions = through_aggregate(&mut query.rel, first, &mut self.planner.logical.columns)?;
        self.join(JoinKind::Left, query.rel, conditions, at).map(|()| counts)
    }

    pub(super) fn scalar(&mut self, text: &Parser, tree: &Ast) -> Fallible<Typed> {
        let Subquery { query: Bound { mut rel, columns }, first } = self.subquery(text)?;
        let [(_, column)] = columns[..] else {
            return Err(invalid(tree.at, "a subquery that stands for a value", "must have one column"));
        };
        let mut value = self.planner.typed(column);
        let mut top = &rel;
        while matches!(top.operation, Operation::Extend(_)) {
            top = &top.inputs[0];
        }
        if !matches!(&top.operation, Operation::Aggregate(Aggregate { keys, windows: None, .. }) if keys.is_empty())
        {
            let mut measures = Vec::new();
            let all = self.planner.aggregate("array_agg", vec![value], tree.at, &mut measures)?;
            value = self.planner.binder.built_in("element", vec![all])?;
            rel.push_at(tree.at, Operation::group(Vec::new(), measures, self.planner.ttl()));
        }
        // An outer row that finds no group has the value of an aggregate over no rows, so what is computed from that comes after the join.
        let mut after = Vec::new();
        while matches!(rel.operation, Operation::Extend(_)) {
            after.push(rel.pop());
        }
        let conditions = through_aggregate(&mut rel, first, &mut self.planner.logical.columns)?;
        if let (Operation::Aggregate(aggregate), false) = (&mut rel.operation, conditions.is_empty()) {
            let counts =
                aggregate.measures.iter_mut().filter(|measure| measure.aggregator.counts()).map(|measure| {
                    let own = self.planner.logical.columns.like(measure.column);
                    (
                        std::mem::replace(&mut measure.column, own),
                        Term::new(Op::Coalesce.of([Expr::column(own), Expr::Literal(0.into())]), tree),
                    )
                });
            after.push(Operation::Extend(counts.collect()));
        }
        self.join(JoinKind::Left, rel, conditions, tree.at)?;
        after.into_iter().rev().for_each(|operation| self.add(tree.at, operation));
        Ok(value)
    }
}

/// Takes the conditions out of `rel` that read columns of an outer query, which are those below `first`.
pub(super) fn uncorrelate(rel: &mut Rel, first: Id, columns: &mut Columns) -> Fallible<Vec<Term>> {
    let is_outer = |term: &mut Term| reads(&term.expr).iter().any(|&id| id < first);
    let mut taken = match &mut rel.operation {
        Operation::Filter(conditions) => conditions.extract_if(.., is_outer).collect(),
        Operation::Join(join) if join.kind == JoinKind::Inner => {
            join.conditions.extract_if(.., is_outer).collect()
        }
        Operation::Aggregate(aggregate) if !aggregate.keys.is_empty() && aggregate.windows.is_none() => {
            return through_aggregate(rel, first, columns);
        }
        _ => Vec::new(),
    };
    let open_inputs = match &rel.operation {
        Operation::Filter(_) | Operation::Extend(_) | Operation::Unnest { .. } => 1,
        Operation::Join(join) if join.kind == JoinKind::Inner && join.as_of.is_none() => 2,
        Operation::Join(join) if !join.kind.keeps_right() => 1,
        _ => 0,
    };
    refuse_outer_columns(rel, first)?;
    for (position, input) in rel.inputs.iter_mut().enumerate() {
        let own = uncorrelate(input, first, columns)?;
        if position >= open_inputs && !own.is_empty() {
            return Err(too_deep(rel.at));
        }
        taken.splice(..0, own);
    }
    Ok(taken)
}

/// An equality with an outer column passes an aggregate by becoming one of its keys.
fn through_aggregate(rel: &mut Rel, first: Id, columns: &mut Columns) -> Fallible<Vec<Term>> {
    refuse_outer_columns(rel, first)?;
    let mut conditions = uncorrelate(&mut rel.inputs[0], first, columns)?;
    let Operation::Aggregate(aggregate) = &mut rel.operation else { return Ok(conditions) };
    for condition in
        conditions.iter_mut().filter(|condition| reads(&condition.expr).iter().any(|&id| id >= first))
    {
        let Some((op, [outer, inner])) = equated(&condition.expr, &|id| id < first) else {
            return Err(unsupported(
                rel.at,
                format_args!("`{}` under an aggregate", condition.sql),
                "there, a subquery can only equate its columns with outer ones",
            ));
        };
        let key = rel.inputs[0].column_for(condition.with(inner.clone()), columns);
        aggregate.keys.extend((!aggregate.keys.contains(&key)).then_some(key));
        *condition = condition.with(op.clone().of([outer.clone(), Expr::column(key)]));
    }
    Ok(conditions)
}

fn refuse_outer_columns(rel: &Rel, first: Id) -> Fallible {
    if rel.operation.reads().iter().any(|&id| id < first) { Err(too_deep(rel.at)) } else { Ok(()) }
}

fn too_deep(at: Place) -> flow_core::BoxError {
    unsupported(
        at,
        "a column of the outer query in this part of a subquery",
        "use it in the subquery's own WHERE, or write a join",
    )
}
