//! SQL's joins, whatever bounds them in time.

use std::sync::Arc;

use flow_core::{Fallible, Row};
use flow_expr::engine::Formula;
use flow_operators::{Join, JoinKind, JoinOperator, Side};
use flow_relational::{Change, RegularJoin, RegularJoinOperator, TableJoin};
use flow_runtime::Stream;

use super::relational::{keyed, process, raw};
use crate::plan::Node;
use crate::relational::{JoinPlan, JoinTiming, Relational, Tuple, with_change};

struct Pairing {
    plan: JoinPlan,
    /// For each side, the columns in which a null joins nothing.
    strict: [Vec<usize>; 2],
}

impl Pairing {
    fn has_null_key(&self, side: usize, row: &Tuple) -> bool {
        self.strict[side].iter().any(|&column| row[column].is_null())
    }

    #[inline]
    fn holds(&self, left: &Tuple, right: &Tuple) -> Fallible<bool> {
        Formula::all_hold(&self.plan.conditions, &[left, right], || raw(left) + &raw(right))
    }

    #[inline]
    fn row(&self, left: Option<&Tuple>, right: Option<&Tuple>) -> Fallible<Option<Row>> {
        let rows = [left, right].map(|side| side.map_or(&[][..], |values| values));
        self.plan.select.row(&rows, || raw(rows[0]) + &raw(rows[1])).map(Some)
    }
}

pub(super) fn join(node: &Node, inputs: &[Stream<Row>], plan: &Relational, join: JoinPlan) -> Stream<Row> {
    let strict = [0, 1].map(|side| join.strict.iter().map(|&part| plan.keys[side][part]).collect());
    let (kind, timing) = (join.kind, join.timing);
    let pairing = Arc::new(Pairing { plan: join, strict });
    let [of_keys, of_condition] = [pairing.clone(), pairing.clone()];
    let upserts = || {
        let right =
            keyed(node, inputs, plan, 1, |change| Side::Right(change.kind.adds().then_some(change.record)));
        keyed(node, inputs, plan, 0, |change| Side::Left(change.record)).union(&right)
    };
    let by_time = match timing {
        JoinTiming::Between(lower, upper) => Join::between(lower, upper),
        JoinTiming::AsOf => Join::as_of(),
        JoinTiming::Current => {
            return process(node, plan, &upserts(), move |setup| {
                let pairing = pairing.clone();
                TableJoin::new(setup, move |left: Tuple, right: Option<&Tuple>| match right {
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
            let sides = keyed(node, inputs, plan, 0, |change| change.map(Side::Left)).union(&keyed(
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
            return changes.map(|change: Change<Row>| with_change(change.record, change.kind));
        }
    };
    let join = by_time.kind(kind).filter(move |left, right: &Option<Tuple>| {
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
