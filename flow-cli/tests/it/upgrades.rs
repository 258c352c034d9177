//! Changed documents, savepoints and damaged checkpoints.

use flow_core::Fallible;
use flow_testkit::Process;

use crate::job::{DOCUMENT, Job, flow};

fn stopped_job() -> Fallible<Job> {
    let job = Job::new(3000)?;
    job.start_slowly(&mut job.command(""))?.terminate()?.assert(0, &[]);
    Ok(job)
}

#[test]
fn a_change_under_state_is_refused_with_both_sides_and_a_new_step_is_not() -> Fallible {
    let job = stopped_job()?;
    let changes: [(&str, &str, &[&str]); 3] = [
        ("tumbling: 1s", "tumbling: 2s", &["tumbling 1s", "tumbling 2s"]),
        ("key: [key]", "key: [key, id]", &["{ key: int64 }", "{ key: int64, id: int64 }"]),
        ("sum(id)", "max(id)", &["sum(id)", "max(id)"]),
    ];
    for (from, to, mentions) in changes {
        job.folder.write("job.yaml", DOCUMENT.replace(from, to))?;
        Process::run(&mut job.command(""))?.assert(2, &[mentions, &["--drop-state sums"]].concat());
    }
    job.folder.write(
        "job.yaml",
        DOCUMENT
            .replace("sum(id)", "SUM( id )")
            .replace("computations:", "computations:\n  new: { from: events, dedupe: { within: 1s } }"),
    )?;
    Process::run(&mut job.command(""))?.assert(0, &["resuming"]);
    job.assert_output_is_whole()
}

#[test]
fn state_can_be_dropped_on_purpose() -> Fallible {
    let job = stopped_job()?;
    job.folder.write("job.yaml", DOCUMENT.replace("tumbling: 1s", "tumbling: 1h"))?;
    Process::run(&mut job.command("--drop-state sums"))?.assert(0, &["dropping", "wrote 97 rows to `sums`"]);
    Ok(())
}

#[test]
fn a_savepoint_starts_a_job_whose_checkpoints_are_gone() -> Fallible {
    let job = stopped_job()?;
    Process::run(&mut flow(&job.folder, "savepoint .flow/job saved"))?.assert(0, &["saved checkpoint"]);
    Process::run(&mut flow(&job.folder, "savepoint .flow/job saved"))?.assert(2, &["not empty"]);
    std::fs::remove_dir_all(job.folder.path(".flow"))?;
    let saved = job.folder.files("saved")?;
    job.start_slowly(&mut job.command("--from-savepoint saved --workers 3"))?.kill()?;
    Process::run(&mut job.command("--from-savepoint saved"))?.assert(0, &["finished"]);
    assert_eq!(job.folder.files("saved")?, saved);
    job.assert_output_is_whole()
}

#[test]
fn a_damaged_checkpoint_is_named_and_never_passed_over() -> Fallible {
    let job = stopped_job()?;
    Process::run(&mut flow(&job.folder, "savepoint .flow/job saved"))?.assert(0, &[]);
    let newest = job.folder.files(".flow/job/manifests")?.pop().ok_or("no manifest")?;
    let data = job.folder.files("saved/data")?.remove(0);
    for (file, options) in [(newest, ""), (data, "--checkpoints other --from-savepoint saved")] {
        job.folder.append(&file, "x")?;
        Process::run(&mut job.command(options))?.assert(1, &[&file.to_string_lossy(), "checksum"]);
    }
    Ok(())
}

#[test]
fn old_checkpoints_are_cleaned_up() -> Fallible {
    let job = stopped_job()?;
    Process::run(&mut job.command("--keep-checkpoints 1"))?.assert(0, &[]);
    // Each start's claim stays, and the newest manifest.
    assert_eq!(
        (job.folder.files(".flow/job/manifests")?.len(), job.folder.files(".flow/job/data")?.len()),
        (3, 0)
    );
    Ok(())
}

#[test]
fn a_dry_run_lists_what_would_happen_and_neither_it_nor_a_refusal_stops_the_job() -> Fallible {
    let job = Job::new(30_000)?;
    let mut running = job.start_slowly(&mut job.command(""))?;
    let check = |options: &str| {
        Process::run(&mut flow(&job.folder, &format!("check new.yaml --checkpoints .flow/job {options}")))
    };
    let verdicts = |text: &str| {
        text.lines()
            .map(|line| line.split_whitespace().take(2).collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
    };

    let with_new_step =
        DOCUMENT.replace("computations:", "computations:\n  once: { from: events, dedupe: { within: 1s } }");
    job.folder.write("new.yaml", with_new_step.replace("key: [key],", "where: id > 5, key: [key],"))?;
    let listed = verdicts(&check("")?.assert(0, &["would start"]).stdout);
    for line in ["kept events", "kept sums", "new once", "changed sums"] {
        assert!(listed.iter().any(|found| found == line), "no `{line}` in {listed:?}");
    }

    job.folder.write("new.yaml", DOCUMENT.replace("tumbling: 1s", "tumbling: 2s"))?;
    assert!(verdicts(&check("")?.assert(2, &[]).stdout).contains(&"refused sums".to_owned()));
    assert!(
        verdicts(&check("--drop-state sums")?.assert(0, &[]).stdout).contains(&"dropped sums".to_owned())
    );
    job.folder.write("moved.yaml", DOCUMENT.replace("path: in", "path: nowhere"))?;
    Process::run(&mut flow(&job.folder, "run new.yaml"))?.assert(2, &["--drop-state sums"]);
    Process::run(&mut flow(&job.folder, "run moved.yaml"))?.assert(1, &["nowhere"]);

    let before = job.committed_ids()?;
    flow_testkit::wait_until("it goes on", || {
        Ok(!running.is_running()? || job.committed_ids()? > before + 30)
    })?;
    running.terminate()?.assert(0, &[]);
    Ok(())
}

#[test]
fn a_state_is_not_given_a_second_meaning() -> Fallible {
    let job = Job::new(3000)?;
    let document = DOCUMENT.replace(
        "sums: { from: events,",
        "priced: { from: events, select: [key, id * 2 AS id] }\n  sums: { from: priced,",
    );
    job.folder.write("job.yaml", &document)?;
    job.start_slowly(&mut job.command(""))?.terminate()?.assert(0, &[]);
    for (from, to) in [("id * 2", "id * 3"), ("column: at", "column: id")] {
        job.folder.write("job.yaml", document.replace(from, to))?;
        Process::run(&mut job.command(""))?.assert(2, &["would mix", "--drop-state sums"]);
    }
    Process::run(&mut job.command("--drop-state sums"))?.assert(0, &["dropping"]);
    Ok(())
}

#[test]
fn a_watermark_that_a_wrong_time_has_set_can_be_reset() -> Fallible {
    let job = Job::new(0)?;
    let document = DOCUMENT.replace("path: in", "path: in/0.jsonl, follow: true");
    let run_until = |rows: usize, options: &str| {
        let running = Process::start(&mut job.command(options))?;
        flow_testkit::wait_until("the rows are read", || Ok(job.committed_ids()? == rows))?;
        running.terminate()
    };
    job.folder.write("job.yaml", document.replace("column: at", "column: at, max_ahead: 100000d"))?;
    job.folder.append("in/0.jsonl", "{\"id\":1,\"key\":0,\"at\":\"2162-01-01T00:00:00Z\"}\n")?;
    run_until(1, "")?.assert(0, &[]);

    job.folder.write("job.yaml", document)?;
    job.folder.append("in/0.jsonl", "{\"id\":2,\"key\":0,\"at\":0}\n{\"id\":3,\"key\":0,\"at\":5000}\n")?;
    Process::run(&mut job.command(""))?.assert(2, &["2162", "--reset-watermarks"]);
    run_until(3, "--reset-watermarks")?.assert(0, &[]);
    job.folder.committed("out/sums")?.assert_values([r#"{"key":0,"total":2}"#.to_owned()]);
    Ok(())
}
