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
