//! What a user's expression or data cannot make a function do.

use flow_core::{Fallible, Row, Schema};
use flow_expr::{Expression, Function, Functions};
use flow_testkit::{assert_mentions, for_seeds};

use crate::value_of;

#[test]
fn no_function_makes_a_value_larger_than_a_row() {
    let large = "repeat('a', 9000000)";
    for sql in [
        "repeat('ab', 9223372036854775807)".to_owned(),
        "lpad('a', 99999999999, 'b')".to_owned(),
        "printf('%2000000000d', 1)".to_owned(),
        format!("{large} || {large}"),
        format!("replace({large}, 'a', {large})"),
        format!("regexp_replace({large}, 'a', {large})"),
        format!("split({large}, '')"),
        format!("hex({large})"),
        format!("array_join(ARRAY['a', 'b', 'c'], {large})"),
        format!("ARRAY[{large}, {large}]"),
    ] {
        assert_mentions(value_of(&sql).map(|text| text.len()).unwrap_err(), &["limits.row_size"]);
    }
}

#[test]
fn a_table_function_is_stopped_at_the_size_of_a_row() -> Fallible {
    let endless = Function::table("endless() -> int64", |_, items| {
        (0..).try_for_each(|number: i64| items.push(number))
    })?;
    let row = Row::nulls(Schema::new([])?);
    let expression = Expression::compile("endless()", row.schema(), &Functions::new().with(endless))?;
    assert_mentions(expression.evaluate(&row).unwrap_err(), &["limits.row_size"]);
    Ok(())
}

#[test]
fn a_pattern_that_would_backtrack_for_ever_ends() -> Fallible {
    assert_eq!(value_of("regexp(repeat('a', 5000) || '!', '^(a+)+$')")?, "false");
    assert_mentions(
        value_of(r"regexp(repeat('a', 100) || '!', '^(a+)+\1$')").unwrap_err(),
        &["too many ways"],
    );
    Ok(())
}

#[test]
fn an_expression_that_is_too_deep_is_refused() {
    for (before, after) in [("(", ")"), ("abs(", ")"), ("NOT ", ""), ("", " + 1"), ("", "[1]"), ("- ", "")] {
        let sql = format!("{}1{}", before.repeat(5000), after.repeat(5000));
        let error = std::thread::Builder::new()
            .stack_size(64 << 20)
            .spawn(move || value_of(&sql).unwrap_err().to_string());
        assert_mentions(error.unwrap().join().unwrap(), &["limits.nesting"]);
    }
}

/// Each example gets odd values in place of its literals.
#[test]
fn no_argument_makes_a_function_panic() {
    const NUMBERS: [&str; 9] =
        ["0", "-1", "1", "39", "-9223372036854775808", "9223372036854775807", "1e308", "NULL", "2147483648"];
    const TEXTS: [&str; 12] = [
        "''",
        "'é𝄞'",
        "'%'",
        "'('",
        "'\\'",
        "'$['",
        "'$9'",
        "'%-5'",
        "'yyyyyyyyyyyyyyyyyyyyyy'",
        "'9999-12-31'",
        "'0000-01-01'",
        "NULL",
    ];
    let examples: Vec<_> = flow_expr::engine::reference()
        .into_iter()
        .flat_map(|(_, entries)| entries)
        .map(|entry| entry.example)
        .collect();
    for_seeds(40, |random| {
        let mut answered = 0;
        for example in &examples {
            let mut sql = String::new();
            for (index, part) in example.split('\'').enumerate() {
                if index % 2 == 1 {
                    sql += &if random.chance(0.4) {
                        random.pick(&TEXTS).to_owned()
                    } else {
                        format!("'{part}'")
                    };
                    continue;
                }
                for piece in part.split_inclusive(['(', ')', ',', ' ']) {
                    let word = piece.trim_end_matches(['(', ')', ',', ' ']);
                    let is_replaced = word.parse::<f64>().is_ok() && random.chance(0.6);
                    sql += &if is_replaced {
                        piece.replacen(word, random.pick(&NUMBERS), 1)
                    } else {
                        piece.to_owned()
                    };
                }
            }
            let outcome = std::panic::catch_unwind(|| value_of(&sql).is_ok());
            answered += usize::from(outcome.map_err(|_| format!("{sql} panics"))?);
        }
        assert!(answered > examples.len() / 3);
        Ok(())
    });
}
