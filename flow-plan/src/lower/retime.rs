//! Rows with another event time, or with theirs as a column.

use flow_core::{Fallible, Row, Schema, Span, Timestamp, Value};
use flow_relational::Retime;
use flow_runtime::Stream;

use crate::plan::Node;
use crate::retiming::Retiming;

#[derive(Debug, thiserror::Error)]
#[error(
    "the time attribute `{column}` is null; filter such rows out before a window, an OVER or a join by time"
)]
struct NoTime {
    column: &'static str,
}

pub(super) fn retime(node: &Node, input: &Stream<Row>, retiming: Retiming) -> Stream<Row> {
    let schema = node.schema;
    let earlier = if let Retiming::ByColumn { earlier, .. } = retiming { earlier } else { Span::ZERO };
    let step = input.process_unkeyed(&node.site.step, move |setup| {
        let retiming = retiming.clone();
        Ok(Retime::new(setup, earlier, move |row, time, now, emit| {
            apply(&retiming, schema, row, [time, now], emit)
        }))
    });
    step.into()
}

fn apply(
    retiming: &Retiming,
    schema: Schema,
    row: Row,
    [time, now]: [Timestamp; 2],
    emit: &mut dyn FnMut(Timestamp, Row),
) -> Fallible {
    match retiming {
        Retiming::ByColumn { column, .. } => {
            let own = row.values()[*column]
                .as_instant()
                .ok_or(NoTime { column: schema.columns()[*column].name() })?;
            emit(own.floor(), row);
        }
        Retiming::AtLeast { column } => {
            let own = row.values()[*column].as_instant();
            emit(own.map_or(time, |own| own.floor().max(time)), row);
        }
        Retiming::Stamp => emit(time, Row::of_values(schema, row.into_values().chain([time.into()]))),
        Retiming::Windows { grid, by_wall_clock } => {
            for [start, end] in grid.windows(if *by_wall_clock { now } else { time }) {
                let last = grid.zone.range_of(start, end).end - Span::TICK;
                let bounds = [
                    start.into(),
                    end.into(),
                    Value::instant(last.into(), schema.columns()[schema.len() - 1].kind()),
                ];
                emit(
                    if *by_wall_clock { time } else { last },
                    Row::of_values(schema, row.values().iter().cloned().chain(bounds)),
                );
            }
        }
    }
    Ok(())
}
