//! The ways in which people and programs write one value.

use flow_core::{Fallible, Schema};
use flow_format::{CsvMessages, CsvRows, Decoder, JsonRows, SourceSchema, TimeSpelling, TimeUnit};
use flow_testkit::assert_mentions;

/// Reads `text` as a quoted cell of CSV and as a JSON string, which must agree.
fn read(kind: &str, spelling: TimeSpelling, text: &str) -> Fallible<String> {
    let schema = SourceSchema::from(Schema::parse([("v", kind)])?).time(&["v"], spelling)?;
    let csv = CsvMessages::from(CsvRows::new(schema.clone())).decode(format!("\"{text}\"").as_bytes());
    let json = JsonRows::new(schema).decode(format!("{{\"v\":\"{text}\"}}").as_bytes());
    assert_eq!(csv.as_ref().ok(), json.as_ref().ok(), "{text}");
    Ok(json?.values()[0].to_string())
}

#[test]
fn a_spelling_with_one_meaning_is_read() -> Fallible {
    let morning = "2026-01-31T09:30:00.000Z";
    for (kind, texts, value) in [
        (
            "timestamp",
            &["2026/01/31 09:30", "31.01.2026 9:30:00", "31 Jan 2026 10:30+01:00", "1769851800000"][..],
            morning,
        ),
        (
            "date",
            &["2026/1/31", "31.1.2026", "31 January 2026", "Jan 31, 2026", "20260131", "2026-01-31 00:00:00"],
            "2026-01-31",
        ),
        (
            "decimal(9,2)",
            &["-1,234.75", "-1.234,75", "-1 234,75", "-1\u{202f}234.750", "\u{2212}1234.75", "-1'234.75"],
            "-1234.75",
        ),
        ("int32", &["1,234,567", "1.234.567", "1 234 567", "1,234,567.00"], "1234567"),
        ("boolean", &["t", "T", "TRUE", "1"], "true"),
        ("interval", &["PT1H30M", "90m", "01:30:00"], "PT1H30M"),
        ("months", &["P1Y6M", "18"], "P18M"),
    ] {
        for text in texts {
            assert_eq!(read(kind, TimeSpelling::new(), text)?, value, "{text}");
        }
    }
    Ok(())
}

#[test]
fn a_value_that_would_be_misread_is_refused_with_the_way_out() {
    for (kind, text, mention) in [
        ("timestamp", "1769851800", "unit: s"),
        ("timestamp", "1769851800.25", "unit: s"),
        ("timestamp", "1769851800123456", "unit: us"),
        ("timestamp(9)", "1769851800123456789", "unit: ns"),
        ("timestamp", "20260131", "%Y%m%d"),
        ("timestamp", "20260131093000", "`format`"),
        ("timestamp", "01/02/2026", "`format`"),
        ("timestamp", "31.01.26", "`format`"),
        ("datetime", "2026-01-31T09:30:00+01:00", "offset"),
        ("date", "2026-01-31 09:30:00", "time of day"),
        ("decimal(4,2)", "1.005", "more digits"),
        ("decimal(4,2)", "100", "range"),
        ("int8", "128", "range"),
        ("float", "1e39", "range"),
        ("double", "12,34,5", "plain number"),
    ] {
        assert_mentions(read(kind, TimeSpelling::new(), text).unwrap_err(), &[mention]);
    }
}

#[test]
fn a_format_a_unit_or_a_zone_settles_a_time() -> Fallible {
    let format = |format| TimeSpelling::new().format(format);
    let unit = |unit| TimeSpelling::new().unit(unit);
    let berlin = || "Europe/Berlin".parse();
    for (spelling, text, value) in [
        (unit(TimeUnit::Seconds), "1769851800.000000001", "2026-01-31T09:30:00.000000001Z"),
        (unit(TimeUnit::Seconds), "-0.5", "1969-12-31T23:59:59.500Z"),
        (unit(TimeUnit::Milliseconds), "1769851800", "1970-01-21T11:37:31.800Z"),
        (unit(TimeUnit::Nanoseconds), "1769851800123456000", "2026-01-31T09:30:00.123456Z"),
        (format("%s%.f"), "-0.5", "1969-12-31T23:59:59.500Z"),
        (format("%F %R %Z"), "2026-07-01 12:00 Asia/Tokyo", "2026-07-01T03:00:00.000Z"),
        (format("%d/%m/%Y %T %z"), "31/12/9999 23:59:59 +0000", "9999-12-31T23:59:59.000Z"),
        (format("%d/%m/%Y").zone(berlin()?), "01/07/2026", "2026-06-30T22:00:00.000Z"),
        (TimeSpelling::new().zone(berlin()?), "2026-01-31 10:30", "2026-01-31T09:30:00.000Z"),
        (TimeSpelling::new().zone(berlin()?), "2026-01-31T09:30:00Z", "2026-01-31T09:30:00.000Z"),
    ] {
        assert_eq!(read("timestamp(9)", spelling, text)?, value, "{text}");
    }
    Ok(())
}

#[test]
fn a_column_that_began_with_small_counts_may_count_on() -> Fallible {
    let accepted = |counts: &[i64]| {
        let mut rows = JsonRows::new(Schema::parse([("at", "timestamp")])?);
        Fallible::Ok(
            counts
                .iter()
                .map(|count| rows.decode(format!("{{\"at\":{count}}}").as_bytes()).is_ok())
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(accepted(&[5, 20_260_131, 1_769_851_800, 1_769_851_800_000_000])?, [true, true, true, false]);
    assert_eq!(accepted(&[1_769_851_800_000, 0, 1_769_851_800, 20_260_131])?, [true, true, false, false]);
    Ok(())
}

#[test]
fn a_fault_inside_a_nested_value_has_its_path() -> Fallible {
    let schema =
        Schema::parse([("order", "struct<items list<struct<sku string required, tags map<int8, date>>>>")])?;
    let fault = |items: &str| {
        JsonRows::new(schema).decode(format!("{{\"order\":{{\"items\":{items}}}}}").as_bytes()).unwrap_err()
    };
    assert_mentions(
        fault(r#"[{"sku":"a"},{"sku":"b","tags":{"1":"soon"}}]"#),
        &["`order.items[2].tags['1']` is date"],
    );
    assert_mentions(fault("[{}]"), &["`order.items[1].sku` is required"]);
    Ok(())
}

#[test]
fn a_message_may_hold_any_number_of_rows() -> Fallible {
    let schema = Schema::parse([("n", "double")])?;
    for (message, count) in
        [("[]", 0), ("{\"n\":NaN}", 1), ("[{\"n\":1}, {\"n\":-Infinity}]", 2), ("{}{}\n{}", 3)]
    {
        let mut rows = Vec::new();
        JsonRows::new(schema).decode_all(message.as_bytes(), &mut rows)?;
        assert_eq!(rows.len(), count, "{message}");
    }
    assert!(JsonRows::new(schema).decode_all(b"[{}, 1]", &mut Vec::new()).is_err());
    let mut rows = Vec::new();
    CsvMessages::from(CsvRows::new(schema)).decode_all(b"1\r\n2\n", &mut rows)?;
    assert_eq!(rows.len(), 2);
    Ok(())
}
