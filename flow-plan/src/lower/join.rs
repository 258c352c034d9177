//! A document's join: over an interval, as of a time, or with a table.

use std::sync::Arc;

use flow_core::{Row, Schema, Upgrade};
use flow_expr::engine::{Expr, Formula};
use flow_operators::{JoinOperator, Side};
use flow_relational::TableJoin;
use flow_runtime::Stream;

use super::Lowered;
use super::keys::KeyMaker;
use super::upgrades::{change_of_columns, conform};
use crate::operator::{Join, Partners};
use crate::plan::Node;

#[derive(Debug, thiserror::Error)]
#[error(
    "it deletes a row of the table, but its key is null; take the key's columns from the record's key, with the source's `key`"
)]
struct DeleteWithoutKey;

pub(super) fn join(node: &Node, inputs: &[Stream<Row>], plan: &Join) -> Lowered {
    match &plan.partners {
        Partners::ByTime(join) => by_time(node, inputs, plan, join),
        Partners::Current { keeps_left, deleted } => {
            with_table(node, inputs, plan, *keeps_left, deleted.clone())
        }
    }
}

fn with_table(
    node: &Node,
    inputs: &[Stream<Row>],
    plan: &Join,
    keeps_left: bool,
    deleted: Option<Formula>,
) -> Lowered {
    let (step, mut errors) = (&node.site.step, Vec::new());
    let left_key = KeyMaker::new(&plan.keys[0], &plan.key_types);
    let left = left_key.keyed(step, &inputs[0], String::new(), Side::Left, &mut errors);
    let (right_key, keys) =
        (KeyMaker::new(&plan.keys[1], &plan.key_types).beside(&left_key), plan.keys[1].clone());
    // A row with a null key is not stored, so a left row with one finds nothing.
    let changes = inputs[1].try_filter_map(step, move |row, _| {
        let is_deleted = deleted
            .as_ref()
            .map_or(Ok(false), |deleted| deleted.holds(&[row.values(); 2], || row.to_string()))?;
        match (has_null_key(&keys, &row), is_deleted) {
            (true, true) => {
                Err(flow_core::BadRow::new("the table", DeleteWithoutKey, row.to_string()).into())
            }
            (true, false) => Ok(None),
            (false, _) => Ok(Some((right_key.key(&row)?, (!is_deleted).then_some(row)))),
        }
    });
    errors.push(changes.errors());
    let right = flow_runtime::KeyedStream::from_pairs(&changes, String::new(), |(key, row)| {
        Ok((key, Side::Right(row)))
    });
    let (equalities, schema) = (plan.equalities.clone(), node.inputs[1].schema);
    let result = Arc::new((plan.further.clone(), plan.after.clone(), plan.select.clone()));
    let joined = left.union(&right).process(step, move |setup| {
        equalities.declare("key", setup);
        left_key.declare(setup);
        setup.setting("table", schema);
        let result = result.clone();
        TableJoin::new(setup, move |left: Row, right: Option<&Row>| {
            let (further, after, select) = &*result;
            let (pair, raw) = ([left.values(), right.map_or(&[][..], Row::values)], || {
                serde_json::to_string(&(&left, right)).unwrap_or_default()
            });
            let is_pair = right.is_some() && Formula::all_hold(further, &pair, raw)?;
            let rows = if is_pair { pair } else { [pair[0], &[]] };
            ((is_pair || keeps_left) && Formula::all_hold(after, &rows, raw)?)
                .then(|| select.row(&rows, raw))
                .transpose()
        })
    });
    Lowered::of_step(joined, errors)
}

fn has_null_key(keys: &[Formula], row: &Row) -> bool {
    keys.iter().any(|key| match &key.expr {
        Expr::Slot { index, .. } => row.values()[*index].is_null(),
        computed => computed.value(&[row.values(); 2]).is_ok_and(|value| value.is_null()),
    })
}

fn by_time(
    node: &Node,
    inputs: &[Stream<Row>],
    plan: &Join,
    join: &flow_operators::Join<Row, Row>,
) -> Lowered {
    let (step, mut errors) = (&node.site.step, Vec::new());
    let left_key = KeyMaker::new(&plan.keys[0], &plan.key_types);
    let right_key = KeyMaker::new(&plan.keys[1], &plan.key_types).beside(&left_key);
    let left = left_key.keyed(step, &inputs[0], String::new(), Side::Left, &mut errors);
    let right = right_key.keyed(step, &inputs[1], String::new(), Side::Right, &mut errors);

    let join = with_conditions(plan, join);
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

fn with_conditions(plan: &Join, join: &flow_operators::Join<Row, Row>) -> flow_operators::Join<Row, Row> {
    let keys = plan.keys.clone();
    let join = join.clone().null_keys(move |side| {
        let (Side::Left(row) | Side::Right(row)) = side;
        has_null_key(&keys[usize::from(matches!(side, Side::Right(_)))], row)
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
