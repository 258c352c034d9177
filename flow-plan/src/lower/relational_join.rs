//! SQL's joins, whatever bounds them in time.

use std::sync::Arc;

use flow_core::{Fallible, Row, Schema, Value};
use flow_expr::engine::{Expr, Formula};
use flow_operators::{Join, JoinKind, JoinOperator, Side};
use flow_relational::{Change, RegularJoin, RegularJoinOperator, TableJoin};
use flow_runtime::Stream;
use smallvec::smallvec;

use super::relational::{packed, process, raw};
use crate::packed::Packed;
use crate::plan::Node;
use crate::relational::{JoinPlan, JoinTiming, Relational, Tuple, is_changelog, with_change};

/// For each side, some of its columns in their order, each with the place that it is copied to.
type Moves = [Vec<(usize, usize)>; 2];

struct Pairing {
    schema: Schema,
    selected: Moves,
    /// They read one row, of just the `compared` columns.
    conditions: Vec<Formula>,
    compared: Moves,
    /// For each side, the columns in which a null joins nothing.
    strict: [Vec<usize>; 2],
}

fn moves(origins: &[(usize, usize)]) -> Moves {
    [0, 1].map(|side| {
        let own = origins.iter().enumerate().filter(|(_, origin)| origin.0 == side);
        let mut own: Vec<_> = own.map(|(place, origin)| (origin.1, place)).collect();
        own.sort_unstable();
        own
    })
}

impl Pairing {
    fn new(schema: Schema, keys: &[Vec<usize>], join: &JoinPlan) -> Self {
        let mut compared = Vec::new();
        let mut place_of = |side, column| {
            let known = compared.iter().position(|origin| *origin == (side, column));
            compared.extend(known.is_none().then_some((side, column)));
            Expr::column(known.unwrap_or(compared.len() - 1))
        };
        let conditions =
            join.conditions.iter().map(|one| one.with(one.expr.with_slots(&mut place_of))).collect();
        let strict = [0, 1].map(|side| join.strict.iter().map(|&part| keys[side][part]).collect());
        Self { schema, selected: moves(&join.select), conditions, compared: moves(&compared), strict }
    }

    fn has_null_key(&self, side: usize, row: &Packed) -> bool {
        self.strict[side].iter().any(|&column| row.is_null(column))
    }

    #[inline]
    fn holds(&self, left: &Packed, right: &Packed) -> Fallible<bool> {
        if self.conditions.is_empty() {
            return Ok(true);
        }
        let len = self.compared[0].len() + self.compared[1].len();
        let mut values =
            if len <= 4 { Tuple::from_buf([const { Value::Null }; 4]) } else { smallvec![Value::Null; len] };
        left.copy_to(&self.compared[0], &mut values);
        right.copy_to(&self.compared[1], &mut values);
        Formula::all_hold(&self.conditions, &[&values, &[]], || raw(left) + &raw(right))
    }

    #[inline]
    fn row(&self, left: Option<&Packed>, right: Option<&Packed>) -> Fallible<Option<Row>> {
        let mut row = Row::nulls(self.schema);
        for (side, moves) in [left, right].into_iter().zip(&self.selected) {
            side.into_iter().for_each(|side| side.copy_to(moves, row.values_mut()));
        }
        Ok(Some(row))
    }
}

pub(super) fn join(node: &Node, inputs: &[Stream<Row>], plan: &Relational, join: JoinPlan) -> Stream<Row> {
    let (kind, timing) = (join.kind, join.timing);
    let pairing = Arc::new(Pairing::new(node.schema, &plan.keys, &join));
    let [of_keys, of_condition] = [pairing.clone(), pairing.clone()];
    let upserts = || {
        let right =
            packed(node, inputs, plan, 1, |change| Side::Right(change.kind.adds().then_some(change.record)));
        packed(node, inputs, plan, 0, |change| Side::Left(change.record)).union(&right)
    };
    let by_time = match timing {
        JoinTiming::Between(lower, upper) => Join::between(lower, upper),
        JoinTiming::AsOf => Join::as_of(),
        JoinTiming::Current => {
            return process(node, plan, &upserts(), move |setup| {
                let pairing = pairing.clone();
                TableJoin::new(setup, move |left: Packed, right: Option<&Packed>| match right {
                    Some(right) if !pairing.has_null_key(0, &left) && pairing.holds(&left, right)? => {
                        pairing.row(Some(&left), Some(right))
                    }
                    _ if kind == JoinKind::Left => pairing.row(Some(&left), None),
                    _ => Ok(None),
                })
            });
        }
        JoinTiming::Regular { inputs: [left, right], ttl: [left_ttl, right_ttl] } => {
            let join = RegularJoin::new(kind).inputs(left, right).ttl(left_ttl, right_ttl);
            let join =
                join.filter(move |left, right| of_condition.holds(left, right)).loners(
                    move |side| match side {
                        Side::Left(left) => of_keys.has_null_key(0, left),
                        Side::Right(right) => of_keys.has_null_key(1, right),
                    },
                );
            let sides = packed(node, inputs, plan, 0, |change| change.map(Side::Left)).union(&packed(
                node,
                inputs,
                plan,
                1,
                |change| change.map(Side::Right),
            ));
            let changes = process(node, plan, &sides, move |setup| {
                let pairing = pairing.clone();
                RegularJoinOperator::new(setup, join.clone(), move |left, right| pairing.row(left, right))
            });
            if !is_changelog(node.schema) {
                return changes.map(|change: Change<Row>| change.record);
            }
            return changes.map(|change: Change<Row>| with_change(change.record, change.kind));
        }
    };
    let join = by_time.kind(kind).filter(move |left, right: &Option<Packed>| {
        right.as_ref().map_or(Ok(false), |right| of_condition.holds(left, right))
    });
    let join = join.null_keys(move |side| match side {
        Side::Left(left) => of_keys.has_null_key(0, left),
        Side::Right(right) => right.as_ref().is_some_and(|right| of_keys.has_null_key(1, right)),
    });
    process(node, plan, &upserts(), move |setup| {
        let pairing = pairing.clone();
        JoinOperator::filtering(setup, join.clone(), move |left, right| {
            pairing.row(left, right.and_then(Option::as_ref))
        })
    })
}
