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

fn gzip(text: &str) -> Fallible<Vec<u8>> {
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
    let files: [(&str, &[u8], &[&str]); 9] = [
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
fn a_folder_or_a_glob_reads_each_file_that_is_not_hidden() -> Fallible {
    let folder = Scratch::new()?;
    [("in/a.jsonl", JSON), ("in/deep/b.csv", CSV), ("in/.part", "x"), ("in/_SUCCESS", "x")]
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
fn a_followed_name_can_be_used_again_but_its_file_not_rewritten() -> Fallible {
    let (folder, out) = (Scratch::new()?, TestSink::new());
    let options = RunOptions::without_checkpoints()
        .state(StateBackend::Memory)
        .workers(1)
        .checkpoint_every(Span::millis(10));
    folder.write("in/a.jsonl", JSON)?;
    let running = job(source(&folder, "in")?.follow(true), &out).start(options)?;
    let has = |rows: usize| out.wait_for(rows);
    has(2)?;
    std::fs::remove_file(folder.path("in/a.jsonl"))?;
    // Once a later file has been read, the removal has been seen too.
    folder.write("in/b.jsonl", JSON)?;
    has(4)?;
    folder.write("in/.new", JSON)?;
    std::fs::rename(folder.path("in/.new"), folder.path("in/a.jsonl"))?;
    has(6)?;
    std::fs::File::options()
        .write(true)
        .open(folder.path("in/a.jsonl"))?
        .write_all(JSON.replace("1.5", "9.5").repeat(2).as_bytes())?;
    assert_mentions(running.wait().unwrap_err(), &["in/a.jsonl", "was replaced"]);
    Ok(())
}

#[test]
fn numbers_that_could_all_be_thousands_get_a_warning() -> Fallible {
    for (second, warnings) in [("12,000", 1), ("0,5", 0)] {
        let folder = Scratch::new()?;
        folder.write("a.csv", format!("id;city;sum\n1;x;1,234\n2;x;{second}\n"))?;
        assert_eq!(
            PipelineHarness::new(0)
                .run(job(source(&folder, "a.csv")?, &TestSink::new()))?
                .summary
                .warnings()
                .len(),
            warnings
        );
    }
    Ok(())
}
