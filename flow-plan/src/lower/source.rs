//! A source, with its computed columns and its event time.

use std::collections::BTreeMap;

use flow_core::{Fallible, Row, Schema};
use flow_expr::engine::Formula;
use flow_format::engine::Counts;
use flow_options::engine::Fault;
use flow_runtime::engine::SourceMemory;
use flow_runtime::{OutOfOrder, SourceStream};

use super::calc::weight;
use super::{Lowered, Lowering};
use crate::operator::Source;
use crate::plan::Node;
use crate::time::EventTime;
use crate::unnest::Unnest;

/// The name under which checkpoints know the counts of the event time. No path to a column is empty.
const EVENT_TIME: &str = "";

/// The rows of one record are in memory together, so they may take only so many times the size of a row.
const MOST_ROWS_OF_FULL_SIZE: usize = 8;

#[derive(Debug, thiserror::Error)]
#[error(
    "its rows take more than {limit} bytes, since each has a copy of the other columns; unnest in a computation that selects fewer, or raise `limits.row_size`"
)]
struct TooManyCopies {
    limit: usize,
}

impl Lowering<'_, '_> {
    pub(super) fn source(&mut self, node: &Node, source: &Source) -> Fallible<Lowered> {
        let mut stream = self.connect(source)?;
        if source.unnest.is_some() || !source.computed.is_empty() {
            let widening = Widening {
                unnest: source.unnest.clone(),
                computed: source.computed.clone(),
                schema: node.schema,
                limit: source.row_size.saturating_mul(MOST_ROWS_OF_FULL_SIZE),
            };
            stream = stream.expanding(move |row| widening.rows(row));
        }
        let mut counts = source.endpoint.columns.counts();
        if let Some(time) = &source.time {
            counts.push((EVENT_TIME.to_owned(), Counts::default()));
            stream = with_time(stream, time, counts[counts.len() - 1].1.clone());
            self.check(&node.site.at(time.place))?;
        }
        if let Some((rate, place)) = source.max_rate {
            stream = stream.max_rate(rate);
            self.check(&node.site.at(place))?;
        }
        let stream = if source.is_table { stream.as_table() } else { stream }.remembering(Memory(counts));
        if source.passes_over {
            let unless_passed_over = |bad: flow_core::BadRow, _| {
                if bad.error.contains(flow_format::engine::PASSED_OVER) {
                    Ok(None::<()>)
                } else {
                    Err(bad.into())
                }
            };
            stream.errors().try_filter_map(&format!("{}.passed-over", node.site.step), unless_passed_over);
        }
        Ok(Lowered { errors: vec![stream.errors()], ..Lowered::plain(stream.into()) })
    }

    fn connect(&mut self, source: &Source) -> Fallible<SourceStream<Row>> {
        let connectors = &self.registry.connectors;
        let connection = connectors.connection(&source.endpoint);
        let stand_in = self.stand_ins.as_mut().map(|stand_ins| stand_ins.source(self.pipeline, &connection));
        match (stand_in.transpose()?.flatten(), connectors.sources().get(connection.kind())) {
            (Some(stream), _) => Ok(stream),
            (None, Some(factory)) => {
                Ok(self.pipeline.source(connection.name(), factory.create(&connection)?))
            }
            (None, None) => {
                Err(Fault::unknown("connector", connection.kind(), connectors.sources().keys()).into())
            }
        }
    }
}

fn with_time(stream: SourceStream<Row>, time: &EventTime, counts: Counts) -> SourceStream<Row> {
    let (of_row, shown) = (time.of_row.clone(), time.shown.clone());
    let out_of_order = time.out_of_order.map(OutOfOrder::by).unwrap_or_default();
    let stream = stream.try_event_time(move |row| of_row.of(row, &counts, &shown), out_of_order);
    let stream = time.idle_after.into_iter().fold(stream, SourceStream::idle_after);
    let stream = stream.advance_when_idle(time.advance_when_idle);
    time.max_ahead.into_iter().fold(stream, SourceStream::max_ahead)
}

/// Makes the source's rows of a record.
struct Widening {
    unnest: Option<Unnest>,
    computed: Vec<Formula>,
    schema: Schema,
    limit: usize,
}

impl Widening {
    fn rows(&self, record: Row) -> Fallible<Vec<Row>> {
        let Some(unnest) = &self.unnest else { return Ok(vec![self.with_computed(record)?]) };
        let (others, items) = unnest.take_apart(record)?;
        let mut bytes = 0;
        let row_of = |item| {
            let mut row = others.clone();
            row.values_mut()[unnest.slot] = item;
            let row = self.with_computed(row)?;
            bytes += weight(&row);
            if bytes > self.limit { Err(TooManyCopies { limit: self.limit }.into()) } else { Ok(row) }
        };
        items.into_iter().map(row_of).collect()
    }

    fn with_computed(&self, mut read: Row) -> Fallible<Row> {
        if self.computed.is_empty() {
            return Ok(read);
        }
        let first = read.values().len();
        let mut row = Row::nulls(self.schema);
        row.values_mut()[..first].swap_with_slice(read.values_mut());
        for (slot, formula) in (first..).zip(&self.computed) {
            // The source gives the bad row its record's own text.
            row.values_mut()[slot] = formula.value(&[row.values(); 2], String::new)?;
        }
        Ok(row)
    }
}

/// Which of a source's times count from a zero of their own, by their paths.
struct Memory(Vec<(String, Counts)>);

impl SourceMemory for Memory {
    fn flags(&self) -> BTreeMap<String, bool> {
        self.0.iter().filter_map(|(path, counts)| Some((path.clone(), counts.is_from_zero()?))).collect()
    }

    fn resume(&self, flags: Option<&BTreeMap<String, bool>>) {
        for (path, counts) in &self.0 {
            match flags {
                Some(flags) => flags.get(path).into_iter().for_each(|flag| counts.resume(Some(*flag))),
                None => counts.resume(None),
            }
        }
    }
}
