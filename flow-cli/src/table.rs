//! Text in columns, for a terminal.

use comfy_table::Table;
use comfy_table::presets::NOTHING;

/// A line for each row, with two spaces between the columns.
pub(crate) fn aligned(rows: impl IntoIterator<Item = impl Into<comfy_table::Row>>) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}
