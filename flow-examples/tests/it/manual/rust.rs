//! Rust snippets. Most are doc tests; those marked `no_run` are programs in `src/bin/snippets`, which are run here,
//! or a crate's example, which that crate's tests run.

use std::process::Command;

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, Process, Scratch, TopicRecord, assert_mentions, wait_until};

use super::Page;

const PROGRAMS: [&str; 7] =
    ["card_totals", "identities", "large_minutes", "large_payments", "own_functions", "own_sink", "spending"];
const EXAMPLES: [&str; 5] = [
    "flow-cep/examples/card_testing.rs",
    "flow-checkpoint/examples/number_lines.rs",
    "flow-connector-kafka/examples/mirror.rs",
    "flow-meta-connector/examples/accounts.rs",
    "flow-state/examples/silence.rs",
];

fn program(name: &str, folder: &Scratch, arguments: &str) -> Command {
    let mut command = folder.command(env!("CARGO_BIN_EXE_snippets"), arguments);
    command.env("SNIPPET", name);
    command
}

fn beside_the_examples() -> Fallible<Scratch> {
    let folder = Scratch::new()?;
    for file in ["cards.jsonl", "identity.schema.json", "word-count.yaml", "words.csv"] {
        folder.write(file, std::fs::read(crate::pipeline(file))?)?;
    }
    Ok(folder)
}

#[test]
fn every_snippet_is_a_doc_test_or_one_of_the_programs() -> Fallible {
    let source_of = |name| Page::read(format!("flow-examples/src/bin/snippets/{name}.rs"));
    let mut programs = PROGRAMS
        .map(|name| Ok(source_of(name)?.text.replace("pub(crate) ", "")))
        .into_iter()
        .collect::<Fallible<Vec<_>>>()?;
    for example in EXAMPLES {
        // The README says in its own words what the comment at the top does.
        programs.push(Page::read(example)?.text.split_once("\n\n").ok_or("it has no comment")?.1.to_owned());
    }
    let (doc_tests, mut shown) = (Page::read("flow-examples/src/lib.rs")?.text, Vec::new());
    for page in Page::all()? {
        shown.extend(page.snippets("rust,no_run"));
        assert_eq!(
            page.text.matches("```rust").count(),
            page.snippets("rust").len() + page.snippets("rust,no_run").len()
        );
        if !page.snippets("rust").is_empty() {
            assert_mentions(&doc_tests, &[&format!("\"../../{}\"", page.path.display())]);
        }
    }
    programs.sort();
    shown.sort();
    assert_eq!(shown, programs);
    Ok(())
}

#[test]
fn the_programs_on_files_work() -> Fallible {
    let folder = beside_the_examples()?;
    Process::run(&mut program("card_totals", &folder, ""))?.assert(0, &[]);
    assert_eq!(folder.committed("totals")?.messages().len(), 9);
    for _ in 0..2 {
        let totals = Process::run(&mut program("own_sink", &folder, ""))?;
        assert_eq!(totals.assert(0, &[]).stdout.lines().next(), Some("4000-1: 90150"));
    }
    let counts = Process::run(&mut program("own_functions", &folder, "run word-count.yaml"))?;
    assert_mentions(&counts.assert(0, &[]).stdout, &[r#"{"word":"flow","count":2}"#]);
    Ok(())
}

#[test]
fn a_job_in_rust_has_the_command_line_of_flow_run() -> Fallible {
    let folder = beside_the_examples()?;
    let run = |arguments| Process::run(&mut program("large_minutes", &folder, arguments));
    assert_mentions(
        &run("--help")?.assert(0, &[]).stdout,
        &["has spent too much", "--limit", "--checkpoint-every", "--http"],
    );
    run("cards.jsonl --workers 0")?.assert(2, &["--workers"]);
    run("absent.jsonl")?.assert(1, &["error: ", "absent.jsonl"]);
    assert_mentions(&run("cards.jsonl --dry-run")?.assert(0, &["would start"]).stdout, &["payments"]);
    run("cards.jsonl --limit 0 --log-format json")?.assert(0, &[r#""message":"wrote 9 rows to `alerts`""#]);
    assert_eq!(folder.committed("alerts")?.messages().len(), 9);
    run("cards.jsonl")?.assert(0, &["already finished", ".flow/large-minutes"]);
    Process::run(program("spending", &folder, "").env_remove("BROKERS"))?.assert(2, &["set BROKERS"]);
    Ok(())
}

#[test]
fn the_programs_on_kafka_work() -> Fallible {
    let broker = KafkaBroker::shared()?;
    let [payments, large, spending, identities, _errors] =
        ["payments", "large-payments", "spending", "identities", "identity-errors"]
            .map(|name| broker.named_topic(name, 1, &[]));
    let (small, big) = (r#"{"card":"a","cents":5}"#, r#"{"card":"a","cents":90000}"#);
    payments?.write([small, big].map(|payment| TopicRecord::new(0, payment)))?;
    for (name, output, expected) in
        [("large_payments", large?, vec![big]), ("spending", spending?, vec![r#"["a",5]"#, r#"["a",90005]"#])]
    {
        let folder = Scratch::new()?;
        let mut job = Process::start(program(name, &folder, "").env("BROKERS", broker.address()))?;
        wait_until("it has written", || Ok(!job.is_running()? || output.read()?.len() >= expected.len()))?;
        assert_eq!(output.texts()?.values(), expected, "{}", job.stderr()?);
        if name == "spending" {
            job.terminate()?.assert(0, &["`spending` has stopped"]);
        }
    }
    identities?.write([TopicRecord::new(0, r#"{"account": "ada", "event": "granted", "role": "admin"}"#)])?;
    let folder = beside_the_examples()?;
    let read = Process::run(program("identities", &folder, "").env("BROKERS", broker.address()))?;
    assert_mentions(&read.assert(0, &[]).stdout, &["ada: ", "granted"]);
    Ok(())
}
