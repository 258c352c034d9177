//! Messages, exit statuses and the standard streams.

use std::fs::File;
use std::process::Command;

use flow_core::Fallible;
use flow_testkit::{Process, Scratch, assert_mentions};

use crate::job::{DOCUMENT, Job, flow};

#[test]
fn check_prints_schemas_and_touches_nothing() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("job.yaml", DOCUMENT)?;
    assert_mentions(
        &Process::run(&mut flow(&folder, "check job.yaml"))?.assert(0, &["valid"]).stdout,
        &["stream sums: { key: int64, total: int64 }"],
    );
    assert_eq!(folder.path("").read_dir()?.count(), 1);
    folder.write("job.yaml", DOCUMENT.replace("path: in", "path: in, folow: true"))?;
    Process::run(&mut flow(&folder, "check job.yaml"))?.assert(2, &["job.yaml:5:23", "`follow`"]);
    Ok(())
}

#[test]
fn wrong_arguments_give_status_two() -> Fallible {
    let job = Job::new(0)?;
    for (arguments, mention) in [
        ("run nothing.yaml", "nothing.yaml"),
        ("run job.yaml --workers 0", "--workers"),
        ("run job.yaml --http 9464", "127.0.0.1:9464"),
        ("run job.yaml --memory 256", "256MiB"),
        ("run job.yaml --checkpoints gs://x", "s3://"),
    ] {
        Process::run(&mut flow(&job.folder, arguments))?.assert(2, &[mention]);
    }
    Ok(())
}

#[test]
fn after_a_broken_row_is_mended_the_same_command_goes_on() -> Fallible {
    let job = Job::new(3000)?;
    let whole = std::fs::read_to_string(job.folder.path("in/0.jsonl"))?;
    job.folder.write("in/0.jsonl", whole.replace("{\"id\":2700,", "{\"id\":oops,"))?;
    job.start_slowly(&mut job.command(""))?.kill()?;
    Process::run(&mut job.command(""))?.assert(1, &["in/0.jsonl:901", "not valid JSON"]);
    std::fs::remove_file(job.folder.path("in/0.jsonl"))?;
    Process::run(&mut job.command(""))?.assert(1, &["in/0.jsonl"]);
    job.folder.write("in/0.jsonl", whole)?;
    Process::run(&mut job.command(""))?.assert(0, &["resuming"]);
    job.assert_output_is_whole()
}

#[test]
fn standard_input_goes_to_standard_output_and_to_csv() -> Fallible {
    let folder = Scratch::new()?;
    let sinks = "{ screen: { from: in, stdout: {} }, sheet: { from: in, file: { path: out, format: csv, for_spreadsheet: true } } }";
    folder.write("job.yaml", format!("sources: {{ in: {{ file: {{ path: '-' }}, schema: {{ text: string, typo: int64 }} }} }}\nsinks: {sinks}"))?;
    folder.write("input", "{\"text\": \"=1+1\"}\n")?;
    let finished = Process::run(flow(&folder, "run job.yaml").stdin(File::open(folder.path("input"))?))?;
    assert_eq!(
        finished.assert(0, &["no row had the field `typo`"]).stdout,
        "{\"text\":\"=1+1\",\"typo\":null}\n"
    );
    folder.committed("out")?.assert_values(["text,typo", "'=1+1,"].map(str::to_owned));
    folder.write("twice.yaml", "sources: { a: &a { file: { path: '-' }, schema: { n: int64 } }, b: *a }")?;
    Process::run(&mut flow(&folder, "check twice.yaml"))?.assert(2, &["source `b`", "standard input"]);
    Ok(())
}

#[test]
fn ten_thousand_files_are_read_with_256_descriptors() -> Fallible {
    let job = Job::new(0)?;
    (0..10_000).try_for_each(|id| {
        job.folder.write(format!("in/{id}.jsonl"), format!("{{\"id\":{id},\"key\":0,\"at\":{id}}}\n"))
    })?;
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        "ulimit -n 256; exec \"$0\" run job.yaml --state-dir . --workers 3",
        env!("CARGO_BIN_EXE_flow"),
    ]);
    Process::run(limited.current_dir(job.folder.path("")))?
        .assert(0, &["read 10000 rows", "wrote 10 rows to `sums`"]);
    Ok(())
}

#[test]
fn test_runs_cases_and_shows_how_one_differs() -> Fallible {
    let job = Job::new(0)?;
    let case = |name: &str, total: i64| {
        format!(
            "- {{ name: {name}, pipeline: job.yaml, given: {{ events: [{{ id: 2, key: 1, at: 0 }}] }}, expect: {{ sums: [{{ key: 1, total: {total} }}] }} }}\n"
        )
    };
    job.folder.write("cases.yaml", case("right", 2) + &case("wrong", 3))?;
    let stdout = Process::run(&mut flow(&job.folder, "test cases.yaml"))?
        .assert(1, &["1 of 2 cases failed"])
        .stdout
        .clone();
    assert_mentions(
        stdout,
        &[
            "ok     cases.yaml: right",
            "FAILED cases.yaml: wrong",
            "- {\"key\":1,\"total\":3}",
            "+ {\"key\":1,\"total\":2}",
        ],
    );
    Process::run(&mut flow(&job.folder, "test cases.yaml --only right --crashes 3 --workers 2"))?
        .assert(0, &[]);
    assert!(!job.folder.path("out").exists());
    Ok(())
}

#[test]
fn graph_has_each_step_once_however_it_is_compiled() -> Fallible {
    let folder = Scratch::new()?;
    let more = "  same: { from: events }\n  firsts: { from: [events, same], where: id > 0, key: key, dedupe: { within: 1s }, select: [id] }\nsinks:\n  late: { from: firsts.late, stdout: {} }";
    folder.write("job.yaml", DOCUMENT.replace("sinks:", more))?;
    let chart = Process::run(&mut flow(&folder, "graph job.yaml"))?.assert(0, &[]).stdout.clone();
    assert_mentions(
        &chart,
        &["step3[\"same\"]", "step0 --> step4", "step3 --> step4", "step4 -.->|\"late\"| step5"],
    );
    assert_eq!((chart.matches("firsts").count(), chart.matches("->").count()), (1, 8), "{chart}");
    Ok(())
}

#[test]
fn completions_are_a_script_that_knows_the_options() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("flow.bash", Process::run(&mut flow(&folder, "completions bash"))?.stdout)?;
    let script =
        "source ./flow.bash; COMP_WORDS=(flow run --ht); COMP_CWORD=2; _flow flow --ht run; echo $COMPREPLY";
    assert_eq!(Process::run(folder.command("bash", "-c").arg(script))?.assert(0, &[]).stdout, "--http\n");
    Ok(())
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() -> Fallible {
    let job = Job::new(3000)?;
    job.start_slowly(&mut job.command("--checkpoints cp"))?.terminate()?;
    let printing = DOCUMENT.replace("file: { path: out/ids }", "stdout: {}");
    job.folder.write("mixed.yaml", printing.replace("out/", "other/"))?;
    job.folder.write(
        "print.yaml",
        printing.replace("file: { path: out/sums, roll: { size: 1KiB } }", "stdout: {}"),
    )?;
    // Its other sink would be left short of rows.
    let (reader, writer) = std::io::pipe()?;
    drop(reader);
    let output = flow(&job.folder, "run mixed.yaml --checkpoints mixed").stdout(writer).output()?;
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(String::from_utf8_lossy(&output.stderr), &["standard output", "other sinks"]);
    for arguments in [
        "run print.yaml",
        "check job.yaml",
        "graph job.yaml",
        "schema",
        "completions zsh",
        "inspect cp",
        "inspect cp --computation sums",
    ] {
        let (reader, writer) = std::io::pipe()?;
        drop(reader);
        let output = flow(&job.folder, arguments).stdout(writer).output()?;
        assert_eq!(
            (output.status.code(), &*String::from_utf8_lossy(&output.stderr)),
            (Some(0), ""),
            "{arguments}"
        );
    }
    Ok(())
}
