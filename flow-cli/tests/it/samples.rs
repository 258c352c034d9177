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

/// Checkpoints are matched to a document by names, settings and shuffle ids that come from its text. If one of those
/// changes, users' jobs are refused, so the file that lists them is never regenerated.
#[test]
fn every_document_keeps_the_identity_that_checkpoints_know_it_by() -> Fallible {
    let mut documents = vec![("spellings".to_owned(), Document::load(format!("{SAMPLES}/spellings.yaml"))?)];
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
