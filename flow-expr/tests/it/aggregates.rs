//! Aggregates that are approximate, exact beyond 64 bits, or a program's own.

use flow_core::engine::codec;
use flow_core::{Aggregate, Fallible, Row, Schema, Timestamp, Value};
use flow_expr::engine::{
    AggregateCall, Aggregator, Binder, Cell, Dialect, Expr, Parser, Scope, Settings, Tables, Typed,
};
use flow_expr::{Function, Functions};
use flow_testkit::{assert_mentions, for_seeds};

struct Group(Tables, Vec<Aggregator>);

impl Scope for Group {
    fn column(&mut self, table: Option<&str>, name: &str) -> Fallible<Typed> {
        self.0.column(table, name)
    }

    fn star(&mut self, table: Option<&str>) -> Fallible<Vec<(String, Typed)>> {
        self.0.star(table)
    }

    fn aggregate_arguments(&mut self, binder: &Binder, call: &AggregateCall<'_>) -> Fallible<Vec<Typed>> {
        binder.arguments_of(call, &mut self.0)
    }

    fn aggregate(&mut self, aggregator: Aggregator) -> Expr {
        self.1.push(aggregator);
        Expr::column(self.1.len() - 1)
    }
}

/// Sums `rows` up in three parts, each of which is stored and read back before they are merged.
pub(crate) fn aggregate(sql: &str, rows: &[Row], functions: &Functions) -> Fallible<Value> {
    let settings = Settings::new(Dialect::Document);
    let tree = Parser::new(sql, &settings)?.whole(Parser::expression)?;
    let mut group = Group(Tables::new([("", rows[0].schema())]), Vec::new());
    let result = Binder::new(settings, functions.clone()).bind(&tree, &mut group)?;
    let timed: Vec<_> = rows.iter().zip((0..).map(Timestamp::from_millis)).collect();
    let mut values = Vec::new();
    for aggregator in &group.1 {
        let mut whole = Cell::EMPTY;
        for some in timed.chunks(rows.len().div_ceil(3)) {
            let mut part = Cell::EMPTY;
            some.iter().try_for_each(|(row, time)| {
                aggregator.merge(&mut part, &aggregator.of_row(row.values(), *time)?)
            })?;
            aggregator.merge(&mut whole, &codec::decode(&codec::to_bytes(&part)?)?)?;
        }
        values.push(aggregator.finish(whole)?);
    }
    Ok(result.expr.value(&[&values, &[]])?.into_owned())
}

fn column(kind: &str, values: impl IntoIterator<Item = impl Into<Value>>) -> Fallible<Vec<Row>> {
    let schema = Schema::parse([("v", kind)])?;
    Ok(values.into_iter().map(|value| Row::of_values(schema, [value.into()])).collect())
}

fn number(sql: &str, rows: &[Row]) -> Fallible<f64> {
    Ok(aggregate(sql, rows, &Functions::new())?.to_string().parse()?)
}

#[test]
fn a_distinct_count_is_exact_while_small_and_then_within_three_standard_errors() {
    for_seeds(6, |random| {
        let start = random.number(0..=1 << 40);
        for (count, error) in [(1024, 0.0), (random.number(1025..=60_000), 3.0 * 0.0081)] {
            let rows = column("int64", (0..count + count / 2).map(|index| start + index % count))?;
            let estimate = number("approx_count_distinct(v)", &rows)?;
            assert!((estimate / count as f64 - 1.0).abs() <= error, "{estimate} for {count}");
        }
        Ok(())
    });
}

#[test]
fn a_percentile_is_within_a_hundredth_of_the_true_one() {
    for_seeds(20, |random| {
        let size = random.size(1..=500);
        let mut values: Vec<f64> = (0..size)
            .map(|_| random.number(-50..=999) as f64 * 10_f64.powi(random.number(-8..=8) as i32))
            .collect();
        let rows = column("double", values.iter().copied())?;
        values.sort_by(f64::total_cmp);
        for fraction in [0.0, 0.25, 0.5, 0.99, 1.0] {
            let exact = values[((fraction * size as f64).ceil() as usize).max(1) - 1];
            let estimate = number(&format!("approx_percentile(v, {fraction:?})"), &rows)?;
            assert!((estimate - exact).abs() <= 0.010_001 * exact.abs(), "{estimate} for {exact}");
        }
        Ok(())
    });
}

#[test]
fn a_sum_of_decimals_overflows_only_if_its_final_value_does() -> Fallible {
    let most: flow_core::Decimal = "9".repeat(38).parse()?;
    let sum = |values: &[_]| {
        aggregate("sum(v)", &column("decimal(38,0)", values.iter().copied())?, &Functions::new())
    };
    assert_eq!(sum(&[most, most, most, -most, -most])?, most.into());
    assert_mentions(sum(&[most, most]).unwrap_err(), &["overflow"]);
    Ok(())
}

#[derive(Clone)]
struct Longest;

impl Aggregate<Row> for Longest {
    type Accumulator = String;
    type Output = String;

    fn create(&self) -> String {
        String::new()
    }

    fn add(&self, longest: &mut String, row: &Row, _: Timestamp) -> Fallible {
        self.merge(longest, &row.get("word")?)
    }

    fn merge(&self, longest: &mut String, other: &String) -> Fallible {
        if other.len() > longest.len() {
            longest.clone_from(other);
        }
        Ok(())
    }

    fn finish(&self, longest: String) -> Fallible<String> {
        Ok(longest)
    }
}

#[test]
fn a_registered_aggregate_is_stored_and_skips_what_it_requires() -> Fallible {
    let functions =
        Functions::new().with(Function::aggregate("longest(word string required) -> string", Longest)?);
    let rows = column("string", [Some("a"), None, Some("three"), Some("to"), None])?;
    assert_eq!(aggregate("LONGEST(v)", &rows, &functions)?, "three".into());
    assert_eq!(aggregate("longest(v) FILTER (WHERE v <> 'three')", &rows, &functions)?, "to".into());
    assert_mentions(aggregate("longest(1)", &rows, &functions).unwrap_err(), &["word: string"]);
    Ok(())
}
