//! Turns the items of a list into rows.

use flow_core::{Fallible, Row, Schema, Value};
use flow_expr::engine::{Expr, Formula};

#[derive(Clone)]
pub struct Unnest {
    pub list: Formula,
    /// The input's columns, with the item in place of the list's column or else after them.
    pub schema: Schema,
    /// Where the item is.
    pub slot: usize,
}

impl Unnest {
    /// A row of [`Self::schema`] with no item yet, and the items.
    pub(crate) fn take_apart(&self, row: Row) -> Fallible<(Row, Box<[Value]>)> {
        let is_in_place = self.list.expr == Expr::column(self.slot);
        let computed =
            (!is_in_place).then(|| self.list.value(&[row.values(); 2], || row.to_string())).transpose()?;
        let appended = computed.into_iter();
        let mut row = Row::of_values(self.schema, row.into_values().chain(appended));
        let items = match std::mem::take(&mut row.values_mut()[self.slot]) {
            Value::List(items) => items,
            _ => Box::default(),
        };
        Ok((row, items))
    }
}
