//! What is in the checkpoints' folder, and what happens to it.

use std::os::unix::fs::MetadataExt;

use flow_core::Fallible;
use flow_testkit::{Process, wait_until};

use crate::job::{DOCUMENT, Job, flow};

#[test]
fn checkpoints_are_closed_to_other_accounts_and_hold_no_variables_value() -> Fallible {
    let job = Job::new(3000)?;
    let document = DOCUMENT
        .replace("sum(id) AS", "\"sum(id + length('${TOKEN}')) AS")
        .replace("total]", "total\"]")
        .replace("select: [id]", "select: [id, \"1 / (id * length('${TOKEN}')) AS share\"]");
    job.folder
        .write("job.yaml", format!("{document}  bad: {{ from: ids.errors, file: {{ path: out/bad }} }}\n"))?;
    let stopped = job.start_slowly(job.command("").env("TOKEN", "hunter2"))?.terminate()?;
    Process::run(&mut flow(&job.folder, "savepoint .flow/job saved"))?.assert(0, &[]);
    let inspected = Process::run(&mut flow(&job.folder, "inspect .flow/job --json"))?;
    let refused = Process::run(job.command("").env("TOKEN", "hunter33"))?;
    refused.assert(2, &["${TOKEN}"]);
    let bad = job.folder.committed("out/bad")?.values().concat();
    assert!(bad.contains("${TOKEN}"), "{bad}");
    for text in [stopped.stderr, inspected.stdout, refused.stderr, bad] {
        assert!(!text.contains("hunter"), "{text}");
    }
    for file in [job.folder.files(".flow/job")?, job.folder.files("saved")?].concat() {
        assert!(!String::from_utf8_lossy(&std::fs::read(job.folder.path(&file))?).contains("hunter"));
        for path in file.ancestors().filter(|path| !path.as_os_str().is_empty()) {
            assert_eq!(job.folder.path(path).metadata()?.mode() & 0o077, 0, "{}", path.display());
        }
    }
    Ok(())
}

#[test]
fn data_that_has_expired_is_uploaded_again() -> Fallible {
    let job = Job::new(3000)?;
    // The first file's keys get no more rows, so later checkpoints go on referring to the data that holds them.
    job.folder.write(
        "job.yaml",
        DOCUMENT.replace(
            "[key], window: { tumbling: 1s }, select: [key,",
            "[id], window: { global: true }, select: [id,",
        ),
    )?;
    let running = job.start_slowly(&mut job.command(""))?;
    wait_until("it has noticed", || {
        job.folder
            .files(".flow/job/data")?
            .iter()
            .for_each(|file| drop(std::fs::remove_file(job.folder.path(file))));
        Ok(running.stderr()?.contains("lifecycle rule"))
    })?;
    running.terminate()?.assert(0, &[]);
    Process::run(&mut job.command(""))?.assert(0, &["wrote 3000 rows to `sums`"]);
    Ok(())
}

#[test]
fn what_a_dead_process_left_is_removed_at_the_next_start() -> Fallible {
    let job = Job::new(3000)?;
    job.start_slowly(&mut job.command(""))?.kill()?;
    let leftovers = [".flow/job/data/00000000000000000001/0-999.0", "flow-state-dead/000001.sst"];
    leftovers.iter().try_for_each(|file| job.folder.write(file, "x"))?;
    Process::run(&mut job.command(""))?.assert(0, &[]);
    assert_eq!(leftovers.map(|file| job.folder.path(file).exists()), [false; 2]);
    Ok(())
}
