//! One job on several real processes, with a real broker and a real S3 server.

use std::process::Command;

use flow_core::Fallible;
use flow_testkit::{
    KafkaBroker, Process, Random, S3Server, Scratch, TestOutput, Topic, TopicRecord, wait_until,
};

use crate::job::flow;

const DOCUMENT: &str = "
name: ${NAME}
sources:
  events:
    kafka: { brokers: '${BROKERS}', topic: '${IN}', stop: end, properties: { session.timeout.ms: 4000 } }
    schema: { id: int64, user: int64, at: timestamp }
    time: { column: at, out_of_order: 50ms }
    max_rate: ${RATE:-1e9}
computations:
  counts: { from: events, key: user, window: { tumbling: 1s }, select: [window_end AS second, count(*) AS n] }
  window:
    from: counts
    key: second
    window: { tumbling: 1s }
    select: [\"'window' AS kind\", unix_millis(second) AS a, sum(n) AS b]
  join:
    from: { l: events, r: events }
    join: { left: l, right: r, on: l.user = r.user, between: [1ms, 100ms] }
    select: [\"'join' AS kind\", l.id AS a, r.id AS b]
  pattern:
    from: events
    key: user
    pattern:
      within: 5s
      steps: [{ name: first, where: 'id % ${EVERY:-7} = 0' }, { name: second, where: id % 2 = 1 }]
    select: [\"'pattern' AS kind\", first.id AS a, second.id AS b]
sinks:
  out: { from: [window, join, pattern], kafka: { brokers: '${BROKERS}', topic: '${OUT}' } }
";

pub(crate) struct Job {
    name: &'static str,
    pub(crate) folder: Scratch,
    pub(crate) input: Topic,
    pub(crate) output: Topic,
}

impl Job {
    /// Its input has three partitions, so that of four slots one reads none.
    pub(crate) fn new(name: &'static str, events: i64) -> Fallible<Self> {
        let (broker, mut random) = (KafkaBroker::shared()?, Random::new(3));
        let job = Self {
            name,
            folder: Scratch::new()?,
            input: broker.topic(3, &[])?,
            output: broker.topic(2, &[])?,
        };
        job.folder.write("job.yaml", DOCUMENT)?;
        let event = |id: i64| {
            let (user, at) = (random.number(0..=40), id * 10 - 10 * random.number(0..=4) + id % 10);
            TopicRecord::new((id % 3) as i32, format!(r#"{{"id": {id}, "user": {user}, "at": {at}}}"#))
        };
        job.input.write((0..events).map(event))?;
        Ok(job)
    }

    pub(crate) fn command(&self, options: &str) -> Command {
        let mut command = flow(&self.folder, &format!("run job.yaml --checkpoint-every 300ms {options}"));
        command.envs([
            ("NAME", self.name),
            ("BROKERS", self.input.brokers()),
            ("IN", self.input.name()),
            ("OUT", self.output.name()),
        ]);
        command
    }

    pub(crate) fn start_slowly(&self, command: &mut Command) -> Fallible<Process> {
        let process = Process::start(command.env("RATE", "40"))?;
        wait_for(&process, "holding").map(|()| process)
    }

    pub(crate) fn wait_for_more(&self) -> Fallible {
        let windows = || {
            Fallible::Ok(self.output.texts()?.values().iter().filter(|row| row.contains("window")).count())
        };
        let before = windows()?;
        // A window closes only if every slot runs.
        wait_until("another window has closed", || Ok(windows()? > before))
    }

    pub(crate) fn of_one_process(&self) -> Fallible<TestOutput<String>> {
        let output = KafkaBroker::shared()?.topic(1, &[])?;
        Process::run(self.command("--checkpoints alone").env("OUT", output.name()))?.assert(0, &["finished"]);
        output.texts()
    }

    pub(crate) fn topics(&self) -> Fallible<Vec<String>> {
        Ok(KafkaBroker::shared()?
            .topics()?
            .into_iter()
            .filter(|topic| topic.starts_with(&format!("flow-{}-", self.name)))
            .collect())
    }
}

pub(crate) fn wait_for(process: &Process, text: &str) -> Fallible {
    let waited = wait_until(text, || {
        Ok(process
            .stderr()
            .map(|log| log.contains(text) || log.contains("\nerror: ") || log.starts_with("error: "))?)
    });
    let log = process.stderr()?;
    if waited.is_ok() && log.contains(text) { Ok(()) } else { Err(format!("no `{text}` in:\n{log}").into()) }
}

#[test]
fn processes_that_are_killed_paused_and_added_give_the_output_of_one() -> Fallible {
    let (job, s3) = (Job::new("moving", 12_000)?, S3Server::start()?);
    let command = || {
        let mut command = job.command("--slots 4 --checkpoints s3://flow/moving");
        command.envs(s3.environment());
        command
    };
    let start = || job.start_slowly(&mut command());
    let (survivor, mut paused, killed) = (start()?, start()?, start()?);
    job.wait_for_more()?;
    let inspect = |options: &str| {
        let mut command = flow(&job.folder, &format!("inspect s3://flow/moving {options}"));
        Process::run(command.envs(s3.environment()))?.json_lines()
    };
    assert_eq!(inspect("--json")?[0]["sources"]["events"].as_array().map(Vec::len), Some(3));
    // A key may have lost its state between two looks.
    let keys = inspect("--computation pattern")?;
    assert!(keys.iter().any(|key| {
        inspect(&format!("--computation pattern --key {}", key["key"]))
            .is_ok_and(|found| found.iter().any(|one| one["key"] == key["key"]))
    }));
    killed.kill()?;
    job.wait_for_more()?;
    paused.pause()?;
    let before = survivor.stderr()?.len();
    wait_until("the survivor has all slots", || Ok(survivor.stderr()?[before..].contains("holding 4 of 4")))?;
    job.wait_for_more()?;
    paused.resume()?;
    let added = start()?;
    job.wait_for_more()?;

    let shuffle =
        job.topics()?.into_iter().find(|topic| topic.ends_with("shuffle")).ok_or("there is no shuffle")?;
    let shuffle = KafkaBroker::shared()?.existing_topic(&shuffle);
    wait_until("the shuffle is trimmed", || Ok(shuffle.first_offset(0)? > 0))?;
    let quick = [Process::start(&mut command())?, Process::start(&mut command())?];
    for slow in [survivor, paused, added] {
        slow.terminate()?.assert(0, &["rebalance"]);
    }
    for process in quick {
        process.wait()?.assert(0, &["finished"]);
    }
    job.output.texts()?.assert_unordered(job.of_one_process()?.values());
    assert_eq!(job.topics()?, [""; 0]);
    Process::run(&mut command())?.assert(0, &["already finished"]);
    Ok(())
}

#[test]
fn a_slot_that_comes_back_reuses_the_files_that_it_left() -> Fallible {
    let job = Job::new("returning", 12_000)?;
    // This step's state stops changing at once, so its files are never compacted away.
    let settled =
        "  settled: { from: events, where: id < 10, key: id, window: { tumbling: 1d }, select: id }\nsinks:";
    job.folder.write("job.yaml", DOCUMENT.replace("sinks:", settled))?;
    let first = job.start_slowly(&mut job.command("--slots 2 -v"))?;
    job.wait_for_more()?;
    let second = job.start_slowly(&mut job.command("--slots 2"))?;
    wait_for(&second, "resuming")?;
    second.terminate()?.assert(0, &["stopped"]);
    wait_for(&first, "reusing the local copy")
}

#[test]
fn a_different_job_is_refused_with_the_way_forward_and_a_higher_revision_replaces_it() -> Fallible {
    let job = Job::new("revised", 12_000)?;
    let old = job.start_slowly(&mut job.command("--slots 2"))?;
    job.wait_for_more()?;
    let refuse = |options: &str, every: &str, mentions: &[&str]| {
        Process::run(job.command(options).env("EVERY", every))?.assert(2, mentions);
        Fallible::Ok(())
    };
    refuse("--slots 3", "7", &["has 2 slots", "use `--slots 2`"])?;
    refuse("", "7", &["add `--slots 2`"])?;

    refuse("--slots 2", "07", &["different pipeline", "`--revision 2`"])?;
    refuse(
        "--slots 2 --checkpoints elsewhere",
        "7",
        &["another job named `revised`", "use its `--checkpoints`"],
    )?;

    job.folder.write(
        "job.yaml",
        DOCUMENT.replace("key: user, window: { tumbling: 1s }", "key: user, window: { tumbling: 2s }"),
    )?;
    refuse("--slots 2 --revision 2", "7", &["step `counts`", "`--drop-state counts`"])?;
    let (added, topics) = (KafkaBroker::shared()?.topic(1, &[])?, "topic: '${IN}'");
    for (wrong, mention) in [
        (format!("topic: ['${{IN}}', {}]", added.name()), "give it a source of its own"),
        (format!("topic: {}", added.name()), "no longer has that topic"),
    ] {
        job.folder.write("job.yaml", DOCUMENT.replace(topics, &wrong))?;
        let refused = Process::run(&mut job.command("--slots 2 --revision 2"))?;
        refused.assert(if mention.contains("own") { 2 } else { 1 }, &[mention]);
    }
    job.folder.write("job.yaml", DOCUMENT)?;
    job.wait_for_more()?;

    let new = job.start_slowly(job.command("--slots 2 --revision 2").env("EVERY", "07"))?;
    old.wait()?.assert(1, &["the job is at revision 2"]);
    refuse("--slots 2", "7", &["the job is at revision 2"])?;
    new.terminate()?.assert(0, &["stopped"]);
    Process::run(job.command("--slots 2 --revision 2").env("EVERY", "07"))?.assert(0, &["finished"]);
    job.output.texts()?.assert_unordered(job.of_one_process()?.values());
    Ok(())
}

#[test]
fn a_pipe_and_a_job_with_no_cluster_are_refused() -> Fallible {
    let folder = Scratch::new()?;
    for (path, mention) in
        [("'-', format: jsonl", "step `in`: this source"), ("x.jsonl", "`--slots-through`")]
    {
        folder.write(
            "job.yaml",
            format!("sources: {{ in: {{ file: {{ path: {path} }}, schema: {{ id: int64 }} }} }}"),
        )?;
        Process::run(&mut flow(&folder, "run job.yaml --slots 2"))?.assert(2, &[mention]);
    }
    Ok(())
}

#[test]
fn files_and_a_table_that_is_loaded_first_work_under_slots() -> Fallible {
    let (broker, folder) = (KafkaBroker::shared()?, Scratch::new()?);
    let document = "
name: tabled
sources:
  orders: { file: { path: orders.jsonl }, schema: { id: int64, user: int64 } }
  users: { file: { path: users.jsonl }, schema: { user: int64, name: string }, max_rate: 100 }
computations:
  named:
    from: { o: orders, u: users }
    join: { left: o, right: u, on: o.user = u.user, table: true }
    select: [o.id AS id, u.name AS name]
sinks:
  out: { from: named, file: { path: out } }
";
    folder.write("job.yaml", document)?;
    folder.write(
        "users.jsonl",
        String::from_iter((0..50).map(|n| format!("{{\"user\":{n},\"name\":\"u{n}\"}}\n"))),
    )?;
    folder.write(
        "orders.jsonl",
        String::from_iter((0..500).map(|n| format!("{{\"id\":{n},\"user\":{}}}\n", n % 50))),
    )?;
    let command = format!("run job.yaml --slots 3 --workers 4 --slots-through {}", broker.address());
    let processes =
        [Process::start(&mut flow(&folder, &command))?, Process::start(&mut flow(&folder, &command))?];
    for process in processes {
        process.wait()?.assert(0, &["finished"]);
    }
    folder
        .committed("out")?
        .assert_unordered((0..500).map(|n| format!(r#"{{"id":{n},"name":"u{}"}}"#, n % 50)));
    assert!(!folder.path("out/.flow-ledger").exists());
    Ok(())
}

#[test]
fn the_page_of_one_process_shows_the_slots_of_another_until_that_is_gone() -> Fallible {
    let job = Job::new("viewed", 12_000)?;
    let watched = job.start_slowly(&mut job.command("--slots 2 --http 127.0.0.1:0"))?;
    let log = watched.stderr()?;
    let address =
        log.split("http://").nth(1).and_then(|rest| rest.split('/').next()).ok_or("it has no page")?;
    let shows = |texts: &[&str]| {
        wait_until(&texts.join(", "), || {
            let page = flow_testkit::http(address, "GET /")?.1;
            Ok(texts.iter().all(|text| page.contains(text)))
        })
    };
    let other = job.start_slowly(&mut job.command("--slots 2"))?;
    let partitions = [0, 1, 2].map(|number| format!("{}/{number}", job.input.name()));
    shows(&["2 slots · 2 processes", &partitions[0], &partitions[1], &partitions[2]])?;
    other.terminate()?;
    shows(&["2 slots · 1 process", &partitions[0], &partitions[1], &partitions[2]])
}

/// The sample is a whole location, with what its shuffle's topic and its output held when it was stopped.
#[test]
fn slots_that_the_first_release_started_resume() -> Fallible {
    let (broker, folder) = (KafkaBroker::shared()?, Scratch::new()?);
    folder.copy_in(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/1-slots"), "")?;
    let read = |name: &str| std::fs::read_to_string(folder.path(name));
    let (input, output) =
        (broker.named_topic("released-in", 3, &[])?, broker.named_topic("released-out", 1, &[])?);
    input.write(
        (0..).zip(read("events.jsonl")?.lines()).map(|(number, line)| TopicRecord::new(number % 3, line)),
    )?;

    let prefix = read("topics.txt")?;
    broker.named_topic(&format!("{}-slots", prefix.trim()), 2, &[])?;
    let shuffle = broker.named_topic(&format!("{}-shuffle", prefix.trim()), 2, &[])?;
    let frames: Vec<(i32, i64, Vec<u8>)> =
        flow_core::engine::codec::decode(&std::fs::read(folder.path("shuffle.msgpack"))?)?;
    // Where the topic had a transaction's marker, a frame is written twice, which keeps the offsets as they were.
    let mut next = [0; 2];
    shuffle.write(frames.into_iter().flat_map(|(slot, offset, frame)| {
        let first = std::mem::replace(&mut next[slot as usize], offset + 1);
        (first..=offset).map(move |_| TopicRecord::new(slot, frame.clone()))
    }))?;

    let job = Job { name: "released", folder: Scratch::new()?, input, output };
    job.folder.copy_in(folder.path(""), "")?;
    Process::run(&mut job.command("--slots 2 --checkpoints checkpoints"))?
        .assert(0, &["resuming", "finished"]);
    let before = read("out.jsonl")?;
    let all: Vec<_> = before.lines().map(str::to_owned).chain(job.output.texts()?.values()).collect();
    TestOutput::from(all).assert_unordered(job.of_one_process()?.values());
    Ok(())
}
