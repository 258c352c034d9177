//! Checkpoints that earlier builds wrote must resume. `tests/samples/README.md` says how one is added.

use flow_core::Fallible;
use flow_testkit::{Document, Process, Scratch};

use crate::job::flow;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples");

fn copy_of(names: &[&str]) -> Fallible<Scratch> {
    let folder = Scratch::new()?;
    names.iter().try_for_each(|name| folder.copy_in(format!("{SAMPLES}/{name}"), ""))?;
    Ok(folder)
}

#[test]
fn large_aggregates_resume_from_one_piece_and_from_parts() -> Fallible {
    let list = (0..3000).map(|n| (n % 2500).to_string()).collect::<Vec<_>>().join(",");
    for sample in ["1-large-aggregates", "2-large-aggregates"] {
        let folder = copy_of(&["large-aggregates", sample])?;
        folder.write(
            "in.jsonl",
            (0..3000).map(|n| format!("{{\"v\":{},\"at\":{n}}}\n", n % 2500)).collect::<String>(),
        )?;
        Process::run(&mut flow(&folder, "run job.yaml --from-savepoint savepoint"))?.assert(0, &[]);
        folder.committed("out")?.assert_values([format!(r#"{{"different":2500,"items":[{list}]}}"#)]);
    }
    Ok(())
}

#[test]
fn every_stored_sample_resumes_to_the_output_of_a_clean_run() -> Fallible {
    let clean = copy_of(&["job"])?;
    Process::run(&mut flow(&clean, "run job.yaml"))?.assert(0, &[]);
    let expected = clean.committed("out")?.values();
    for (sample, options) in [
        ("1-savepoint", "--from-savepoint savepoint"),
        ("1-rocksdb", "--workers 2"),
        ("1-rocksdb", "--workers 3 --state memory"),
        ("2-rocksdb", "--workers 2"),
        ("2-rocksdb", "--workers 3 --state memory"),
        ("1-memory", "--workers 1"),
        ("1-memory", "--workers 2 --state memory"),
    ] {
        let resumed = copy_of(&["job", sample])?;
        Process::run(&mut flow(&resumed, &format!("run job.yaml --checkpoints checkpoints {options}")))?
            .assert(0, &["resuming"]);
        resumed.committed("out")?.assert_unordered(expected.clone());
    }
    Ok(())
}

#[test]
fn state_under_json_keys_that_the_first_release_kept_by_their_text_is_found() -> Fallible {
    let folder = copy_of(&["json-keys", "1-json-keys"])?;
    // The savepoint is from within the first 300 lines.
    let lines = [(r#"{"b":1,"a":"\u0041"}"#, 300), (r#"{"a":"A","b":1}"#, 20), (r#"{"b":1,"a":"A"}"#, 1)];
    folder
        .write("in.jsonl", lines.map(|(key, times)| format!("{{\"k\":{key}}}\n").repeat(times)).concat())?;
    Process::run(&mut flow(&folder, "run job.yaml --from-savepoint savepoint"))?.assert(0, &[]);
    folder.committed("out")?.assert_values([r#"{"k":{"b":1,"a":"\u0041"},"n":321}"#.to_owned()]);
    Ok(())
}

#[test]
fn keys_rows_and_aggregates_of_every_type_resume() -> Fallible {
    let line = |n: i64| {
        let times = r#""day":"2026-01-31","clock":"09:30:00.5","local":"2026-01-31T09:30:00.000001","span":"90m","term":"P1Y2M""#;
        let rest = format!(r#""small":{},"ratio":0.1,"price":"1234567890123456789012.0{}""#, n % 100, n % 3);
        format!(
            "{{\"at\":\"2026-01-31T09:30:00.{:09}Z\",{times},{rest},\"shop\":{{\"id\":7,\"tags\":{{\"a\":{}}}}}}}\n",
            5000 - n,
            n % 2
        )
    };
    let run = |samples: &[&str], options: &str| {
        let folder = copy_of(samples)?;
        folder.write("in.jsonl", (0..3000).map(line).collect::<String>())?;
        Process::run(&mut flow(&folder, &format!("run job.yaml {options}")))?.assert(0, &[]);
        Fallible::Ok(folder.committed("out")?)
    };
    let clean = run(&["types"], "")?.values();
    assert_eq!(clean.len(), 7);
    run(&["types", "2-types"], "--from-savepoint savepoint")?.assert_unordered(clean);
    Ok(())
}

#[test]
fn a_script_resumes_from_the_first_version_of_its_plan() -> Fallible {
    let tables = |samples: &[&str], options: &str| {
        let folder = copy_of(samples)?;
        Process::run(&mut flow(&folder, &format!("run job.sql {options}")))?.assert(0, &[]);
        let mut counts = std::collections::BTreeMap::<_, i32>::new();
        for line in [folder.committed("out")?.values(), folder.committed("settled")?.values()].concat() {
            let change: serde_json::Value = serde_json::from_str(&line)?;
            let (side, step) = if change["op"] == "d" { ("before", -1) } else { ("after", 1) };
            *counts.entry(change[side].to_string()).or_default() += step;
        }
        counts.retain(|_, count| *count != 0);
        Fallible::Ok(counts)
    };
    let clean = tables(&["script"], "")?;
    assert!(clean.len() > 200, "{}", clean.len());
    assert_eq!(tables(&["script", "1-script"], "--from-savepoint savepoint --workers 3")?, clean);
    Ok(())
}

#[test]
fn rules_resume_with_their_partial_matches_and_their_changes_to_come() -> Fallible {
    let line = |n: i64| format!("{{\"k\":{},\"v\":{},\"at\":{n}}}\n", n % 20, n * 7 % 17);
    let run = |samples: &[&str], options: &str| {
        let folder = copy_of(samples)?;
        folder.write("in.jsonl", (0..3000).map(line).collect::<String>())?;
        let run = Process::run(&mut flow(&folder, &format!("run job.yaml {options}")))?;
        Fallible::Ok((run.assert(0, &[]).stderr.contains("switched off"), folder.committed("out")?))
    };
    let (has_overrun, clean) = run(&["rules"], "")?;
    assert_eq!((has_overrun, clean.messages().len()), (true, 1101));
    let (overruns_again, resumed) = run(&["rules", "1-rules"], "--from-savepoint savepoint --workers 3")?;
    resumed.assert_unordered(clean.values());
    assert!(!overruns_again);
    Ok(())
}

#[test]
fn slots_that_were_stopped_at_a_savepoint_resume_and_so_does_that_as_one_process() -> Fallible {
    let run = |samples: &[&str], options: &str| {
        let folder = copy_of(samples)?;
        Process::run(&mut flow(&folder, &format!("run job.yaml {options}")))?.assert(0, &["finished"]);
        Fallible::Ok(folder.committed("out")?)
    };
    let clean = run(&["tables"], "")?;
    let brokers = flow_testkit::KafkaBroker::shared()?.address();
    let as_slots = format!("--checkpoints checkpoints --slots 3 --slots-through {brokers}");
    for options in [&as_slots, "--from-savepoint savepoint"] {
        run(&["tables", "2-tables"], options)?.assert_unordered(clean.values());
    }
    Ok(())
}

#[test]
fn rows_that_wait_in_a_checkpoint_reach_their_files() -> Fallible {
    let rows = |samples: &[&str], mentions: &[&str]| {
        let folder = copy_of(samples)?;
        Process::run(&mut flow(&folder, "run job.yaml --checkpoints checkpoints"))?.assert(0, mentions);
        let all = Process::run(&mut flow(&folder, "cat out"))?;
        Fallible::Ok(all.assert(0, &[]).stdout.lines().map(str::to_owned).collect::<Vec<_>>())
    };
    let clean = rows(&["whole-files"], &[])?;
    assert_eq!(clean.len(), 120);
    flow_testkit::TestOutput::from(rows(&["whole-files", "1-whole-files"], &["resuming"])?)
        .assert_unordered(clean);
    Ok(())
}

/// Checkpoints are matched to a document by names, settings and shuffle ids that come from its text. If one of those
/// changes, users' jobs are refused, so the file that lists them is never regenerated.
#[test]
fn every_document_keeps_the_identity_that_checkpoints_know_it_by() -> Fallible {
    let mut documents = vec![("spellings".to_owned(), Document::load(format!("{SAMPLES}/spellings.yaml"))?)];
    documents.push(("tables".to_owned(), Document::load(format!("{SAMPLES}/tables/job.yaml"))?));
    for file in ["windows", "joins", "expressions", "patterns"] {
        for line in std::fs::read_to_string(format!("{SAMPLES}/../cases/{file}.jsonl"))?.lines() {
            let case: serde_json::Value = serde_json::from_str(line)?;
            if case["fails"]["status"] != 2 {
                documents.push((case["name"].to_string(), Document::from_json(&case["pipeline"])?));
            }
        }
    }
    let mut found = String::new();
    for (name, document) in documents {
        found += &format!("{:016x} {name}\n", document.compile(&flow_cli::connectors())?.stored_identity());
    }
    let stored = std::fs::read_to_string(format!("{SAMPLES}/identities.txt"))?;
    assert_eq!(stored.lines().filter(|line| !found.contains(line)).collect::<Vec<_>>(), [""; 0]);
    Ok(())
}
