//! The names of types, dates and zones.

use flow_core::{Date, DateTime, Fallible, NanoTimestamp, Row, Schema, Time, Type, Zone};
use flow_testkit::assert_mentions;

#[test]
fn a_type_is_written_as_it_is_read() -> Fallible {
    for name in [
        "decimal(12,2)",
        "timestamp(9)",
        "datetime(0)",
        "map<string, list<int8>>",
        "struct<a int32 required, \"b, \"\"c\"\"\" struct<at timestamp>>",
    ] {
        assert_eq!(name.parse::<Type>()?.to_string(), name);
    }
    assert_eq!(" struct< a:timestamp( 3 ) > ".parse::<Type>()?.to_string(), "struct<a timestamp>");
    let deep = "list<".repeat(10_000);
    for (name, mention) in [
        ("decimal", "decimal(12,2)"),
        ("decimal(39,0)", "up to 38"),
        ("decimal(2,3)", "up to 38"),
        ("timestamp(10)", "0 to 9"),
        ("struct<a flaot>", "`float`"),
        ("struct<a date, a time>", "two columns"),
        (&deep, "32 levels"),
    ] {
        assert_mentions(name.parse::<Type>().unwrap_err(), &[mention]);
    }
    Ok(())
}

#[test]
fn a_row_takes_a_value_only_if_nothing_of_it_is_lost() -> Fallible {
    let mut row =
        Row::nulls(Schema::parse([("small", "int8"), ("money", "decimal(4,2)"), ("at", "timestamp(6)")])?);
    let decimal = |text: &str| text.parse::<flow_core::Decimal>();
    row.set("small", -128)?;
    row.set("money", decimal("1.5")?)?;
    row.set("at", "2026-01-31T09:30:00.000001Z".parse::<NanoTimestamp>()?)?;
    assert!(row.set("small", 128).is_err());
    assert!(row.set("money", decimal("1.005")?).is_err());
    assert!(row.set("money", 100).is_err());
    assert!(row.set("at", "2026-01-31T09:30:00.0000001Z".parse::<NanoTimestamp>()?).is_err());
    assert_eq!(row.to_string(), r#"{"small":-128,"money":1.50,"at":"2026-01-31T09:30:00.000001Z"}"#);
    Ok(())
}

#[test]
fn dates_and_times_reach_the_ends_of_the_calendar() -> Fallible {
    for text in ["0000-01-01T00:00:00.000", "1969-12-31T23:59:59.999999", "9999-12-31T23:59:59.999999999"] {
        let local: DateTime = text.parse()?;
        assert_eq!(local.to_string(), text);
        assert_eq!(
            local.date().to_string().parse::<Date>()?.at(local.time().to_string().parse::<Time>()?),
            local
        );
    }
    assert!("2026-01-31T09:30:00Z".parse::<DateTime>().is_err());
    Ok(())
}

#[test]
fn a_zone_knows_the_hours_that_its_clocks_skip_and_repeat() -> Fallible {
    let new_york: Zone = "america/new_york".parse()?;
    let range = |start: &str, end: &str| {
        let range = new_york.range_of(start.parse()?, end.parse()?);
        Fallible::Ok(format!("{} for {}", range.start, range.end - range.start))
    };
    assert_eq!(range("2026-03-08", "2026-03-09")?, "2026-03-08T05:00:00.000Z for 23h");
    assert_eq!(range("2026-11-01", "2026-11-02")?, "2026-11-01T04:00:00.000Z for 25h");
    assert_eq!(range("2026-03-08 02:30", "2026-03-08 03:30")?, "2026-03-08T07:00:00.000Z for 30m");
    assert_eq!(range("2026-03-08 01:30", "2026-03-08 02:30")?, "2026-03-08T06:30:00.000Z for 30m");
    assert_eq!(range("2026-11-01 00:00", "2026-11-01 01:00")?, "2026-11-01T04:00:00.000Z for 1h");
    assert_eq!(range("2026-11-01 01:00", "2026-11-01 02:00")?, "2026-11-01T05:00:00.000Z for 2h");
    assert_eq!(new_york.instant_of("2026-11-01 01:30".parse()?).to_string(), "2026-11-01T05:30:00.000Z");
    assert_eq!(new_york.instant_of("2026-03-08 02:30".parse()?).to_string(), "2026-03-08T07:30:00.000Z");
    assert_eq!("GMT-3:30".parse::<Zone>()?.fixed_offset(), Some("-210m".parse()?));
    assert_mentions("Berlin".parse::<Zone>().unwrap_err(), &["Europe/Berlin"]);
    Ok(())
}
