//! Followed files that are rotated, compressed and deleted, while the job runs and while it is stopped.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;

use flow_connector_file::FileSource;
use flow_core::{Fallible, Span};
use flow_runtime::{Location, Pipeline, RunOptions, RunningJob, StateBackend};
use flow_testkit::{Scratch, TestSink, assert_mentions, wait_until};

use crate::reading::gzip;

#[derive(Clone, serde::Deserialize)]
struct Line {
    n: usize,
}

fn lines(numbers: Range<usize>) -> String {
    numbers.map(|number| format!("{{\"n\":{number}}}\n")).collect()
}

struct Logs {
    folder: Scratch,
    path: &'static str,
    accepted_loss: String,
    out: TestSink<usize>,
}

impl Logs {
    /// With the numbers below 100 in `in/app.log`.
    fn new(path: &'static str) -> Fallible<Self> {
        let folder = Scratch::new()?;
        folder.write("in/app.log", lines(0..100))?;
        fs::create_dir(folder.path("old"))?;
        Ok(Self { folder, path, accepted_loss: String::new(), out: TestSink::new() })
    }

    fn start_with(&self, interval: Span) -> Fallible<RunningJob> {
        let flow = Pipeline::new("job");
        let source = FileSource::json::<Line>(self.path).relative_to(self.folder.path("")).follow(true);
        flow.source("in", source.skip_lost(&self.accepted_loss))
            .map(|line| line.n)
            .sink("out", self.out.clone());
        let options =
            RunOptions::new(Location::folder(self.folder.path("checkpoints"))).state(StateBackend::Memory);
        Ok(flow.start(options.workers(2).checkpoint_every(interval))?)
    }

    fn start(&self) -> Fallible<RunningJob> {
        self.start_with(Span::millis(20))
    }

    /// Stops the job once it has the numbers below `count`, each once.
    #[track_caller]
    fn stop_at(&self, count: usize, job: RunningJob) -> Fallible {
        let waited = self.out.wait_for(count);
        job.stopper().stop();
        job.wait()?;
        self.out.output().assert_unordered(0..count);
        waited
    }

    fn rename(&self, from: &str, to: &str) -> Fallible {
        Ok(fs::rename(self.folder.path(from), self.folder.path(to))?)
    }

    fn compress(&self, from: &str, to: &str) -> Fallible {
        self.folder.write(to, gzip(&fs::read_to_string(self.folder.path(from))?)?)?;
        Ok(fs::remove_file(self.folder.path(from))?)
    }
}

#[test]
fn a_renamed_file_is_read_to_its_end_wherever_it_goes_and_the_new_one_from_its_start() -> Fallible {
    for (path, rotated) in [("in", "in/app.log.1"), ("in/app.log", "in/app.log.1"), ("in", "old/app.log")] {
        let logs = Logs::new(path)?;
        let (job, mut writer) =
            (logs.start()?, File::options().append(true).open(logs.folder.path("in/app.log"))?);
        logs.out.wait_for(100)?;
        logs.rename("in/app.log", rotated)?;
        logs.folder.write("in/app.log", lines(100..110))?;
        logs.out.wait_for(110)?;
        writer.write_all(lines(110..120).as_bytes())?;
        logs.stop_at(120, job)?;
        writer.write_all(lines(120..125).as_bytes())?;
        logs.folder.append("in/app.log", lines(125..130))?;
        logs.stop_at(130, logs.start()?)?;
    }
    Ok(())
}

#[test]
fn a_rotation_while_the_job_is_stopped_loses_and_repeats_nothing() -> Fallible {
    type Rotate = fn(&Logs) -> Fallible;
    let rotations: [Rotate; 3] = [
        |logs| logs.rename("in/app.log", "in/app.log.1"),
        |logs| logs.compress("in/app.log", "in/app.log.1.gz"),
        // The write that follows truncates the original.
        |logs| Ok(fs::copy(logs.folder.path("in/app.log"), logs.folder.path("in/app.log.1")).map(drop)?),
    ];
    for (rotate, path) in rotations.iter().flat_map(|rotate| [(rotate, "in"), (rotate, "in/app.log")]) {
        let logs = Logs::new(path)?;
        logs.stop_at(100, logs.start()?)?;
        logs.folder.append("in/app.log", lines(100..110))?;
        rotate(&logs)?;
        logs.folder.write("in/app.log", lines(110..300))?;
        logs.stop_at(300, logs.start()?)?;
        logs.folder.append("in/app.log", lines(300..310))?;
        logs.stop_at(310, logs.start()?)?;
    }
    Ok(())
}

#[test]
fn a_log_that_is_copied_and_truncated_and_later_compressed_is_read_once() -> Fallible {
    let logs = Logs::new("in")?;
    let job = logs.start()?;
    logs.out.wait_for(100)?;
    fs::copy(logs.folder.path("in/app.log"), logs.folder.path("in/app.log.1"))?;
    // These are lost to the copy, and not to the job.
    logs.folder.append("in/app.log", lines(100..110))?;
    logs.out.wait_for(110)?;
    logs.folder.write("in/app.log", lines(110..400))?;
    logs.out.wait_for(400)?;
    logs.compress("in/app.log.1", "in/app.log.2.gz")?;
    // Once a later file has been read, the earlier one has been seen too.
    logs.folder.write("in/later.log", lines(400..410))?;
    logs.stop_at(410, job)?;
    logs.folder.append("in/app.log", lines(410..420))?;
    logs.stop_at(420, logs.start()?)
}

#[test]
fn a_file_that_is_rewritten_with_no_copy_stops_the_job_each_time() -> Fallible {
    let mut logs = Logs::new("in")?;
    for read in [100, 400] {
        let job = logs.start()?;
        logs.out.wait_for(read)?;
        logs.folder.write("in/app.log", lines(read..read + 300))?;
        let error = job.wait().unwrap_err().to_string();
        assert_mentions(&error, &["in/app.log", "truncated or rewritten", "skip_lost"]);
        logs.out.output().assert_values(0..read);
        logs.accepted_loss = error.split(['[', ']']).nth(1).ok_or("no loss is named")?.to_owned();
    }
    logs.stop_at(700, logs.start()?)
}

#[test]
fn generations_that_came_and_went_while_the_job_was_stopped_are_read_but_older_ones_are_not() -> Fallible {
    let logs = Logs::new("in/*.log")?;
    logs.folder.write("in/app.log.9", lines(900..910))?;
    File::open(logs.folder.path("in/app.log.9"))?.set_modified(std::time::UNIX_EPOCH)?;
    logs.stop_at(100, logs.start()?)?;
    logs.rename("in/app.log", "in/app.log.2")?;
    logs.folder.write("in/app.log.1", lines(100..110))?;
    logs.folder.write("in/app.log", "")?;
    logs.stop_at(110, logs.start()?)?;
    // An empty file shows no sign of having been copied and truncated.
    logs.compress("in/app.log.2", "in/app.log.3.gz")?;
    logs.rename("in/app.log.1", "in/app.log.2")?;
    logs.folder.write("in/app.log.1", lines(110..120))?;
    logs.folder.append("in/app.log", lines(120..130))?;
    logs.stop_at(130, logs.start()?)
}

#[test]
fn a_name_can_be_used_again_at_any_time() -> Fallible {
    let logs = Logs::new("in")?;
    let replace = |numbers| {
        fs::remove_file(logs.folder.path("in/app.log"))?;
        logs.folder.write("in/app.log", lines(numbers))
    };
    let job = logs.start()?;
    logs.out.wait_for(100)?;
    replace(100..300)?;
    logs.stop_at(300, job)?;
    replace(300..310)?;
    logs.stop_at(310, logs.start()?)
}

#[test]
fn deleting_a_file_that_has_been_read_brings_the_next_checkpoint_forward() -> Fallible {
    let logs = Logs::new("in")?;
    let job = logs.start_with(Span::hours(1))?;
    wait_until("the file has been read", || {
        Ok(job
            .monitor()
            .metrics()
            .lines()
            .any(|line| line.starts_with("flow_rows_in_total") && line.contains("} 100")))
    })?;
    fs::remove_file(logs.folder.path("in/app.log"))?;
    logs.stop_at(100, job)
}

#[test]
fn a_compressed_file_is_read_as_it_grows_from_nothing() -> Fallible {
    let logs = Logs::new("in")?;
    logs.folder.write("in/more.gz", "")?;
    let job = logs.start()?;
    logs.out.wait_for(100)?;
    logs.folder.append("in/more.gz", gzip(&lines(100..200))?)?;
    logs.out.wait_for(200)?;
    let member = gzip(&lines(200..300))?;
    let (start, rest) = member.split_at(member.len() / 2);
    logs.folder.append("in/more.gz", start)?;
    logs.folder.write("in/later.log", lines(300..310))?;
    wait_until("the later file is read", || Ok(logs.out.output().values().contains(&309)))?;
    logs.folder.append("in/more.gz", rest)?;
    logs.stop_at(310, job)?;
    logs.folder.append("in/more.gz", gzip(&lines(310..320))?)?;
    logs.stop_at(320, logs.start()?)
}
