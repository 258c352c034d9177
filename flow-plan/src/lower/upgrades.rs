//! The edits of a job that its state can follow.

use flow_core::{Row, Schema, Upgrade};
use flow_expr::engine::{Cell, Tally};
use flow_operators::Windows;

use super::accumulators::{Aggregators, Layout};

/// Whether stored rows of `old` can become rows of `new`, and what to tell the user. Columns may come or go, but not both,
/// which is what a new name for one looks like.
pub(super) fn change_of_columns(old: Schema, new: Schema) -> Option<String> {
    let lacking = |some: Schema, others: Schema| {
        let lacking = some.columns().iter().filter(|column| others.index_of(column.name()).is_none());
        lacking.map(|column| format!("`{}`", column.name())).collect::<Vec<_>>().join(", ")
    };
    let keeps_types = old.columns().iter().all(|column| {
        new.index_of(column.name()).is_none_or(|slot| new.columns()[slot].kind() == column.kind())
    });
    match (lacking(new, old), lacking(old, new)) {
        _ if !keeps_types => None,
        (added, removed) if removed.is_empty() && !added.is_empty() => {
            Some(format!("the rows that it has stored get null for {added}"))
        }
        (added, removed) if added.is_empty() && !removed.is_empty() => {
            Some(format!("the rows that it has stored lose {removed}"))
        }
        (added, _) => {
            added.is_empty().then(|| "the rows that it has stored keep all their columns".to_owned())
        }
    }
}

/// Moves a stored row's values to the columns of their names in `schema`.
pub(super) fn conform(schema: Schema) -> impl Fn(Row) -> Row + Clone + Send + Sync + 'static {
    move |mut old| {
        let mut row = Row::nulls(schema);
        for (column, value) in old.schema().columns().iter().zip(old.values_mut()) {
            if let Some(slot) = schema.index_of(column.name()) {
                row.values_mut()[slot] = std::mem::take(value);
            }
        }
        row
    }
}

/// For a window's setting `stored`, if it lists some of `described`, the setting of each of `aggregators`.
pub(super) fn more_aggregates(
    stored: &str,
    described: &[String],
    aggregators: &Aggregators,
) -> Option<Upgrade> {
    let (mut rest, mut kept, mut added) = (stored, Vec::new(), Vec::new());
    for (index, one) in described.iter().enumerate() {
        match rest
            .strip_prefix(one.as_str())
            .and_then(|after| after.strip_prefix(", ").or(after.is_empty().then_some("")))
        {
            Some(after) => (rest, _) = (after, kept.push(index)),
            None => added.push(format!("`{}`", aggregators[index].1.origin.sql)),
        }
    }
    if !rest.is_empty() {
        return None;
    }
    added.dedup();
    let upgrade = Upgrade::new(format_args!("the windows that are open get null for {}", added.join(", ")));
    let old = Layout::of(kept.iter().map(|&index| &aggregators[index].0));
    let aggregators = aggregators.clone();
    let len = aggregators.len();
    Some(match (old, Layout::of(aggregators.iter().map(|(one, _)| one))) {
        (Layout::Tallies(_), Layout::Tallies(room)) => {
            Windows::<Row>::upgrade_accumulators(upgrade, move |old: Vec<Tally>| {
                let mut tallies = spread(old, &kept, len, Tally::UNKNOWN);
                tallies.resize(room, Tally::EMPTY);
                tallies
            })
        }
        (Layout::Tallies(_), Layout::Cells) => {
            Windows::<Row>::upgrade_accumulators(upgrade, move |old: Vec<Tally>| {
                let cells =
                    old.into_iter().zip(&kept).map(|(tally, &index)| aggregators[index].0.cell_of(tally));
                spread(cells, &kept, len, Cell::UNKNOWN)
            })
        }
        (Layout::Cells, _) => Windows::<Row>::upgrade_accumulators(upgrade, move |old: Vec<Cell>| {
            spread(old, &kept, len, Cell::UNKNOWN)
        }),
    })
}

/// `len` items: each of `old` at its place, and `unknown` at the others.
fn spread<T: Clone>(old: impl IntoIterator<Item = T>, places: &[usize], len: usize, unknown: T) -> Vec<T> {
    let mut all = vec![unknown; len];
    places.iter().zip(old).for_each(|(&place, item)| all[place] = item);
    all
}
