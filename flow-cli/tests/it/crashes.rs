//! Real processes that are killed, paused, stopped, or cut off from their storage.

use std::process::Command;
use std::time::Duration;

use flow_core::Fallible;
use flow_testkit::{Process, Random, S3Server, wait_until};

use crate::job::Job;

#[test]
fn a_hundred_kills_with_changing_workers_lose_and_repeat_nothing() -> Fallible {
    let (job, mut random) = (Job::new(60_000)?, Random::new(1));
    for kill in 0..100 {
        let mut command = job.command(&format!(
            "--workers {} --state {}",
            random.size(1..=4),
            random.pick(&["rocksdb", "rocksdb", "memory"])
        ));
        // Every other one waits for progress first, so that a slow machine does not kill only during start-up.
        let process = if kill % 2 == 0 {
            Process::start(command.env("RATE", "3000"))?
        } else {
            job.start_slowly(&mut command)?
        };
        std::thread::sleep(Duration::from_millis(random.size(0..=120) as u64));
        let killed = process.kill()?;
        assert_eq!(killed.status, None, "{}", killed.stderr);
    }
    Process::run(&mut job.command(""))?.assert(0, &["resuming", "finished"]);
    let left: Vec<_> = job
        .folder
        .files("")?
        .into_iter()
        .filter(|file| file.to_string_lossy().contains("/.part") || file.ends_with("in-use"))
        .collect();
    assert!(left.is_empty(), "{left:?}");
    job.assert_output_is_whole()
}

#[test]
fn sigterm_stops_without_firing_open_windows() -> Fallible {
    let job = Job::new(900)?;
    job.start_slowly(&mut job.command(""))?
        .terminate()?
        .assert(0, &["has stopped", "wrote 0 rows to `sums`"]);
    Process::run(&mut job.command("--workers 1"))?.assert(0, &["finished"]);
    Process::run(&mut job.command(""))?.assert(0, &["already finished"]);
    Process::run(&mut job.command("--fresh"))?.assert(2, &["out/ids", "earlier output"]);
    job.assert_output_is_whole()
}

#[test]
fn a_paused_owner_that_wakes_after_a_takeover_stops_and_does_no_harm() -> Fallible {
    let job = Job::new(6000)?;
    let mut old = job.start_slowly(&mut job.command(""))?;
    old.pause()?;
    let new = job.start_slowly(&mut job.command("--workers 3"))?;
    old.resume()?;
    old.wait()?.assert(1, &["taken this job over"]);
    new.terminate()?.assert(0, &["stopped"]);
    Process::run(&mut job.command(""))?.assert(0, &["finished"]);
    job.assert_output_is_whole()
}

#[test]
fn a_disk_that_takes_no_more_loses_nothing() -> Fallible {
    let job = Job::new(20_000)?;
    job.start_slowly(&mut job.command(""))?.kill()?;
    // Writes past this size fail, as they would on a full disk.
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 64; exec \"$0\" run job.yaml --state-dir . --checkpoint-every 1h",
        env!("CARGO_BIN_EXE_flow"),
    ]);
    Process::run(limited.current_dir(job.folder.path("")))?
        .assert(1, &["cannot write", "run again to resume"]);
    Process::run(&mut job.command(""))?.assert(0, &["finished"]);
    job.assert_output_is_whole()
}

#[test]
fn checkpoints_in_s3_outlast_an_outage_and_restore_with_nothing_local() -> Fallible {
    let (job, mut s3) = (Job::new(30_000)?, S3Server::start()?);
    let environment = s3.environment();
    let command = |options: &str| {
        let mut command = job.command(&format!("--checkpoints s3://flow/jobs/one {options}"));
        command.envs(environment.clone());
        command
    };
    let process = job.start_slowly(&mut command("--workers 2 --state-dir first"))?;
    s3.kill();
    wait_until("a checkpoint has failed", || Ok(process.stderr()?.contains("cannot store a checkpoint")))?;
    let before = job.committed_ids()?;
    s3.restart()?;
    wait_until("it commits again", || Ok(job.committed_ids()? > before))?;
    assert!(!process.kill()?.stderr.contains("flow-test-secret"));
    std::fs::remove_dir_all(job.folder.path("first"))?;
    Process::run(&mut command("--workers 3 --state-dir second"))?.assert(0, &["resuming", "finished"]);
    assert!(!job.folder.path(".flow").exists());
    job.assert_output_is_whole()
}
