//! Starts that would repeat rows, or take one job for another.

use flow_core::Fallible;
use flow_testkit::Process;

use crate::job::{DOCUMENT, Job, flow};

/// Moves the committed files to `taken`, as a consumer would.
fn consume(job: &Job) -> Fallible {
    for file in job.folder.files("out")?.iter().filter(|file| file.to_string_lossy().contains("/part-")) {
        job.folder.write(std::path::Path::new("taken").join(file), std::fs::read(job.folder.path(file))?)?;
        std::fs::remove_file(job.folder.path(file))?;
    }
    Ok(())
}

#[test]
fn committed_files_may_be_moved_away_after_any_crash() -> Fallible {
    let job = Job::new(3000)?;
    for _ in 0..4 {
        job.start_slowly(&mut job.command(""))?.kill()?;
        consume(&job)?;
    }
    // The folder still knows of its output.
    Process::run(&mut job.command("--checkpoints lost"))?.assert(2, &["another job has committed files"]);
    Process::run(&mut job.command(""))?.assert(0, &[]);
    job.folder.copy_in(job.folder.path("taken"), "")?;
    assert!(!job.folder.path("out/ids/.flow-ledger").exists());
    job.assert_output_is_whole()
}

#[test]
fn of_two_jobs_on_one_empty_folder_one_runs() -> Fallible {
    let job = Job::new(3000)?;
    job.folder.write("job.yaml", DOCUMENT.replace("out/sums", "'${SUMS}'"))?;
    let start = |name: &str| {
        let mut command =
            flow(&job.folder, &format!("run job.yaml --checkpoints {name} --checkpoint-every 1h"));
        Process::start(command.env("RATE", "2000").env("SUMS", format!("sums-{name}")))
    };
    let (first, second) = (start("a")?, start("b")?);
    let mut statuses = [first.wait()?.status, second.wait()?.status];
    statuses.sort();
    assert_eq!((statuses, job.committed_ids()?), ([Some(0), Some(2)], 3000));
    Ok(())
}

#[test]
fn a_savepoint_behind_committed_files_is_refused_even_once_they_are_gone() -> Fallible {
    let job = Job::new(3000)?;
    job.start_slowly(&mut job.command(""))?.terminate()?;
    Process::run(&mut flow(&job.folder, "savepoint .flow/job saved"))?.assert(0, &[]);
    job.start_slowly(&mut job.command(""))?.terminate()?;
    for _ in 0..2 {
        Process::run(&mut job.command("--from-savepoint saved --checkpoints new"))?
            .assert(2, &["after the savepoint"]);
        consume(&job)?;
    }
    Ok(())
}

#[test]
fn a_source_that_contains_a_sinks_folder_and_a_path_with_a_scheme_are_refused() -> Fallible {
    let job = Job::new(10)?;
    for (from, to, mention) in [
        ("path: in", "path: out, follow: true", "out/ids"),
        ("path: in", "path: '**/*.jsonl', follow: true", "out/ids"),
        ("path: in", "path: 'gs://b/x'", "`gs://`"),
        ("path: out/ids", "path: 'hdfs://lake/x'", "`hdfs://`"),
    ] {
        job.folder.write("job.yaml", DOCUMENT.replace(from, to))?;
        Process::run(&mut job.command(""))?.assert(2, &[mention]);
    }
    Ok(())
}

#[test]
fn a_finished_job_stands_only_for_the_same_document_and_input() -> Fallible {
    let job = Job::new(30)?;
    job.folder.write("job.yaml", DOCUMENT.replace("path: in", "path: 'in/${DAY}.jsonl'"))?;
    let run = |day: &str| Process::run(job.command("").env("DAY", day));
    run("0")?.assert(0, &[]);
    run("0")?.assert(0, &["already finished"]);
    run("1")?.assert(2, &["in/1.jsonl", "--fresh"]);
    job.folder.append("in/0.jsonl", "{}\n")?;
    run("0")?.assert(2, &["has grown"]);
    job.folder
        .write("job.yaml", DOCUMENT.replace("path: in", "path: in/0.jsonl").replace("[id]", "[key]"))?;
    run("0")?.assert(2, &["has finished", "--fresh"]);
    Ok(())
}

#[test]
fn a_finished_job_does_not_stand_for_other_input_from_a_pipe() -> Fallible {
    let job = Job::new(30)?;
    job.folder.write("job.yaml", DOCUMENT.replace("path: in", "path: '-'"))?;
    for (file, status) in [("in/0.jsonl", 0), ("in/1.jsonl", 2)] {
        let output = job.command("").stdin(std::fs::File::open(job.folder.path(file))?).output()?;
        assert_eq!(output.status.code(), Some(status));
    }
    Ok(())
}

#[test]
fn a_source_is_read_again_from_a_time_and_the_job_says_what_repeats() -> Fallible {
    let job = Job::new(3000)?;
    Process::run(&mut job.command(""))?.assert(0, &[]);
    let again = "--read-from events=1970-01-01T00:00:02Z";
    Process::run(&mut job.command(again))?.assert(0, &["a second time", "watermark starts again"]);
    Process::run(&mut job.command(again))?.assert(0, &["already finished"]);
    assert_eq!(job.committed_ids()?, 4000);
    Ok(())
}

#[test]
fn checkpoints_that_were_restored_from_an_older_copy_are_refused() -> Fallible {
    let job = Job::new(3000)?;
    job.start_slowly(&mut job.command(""))?.terminate()?;
    job.folder.copy_in(job.folder.path(".flow/job"), "backup")?;
    job.start_slowly(&mut job.command(""))?.terminate()?;
    for _ in 0..2 {
        Process::run(&mut job.command("--checkpoints backup"))?.assert(1, &["restore the newer checkpoints"]);
        consume(&job)?;
    }
    Ok(())
}
