//! Times, rows and keys.

use flow_core::{Column, Fallible, Key, Row, Schema, Span, Timestamp, Type, Value};
use flow_testkit::{assert_mentions, for_seeds};
use serde::{Deserialize, Serialize};

#[test]
fn timestamps_are_read_in_every_spelling() -> Fallible {
    for text in [
        "2026-01-31T09:30:00Z",
        "2026-01-31 09:30:00",
        "2026-01-31T10:30:00.000+01:00",
        "2026-01-31 09:30:00.0004",
    ] {
        assert_eq!(text.parse::<Timestamp>()?.as_millis(), 1_769_851_800_000, "{text}");
    }
    for text in ["01/02/2026", "2026-02-30", "20260131", ""] {
        assert!(text.parse::<Timestamp>().is_err(), "{text}");
    }
    assert_eq!(Timestamp::from_millis(-1).to_string(), "1969-12-31T23:59:59.999Z");
    Ok(())
}

#[test]
fn times_and_spans_read_back_as_written() {
    for_seeds(500, |random| {
        let millis = random.number(-62_167_219_200_000..=253_402_300_799_999);
        assert_eq!(Timestamp::from_millis(millis).to_string().parse::<Timestamp>()?.as_millis(), millis);
        let span = Span::millis(random.number(-100..=100) * random.pick(&[1, 1000, 60_000, 86_400_000]));
        assert_eq!(span.to_string().parse::<Span>()?, span);
        Ok(())
    });
}

#[test]
fn a_span_needs_a_unit_and_whole_milliseconds() {
    assert_eq!("1.5s".parse(), Ok(Span::millis(1500)));
    assert_eq!("-1h 30m".parse(), Ok(Span::minutes(-90)));
    for text in ["5", "0.5ms", "5 weeks", "1M", "1y", "s", "99999999999999999999d"] {
        assert_mentions(text.parse::<Span>().unwrap_err(), &["ms, s, m, h or d"]);
    }
}

#[test]
fn a_row_builder_checks_names_types_and_required_columns() -> Fallible {
    let schema =
        Schema::new([Column::new("id", Type::Int64).required(true), Column::new("card", Type::String)])?;
    assert_mentions(Row::builder(schema).set("crad", "x").build().unwrap_err(), &["`crad`", "`card`"]);
    assert_mentions(Row::builder(schema).set("id", "x").build().unwrap_err(), &["`id`", "int64", "string"]);
    assert_mentions(Row::builder(schema).build().unwrap_err(), &["`id`", "required"]);
    let row = Row::builder(schema).set("id", 1).build()?;
    assert_eq!(row.get::<Option<&str>>("card")?, None);
    assert_mentions(row.get::<&str>("card").unwrap_err(), &["null", "Option"]);
    Ok(())
}

#[test]
fn a_serde_type_has_a_schema() {
    #[derive(Deserialize)]
    #[expect(dead_code, reason = "only its shape matters")]
    struct Payment {
        id: u64,
        cents: Option<i32>,
        tags: Vec<String>,
        at: Timestamp,
    }
    assert_eq!(
        Schema::of::<Payment>().to_string(),
        "{ id: uint64 (required), cents: int64, tags: list<string> (required), at: timestamp (required) }"
    );
}

#[test]
fn equal_values_make_one_key_whatever_their_rust_type() -> Fallible {
    #[derive(Serialize)]
    struct Named {
        card: &'static str,
        shard: u8,
    }
    let key = Key::of(&("4000", 7_i64))?;
    assert_eq!(Key::of(&Named { card: "4000", shard: 7 })?, key);
    assert_eq!(Key::of_values([Value::from("4000"), Value::UInt64(7)].iter()), key);
    assert_eq!(key.to_values(&[Type::String, Type::UInt64])?[..], [Value::from("4000"), Value::UInt64(7)]);
    Ok(())
}

#[test]
fn a_column_makes_the_key_of_its_value_at_every_width() -> Fallible {
    for number in (0..63).flat_map(|bits| [(1_i64 << bits) - 1, 1 << bits, -(1 << bits)]).chain([i64::MAX]) {
        let key = Key::of_values([Value::Int64(number)].iter());
        assert_eq!((key.stable_hash(), key), (Key::of(&number)?.stable_hash(), Key::of(&number)?));
    }
    for text in (0..40).map(|length| "k".repeat(length)) {
        let key = Key::of_values([Value::from(text.as_str())].iter());
        assert_eq!((key.stable_hash(), key), (Key::of(&text)?.stable_hash(), Key::of(&text)?));
    }
    Ok(())
}

/// Stored state is found by these, so they may never change.
#[test]
fn a_keys_bytes_and_group_are_fixed() -> Fallible {
    let key = Key::of(&("4000", 7))?;
    assert_eq!(key.as_bytes(), b"\x92\xa44000\x07");
    assert_eq!((key.stable_hash(), key.group(1024)), (12_541_911_512_821_606_366, 840));
    Ok(())
}
