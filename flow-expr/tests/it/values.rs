//! Operators on the types that are more than a number or a text.

use flow_core::Fallible;
use flow_testkit::assert_mentions;

use crate::value_of;

#[test]
fn money_times_and_paths_give_exact_values() -> Fallible {
    for (sql, value) in [
        ("DECIMAL '0.1' + 0.2", "0.3"),
        ("0.1 + 0.2", "0.30000000000000004"),
        ("DECIMAL '19.99' * 3", "59.97"),
        ("round(DECIMAL '10.00' / 3, 2)", "3.33"),
        ("CAST(2.675 AS decimal(3,2))", "2.68"),
        ("DECIMAL '1.0' = DECIMAL '1.00'", "true"),
        ("CAST(127 AS int8) + CAST(1 AS int8)", "128"),
        ("DATE '2026-01-31' + INTERVAL '1' MONTH", "2026-02-28"),
        ("TIMESTAMP '2026-01-31 09:30:00' + INTERVAL '90' MINUTE", "2026-01-31T11:00:00.000Z"),
        ("TIMESTAMP '2026-01-31 09:30:00' - TIMESTAMP '2026-01-31 08:00:00'", "PT1H30M"),
        ("ARRAY[10, 20][2]", "20"),
        ("ARRAY[10, 20][3]", "null"),
        ("MAP['a', 1]['a']", "1"),
        (r#"CAST(CAST('[{"sku": "x"}]' AS json) AS list<struct<sku string>>)[1].sku"#, "x"),
        (r#"CAST('{"a": 1, "b": "\u0041"}' AS json) = CAST('{"b":"A","a":1}' AS json)"#, "true"),
    ] {
        assert_eq!(value_of(sql).map_err(|error| format!("{sql}: {error}"))?, value, "{sql}");
    }
    Ok(())
}

#[test]
fn printf_puts_zeros_and_commas_only_in_numbers() -> Fallible {
    for (sql, text) in [
        ("printf('%05d', -42)", "-0042"),
        ("printf('%04x', 171)", "00ab"),
        ("printf('%05d', CAST(NULL AS int32))", " null"),
        ("printf('%,.1f', -1234.5)", "-1,234.5"),
        ("printf('%+05.1f', CAST('NaN' AS double))", "  NaN"),
        ("printf('%,010.1f', CAST('-inf' AS double))", " -Infinity"),
    ] {
        assert_eq!(value_of(sql)?, text, "{sql}");
    }
    Ok(())
}

#[test]
fn what_has_no_value_says_why() {
    for (sql, mention) in [
        ("CAST(128 AS int8)", "int8"),
        ("CAST(100 AS decimal(4,2))", "decimal(4,2)"),
        ("DECIMAL '1' / 0", "division by zero"),
        ("ARRAY[1][0]", "first item is [1]"),
        ("DATE '2026-01-31' + 1", "INTERVAL"),
        ("lowr('a')", "`lower`"),
        ("regexp('a', '(')", "regular expression"),
    ] {
        assert_mentions(value_of(sql).unwrap_err(), &[mention]);
    }
}

#[test]
fn a_pattern_that_remembers_its_last_text_writes_each_time_as_a_new_one_does() -> Fallible {
    let schema = flow_core::Schema::parse([("t", "timestamp")])?;
    let patterns =
        ["yyyy-MM-dd", "EEE D Q", "HH:mm", "h a", "mm:ss", "ss.SSS", "%j %%S", "%T", "%s", "%-d %k"];
    for pattern in patterns {
        let compile = || {
            flow_expr::Expression::compile(
                &format!("date_format(t, '{pattern}')"),
                schema,
                &flow_expr::Functions::new(),
            )
        };
        let kept = compile()?;
        for millis in [-1, 0, 1, 999, 1000, 59_999, 60_000, 3_600_000, 43_200_000, 86_399_999, 86_400_000, 0]
        {
            let row = flow_core::Row::of_values(schema, [flow_core::Timestamp::from_millis(millis).into()]);
            assert_eq!(kept.evaluate(&row)?, compile()?.evaluate(&row)?, "{pattern} at {millis}");
        }
    }
    Ok(())
}
