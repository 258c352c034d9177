//! The tables of functions against their own examples, and against the manual.

use flow_core::{Fallible, Row, Schema, Value};
use flow_expr::Functions;
use flow_expr::engine::{reference, reference_page};

use crate::aggregates::aggregate;
use crate::value_of;

#[test]
fn every_example_gives_its_result() -> Fallible {
    let schema = Schema::parse([("n", "int64"), ("s", "string")])?;
    let rows = [(Some(1), "a"), (Some(2), "b"), (Some(2), "c"), (None, "d")];
    let rows = rows.map(|(n, s)| Row::of_values(schema, [Value::from(n), s.into()]));
    let mut wrong = Vec::new();
    for (family, entries) in reference() {
        for entry in entries {
            let found = match family {
                "Aggregates" => {
                    aggregate(entry.example, &rows, &Functions::new()).map(|value| value.to_string())
                }
                _ => value_of(entry.example),
            };
            let found = found.unwrap_or_else(|error| error.to_string());
            wrong.extend(
                (found != entry.result)
                    .then(|| format!("{} gives {found}, not {}", entry.example, entry.result)),
            );
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(())
}

#[test]
fn the_manual_lists_what_the_tables_hold() -> Fallible {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/functions.md"))?;
    assert!(page == reference_page(), "run: cargo run -p flow-expr --example reference > docs/functions.md");
    Ok(())
}
