//! A query's result on a terminal, drawn anew as it changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use comfy_table::{ContentLineStyle, LineStyle, Table, TableStyle};
use console::{Term, truncate_str};
use flow_core::engine::Locking;
use flow_core::{Barrier, Fallible, Messages, Prepared, Row, Schema, Sink, SinkContext, SinkWriter, Value};
use flow_format::engine::CHANGE_COLUMN;

use crate::console::harmless;
use crate::units::counted;

/// Older rows than fit in this are only counted.
const MOST_BYTES: usize = 16 << 20;
const WIDEST_CELL: usize = 48;
const MOST_ROWS_AT_THE_END: usize = 1000;

const STYLE: TableStyle = TableStyle::new()
    .header_lines(ContentLineStyle::none().junction('│'))
    .header_separator(LineStyle::none().fill('─').junction('┼'))
    .content_lines(ContentLineStyle::none().junction('│'));

pub(super) struct LiveTable {
    header: Vec<String>,
    /// By their places on the screen.
    rows: BTreeMap<u64, Vec<Value>>,
    places: BTreeSet<(Vec<Value>, u64)>,
    /// Those whose row has been taken back for an update, which then keeps its place.
    vacant: Vec<u64>,
    next_place: u64,
    count: u64,
    bytes: usize,
    lines_drawn: usize,
}

fn weight(row: &[Value]) -> usize {
    2 * row.iter().map(|value| size_of::<Value>() + value.heap_size()).sum::<usize>() + 128
}

impl LiveTable {
    pub(super) fn new(schema: Schema) -> Self {
        let header = schema
            .columns()
            .iter()
            .map(|column| column.name().to_owned())
            .filter(|name| name != CHANGE_COLUMN)
            .collect();
        Self {
            header,
            rows: BTreeMap::new(),
            places: BTreeSet::new(),
            vacant: Vec::new(),
            next_place: 0,
            count: 0,
            bytes: 0,
            lines_drawn: 0,
        }
    }

    fn apply(&mut self, row: Row) {
        let mut values: Vec<_> = row.into_values().collect();
        let change =
            values.split_off(self.header.len()).pop().map(|change| change.to_string()).unwrap_or_default();
        if change.starts_with('-') {
            self.count = self.count.saturating_sub(1);
            let found = self
                .places
                .range((values.clone(), 0)..)
                .next()
                .filter(|(own, _)| *own == values)
                .map(|(_, place)| *place);
            found.into_iter().for_each(|place| self.remove(place));
            self.vacant = Vec::from_iter(found.filter(|_| change == "-U"));
            return;
        }
        let place = self.vacant.pop().unwrap_or(self.next_place);
        (self.next_place, self.count, self.bytes) =
            (self.next_place + 1, self.count + 1, self.bytes + weight(&values));
        self.places.insert((values.clone(), place));
        self.rows.insert(place, values);
        while self.bytes > MOST_BYTES
            && let Some((&oldest, _)) = self.rows.first_key_value()
        {
            self.remove(oldest);
        }
    }

    fn remove(&mut self, place: u64) {
        if let Some(values) = self.rows.remove(&place) {
            self.bytes -= weight(&values);
            self.places.remove(&(values, place));
        }
    }

    /// While the query runs, it shows the last rows that fit on the screen.
    pub(super) fn draw(&mut self, is_final: bool) {
        let terminal = Term::buffered_stdout();
        let (height, width) = terminal.size();
        let room = if is_final { MOST_ROWS_AT_THE_END } else { usize::from(height).saturating_sub(5) };
        let shown = self.rows.values().skip(self.rows.len().saturating_sub(room));
        let cell = |value: &Value| if value.is_null() { "NULL".to_owned() } else { value.to_string() };
        let texts = [self.header.clone()].into_iter().chain(shown.map(|row| row.iter().map(cell).collect()));
        let clean = |text: String| {
            truncate_str(&harmless(format_args!("{text:.200}")).replace('\n', "\\n"), WIDEST_CELL, "…")
                .into_owned()
        };
        let cells: Vec<Vec<_>> = texts.map(|row| row.into_iter().map(clean).collect()).collect();
        let mut lines: Vec<_> =
            Table::new().load_style(STYLE).set_header(&cells[0]).add_rows(&cells[1..]).lines().collect();
        let left_out = if self.count > cells.len() as u64 - 1 {
            format!(", of which these are the last {}", cells.len() - 1)
        } else {
            String::new()
        };
        lines.push(format!(
            "{}{left_out}{}",
            counted(self.count, "row"),
            if is_final { "" } else { "; Ctrl-C stops" }
        ));
        // A line that wraps could not be wiped by count.
        let most = if is_final { usize::MAX } else { usize::from(width).saturating_sub(1) };
        let wiped = terminal
            .clear_line()
            .and_then(|()| terminal.clear_last_lines(std::mem::replace(&mut self.lines_drawn, lines.len())));
        let drawn = wiped.and_then(|()| {
            lines.iter().try_for_each(|line| terminal.write_line(&truncate_str(line.trim_end(), most, "…")))
        });
        // If the terminal has gone, the next prompt finds that out.
        drop(drawn.and_then(|()| terminal.flush()));
    }
}

#[derive(Clone)]
pub(super) struct Feed(pub(super) Arc<Mutex<LiveTable>>);

impl Sink<Row> for Feed {
    fn writer(&self, _: &SinkContext) -> Fallible<Box<dyn SinkWriter<Row>>> {
        Ok(Box::new(self.clone()))
    }
}

impl SinkWriter<Row> for Feed {
    fn write(&mut self, messages: Messages<'_, Row>) -> Fallible {
        let mut table = self.0.locked();
        messages.for_each(|message| table.apply(message.value));
        Ok(())
    }

    fn prepare(&mut self, _: &Barrier) -> Fallible<Vec<Prepared>> {
        Ok(Vec::new())
    }
}
