//! Single messages. Whole files are tested with the file connector.

use flow_core::{Column, Fallible, Proto, Row, Schema, Timestamp, Type, Value};
use flow_format::{CsvEncoder, Decoder, Encoder, Json, JsonEncoder, JsonRows, Limits, Protobuf, Unframed};
use flow_testkit::{assert_mentions, for_seeds};

fn schema() -> Fallible<Schema> {
    Ok(Schema::parse([
        ("id", "int64"),
        ("name", "string"),
        ("at", "timestamp"),
        ("score", "double"),
        ("extra", "json"),
    ])?)
}

fn encoded(encoder: &mut impl Encoder<Row>, row: &Row) -> Fallible<String> {
    let mut out = Vec::new();
    encoder.encode(row, &mut out)?;
    Ok(String::from_utf8(out)?)
}

#[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
#[serde(default)]
struct Typed {
    id: Option<i32>,
    name: Option<String>,
    at: Timestamp,
    #[serde(deserialize_with = "or_zero")]
    score: f64,
    extra: serde_json::Value,
}

fn or_zero<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(serde::Deserialize::deserialize(deserializer).unwrap_or_default())
}

/// A trailing space is valid JSON that the quick readers leave to the careful ones.
#[test]
fn the_quick_readers_agree_with_the_careful_ones_even_on_damaged_text() {
    const NAMES: [&str; 9] =
        ["id", "name", "at", "score", "extra", "ID", "other", "a rather long name of a field", "i\\u0064"];
    const VALUES: [&str; 21] = [
        "0",
        "-0",
        "-7",
        "12345678",
        "123456789012345678",
        "9223372036854775808",
        "007",
        "-",
        "1.0",
        "2.5e3",
        "1e",
        "null",
        "true",
        "\"\"",
        "\"12\"",
        "\"sixteen letters!, and more\"",
        "\"é\\n\\\"\"",
        "\"2026-01-31T09:30:00Z\"",
        "[1,{\"a\":\"]\"}]",
        "{}",
        "\"tab\there\"",
    ];
    for_seeds(300, |random| {
        let (mut reader, mut typed) = (JsonRows::new(schema()?), Json::<Typed>::new());
        for _ in 0..60 {
            let mut names = NAMES.to_vec();
            names.retain(|_| random.chance(0.3));
            let fields: Vec<_> = names
                .iter()
                .map(|name| format!("\"{name}\":{}{}", random.pick(&["", "", " "]), random.pick(&VALUES)))
                .collect();
            let mut text = format!("{{{}}}", fields.join(",")).into_bytes();
            if random.chance(0.3) {
                let at = random.size(0..=text.len() - 1);
                text[at] = random.pick(b"\"\\,:{}[]0 e.\xff");
            }
            let (quick, careful) =
                (reader.decode(&text).ok(), reader.decode(&[&text[..], b" "].concat()).ok());
            assert_eq!(quick, careful, "{}", String::from_utf8_lossy(&text));
            let [quick, careful] =
                ["", " "].map(|end| typed.decode(&[&text[..], end.as_bytes()].concat()).ok());
            assert_eq!(quick, careful, "{}", String::from_utf8_lossy(&text));
        }
        Ok(())
    });
}

#[test]
fn integers_stay_exact_in_every_spelling() -> Fallible {
    let mut reader = JsonRows::new(schema()?);
    let mut id =
        |json: &str| Fallible::Ok(reader.decode(format!("{{\"id\":{json}}}").as_bytes())?.get::<i64>("id")?);
    for (json, expected) in [
        ("\"12\"", 12),
        ("12.0", 12),
        ("1.2e1", 12),
        ("9007199254740993.0", 9_007_199_254_740_993),
        ("-9223372036854775808", i64::MIN),
    ] {
        assert_eq!(id(json)?, expected);
    }
    assert_mentions(id("12.5").unwrap_err(), &["`id`", "12.5", "whole number"]);
    assert_mentions(id("9223372036854775808").unwrap_err(), &["`id`", "range"]);
    Ok(())
}

#[test]
fn limits_and_ambiguous_fields_are_refused_by_name() -> Fallible {
    let mut reader = JsonRows::new(schema()?).limits(Limits::default().row_size(40).nesting(3));
    assert_mentions(reader.decode(br#"{"extra":[[[1]]]}"#).unwrap_err(), &["3 levels", "limits.nesting"]);
    assert_mentions(
        reader.decode(format!(r#"{{"name":"{:40}"}}"#, "").as_bytes()).unwrap_err(),
        &["40 bytes", "limits.row_size"],
    );
    assert_mentions(reader.decode(br#"{"Id":1,"ID":2}"#).unwrap_err(), &["`Id`", "`ID`"]);
    assert_eq!(reader.decode(br#"{"ID":1,"id":2}"#)?.get::<i64>("id")?, 2);
    assert_mentions(reader.warnings().join("\n"), &["`at`", "`score`"]);
    Ok(())
}

#[test]
fn every_type_reads_back_as_it_was_written() -> Fallible {
    let values: [(&str, Value); 8] = [
        ("uint64", u64::MAX.into()),
        ("double", f64::NEG_INFINITY.into()),
        ("double", 0.1.into()),
        ("string", "\"\u{0}\u{1f600}\n".into()),
        ("bytes", b"\xff\x00"[..].into()),
        ("timestamp", Timestamp::from_millis(-1).into()),
        ("json", Value::Json("{\"a\":[1e400]}".into())),
        ("list<boolean>", vec![Some(true), None].into()),
    ];
    for (kind, value) in values {
        let row =
            Row::builder(Schema::parse([("a \"column\"", kind)])?).set("a \"column\"", value).build()?;
        assert_eq!(
            JsonRows::new(row.schema()).decode(encoded(&mut JsonEncoder::new(), &row)?.as_bytes())?,
            row
        );
    }
    Ok(())
}

#[test]
fn csv_is_exact_unless_it_is_for_a_spreadsheet() -> Fallible {
    let schema = Schema::new(
        [("a", Type::String), ("b", Type::String), ("c", Type::String), ("d", Type::Int64)]
            .map(|(name, kind)| Column::new(name, kind)),
    )?;
    let row = Row::builder(schema).set("a", "=1+1").set("b", "x;\"y\"").set("d", -5).build()?;
    assert_eq!(encoded(&mut CsvEncoder::new(), &row)?, "=1+1,\"x;\"\"y\"\"\",,-5");
    assert_eq!(encoded(&mut CsvEncoder::new().for_spreadsheet(true), &row)?, "'=1+1,\"x;\"\"y\"\"\",,-5");
    Ok(())
}

#[test]
fn a_year_of_two_digits_is_not_read_as_the_first_century() -> Fallible {
    let mut reader = JsonRows::new(schema()?).time_format("at", "%d/%m/%Y")?;
    assert_eq!(reader.decode(br#"{"at":"01/02/2026"}"#)?.get::<Timestamp>("at")?, "2026-02-01".parse()?);
    assert_mentions(reader.decode(br#"{"at":"01/02/26"}"#).unwrap_err(), &["`%y`"]);
    Ok(())
}

#[test]
fn a_prost_type_is_read_with_and_without_a_registry_frame() -> Fallible {
    let (mut format, mut plain) = (Protobuf::<String>::default(), Vec::new());
    format.encode(&Proto("ada".to_owned()), &mut plain)?;
    assert_eq!(plain, b"\x0a\x03ada");
    let mut reader = Unframed::protobuf(format);
    let nested = [b"\0\0\0\0\x07\x04\x02\x06", &plain[..]].concat();
    assert_mentions(reader.decode(&nested).unwrap_err(), &["[1, 3]"]);
    assert_eq!(reader.clone().message_indexes([1, 3]).decode(&nested)?.0, "ada");
    for frame in [&b""[..], b"\0\0\0\0\x07\0"] {
        assert_eq!(reader.decode(&[frame, &plain].concat())?.0, "ada");
    }
    assert_mentions(reader.decode(b"\0\0\0").unwrap_err(), &["cut short"]);
    Ok(())
}
