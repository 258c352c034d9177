//! Whole files, in folders and in S3.

use flow_connector_file::{Compression, Store, StoreSink, StoreSource};
use flow_core::{Fallible, Record, Source, SourceReader, Span};
use flow_format::{Json, JsonEncoder, RowMapping};
use flow_format_parquet::Parquet;
use flow_runtime::Pipeline;
use flow_testkit::{
    PipelineHarness, Process, S3Server, Scratch, TestOutput, TestSource, check_fencing, check_sink,
    check_source, for_seeds, wait_until,
};

use super::{copy, job, numbers, printed, run};
use crate::job::flow;

const NUMBERS: &str = "id: int64, n: int64";

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
struct Number {
    id: i64,
    n: i64,
}

fn records(count: i64) -> Vec<Number> {
    (0..count).map(|id| Number { id, n: id % 3 }).collect()
}

fn read_all<T: Record>(source: impl Source<Record = T>) -> Fallible<Vec<T>> {
    let mut reader = match SourceReader::open(source, None) {
        Err(error) if error.to_string().contains("no file") => return Ok(Vec::new()),
        reader => reader?,
    };
    let mut records = Vec::new();
    while !reader.is_finished() {
        records.extend(reader.poll(Span::seconds(1))?.into_iter().collect::<Result<Vec<_>, _>>()?);
    }
    Ok(records)
}

fn parquet_source(store: &Store) -> StoreSource<Number> {
    StoreSource::new(store.clone(), Parquet::new(), RowMapping::of())
        .partitioned_by(&["n"])
        .expect("it has that column")
}

fn parquet_sink(store: &Store) -> StoreSink<Number> {
    StoreSink::new(store.clone(), Parquet::new(), RowMapping::of())
        .partitioned_by(&["n"])
        .expect("it has that column")
}

fn parts(folder: &Scratch) -> Fallible<Vec<String>> {
    let names = folder.files("out")?.into_iter().map(|path| path.display().to_string());
    Ok(names.filter(|name| name.contains("/part-")).collect())
}

#[test]
fn the_contracts_hold_in_a_folder_and_in_s3_where_an_old_owner_commits_nothing() -> Fallible {
    let (server, folder) = (S3Server::start()?, Scratch::new()?);
    let in_s3 = |name: &str| {
        let settings = server.environment().into_iter().filter(|(name, _)| name.starts_with("AWS_"));
        settings.fold(Store::parse(&format!("s3://flow/{name}")), |store, (name, value)| {
            store?.s3_option(&name.to_lowercase(), &value)
        })
    };
    let in_folder =
        |name: &str| folder.write(format!("{name}/.keep"), "").map(|()| Store::local(folder.path(name)));
    for [one, other, text] in
        [[in_s3("a")?, in_s3("b")?, in_s3("c")?], [in_folder("a")?, in_folder("b")?, in_folder("c")?]]
    {
        check_sink(|| parquet_sink(&one).roll_size(1), records(9), || read_all(parquet_source(&one)))?;
        check_source(|| parquet_source(&one))?.assert_unordered(records(9));
        check_fencing(
            || parquet_sink(&other).roll_size(1),
            &records(3),
            || read_all(parquet_source(&other)),
        )?;

        let lines = || StoreSource::text(text.clone(), Json::<Number>::new());
        check_sink(
            || StoreSink::text(text.clone(), "jsonl", JsonEncoder::new(), Compression::Gzip),
            records(9),
            || read_all(lines()),
        )?;
        check_source(lines)?.assert_unordered(records(9));
    }
    Ok(())
}

#[test]
fn each_row_is_in_one_file_after_crashes_and_old_owners() {
    for_seeds(10, |random| {
        let (folder, flow) = (Scratch::new()?, Pipeline::new("job"));
        let store = Store::local(folder.path("out"));
        let sink = parquet_sink(&store).roll_size(random.pick(&[30, 1 << 20]));
        flow.source("in", TestSource::new(records(200))).sink("out", sink);
        PipelineHarness::new(random.seed())
            .workers(1..=3)
            .crashes(4)
            .old_owners(1)
            .storage_failures(0.05)
            .run(flow)?;
        TestOutput::from(read_all(parquet_source(&store))?).assert_unordered(records(200));
        Ok(())
    });
}

#[test]
fn many_checkpoints_make_one_file_which_a_stop_commits_or_else_the_next_start() -> Fallible {
    let folder = Scratch::new()?;
    // Such rows outgrow one part of a checkpoint's file, so that later checkpoints build on earlier ones.
    let line = |id: i64| format!("{{\"id\":{id},\"text\":\"{}\"}}\n", "a".repeat(20_000));
    let document = copy("id: int64, text: string", "file: { path: in.jsonl, follow: true }, max_rate: 1000", "file: { path: out, format: parquet }")
        .replace("sinks: {", "computations: { ids: { from: rows, select: id } }\nsinks: { seen: { from: ids, file: { path: seen } },");
    for round in 1..=2 {
        folder.append("in.jsonl", (600 * (round - 1)..600 * round).map(line).collect::<String>())?;
        let running = Process::start(&mut job(&folder, &document, "--workers 1 --checkpoint-every 20ms")?)?;
        wait_until("all are in a checkpoint", || {
            Ok(folder.committed("seen")?.messages().len() as i64 == 600 * round)
        })?;
        assert_eq!(parts(&folder)?.len() as i64, round - 1);
        if round == 1 {
            running.kill()?
        } else {
            running.terminate()?
        };
    }
    assert_eq!(parts(&folder)?.len(), 2);
    let ids = printed(&folder, &copy("id: int64", "file: { path: out, format: parquet }", "stdout: {}"))?;
    TestOutput::from(ids).assert_unordered((0..1200).map(|id| format!("{{\"id\":{id}}}")));
    Ok(())
}

#[test]
fn a_partitions_value_stays_in_its_folder_and_comes_back() -> Fallible {
    let values = [r#""../../x""#, r#""/""#, r#""..""#, r#""a=b%2F""#, r#""é *?""#, r#""a\nb""#, "null"];
    let rows = values.map(|value| format!("{{\"id\":1,\"day\":{value}}}"));
    let server = S3Server::start()?;
    for (path, format) in
        [("out", "parquet"), ("'s3://flow/a'", "avro"), ("'s3://flow/b'", "csv, compression: zstd")]
    {
        let folder = Scratch::new()?;
        folder.write("in.jsonl", rows.join("\n"))?;
        let file = format!("file: {{ path: {path}, partitioned_by: [day], format: {format} }}");
        let run = |source: &str, sink: &str| {
            Process::run(
                job(&folder, &copy("id: int64, day: string", source, sink), "--fresh")?
                    .envs(server.environment()),
            )
        };
        run("file: { path: in.jsonl }", &file)?.assert(0, &[]);
        assert!(
            parts(&folder)?.iter().all(|path| path.starts_with("out/day=") && path.matches('/').count() == 2)
        );
        let read = run(&file.replace(", compression: zstd", ""), "stdout: {}")?;
        TestOutput::from(read.assert(0, &[]).stdout.lines().map(str::to_owned).collect::<Vec<_>>())
            .assert_unordered(rows.clone());
    }
    Ok(())
}

#[test]
fn thousands_of_open_partitions_keep_to_the_bounds() -> Fallible {
    let folder = Scratch::new()?;
    let line = |id| format!("{{\"id\":{},\"text\":\"{}\"}}\n", id % 2000, "a".repeat(5000));
    folder.write("in.jsonl", (0..30_000).map(line).collect::<String>())?;
    let sink = "file: { path: out, format: parquet, partitioned_by: [id] }";
    let document = copy("id: int64, text: string", "file: { path: in.jsonl }", sink);
    let usage =
        Process::run(&mut job(&folder, &document, "--workers 1 --memory 48MiB")?)?.assert(0, &[]).usage;
    assert_eq!(parts(&folder)?.len(), 2000);
    assert!(usage.peak_mib < 2.0 * 48.0 + 40.0 && usage.descriptors < 100, "{usage:?}");
    Ok(())
}

#[test]
fn an_outage_of_s3_is_waited_out_and_an_old_owner_that_wakes_adds_nothing() -> Fallible {
    let (mut server, folder) = (S3Server::start()?, Scratch::new()?);
    folder.write("in.jsonl", numbers(0..5000).join("\n"))?;
    let sink = "file: { path: 's3://flow/out', format: parquet, roll: { age: 50ms } }";
    let document = copy(NUMBERS, "file: { path: in.jsonl }, max_rate: '${RATE:-1e9}'", sink);
    let environment = server.environment();
    let archived = || {
        let listing = Process::run(flow(&folder, "cat s3://flow/out").envs(environment.clone()))?;
        Fallible::Ok(listing.stdout.lines().map(str::to_owned).collect::<Vec<_>>())
    };
    let mut old = Process::start(
        job(&folder, &document, "--checkpoint-every 20ms")?.envs(environment.clone()).env("RATE", "50"),
    )?;
    wait_until("it has committed", || Ok(!archived()?.is_empty()))?;
    server.restart()?;
    let before = archived()?.len();
    wait_until("it has committed more", || Ok(archived()?.len() > before))?;
    old.pause()?;
    Process::run(job(&folder, &document, "")?.envs(environment.clone()))?.assert(0, &[]);
    old.resume()?;
    old.wait()?.assert(1, &["taken"]);
    TestOutput::from(archived()?).assert_unordered(numbers(0..5000));
    Ok(())
}

#[test]
fn a_file_that_is_cut_short_or_a_folder_that_has_output_is_named() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("in.jsonl", numbers(0..5).join("\n"))?;
    let write = copy(NUMBERS, "file: { path: in.jsonl }", "file: { path: out, format: parquet }");
    run(&folder, &write)?.assert(0, &[]);
    run(&folder, &write)?.assert(2, &["part-"]);
    folder.write("cut.parquet", &std::fs::read(folder.path(&parts(&folder)?[0]))?[..50])?;
    run(&folder, &copy(NUMBERS, "file: { path: cut.parquet }", "stdout: {}"))?
        .assert(1, &["cut.parquet", "whole"]);
    Ok(())
}
