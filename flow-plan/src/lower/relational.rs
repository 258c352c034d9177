//! The stateful nodes of SQL that have one input.

use std::cmp::Reverse;

use flow_core::{Column, Computation, Data, Fallible, Key, Row, Schema, Setup, Value};
use flow_expr::engine::{canonical, has_json};
use flow_relational::{
    Change, ChangeKind, GroupAggregate, KeepFirst, Normalize, Over, Settle, Top, TopN, WindowTopN,
};
use flow_runtime::{KeyedStream, Stream};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::running::Running;
use crate::operator::Calc;
use crate::packed::Packed;
use crate::plan::Node;
use crate::relational::{
    Relational, RelationalKind, SortColumn, TopPlan, Tuple, change_of, is_changelog, split_change,
    with_change,
};

/// For messages.
pub(super) fn raw(row: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(row).unwrap_or_default()
}

/// The input `side` by its key, each row packed and then as `wrap` makes it.
pub(super) fn packed<T: Data>(
    node: &Node,
    inputs: &[Stream<Row>],
    plan: &Relational,
    side: usize,
    wrap: impl Fn(Change<Packed>) -> T + Send + Sync + 'static,
) -> KeyedStream<Key, T> {
    keyed(node, inputs, plan, side, move |row| {
        let Change { kind, record } = change_of(&row);
        Ok(wrap(Change { kind, record: Packed::of(record)? }))
    })
}

fn keyed<T: Data>(
    node: &Node,
    inputs: &[Stream<Row>],
    plan: &Relational,
    side: usize,
    wrap: impl Fn(Row) -> flow_core::Result<T> + Send + Sync + 'static,
) -> KeyedStream<Key, T> {
    let (columns, schema) = (plan.keys[side].clone(), node.inputs[side].schema);
    let is_by_value = columns.iter().any(|&column| has_json(schema.columns()[column].kind()));
    let layout =
        schema.columns().iter().map(|column| column.kind().to_string()).collect::<Vec<_>>().join(", ");
    KeyedStream::from_pairs(&inputs[side], layout, move |row: Row| {
        let values = columns.iter().map(|&column| &row.values()[column]);
        let key = if is_by_value {
            Key::of_values(values.map(canonical).collect::<Vec<_>>().iter())
        } else {
            Key::of_values(values)
        };
        Ok((key, wrap(row)?))
    })
}

/// Runs what `create` makes, under the node's name and settings.
pub(super) fn process<C: Computation<Key = Key, Input: Data>>(
    node: &Node,
    plan: &Relational,
    rows: &KeyedStream<Key, C::Input>,
    create: impl Fn(&mut Setup<C>) -> Fallible<C> + Send + Sync + 'static,
) -> Stream<C::Output> {
    let settings = plan.settings.clone();
    let column = |(place, &column): (usize, &usize)| {
        Column::new(place.to_string(), node.inputs[0].schema.columns()[column].kind().clone())
    };
    let key_columns = Schema::new(plan.keys[0].iter().enumerate().map(column)).ok();
    let step = rows.process(&node.site.step, move |setup| {
        settings.iter().for_each(|(name, value)| setup.setting(name, value));
        key_columns.into_iter().for_each(|columns| setup.name_key_columns(columns));
        create(setup)
    });
    step.into()
}

/// `row` as the script names its columns, which is after `calcs`. One that a `HAVING` keeps back is shown as it is there.
fn as_selected(mut row: Row, calcs: &[Calc]) -> Fallible<serde_json::Value> {
    for calc in calcs {
        let (rows, raw) = ([row.values(); 2], || row.to_string());
        if !calc.admits(&rows, raw)? {
            break;
        }
        if let Some(projection) = &calc.projection {
            row = projection.row(&rows, raw)?;
        }
    }
    let mut json = row.to_json();
    json.as_object_mut().map(|columns| columns.remove(flow_format::engine::CHANGE_COLUMN));
    Ok(json)
}

/// `onward` gives the calculations that follow the node.
pub(super) fn relational(
    node: &Node,
    inputs: &[Stream<Row>],
    plan: &Relational,
    has_mini_batches: bool,
    onward: impl FnOnce() -> Vec<Calc>,
) -> Stream<Row> {
    let (schema, ttl, takes_back) = (node.schema, plan.ttl, is_changelog(node.inputs[0].schema));
    let changes = || packed(node, inputs, plan, 0, |change| change);
    let inserts = || packed(node, inputs, plan, 0, |change| change.record);
    let as_row = move |change: Change<Packed>| with_change(change.record.to_row(schema), change.kind);
    match plan.kind.clone() {
        RelationalKind::Join(join) => super::relational_join::join(node, inputs, plan, join),
        RelationalKind::Aggregate(aggregators) => {
            let types: Vec<_> =
                schema.columns()[..plan.keys[0].len()].iter().map(|column| column.kind().clone()).collect();
            let as_row = move |Change { kind, record: (key, values) }: Change<(Key, Tuple)>| {
                Ok(with_change(
                    Row::of_values(schema, key.to_values(&types)?.into_iter().chain(values)),
                    kind,
                ))
            };
            let (whole, calcs) = (as_row.clone(), onward());
            let show = move |record| as_selected(whole(Change { kind: ChangeKind::Insert, record })?, &calcs);
            let changes = keyed(node, inputs, plan, 0, |row| Ok(split_change(row)));
            let results = process(node, plan, &changes, move |setup| {
                let running = Running::new(setup, &aggregators, takes_back)?;
                Ok(GroupAggregate::new(setup, running, ttl)?
                    .in_mini_batches(has_mini_batches)
                    .shown_as(show.clone()))
            });
            results.try_map(&node.site.step, as_row).into()
        }
        RelationalKind::Top(plan_of_top) => {
            let (is_numbered, is_by_window) = (plan_of_top.is_numbered, plan_of_top.is_by_window);
            let top = top(plan_of_top).retracting(takes_back).in_mini_batches(has_mini_batches).ttl(ttl);
            let rank_place = is_numbered.then(|| schema.len() - 1 - usize::from(is_changelog(schema)));
            let ranked = move |(values, rank): (Packed, u64)| {
                let mut row = values.to_row(schema);
                rank_place.into_iter().for_each(|place| row.values_mut()[place] = Value::Int64(rank as i64));
                row
            };
            match is_by_window {
                true => process(node, plan, &inserts(), move |setup| WindowTopN::new(setup, top.clone()))
                    .map(ranked),
                false => process(node, plan, &changes(), move |setup| TopN::new(setup, top.clone()))
                    .map(move |change| with_change(ranked(change.record), change.kind)),
            }
        }
        RelationalKind::KeepFirst(domain) => {
            process(node, plan, &inserts(), move |setup| KeepFirst::new(setup, domain, ttl))
                .map(move |row| row.to_row(schema))
        }
        RelationalKind::Over { aggregators, frame, domain } => {
            let inserts = keyed(node, inputs, plan, 0, |row| Ok(split_change(row).record));
            let results = process(node, plan, &inserts, move |setup| {
                let running = Running::new(setup, &aggregators, frame.slides())?;
                Over::new(setup, running, frame, domain, ttl)
            });
            results.map(move |(values, more)| Row::of_values(schema, values.into_iter().chain(more)))
        }
        RelationalKind::Normalize => {
            let upserts = packed(node, inputs, plan, 0, |change| change.kind.adds().then_some(change.record));
            process(node, plan, &upserts, move |setup| Normalize::new(setup, ttl)).map(as_row)
        }
        RelationalKind::Settle(on_conflict) => {
            process(node, plan, &changes(), move |setup| Settle::new(setup, on_conflict, ttl)).map(as_row)
        }
    }
}

/// One column of a sort key. It is stored under these names.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Sorted {
    #[serde(rename = "f")]
    NullFirst,
    #[serde(rename = "a")]
    Ascending(Value),
    #[serde(rename = "d")]
    Descending(Reverse<Value>),
    #[serde(rename = "l")]
    NullLast,
}

fn top(
    TopPlan { order, count, skipped, is_numbered, latest_first, .. }: TopPlan,
) -> Top<Packed, SmallVec<[Sorted; 2]>> {
    let sort_key = move |row: &Packed| {
        let sorted = |by: &SortColumn| match row.get(by.column) {
            Value::Null if by.nulls_first => Sorted::NullFirst,
            Value::Null => Sorted::NullLast,
            value if by.is_descending => Sorted::Descending(Reverse(value)),
            value => Sorted::Ascending(value),
        };
        order.iter().map(sorted).collect()
    };
    Top::least(count, sort_key).skipping(skipped).numbered(is_numbered).latest_first(latest_first)
}
