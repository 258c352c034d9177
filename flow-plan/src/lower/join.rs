//! An interval or as-of join.

use std::sync::Arc;

use flow_core::{Row, Schema, Upgrade};
use flow_expr::engine::{Expr, Formula};
use flow_operators::{JoinOperator, Side};
use flow_runtime::Stream;

use super::Lowered;
use super::keys::KeyMaker;
use super::upgrades::{change_of_columns, conform};
use crate::operator::Join;
use crate::plan::Node;

pub(super) fn join(node: &Node, inputs: &[Stream<Row>], plan: &Join) -> Lowered {
    let (step, mut errors) = (&node.site.step, Vec::new());
    let left_key = KeyMaker::new(&plan.keys[0], &plan.key_types);
    let right_key = KeyMaker::new(&plan.keys[1], &plan.key_types).beside(&left_key);
    let left = left_key.keyed(step, &inputs[0], String::new(), Side::Left, &mut errors);
    let right = right_key.keyed(step, &inputs[1], String::new(), Side::Right, &mut errors);

    let join = with_conditions(plan);
    let schemas = [node.inputs[0].schema, node.inputs[1].schema];
    let (equalities, result) = (plan.equalities.clone(), Arc::new((plan.after.clone(), plan.select.clone())));
    let joined = left.union(&right).process(step, move |setup| {
        equalities.declare("key", setup);
        left_key.declare(setup);
        setup.setting("input", format_args!("{} and {}", schemas[0], schemas[1]));
        let upgraded = join.clone();
        setup.upgrade("input", move |stored| {
            Some(upgraded.upgrade_records(
                change_of_inputs(stored, schemas)?,
                conform(schemas[0]),
                conform(schemas[1]),
            ))
        });
        let result = result.clone();
        JoinOperator::filtering(setup, join.clone(), move |left, right| {
            let (sides, (conditions, select)) = ([left, right], &*result);
            let rows = sides.map(|side| side.map_or(&[][..], Row::values));
            let raw = || serde_json::to_string(&sides).unwrap_or_default();
            Formula::all_hold(conditions, &rows, raw)?.then(|| select.row(&rows, raw)).transpose()
        })
    });
    Lowered::of_step(joined, errors)
}

fn with_conditions(plan: &Join) -> flow_operators::Join<Row, Row> {
    let keys = plan.keys.clone();
    let join = plan.join.clone().null_keys(move |side| {
        let (Side::Left(row) | Side::Right(row)) = side;
        keys[usize::from(matches!(side, Side::Right(_)))].iter().any(|key| match &key.expr {
            Expr::Slot { index, .. } => row.values()[*index].is_null(),
            computed => computed.value(&[row.values(); 2]).is_ok_and(|value| value.is_null()),
        })
    });
    if plan.further.is_empty() {
        return join;
    }
    let further = plan.further.clone();
    join.filter(move |left: &Row, right: &Row| {
        Formula::all_hold(&further, &[left.values(), right.values()], || format!("[{left},{right}]"))
    })
}

fn change_of_inputs(stored: &str, now: [Schema; 2]) -> Option<Upgrade> {
    let (left, right) = stored.split_once("} and {")?;
    let old = [Schema::from_displayed(&format!("{left}}}"))?, Schema::from_displayed(&format!("{{{right}"))?];
    let changed = old.into_iter().zip(now).filter(|(old, now)| old != now);
    let notes: Option<Vec<_>> = changed.map(|(old, now)| change_of_columns(old, now)).collect();
    Some(Upgrade::new(notes?.join("; ")))
}
