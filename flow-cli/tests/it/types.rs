//! Every type, through all that carries a row.

use flow_core::{Column, Fallible, Key, Row, Schema, Timestamp, Type, Value};
use flow_format::{
    BigEndian, CsvEncoder, CsvMessages, CsvRows, Decoder, Encoder, JsonEncoder, JsonRows, ProtoRows, Whole,
};
use flow_spec::Document;
use flow_testkit::{PipelineHarness, Random, Scratch, StateBackend, TestSink, TestSource, for_seeds};
use serde_json::json;

#[test]
fn every_type_survives_every_format_key_cast_shuffle_and_checkpoint() {
    for_seeds(12, |random| {
        let types = random.every_type();
        for kind in &types {
            assert_eq!(kind.to_string().parse::<Type>()?, *kind);
            for _ in 0..20 {
                through_formats(kind, random).map_err(|error| format!("{kind}: {error}"))?;
                let value = [random.value(kind, true)];
                assert_eq!(
                    Key::of_values(value.iter()).to_values(std::slice::from_ref(kind))?[..],
                    value,
                    "{kind}"
                );
            }
        }
        through_a_job(&types, random)
    });
}

fn written_and_read(
    row: &Row,
    mut encoder: impl Encoder<Row>,
    mut decoder: impl Decoder<Record = Row>,
) -> Fallible {
    let mut bytes = Vec::new();
    encoder.encode(row, &mut bytes)?;
    assert_eq!(decoder.decode(&bytes)?, *row, "{} as {}", row.schema(), String::from_utf8_lossy(&bytes));
    Ok(())
}

fn through_formats(kind: &Type, random: &mut Random) -> Fallible {
    let schema = Schema::new([Column::new("v", kind.clone())])?;
    let row = Row::of_values(schema, [random.value(kind, true)]);
    written_and_read(&row, JsonEncoder::new(), JsonRows::new(schema))?;
    written_and_read(&row, CsvEncoder::new(), CsvMessages::from(CsvRows::new(schema)))?;
    written_and_read(&row, Whole::new(schema)?, Whole::new(schema)?)?;
    if let Ok(big_endian) = BigEndian::new(schema) {
        written_and_read(&row, big_endian.clone(), big_endian)?;
    }
    // Protobuf has no null inside a list or a map, and neither of those directly inside another.
    let is_repeated = |kind: &Type| matches!(kind, Type::List(_) | Type::Map(..));
    if !kind.has(&|kind| {
        *kind == Type::Json || matches!(kind, Type::List(inner) | Type::Map(_, inner) if is_repeated(inner))
    }) {
        let folder = Scratch::new()?;
        let imports = r#"import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";"#;
        folder.write("m.proto", format!("syntax = \"proto3\"; {imports} {}", message("M", schema)))?;
        let protobuf = ProtoRows::load(&folder.path("m.proto"), "M", schema)?.for_writing()?;
        written_and_read(&Row::of_values(schema, [random.value(kind, false)]), protobuf.clone(), protobuf)?;
    }
    Ok(())
}

fn message(name: &str, schema: Schema) -> String {
    let field = |(column, number): (&Column, u32)| {
        let (before, one, after) = match column.kind() {
            Type::List(item) => ("repeated ".to_owned(), &**item, ""),
            Type::Map(key, value) => (format!("map<{key}, "), &**value, ">"),
            other => (String::new(), other, ""),
        };
        let inner = format!("{name}{number}");
        let (nested, own) = match one {
            Type::Struct(fields) => (message(&inner, *fields), inner),
            Type::Boolean => (String::new(), "bool".to_owned()),
            Type::Int8 | Type::Int16 | Type::Months => (String::new(), "sint32".to_owned()),
            Type::Decimal { .. } | Type::Date | Type::Time => (String::new(), "string".to_owned()),
            Type::Interval => (String::new(), "google.protobuf.Duration".to_owned()),
            _ if one.fraction_digits().is_some() => (String::new(), "google.protobuf.Timestamp".to_owned()),
            _ => (String::new(), one.to_string()),
        };
        format!("{nested} {before}{own}{after} {} = {number};", column.name())
    };
    format!("message {name} {{ {} }}", schema.columns().iter().zip(1..).map(field).collect::<String>())
}

/// Each value is cast to text and to JSON and back, is part of a key, waits in state as a row, and is kept by an aggregate.
fn through_a_job(types: &[Type], random: &mut Random) -> Fallible {
    let names: Vec<_> = (0..types.len()).map(|index| format!("c{index}")).collect();
    let columns = names.iter().zip(types).map(|(name, kind)| Column::new(name, kind.clone()));
    let schema =
        Schema::new(columns.chain([Column::new("at", Type::Timestamp), Column::new("id", Type::Int64)]))?;
    let row = |id: i64| {
        let values =
            types.iter().map(|kind| if random.chance(0.1) { Value::Null } else { random.value(kind, true) });
        Row::of_values(schema, values.chain([Timestamp::from_millis(id).into(), id.into()]))
    };
    let rows: Vec<Row> = (0..30).map(row).collect();

    let cast = |(name, kind): (&String, &Type)| match kind {
        // Bytes are cast to the text that they spell, which not all do.
        Type::Bytes | Type::Json | Type::String => name.clone(),
        Type::List(_) | Type::Map(..) | Type::Struct(_) => {
            format!("CAST(CAST(CAST({name} AS string) AS json) AS {kind}) AS {name}")
        }
        _ => format!("CAST(CAST(CAST(CAST({name} AS string) AS {kind}) AS json) AS {kind}) AS {name}"),
    };
    let rest = ["at", "id"].map(String::from);
    let casts: Vec<_> = names.iter().zip(types).map(cast).chain(rest.clone()).collect();
    let all: Vec<_> = names.iter().chain(&rest).collect();
    let firsts: Vec<_> = all.iter().map(|name| format!("first({name}) AS {name}")).collect();
    let listed: serde_json::Value =
        schema.columns().iter().map(|column| (column.name(), column.kind().to_string())).collect();
    let mut document = json!({
        "sources": { "in": { "file": { "path": "unused" }, "time": { "column": "at", "out_of_order": "1s" } } },
        "computations": {
            "cast": { "from": "in", "select": casts },
            "once": { "from": "cast", "key": all, "dedupe": { "within": "1h" } },
            "keys": { "from": "once", "key": all, "window": { "tumbling": "1h" }, "select": all },
            "kept": { "from": "keys", "key": "id", "window": { "tumbling": "1h" }, "select": firsts },
        },
        "sinks": { "out": { "from": "kept", "stdout": {} } },
    });
    document["sources"]["in"]["schema"] = listed;
    let document = Document::from_json(&document)?;
    // A JSON object has its fields in the order of their names, and so has the source.
    let sorted = document.outline(&flow_cli::connectors())?.schema_of("in").ok_or("no source")?;
    let reordered = |row: &Row| {
        sorted
            .columns()
            .iter()
            .try_fold(Row::builder(sorted), |new, column| {
                Ok::<_, flow_core::RowError>(
                    new.set(column.name(), row.get::<&Value>(column.name())?.clone()),
                )
            })?
            .build()
    };
    let given = rows.iter().map(reordered).collect::<Result<Vec<_>, _>>()?;

    let harness = PipelineHarness::new(random.seed()).crashes(2);
    for harness in [harness.clone().workers(1..=3).state(StateBackend::RocksDb), harness.slots(3)] {
        let (pipeline, out) = (document.compile(&flow_cli::connectors())?, TestSink::<Row>::new());
        pipeline.replace_source("in", TestSource::new(given.clone()))?;
        pipeline.replace_sink("out", out.clone())?;
        harness.run(pipeline)?;
        out.output()
            .map(|row| row.values().to_vec())
            .assert_unordered(rows.iter().map(|row| row.values().to_vec()));
    }
    Ok(())
}
