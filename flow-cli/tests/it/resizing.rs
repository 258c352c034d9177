//! Savepoints of running jobs, and starting from them at another size, on real processes with a real broker.

use flow_core::Fallible;
use flow_testkit::{Finished, KafkaBroker, PostgresServer, Process, S3Server, Scratch, wait_until};

use crate::job::flow;
use crate::slots::{Job, wait_for};

fn savepoint(job: &Job, arguments: &str) -> Fallible<Finished> {
    Process::run(&mut flow(&job.folder, &format!("savepoint {arguments}")))
}

#[test]
fn from_one_process_to_four_slots_to_three_and_back_with_kills_gives_the_output_of_a_clean_run() -> Fallible {
    let (job, s3) = (Job::new("resized", 20_000)?, S3Server::start()?);
    let mut from = String::new();
    for (life, slots, processes) in [(1, "", 1), (2, "--slots 4 --workers 4", 2), (3, "--slots 3", 2)] {
        let start = || {
            let mut command = job.command(&format!("{slots} --checkpoints s3://flow/life-{life} {from}"));
            Process::start(command.envs(s3.environment()).env("RATE", "60"))
        };
        let mut running: Vec<_> = (0..processes).map(|_| start()).collect::<Result<_, _>>()?;
        job.wait_for_more()?;
        running.remove(0).kill()?;
        running.push(start()?);
        job.wait_for_more()?;
        for process in &running {
            wait_for(process, if slots.is_empty() { "resuming" } else { "holding" })?;
        }
        let mut save =
            flow(&job.folder, &format!("savepoint s3://flow/life-{life} s3://flow/saved-{life} --stop"));
        Process::run(save.envs(s3.environment()))?.assert(0, &["saved"]);
        for process in running {
            process.wait()?.assert(0, &["stopped"]);
        }
        wait_until("its topics are gone", || Ok(job.topics()?.is_empty()))?;
        from = format!("--from-savepoint s3://flow/saved-{life}");
    }
    Process::run(job.command(&format!("--checkpoints last {from}")).envs(s3.environment()))?
        .assert(0, &["finished"]);
    job.output.texts()?.assert_unordered(job.of_one_process()?.values());
    Ok(())
}

#[test]
fn slots_go_on_after_a_savepoint_and_after_a_command_that_died_and_resume_after_a_stop() -> Fallible {
    let job = Job::new("saved", 12_000)?;
    let running = job.start_slowly(&mut job.command("--slots 2"))?;
    job.wait_for_more()?;
    savepoint(&job, ".flow/saved first")?.assert(0, &["saved"]);
    job.wait_for_more()?;
    savepoint(&job, ".flow/saved first --stop")?.assert(2, &["is not empty"]);
    Process::run(&mut job.command("--slots 3 --checkpoints early --from-savepoint first"))?
        .assert(2, &["past the savepoint"]);

    let dying = Process::start(&mut flow(&job.folder, "savepoint .flow/saved never"))?;
    wait_until("it has asked", || Ok(job.folder.path(".flow/saved/requests/request").exists()))?;
    dying.kill()?;
    job.wait_for_more()?;

    savepoint(&job, ".flow/saved second --stop")?.assert(0, &["saved"]);
    running.wait()?.assert(0, &["stopped"]);
    savepoint(&job, ".flow/saved third")?.assert(0, &["saved"]);
    Process::run(&mut job.command("--slots 2"))?.assert(0, &["finished"]);
    job.output.texts()?.assert_unordered(job.of_one_process()?.values());
    Ok(())
}

#[test]
fn a_job_that_does_not_answer_is_not_waited_for() -> Fallible {
    let job = Job::new("silent", 12_000)?;
    let running = job.start_slowly(&mut job.command("--slots 2"))?;
    job.wait_for_more()?;
    running.kill()?;
    savepoint(&job, ".flow/silent saved --stop")?
        .assert(1, &["no running job has answered", "nothing was saved"]);
    Process::run(&mut job.command("--checkpoints new --from-savepoint saved"))?
        .assert(2, &["holds no savepoint"]);
    Process::run(&mut flow(&Scratch::new()?, "savepoint nowhere saved --stop"))?
        .assert(2, &["holds no checkpoint"]);
    Ok(())
}

#[test]
fn of_processes_that_all_say_fresh_only_the_first_starts_over() -> Fallible {
    let mut job = Job::new("anew", 12_000)?;
    let old = job.start_slowly(&mut job.command("--slots 2"))?;
    job.wait_for_more()?;
    job.output = KafkaBroker::shared()?.topic(1, &[])?;
    let first = job.start_slowly(&mut job.command("--slots 3 --fresh"))?;
    old.wait()?.assert(1, &["started the job over"]);
    job.wait_for_more()?;
    let second = Process::start(&mut job.command("--slots 3 --fresh"))?;
    wait_for(&second, "resuming")?;
    first.terminate()?.assert(0, &["stopped"]);
    second.wait()?.assert(0, &["finished"]);
    job.output.texts()?.assert_unordered(job.of_one_process()?.values());
    wait_until("all topics are gone", || Ok(job.topics()?.is_empty()))
}

#[test]
fn the_old_command_is_refused_once_a_job_from_its_savepoint_has_written() -> Fallible {
    let (broker, s3) = (KafkaBroker::shared()?, S3Server::start()?);
    let topic = broker.topic(1, &[])?;
    let database = PostgresServer::shared()?.database("CREATE TABLE numbers (n int)")?;
    let to_kafka = format!(
        "'kafka', 'topic' = '{}', 'properties.bootstrap.servers' = '{}', 'format' = 'json'",
        topic.name(),
        topic.brokers()
    );
    let to_postgres = format!("'jdbc', 'url' = 'jdbc:{}', 'table-name' = 'numbers'", database.url());
    let to_s3 = "'filesystem', 'path' = 's3://flow/numbers', 'format' = 'parquet'".to_owned();
    let slots = format!("--slots 2 --slots-through {}", topic.brokers());
    for (sink, size) in [(to_kafka, ""), (to_postgres, &slots), (to_s3, "")] {
        let folder = Scratch::new()?;
        let script = format!(
            "CREATE TABLE made (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '50');
             CREATE TABLE numbers (n INT) WITH ('connector' = {sink});
             INSERT INTO numbers SELECT n FROM made;"
        );
        folder.write("succeeded.sql", script)?;
        let command = |options: &str| {
            let mut command = flow(
                &folder,
                &format!("run succeeded.sql -v --checkpoint-every 200ms --checkpoints {options}"),
            );
            command.envs(s3.environment());
            command
        };
        let run_to_savepoint = |place: &str, options: &str, to: &str| {
            let running = Process::start(&mut command(&format!("{place} {options}")))?;
            wait_for(&running, "checkpoint stored")?;
            Process::run(&mut flow(&folder, &format!("savepoint {place} {to} --stop")))?
                .assert(0, &["saved"]);
            running.wait()?.assert(0, &["stopped"]);
            Fallible::Ok(())
        };
        run_to_savepoint("old", size, "first")?;
        run_to_savepoint("new", "--from-savepoint first", "second")?;
        Process::run(&mut command(&format!("old {size}")))?
            .assert(2, &["started from a savepoint of this one"]);
        run_to_savepoint("new", "--from-savepoint first", "third")?;
    }
    Ok(())
}
