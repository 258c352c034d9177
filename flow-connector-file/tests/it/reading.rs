//! The file source.

use std::io::Write;

use flow_connector_file::FileSource;
use flow_core::{Fallible, Result, Row, Schema, Span};
use flow_format::{CsvRows, JsonRows};
use flow_runtime::{Location, Pipeline, RunOptions, StateBackend};
use flow_testkit::{PipelineHarness, Scratch, TestSink, assert_mentions};

const JSON: &str = "{\"id\":1,\"city\":\"Zürich\",\"sum\":1.5}\n{\"id\":2,\"city\":\"a,\\\"b\\\"\\nc\"}\n";
const CSV: &str = "id,city,sum\n1,Zürich,1.5\n2,\"a,\"\"b\"\"\nc\",\n";
const ROWS: [&str; 2] =
    [r#"{"id":1,"city":"Zürich","sum":1.5}"#, r#"{"id":2,"city":"a,\"b\"\nc","sum":null}"#];

fn source(folder: &Scratch, path: &str) -> Result<FileSource<Row>> {
    let schema = Schema::parse([("id", "int64"), ("city", "string"), ("sum", "double")])?;
    Ok(FileSource::new(path, JsonRows::new(schema))
        .format_for("csv", CsvRows::new(schema))
        .relative_to(folder.path("")))
}

fn job(source: FileSource<Row>, out: &TestSink<String>) -> Pipeline {
    let flow = Pipeline::new("job");
    flow.source("in", source).map(|row| row.to_string()).sink("out", out.clone());
    flow
}

/// Reads a file, resuming from a stored position after every row.
fn read(name: &str, content: impl AsRef<[u8]>) -> Fallible<Vec<String>> {
    let (folder, out) = (Scratch::new()?, TestSink::new());
    folder.write(name, content)?;
    PipelineHarness::new(0).restore_after_every_row().run(job(source(&folder, name)?, &out))?;
    Ok(out.output().values())
}

pub(crate) fn gzip(text: &str) -> Fallible<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes())?;
    Ok(encoder.finish()?)
}

#[test]
fn files_as_people_save_them_read_as_clean_ones() -> Fallible {
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let files: [(&str, Vec<u8>); 12] = [
        ("a.jsonl", format!("\u{feff}\r\n{}", JSON.replace('\n', "\r\n\r\n").trim_end()).into()),
        ("a.json", format!("[\n{}\n]", JSON.trim_end().replace('\n', " ,\n")).into()),
        ("spread.json", JSON.replace("{\"", "{\n  \"").into()),
        ("a.jsonl.gz", gzip(JSON)?),
        ("a.jsonl.zst", zstd::encode_all(JSON.as_bytes(), 1)?),
        ("wide.jsonl", utf16(JSON)),
        ("a.csv", CSV.into()),
        ("padded.csv", "id, city, sum\n1, \"Zürich\", 1.5\n2,\"a,\"\"b\"\"\nc\", \n".into()),
        ("A.CSV.GZ", gzip(CSV)?),
        ("wide.csv", utf16(CSV)),
        (
            "excel.csv",
            "Payments;;\r\n;;\r\n ID ;City;SUM\r\n1;Zürich;1,5\r\n;;\r\n2;\"a,\"\"b\"\"\nc\";N/A".into(),
        ),
        ("tabs.csv", "sum\tid\tnote\tcity\n1.5\t1.0\tx\tZürich\n\t2\t\t\"a,\"\"b\"\"\nc\"\n".into()),
    ];
    for (name, content) in files {
        assert_eq!(read(name, content)?, ROWS, "{name}");
    }
    Ok(())
}

#[test]
fn an_ambiguous_or_damaged_file_is_refused_with_its_place_and_the_way_out() -> Fallible {
    let whole = gzip(JSON)?;
    let files: [(&str, &[u8], &[&str]); 16] = [
        ("a.csv", b"id\tcity\tsum\n1\tx\t1,234\n", &["a.csv:2", "`decimal`"]),
        ("a.csv", b"id;city;sum\n1;x;1.234\n", &["a.csv:2", "`decimal`"]),
        ("a.csv", b"Payments\n1,x,2\nid,city,sum\n", &["a.csv:2", "above the header on line 3"]),
        ("a.csv", b"id\tcity\tsum\n1\t\"x\"\t2\n", &["a.csv:2", "`quote`"]),
        ("a.csv", b"id\tcity\tsum\n1\t\"x\t2\n2\ty\"\t3\n", &["a.csv:2", "`quote`"]),
        ("a.jsonl", b"{\"id\":1}\n{\"id\":2,\"_City\":\"x\"}\n", &["a.jsonl:2", "`_City`", "`city`"]),
        ("a.jsonl", b"{\0}\0\n\0", &["a.jsonl:1", "utf-16le"]),
        ("a.csv", b"id,city,sum\n1,Z\xfcrich,2\n", &["a.csv:2", "`encoding`"]),
        ("a.csv", b"id,city,sum\n1,x,\"1,234\"\n", &["a.csv:2", "`decimal`"]),
        ("a.csv", b"id;city;sum\n1;x;1,5\n2;x;1.234\n", &["a.csv:3", "`decimal`"]),
        ("a.csv", b"id,city,sum\n1,x,y,2\n", &["a.csv:2", "4 cells"]),
        ("a.csv", b"id,city,sum\n1,\"x,2\n", &["a.csv:2", "quote"]),
        ("a.csv", b"id,sum,city\n1,1,\"x\n2,2,\"y\n", &["a.csv:2", "closing quote"]),
        ("a.txt", b"[INFO] id,city\n", &["a.txt:1", "format: csv"]),
        ("a.json", b"[{\"id\":1},\n{\"id\":2}", &["a.json:2", "`]`"]),
        ("a.jsonl.gz", &whole[..whole.len() - 9], &["a.jsonl.gz", "whole"]),
    ];
    for (name, content, mentions) in files {
        assert_mentions(read(name, content).unwrap_err(), mentions);
    }
    Ok(())
}

#[test]
fn an_object_over_several_lines_that_is_never_closed_is_one_bad_row() -> Fallible {
    for torn in ["{\n\"id\": 2", "{\"id\": 2, \"city\": \"Os", "{\"id\": 2, \"more\": {\"a\": [\n{}]}"] {
        let (folder, flow, out) = (Scratch::new()?, Pipeline::new("job"), TestSink::new());
        folder.write("a.json", format!("{{\n\"id\": 1\n}}\n{torn}\n{{\"id\": 3}}\n"))?;
        let rows = flow.source("in", source(&folder, "a.json")?);
        let bad = rows.errors().map(|bad| bad.raw);
        rows.map(|row| row.to_json()["id"].to_string()).union(&bad).sink("out", out.clone());
        PipelineHarness::new(0).run(flow)?;
        out.output().assert_unordered(["1", torn, "3"].map(str::to_owned));
    }
    Ok(())
}

#[test]
fn a_folder_or_a_glob_reads_each_file_that_is_not_hidden() -> Fallible {
    let folder = Scratch::new()?;
    [
        ("in/a.jsonl", JSON),
        ("in/deep/b.csv", CSV),
        ("in/.part", "x"),
        ("in/_SUCCESS", "x"),
        ("in/_temporary/0/c.csv", "x"),
        ("in/.snapshot/d.csv", "x"),
    ]
    .into_iter()
    .try_for_each(|(name, text)| folder.write(name, text))?;
    for (path, files) in [("in", 2), ("in/*.jsonl", 1), ("in/**/*.csv", 1)] {
        let out = TestSink::new();
        PipelineHarness::new(0).workers(2..=2).run(job(source(&folder, path)?, &out))?;
        out.output().assert_unordered(ROWS.repeat(files).into_iter().map(str::to_owned));
    }
    Ok(())
}

#[test]
fn a_file_that_shrank_or_was_replaced_since_the_checkpoint_is_an_error() -> Fallible {
    for (changed, change) in [("{}\n".to_owned(), "has shrunk"), (JSON.replace("1.5", "9.5"), "was replaced")]
    {
        let (folder, out, harness) =
            (Scratch::new()?, TestSink::new(), PipelineHarness::new(0).checkpoints(&Location::in_memory()));
        folder.write("a.jsonl", JSON)?;
        harness.clone().stop_after_rows(1).run(job(source(&folder, "a.jsonl")?, &out))?;
        folder.write("a.jsonl", changed)?;
        assert_mentions(
            harness.run(job(source(&folder, "a.jsonl")?, &out)).unwrap_err(),
            &["a.jsonl", change],
        );
    }
    Ok(())
}

#[test]
fn following_takes_new_files_and_a_last_line_once_it_is_whole() -> Fallible {
    let (folder, out, (first, rest)) = (Scratch::new()?, TestSink::new(), JSON.split_at(45));
    folder.write("in/a.jsonl", first)?;
    let options = RunOptions::without_checkpoints()
        .state(StateBackend::Memory)
        .workers(2)
        .checkpoint_every(Span::millis(10));
    let running = job(source(&folder, "in")?.follow(true), &out).start(options)?;
    let has = |rows: usize| out.wait_for(rows);
    has(1)?;
    folder.write("in/b.csv", CSV)?;
    has(3)?;
    folder.append("in/a.jsonl", rest)?;
    has(4)?;
    running.stopper().stop();
    running.wait()?;
    out.output().assert_values([0, 0, 1, 1].map(|row| ROWS[row].to_owned()));
    Ok(())
}

#[test]
fn a_file_under_a_second_name_is_refused_rather_than_read_twice() -> Fallible {
    let (folder, out, harness) =
        (Scratch::new()?, TestSink::new(), PipelineHarness::new(0).checkpoints(&Location::in_memory()));
    folder.write("in/a.jsonl", JSON)?;
    harness.clone().stop_after_rows(1).run(job(source(&folder, "in")?, &out))?;
    let refusal =
        |path: &str| Fallible::Ok(harness.run(job(source(&folder, path)?, &out)).err().ok_or("it ran")?);
    assert_mentions(
        refusal(&folder.path("in").to_string_lossy())?,
        &["read twice", "spell the path as before"],
    );
    std::fs::rename(folder.path("in/a.jsonl"), folder.path("in/b.jsonl"))?;
    assert_mentions(refusal("in")?, &["in/a.jsonl"]);
    out.output().assert_values([ROWS[0].to_owned()]);
    Ok(())
}

#[test]
fn a_mark_is_a_decimal_one_where_that_is_usual_or_the_file_has_shown_it() -> Fallible {
    for rows in ["id\tcity\tsum\n1\t\t1.234", "id;city;sum\n1;;1,234", "id\tcity\tsum\n0\t\t0,5\n1\t\t1,234"]
    {
        assert_eq!(read("a.csv", rows)?.pop().as_deref(), Some(r#"{"id":1,"city":null,"sum":1.234}"#));
    }
    Ok(())
}

#[test]
fn a_tsv_is_read_as_plain_or_as_quoted_by_what_fits() -> Fallible {
    let files: [(&str, &[&str]); 5] = [
        ("1\t\"Big\" Apple\t\n2\t\"x\"\t\n", &["\"Big\" Apple", "\"x\""]),
        ("1\t\"open\t\n2\tnext\t\n", &["\"open", "next"]),
        ("1\t5\" disk\t\n2\t\"x\"\t\n", &["5\" disk", "\"x\""]),
        ("1\t\"a\tb\"\t\n2\t\"x\"\t\n", &["a\tb", "x"]),
        ("1\t\"say \"\"hi\"\"\"\t\n2\t\"a\nb\"\t\n", &["say \"hi\"", "a\nb"]),
    ];
    for (rows, cities) in files {
        let expected =
            (1..).zip(cities).map(|(id, city)| serde_json::json!({ "id": id, "city": city, "sum": null }));
        let found = read("a.csv", format!("id\tcity\tsum\n{rows}"))?;
        let found = found
            .iter()
            .map(|row| serde_json::from_str(row))
            .collect::<Result<Vec<serde_json::Value>, _>>()?;
        assert_eq!(found, expected.collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn a_path_that_cannot_be_read_whole_is_refused() -> Fallible {
    let folder = Scratch::new()?;
    folder.write(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"in/caf\xe9.jsonl"), JSON)?;
    folder.write("in/a.jsonl", JSON)?;
    folder.write("looped/a.jsonl", JSON)?;
    std::os::unix::fs::symlink("knot", folder.path("looped/knot"))?;
    for (path, mention) in
        [("in/*.jsonl", "not UTF-8"), ("looped/**/*.jsonl", "looped/knot"), ("s3://b/x", "`s3://`")]
    {
        let outcome = PipelineHarness::new(0).run(job(source(&folder, path)?, &TestSink::new()));
        assert_mentions(outcome.unwrap_err(), &[mention]);
    }
    Ok(())
}
