//! Other programs read what Flow writes, and Flow reads what they write. `every_type.py` has the same rows in its own terms.

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, RegistryServer, Scratch, python_peer};

use super::{copy, kafka, printed, run};

/// Each column's name, its type, and its value in the first row.
type Columns = [(&'static str, &'static str, &'static str)];

const EVERY_TYPE: &Columns = &[
    ("flag", "boolean", "true"),
    ("tiny", "int8", "-128"),
    ("small", "int16", "32767"),
    ("plain", "int32", "-2147483648"),
    ("big", "int64", "9223372036854775807"),
    ("unsigned", "uint64", "18446744073709551615"),
    ("single", "float", "1.5"),
    ("real", "double", "0.1"),
    ("money", "decimal(9,2)", "-12.50"),
    ("wide", "decimal(38,10)", "-1234567890123456789012345678.0123456789"),
    ("text", "string", r#""é東𝄞""#),
    ("raw", "bytes", r#""AP8=""#),
    ("free", "json", r#"{"a":[1]}"#),
    ("instant", "timestamp", r#""2026-01-31T09:30:00.123Z""#),
    ("micro", "timestamp(6)", r#""2026-01-31T09:30:00.123456Z""#),
    ("nano", "timestamp(9)", r#""2026-01-31T09:30:00.123456789Z""#),
    ("clock", "datetime(6)", r#""2026-01-31T09:30:00.123456""#),
    ("day", "date", r#""1969-12-31""#),
    ("hour", "time", r#""09:30:00.123456""#),
    ("span", "interval", r#""PT1H30M""#),
    ("term", "months", r#""P14M""#),
    ("tags", "list<string>", r#"["a",null]"#),
    ("scores", "map<string, int64>", r#"{"a":1,"b":null}"#),
    (
        "place",
        "struct<city string, stops list<struct<n int32>>>",
        r#"{"city":"Oslo","stops":[{"n":1},{"n":null}]}"#,
    ),
];

const OF_PROTOBUF: &Columns = &[
    ("a_bool", "boolean", "true"),
    ("a_int32", "int32", "-7"),
    ("a_sint64", "int64", "-9223372036854775808"),
    ("a_uint64", "uint64", "18446744073709551615"),
    ("a_fixed32", "int64", "4294967295"),
    ("a_float", "float", "1.5"),
    ("a_double", "double", "0.1"),
    ("a_string", "string", r#""é東𝄞""#),
    ("a_bytes", "bytes", r#""AP8=""#),
    ("kind", "string", r#""CARD""#),
    ("stops", "list<struct<n int32>>", r#"[{"n":1}]"#),
];

const PROTO: &str = r#"syntax = "proto3"; package peer; enum Kind { NONE = 0; CARD = 1; } message Stop { int32 n = 1; }
    message Row { bool a_bool = 1; int32 a_int32 = 2; sint64 a_sint64 = 3; uint64 a_uint64 = 4; fixed32 a_fixed32 = 5; float a_float = 6;
    double a_double = 7; string a_string = 8; bytes a_bytes = 9; Kind kind = 20; repeated Stop stops = 21; }"#;

/// A folder with the rows in `in.jsonl`, their schema, and those rows: one full, and one of nulls.
fn given(columns: &Columns) -> Fallible<(Scratch, String, [String; 2])> {
    let schema: Vec<_> = columns.iter().map(|(name, kind, _)| format!("{name}: '{kind}'")).collect();
    let rows = [false, true].map(|is_null| {
        let fields = columns
            .iter()
            .map(|(name, _, json)| format!("\"{name}\":{}", if is_null { "null" } else { json }));
        format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
    });
    let folder = Scratch::new()?;
    folder.write("in.jsonl", rows.join("\n"))?;
    Ok((folder, schema.join(", "), rows))
}

#[test]
fn files_go_both_ways_with_pyarrow_duckdb_and_fastavro() -> Fallible {
    for (peer, format) in [("parquet", "parquet"), ("duckdb", "parquet"), ("avro_file", "avro")] {
        let (folder, schema, rows) = given(EVERY_TYPE)?;
        let sink = format!("file: {{ path: ours, format: {format} }}");
        run(&folder, &copy(&schema, "file: { path: in.jsonl }", &sink))?.assert(0, &[]);
        python_peer(&folder, "every_type", &["check", peer, "ours"])?;

        python_peer(&folder, "every_type", &["write", peer, &format!("theirs.{format}")])?;
        assert_eq!(
            printed(&folder, &copy(&schema, &format!("file: {{ path: theirs.{format} }}"), "stdout: {}"))?,
            rows,
            "{peer}"
        );
    }
    Ok(())
}

#[test]
fn messages_go_both_ways_with_confluents_client() -> Fallible {
    let (broker, registry) = (KafkaBroker::shared()?, RegistryServer::shared()?.url());
    // Python reads a number with a fraction as a double, which a wide decimal does not fit.
    let of_json: Vec<_> = EVERY_TYPE.iter().copied().filter(|(name, ..)| *name != "wide").collect();
    for (kind, columns, own) in [
        ("avro", EVERY_TYPE, ""),
        ("json", &of_json, ""),
        ("protobuf", OF_PROTOBUF, "file: row.proto, message: peer.Row"),
    ] {
        let (folder, schema, rows) = given(columns)?;
        folder.write("row.proto", PROTO)?;
        let (ours, theirs) = (broker.topic(1, &[])?, broker.topic(1, &[])?);
        let format = |own| format!("format: {{ {kind}_confluent: {{ url: '{registry}', {own} }} }}");
        run(&folder, &copy(&schema, "file: { path: in.jsonl }", &kafka(&ours, &format(own))))?.assert(0, &[]);
        python_peer(&folder, "every_type", &["check", kind, &broker.address(), &registry, ours.name()])?;

        python_peer(&folder, "every_type", &["write", kind, &broker.address(), &registry, theirs.name()])?;
        let read = printed(
            &folder,
            &copy(&schema, &kafka(&theirs, &format!("stop: end, {}", format(""))), "stdout: {}"),
        )?;
        // An absent field of protobuf is its default, and not null.
        let compared = if kind == "protobuf" { 1 } else { 2 };
        assert_eq!((read.len(), &read[..compared]), (2, &rows[..compared]), "{kind}");
    }
    Ok(())
}
