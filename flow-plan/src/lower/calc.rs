//! The stateless nodes that evaluate expressions.

use flow_core::{Fallible, Row, Value};
use flow_runtime::Stream;

use super::Lowered;
use crate::operator::Calc;
use crate::unnest::Unnest;

/// The rows of one list are held back up to this size, while it is not known whether one of them fails.
const HELD_BYTES: usize = 1 << 20;

pub(super) fn weight(row: &Row) -> usize {
    row.values().iter().map(|value| size_of::<Value>() + value.heap_size()).sum()
}

pub(super) fn calc(step: &str, input: &Stream<Row>, calc: Calc) -> Lowered {
    let may_fail = !calc.conditions.is_empty() || calc.projection.is_some();
    let weigh = if calc.projection.as_ref().is_some_and(|projection| projection.may_grow()) {
        weight
    } else {
        |_: &Row| 0
    };
    let rows = input.try_filter_map_weighing(step, weigh, move |row, _| {
        // A condition that has been moved in front of a join reads the row in its side's place.
        let (rows, raw) = ([row.values(); 2], || row.to_string());
        match &calc.projection {
            _ if !calc.admits(&rows, raw)? => Ok(None),
            Some(projection) => projection.of_owned(row).map(Some),
            None => Ok(Some(row)),
        }
    });
    Lowered { errors: Vec::from_iter(may_fail.then(|| rows.errors())), ..Lowered::plain(rows.into()) }
}

/// If one item fails, the whole row is a bad one and gives nothing.
pub(super) fn unnest(step: &str, input: &Stream<Row>, unnest: Unnest, calc: Calc) -> Lowered {
    let rows = input.try_flat_map_weighing(step, weight, move |row, emit| {
        let (mut row, mut items) = unnest.take_apart(row)?;
        let mut for_each = |visit: &mut dyn FnMut(Row) -> Fallible| {
            items.iter_mut().try_for_each(|item| {
                std::mem::swap(item, &mut row.values_mut()[unnest.slot]);
                let (rows, raw) = ([row.values(); 2], || row.to_string());
                if calc.admits(&rows, raw)? {
                    visit(
                        calc.projection
                            .as_ref()
                            .map_or_else(|| Ok(row.clone()), |projection| projection.row(&rows, raw))?,
                    )?;
                }
                std::mem::swap(item, &mut row.values_mut()[unnest.slot]);
                Fallible::Ok(())
            })
        };
        let (mut held, mut bytes) = (Vec::new(), 0);
        for_each(&mut |result| {
            bytes += weight(&result);
            held.extend((bytes <= HELD_BYTES).then_some(result));
            Ok(())
        })?;
        if bytes <= HELD_BYTES { held.into_iter().try_for_each(emit) } else { for_each(emit) }
    });
    Lowered { errors: vec![rows.errors()], ..Lowered::plain(rows.into()) }
}
