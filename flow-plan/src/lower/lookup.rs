//! A lookup join, which asks its table's connector for the partners of each row.

use flow_core::{Fallible, Row, Schema, Value};
use flow_expr::engine::Formula;
use flow_operators::{LookupJoin, StreamOperators};
use flow_options::engine::Fault;
use flow_runtime::Stream;

use super::Lowered;
use crate::Registry;
use crate::operator::Lookup;
use crate::plan::Node;

#[derive(Debug, thiserror::Error)]
#[error(
    "the checkpoint has rows that wait for their lookup, and they lack the column `{column}`; run the job as it was until its input is quiet, or lose them with `--drop-state`"
)]
struct OlderRows {
    column: &'static str,
}

/// A row that has waited through a change of the job, with the columns of today.
fn conformed(row: &Row, schema: Schema) -> Fallible<std::borrow::Cow<'_, [Value]>> {
    if row.schema() == schema {
        return Ok(row.values().into());
    }
    let value = |column: &'static flow_core::Column| {
        let place = row
            .schema()
            .columns()
            .iter()
            .position(|own| (own.name(), own.kind()) == (column.name(), column.kind()));
        place.map(|place| row.values()[place].clone()).ok_or(OlderRows { column: column.name() })
    };
    Ok(schema.columns().iter().map(value).collect::<Result<_, _>>()?)
}

pub(super) fn lookup(
    node: &Node,
    rows: &Stream<Row>,
    plan: &Lookup,
    registry: &Registry,
) -> Fallible<Lowered> {
    let connectors = &registry.connectors;
    let unknown =
        || Fault::unknown("connector for lookups, named", &plan.endpoint.kind, connectors.lookups().keys());
    let factory = connectors.lookups().get(&plan.endpoint.kind).ok_or_else(unknown)?;
    let table = factory.create(&connectors.connection(&plan.endpoint), &plan.columns)?;

    let schema = node.inputs[0].schema;
    let key = plan.key.clone();
    let key_of = move |row: &Row| {
        let values = conformed(row, schema)?;
        key.iter().map(|part| part.value(&[&values, &[]], || row.to_string())).collect()
    };
    let join = plan
        .cache
        .into_iter()
        .fold(LookupJoin::new(table, key_of).record_size(Row::size_in_memory), LookupJoin::cache);
    let Lookup { keeps_left, further, after, select, .. } = plan.clone();
    let joined = rows.lookup_join(&node.site.step, join, move |row, partners: &[Row], results| {
        let left = conformed(&row, schema)?;
        let raw = || row.to_string();
        let mut emit = |pair: &[&[Value]; 2]| {
            results.extend(Formula::all_hold(&after, pair, raw)?.then(|| select.row(pair, raw)).transpose()?);
            Fallible::Ok(())
        };
        let mut is_alone = true;
        for pair in partners.iter().map(|partner| [&left, partner.values()]) {
            if Formula::all_hold(&further, &pair, raw)? {
                is_alone = false;
                emit(&pair)?;
            }
        }
        if is_alone && keeps_left { emit(&[&left, &[]]) } else { Ok(()) }
    });
    Ok(Lowered::of_step(joined, Vec::new()))
}
