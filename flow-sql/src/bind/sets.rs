//! `VALUES`, and the set operations.

use flow_core::{Fallible, Type};
use flow_expr::engine::{Ast, Expr, Op, Operator, Tables, Typed};
use flow_operators::JoinKind;
use flow_options::engine::Place;

use super::{Outer, Planner};
use crate::error::invalid;
use crate::logical::{Bound, Operation, Rel, Term};
use crate::syntax::{Body, SetOperator};

impl Planner<'_> {
    pub(super) fn values(&mut self, at: Place, rows: &[Vec<Ast>]) -> Fallible<Bound> {
        crate::limits::WIDTH.check(rows[0].len(), at)?;
        if let Some(other) = rows.iter().find(|row| row.len() != rows[0].len()) {
            return Err(invalid(
                other.first().map_or(at, |first| first.at),
                "each row of VALUES",
                format_args!("must have {} values, as the first has", rows[0].len()),
            ));
        }
        let (mut columns, mut terms) = (Vec::new(), vec![Vec::new(); rows.len()]);
        for position in 0..rows[0].len() {
            let values = rows
                .iter()
                .map(|row| self.binder.bind(&row[position], &mut Tables::new([])))
                .collect::<Fallible<_>>()?;
            let (values, kind) =
                self.binder.unified(values).map_err(|fault| rows[0][position].at.fault(fault))?;
            let name = format!("EXPR${position}");
            columns.push((name.clone(), self.logical.columns.add(&name, kind)));
            terms.iter_mut().zip(values).for_each(|(row, value)| row.push(value.expr));
        }
        let literal = |expr: &Expr| if let Expr::Literal(value) = expr { Some(value.clone()) } else { None };
        if let Some(rows) = terms.iter().map(|row| row.iter().map(literal).collect()).collect() {
            let values = Operation::Values { columns: columns.iter().map(|(_, id)| *id).collect(), rows };
            return Ok(Bound { rel: Rel::new(at, values, Vec::new()), columns });
        }
        // What cannot be worked out yet is computed when the job runs, in a query for each row.
        let mut queries = Vec::new();
        for (exprs, trees) in terms.into_iter().zip(rows) {
            let own: Vec<_> =
                columns.iter().map(|(name, id)| (name.clone(), self.logical.columns.like(*id))).collect();
            let mut rel = Rel::unit(at);
            let added =
                own.iter().zip(exprs).zip(trees).map(|(((_, id), expr), tree)| (*id, Term::new(expr, tree)));
            self.push(&mut rel, at, Operation::Extend(added.collect()))?;
            queries.push(Bound { rel, columns: own });
        }
        self.union(queries, at)
    }

    pub(super) fn chain(
        &mut self,
        first: &Body,
        others: &[(SetOperator, Body)],
        outer: &Outer,
    ) -> Fallible<Bound> {
        let mut parts = vec![self.body(first, outer.clone())?];
        for (operator @ SetOperator { at, word, is_all }, body) in others {
            let next = self.body(body, outer.clone())?;
            self.logical.count(*at)?;
            if next.columns.len() != parts[0].columns.len() {
                return Err(invalid(
                    *at,
                    format_args!("the two sides of {word}"),
                    format_args!("have {} and {} columns", parts[0].columns.len(), next.columns.len()),
                ));
            }
            if *word == "UNION" {
                parts.push(next);
            } else {
                let sides = vec![self.union(parts, *at)?, next];
                parts = vec![if *is_all {
                    self.by_counts(sides, *operator)?
                } else {
                    self.by_join(sides, *operator)?
                }];
            }
            if !is_all {
                parts = vec![self.union(parts, *at)?];
                self.distinct(&mut parts[0], *at)?;
            }
        }
        self.union(parts, others[0].0.at)
    }

    /// Gives the columns at each position one type.
    fn align(&mut self, parts: &mut [Bound], at: Place) -> Fallible {
        let mut added = vec![Vec::new(); parts.len()];
        for position in 0..parts[0].columns.len() {
            let values = parts.iter().map(|part| self.typed(part.columns[position].1)).collect();
            let (values, _) = self.binder.unified(values).map_err(|fault| at.fault(fault))?;
            for ((part, value), added) in parts.iter_mut().zip(values).zip(&mut added) {
                let (name, id) = &mut part.columns[position];
                *id = self.column_for(name, value, |expr| Term::at(expr, &name, at), added);
            }
        }
        parts.iter_mut().zip(added).for_each(|(part, added)| part.rel.push(Operation::Extend(added)));
        Ok(())
    }

    fn union(&mut self, mut parts: Vec<Bound>, at: Place) -> Fallible<Bound> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        self.align(&mut parts, at)?;
        let columns: Vec<_> = parts[0]
            .columns
            .iter()
            .map(|(name, id)| (name.clone(), self.logical.columns.like(*id)))
            .collect();
        let sources = columns
            .iter()
            .enumerate()
            .map(|(position, (_, id))| (*id, parts.iter().map(|part| part.columns[position].1).collect()));
        let union = Operation::Union(sources.collect());
        Ok(Bound { rel: Rel::new(at, union, parts.into_iter().map(|part| part.rel).collect()), columns })
    }

    fn by_join(
        &mut self,
        mut sides: Vec<Bound>,
        SetOperator { at, word, .. }: SetOperator,
    ) -> Fallible<Bound> {
        self.align(&mut sides, at)?;
        let (right, mut left) = (sides.remove(1), sides.remove(0));
        let same = |(left, right)| Term::at(Op::Same.of([left, right].map(Expr::column)), word, at);
        let conditions = left.ids().into_iter().zip(right.ids()).map(same).collect();
        let join = Operation::join(
            if word == "EXCEPT" { JoinKind::Anti } else { JoinKind::Semi },
            conditions,
            self.ttl(),
        );
        self.join(&mut left.rel, right.rel, at, join).map(|()| left)
    }

    /// Counts each row's copies on both sides, and gives as many as should be left.
    fn by_counts(
        &mut self,
        mut sides: Vec<Bound>,
        SetOperator { at, word, .. }: SetOperator,
    ) -> Fallible<Bound> {
        let term = |expr| Term::at(expr, word, at);
        for (position, side) in sides.iter_mut().enumerate() {
            let is_left = self.logical.columns.add("is left", Some(Type::Boolean));
            side.rel.push(Operation::Extend(vec![(is_left, term(Expr::Literal((position == 0).into())))]));
            side.columns.push((String::new(), is_left));
        }
        let mut both = self.union(sides, at)?;
        let (_, is_left) = both.columns.remove(both.columns.len() - 1);
        let mut measures = Vec::new();
        let mut count = |other_side: bool| {
            let own = Typed::new(
                Op::NullIf.of([Expr::column(is_left), Expr::Literal(other_side.into())]),
                Type::Boolean,
            );
            self.aggregate("count", vec![own], at, &mut measures)
        };
        let (left, right) = (count(false)?, count(true)?);
        let copies = if word == "EXCEPT" {
            self.binder.arithmetic(Operator::Subtract, left, right)?
        } else {
            self.binder.built_in("least", vec![left, right])?
        };
        let copies = self.binder.built_in("$copies", vec![copies])?;
        let (list, item) = (
            self.logical.columns.add("copies", copies.kind),
            self.logical.columns.add("copy", Some(Type::Boolean)),
        );
        let keys = both.ids();
        for operation in [
            Operation::group(keys, measures, self.ttl()),
            Operation::Extend(vec![(list, term(copies.expr))]),
            Operation::Unnest { list, item },
        ] {
            self.push(&mut both.rel, at, operation)?;
        }
        Ok(both)
    }
}
