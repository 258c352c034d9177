//! The tests of expressions.

mod aggregates;
mod bounds;
mod reference;
mod values;

use flow_core::{Fallible, Row, Schema};
use flow_expr::{Expression, Functions};

/// The value of an expression that reads no column, as text.
fn value_of(sql: &str) -> Fallible<String> {
    let row = Row::nulls(Schema::new([])?);
    let value = Expression::compile(sql, row.schema(), &Functions::new())?.evaluate(&row)?;
    Ok(if value.is_null() { "null".to_owned() } else { value.to_string() })
}
