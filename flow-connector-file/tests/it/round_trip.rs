//! What the CSV sink writes, the source reads back.

use flow_connector_file::{CsvEncoder, CsvRows, FileSink, FileSource};
use flow_core::{Row, Schema, Timestamp, Type, Value};
use flow_runtime::Pipeline;
use flow_testkit::{PipelineHarness, Random, Scratch, TestSink, TestSource, for_seeds};

const PIECES: [&str; 16] =
    ["", " ", "a", "b", "c", "\"", ",", ";", "\t", "|", "\n", "\r", "NULL", "\u{feff}", "é", "1"];

fn value(column: &flow_core::Column, random: &mut Random) -> Value {
    match column.kind() {
        _ if random.chance(0.2) => Value::Null,
        Type::String if random.chance(0.3) => column.name().into(),
        Type::String => (0..random.size(1..=3)).map(|_| random.pick(&PIECES)).collect::<String>().into(),
        Type::Int64 => random.number(-2000..=2000).into(),
        Type::Double => (random.number(-2000..=2000) as f64 / 1000.0).into(),
        Type::Bytes => random.pick(&[&b""[..], b"\x35\x42\xcb", b"\xff"]).into(),
        _ => Timestamp::from_millis(random.number(0..=1 << 40)).into(),
    }
}

#[test]
fn every_row_comes_back_but_one_of_nothing_but_nulls_which_is_counted() {
    for_seeds(300, |random| {
        let kinds = ["string", "string", "string", "int64", "double", "bytes", "timestamp"];
        let names = &["a", "b", "c"][..random.size(1..=3)];
        let schema = Schema::parse(names.iter().map(|name| (*name, random.pick(&kinds))))?;
        let separator = random.pick(&[',', ';', '|', '\t']);
        let row = |_| {
            let mut row = Row::nulls(schema);
            row.values_mut()
                .iter_mut()
                .zip(schema.columns())
                .for_each(|(place, column)| *place = value(column, random));
            row
        };
        let rows: Vec<_> = (0..20).map(row).collect();

        let (folder, writing, reading, out) =
            (Scratch::new()?, Pipeline::new("a"), Pipeline::new("b"), TestSink::new());
        let sink =
            FileSink::csv(folder.path("out"), CsvEncoder::new().separator(separator)?).roll_size(1 << 20);
        writing.source("in", TestSource::new(rows.clone())).sink("out", sink);
        PipelineHarness::new(0).run(writing)?;
        // Lines of a quoted cell may fit as plain TSV too, which stops the job until it is told.
        let format = if separator == '\t' {
            CsvRows::new(schema).separator('\t')?.quote(Some('"'))?
        } else {
            CsvRows::new(schema)
        };
        reading.source("in", FileSource::new(folder.path("out"), format)).sink("out", out.clone());
        let warnings = PipelineHarness::new(0).run(reading)?.summary.warnings().join("");

        let (empty, others): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| row.values().iter().all(Value::is_null));
        out.output().assert_values(others);
        let counted =
            (!empty.is_empty()).then(|| format!("source `in`: empty rows passed over: {}", empty.len()));
        assert_eq!(warnings, counted.unwrap_or_default());
        Ok(())
    });
}
