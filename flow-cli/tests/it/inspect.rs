//! `flow inspect`.

use flow_core::Fallible;
use flow_testkit::{Process, Scratch, assert_mentions, wait_until};
use serde_json::{Value as Json, json};

use crate::job::{Job, flow, json_lines};

const DOCUMENT: &str = "
name: look
sources:
  in:
    file: { path: in.jsonl, follow: true }
    schema: { card: string, day: timestamp, n: int64, x: double, at: timestamp }
    time: { column: at }
computations:
  sums: { from: in, key: [card, day], window: { tumbling: 1m }, select: [sum(n) AS n, max(x) AS x] }
  texts: { from: in, key: card, window: { tumbling: 1m }, select: [count(*) AS n] }
  pairs: { from: { l: in, r: in }, join: { left: l, right: r, on: l.card = r.card, between: [1h, 2h] }, select: [l.n] }
sinks:
  out: { from: [texts, pairs], file: { path: out } }
";

/// A job that has read 200 rows, which is enough for a join to keep them in pages.
fn stopped(options: &str) -> Fallible<Scratch> {
    let (folder, row) = (
        Scratch::new()?,
        |n| json!({ "card": "7", "day": "2026-01-31T00:00:00Z", "n": n, "x": 0.5, "at": n }),
    );
    folder.write("job.yaml", DOCUMENT)?;
    folder.write("in.jsonl", (0..200).map(|n| format!("{}\n", row(n))).collect::<String>())?;
    let job = Process::start(&mut flow(
        &folder,
        &format!("run job.yaml --checkpoints cp --checkpoint-every 50ms {options}"),
    ))?;
    wait_until("all is in a checkpoint", || {
        Ok(Process::run(&mut flow(&folder, "inspect cp"))?.stdout.contains("line 201"))
    })?;
    job.terminate()?.assert(0, &[]);
    Ok(folder)
}

#[test]
fn it_shows_checkpoints_positions_and_one_keys_state_and_timers() -> Fallible {
    for options in ["--workers 3", "--workers 2 --state memory"] {
        let folder = stopped(options)?;
        let overview = json_lines(&folder, "inspect cp --json")?.remove(0);
        assert_eq!(
            Vec::from_iter(overview["computations"].as_object().ok_or("none")?.keys()),
            ["pairs", "sums", "texts"]
        );
        assert_eq!(
            overview["checkpoints"].as_array().and_then(|all| all.last()).ok_or("none")?["status"],
            "stopped"
        );
        let (sums, partition) = (&overview["computations"]["sums"], &overview["sources"]["in"][0]);
        assert_eq!((&sums["keys"], &sums["watermark"]), (&json!(1), &json!("1970-01-01T00:00:00.199Z")));
        assert!(sums["bytes"].as_u64() > Some(0));
        assert_eq!(
            (&partition["partition"], &partition["position"]["line"]),
            (&json!("in.jsonl"), &json!(201))
        );

        let expected = json!({
            "key": ["7", 1_769_817_600_000_i64],
            "state": { "panes": { "1970-01-01T00:00:00.000Z": [0.5, 19_900] } },
            "timers": [{ "stream": "timer", "clock": "event_time", "trigger": "1970-01-01T00:01:00.000Z" }],
        });
        for key in ["", "--key 7 --key 2026-01-31T00:00:00Z", "--key [\"7\",1769817600000]"] {
            assert_eq!(
                json_lines(&folder, &format!("inspect cp --computation sums {key}"))?,
                std::slice::from_ref(&expected)
            );
        }
        let left = json_lines(&folder, "inspect cp --computation pairs --key 7 --state left")?.remove(0);
        let rows = left["value"].as_array().ok_or("it is no list")?;
        assert_eq!(
            Vec::from_iter(rows.iter().map(|entry| entry["value"][0]["n"].clone())),
            Vec::from_iter((0..200).map(Json::from))
        );
        assert_eq!(rows[5]["value"][0]["at"], "1970-01-01T00:00:00.005Z");
    }
    Ok(())
}

#[test]
fn it_changes_nothing_and_says_what_is_wrong() -> Fallible {
    let folder = stopped("--workers 1")?;
    let before = folder.files("")?;
    for (arguments, status, mention) in [
        ("nowhere", 2, "holds no checkpoint"),
        ("cp --computation sum", 2, "did you mean `sums`?"),
        ("cp --computation texts --state pane", 2, "did you mean `panes`?"),
        ("cp --checkpoint 99999", 2, "not kept"),
        ("cp --computation texts --key 8", 1, "nothing for the key 8"),
    ] {
        Process::run(&mut flow(&folder, &format!("inspect {arguments}")))?.assert(status, &[mention]);
    }
    assert_eq!((folder.files("")?, folder.path("nowhere").exists()), (before, false));
    Process::run(&mut flow(&folder, "savepoint cp saved"))?.assert(0, &[]);
    assert_mentions(
        Process::run(&mut flow(&folder, "inspect saved"))?.stdout,
        &["savepoint", "sums", "in.jsonl"],
    );
    folder.files("cp/data")?.iter().try_for_each(|file| folder.write(file, "damaged"))?;
    Process::run(&mut flow(&folder, "inspect cp --computation texts"))?.assert(1, &["fails its checksum"]);
    Ok(())
}

#[test]
fn it_is_safe_beside_a_job_that_keeps_replacing_its_checkpoints() -> Fallible {
    let job = Job::new(30_000)?;
    let running = job.start_slowly(&mut job.command("--checkpoints cp --keep-checkpoints 1"))?;
    for _ in 0..20 {
        assert_ne!(json_lines(&job.folder, "inspect cp --computation sums")?.len(), 0);
    }
    running.terminate()?.assert(0, &["has stopped"]);
    Process::run(&mut job.command("--checkpoints cp"))?.assert(0, &["finished"]);
    job.assert_output_is_whole()
}

#[test]
fn a_checkpoint_from_before_a_restart_is_read_and_a_printed_key_finds_itself() -> Fallible {
    let folder = Scratch::new()?;
    let source = "{ file: { path: in.jsonl, follow: true }, schema: { text: string, raw: bytes } }";
    let counts = "{ from: in, key: [text, raw], window: { count: 9 }, select: [count(*) AS n] }";
    folder.write("job.yaml", format!("sources: {{ in: {source} }}\ncomputations: {{ counts: {counts} }}"))?;
    folder.write("in.jsonl", "{\"text\": \"\\u009b\", \"raw\": \"AAE=\"}\n")?;
    let start = |every| {
        Process::start(&mut flow(
            &folder,
            &format!("run job.yaml --checkpoints cp --keep-checkpoints 9999 --checkpoint-every {every}"),
        ))
    };
    let inspect = |options: &str| Process::run(&mut flow(&folder, &format!("inspect cp {options}")));
    let idle = start("1h")?;
    wait_until("it has claimed the job", || {
        Ok(inspect("--computation counts")?.stderr.contains("no checkpoint yet"))
    })?;
    let is_scratch =
        |entry: &std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with("flow-state-");
    let scratch =
        folder.path("").read_dir()?.flatten().find(is_scratch).ok_or("it has no scratch folder")?.path();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&scratch.metadata()?) & 0o777, 0o700);
    idle.kill()?;
    let first = start("20ms")?;
    wait_until("the key is stored", || Ok(!inspect("--computation counts")?.stdout.is_empty()))?;
    first.terminate()?;
    let newest = || -> Fallible<u64> {
        let overview = json_lines(&folder, "inspect cp --json")?;
        Ok(overview[0]["checkpoints"]
            .as_array()
            .and_then(|all| all.last()?["checkpoint"].as_u64())
            .unwrap_or(0))
    };
    let (before, second) = (newest()?, start("20ms")?);
    wait_until("it has a newer checkpoint", || Ok(newest()? > before))?;
    second.terminate()?;
    let key = r#"["\u009b","AAE="]"#;
    assert_mentions(
        &inspect(&format!("--checkpoint {before} --computation counts --key {key}"))?.assert(0, &[]).stdout,
        &[key],
    );
    Ok(())
}

#[test]
fn a_key_of_dates_decimals_and_structs_is_printed_and_found_as_people_write_it() -> Fallible {
    let folder = Scratch::new()?;
    let schema = "{ day: date, price: decimal(5,2), shop: struct<id int32, city string> }";
    let counts = "{ from: in, key: [day, price, shop], window: { count: 9 }, select: [count(*) AS n] }";
    folder.write("job.yaml", format!("sources: {{ in: {{ file: {{ path: in.jsonl, follow: true }}, schema: {schema} }} }}\ncomputations: {{ counts: {counts} }}"))?;
    folder.write(
        "in.jsonl",
        "{\"day\": \"2026-01-31\", \"price\": 1.5, \"shop\": {\"id\": 7, \"city\": \"Oslo\"}}\n",
    )?;
    let job = Process::start(&mut flow(&folder, "run job.yaml --checkpoints cp --checkpoint-every 20ms"))?;
    wait_until("the key is stored", || {
        Ok(!Process::run(&mut flow(&folder, "inspect cp --computation counts"))?.stdout.is_empty())
    })?;
    job.terminate()?;
    let printed = json!(["2026-01-31", 1.5, { "id": 7, "city": "Oslo" }]);
    for key in [
        String::new(),
        format!("--key {printed}"),
        format!("--key 2026-01-31 --key 1.50 --key {}", printed[2]),
    ] {
        assert_eq!(
            json_lines(&folder, &format!("inspect cp --computation counts {key}"))?[0]["key"],
            printed
        );
    }
    Ok(())
}

#[test]
fn a_window_beyond_memory_shows_its_parts_and_joins_them_after_a_rescale_and_an_upgrade() -> Fallible {
    const KEYS: usize = 10_000;
    let document = |more: &str| {
        format!(
            "sources: {{ in: {{ file: {{ path: in.jsonl, follow: true }}, schema: {{ k: int64, at: int64 }}, time: {{ column: at }} }} }}
computations: {{ counts: {{ from: in, key: k, window: {{ tumbling: 1m }}, select: [count(*) AS n{more}] }} }}
sinks: {{ out: {{ from: counts, file: {{ path: out }} }} }}"
        )
    };
    let folder = Scratch::new()?;
    folder.write("job.yaml", document(""))?;
    let rows = (0..3 * KEYS).map(|n| format!("{}\n", json!({ "k": n % KEYS, "at": 1 })));
    folder.write("in.jsonl", rows.collect::<String>())?;
    let run = "run job.yaml --checkpoints cp --checkpoint-every 200ms --memory 1MiB";
    let job = Process::start(&mut flow(&folder, &format!("{run} --workers 1")))?;
    wait_until("all is in a checkpoint", || {
        Ok(Process::run(&mut flow(&folder, "inspect cp"))?.stdout.contains(&format!("line {}", 3 * KEYS + 1)))
    })?;
    job.terminate()?.assert(0, &[]);
    let keys = json_lines(&folder, "inspect cp --computation counts")?;
    let part = json!({ "1970-01-01T00:00:00.000Z": [1, null] });
    let in_parts = keys.iter().filter(|key| key["state"]["panes"] == json!({ "parts": [part, part, part] }));
    assert!(in_parts.count() > keys.len() / 2);
    assert!(keys.iter().all(|key| key["timers"].as_array().is_some_and(|timers| timers.len() == 1)));

    // A sum of doubles does not merge exactly, so the new version writes no parts, and must still read them.
    folder.write("job.yaml", document(", sum(k * 0.5) AS half"))?;
    folder.append("in.jsonl", "{\"k\":0,\"at\":60000}\n")?;
    let job = Process::start(&mut flow(&folder, &format!("{run} --workers 2")))?;
    wait_until("the window has fired", || Ok(folder.committed("out")?.messages().len() >= KEYS))?;
    job.terminate()?.assert(0, &[]);
    assert_eq!(folder.committed("out")?.values(), vec![r#"{"n":3,"half":null}"#; KEYS]);
    Ok(())
}
