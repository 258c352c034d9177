//! Input past a limit is refused before it has taken much, and SIGTERM ends a job whatever it is doing.

use flow_core::Fallible;
use flow_testkit::{Finished, Process, Scratch};

use crate::job::flow;

/// Forty rows of one key.
fn folder() -> Fallible<Scratch> {
    let folder = Scratch::new()?;
    folder.write(
        "in/rows.jsonl",
        (0..40).map(|at| format!("{{\"k\":\"ab\",\"at\":{at}}}\n")).collect::<String>(),
    )?;
    Ok(folder)
}

/// The last of the `computations` must be `last`. A job that ran away would be stopped by its limit on memory.
fn run(folder: &Scratch, path: &str, computations: &str) -> Fallible<Finished> {
    let source = format!(
        "{{ file: {{ path: '{path}' }}, schema: {{ k: string, at: timestamp }}, time: {{ column: at }} }}"
    );
    let sinks = "sinks: { out: { from: last, file: { path: out } } }";
    folder.write(
        "job.yaml",
        format!("sources: {{ c0: {source} }}\ncomputations: {{ {computations} }}\n{sinks}"),
    )?;
    let mut command = folder.command("sh", "-c");
    command.args([
        "ulimit -v 4000000; exec \"$0\" run job.yaml --workers 1 --memory 32MiB",
        env!("CARGO_BIN_EXE_flow"),
    ]);
    Process::run(&mut command)
}

fn chain(length: usize, select: &str) -> String {
    let steps = (1..length).map(|n| format!("c{n}: {{ from: c{}, select: [{select}] }},\n  ", n - 1));
    format!("{} last: {{ from: c{} }}", steps.collect::<String>(), length - 1)
}

#[test]
fn a_pattern_whose_ways_multiply_runs_in_little_memory_or_is_refused() -> Fallible {
    let nested = (0..12).fold("{ name: s }".to_owned(), |inner, _| {
        format!("{{ group: [{inner}], times: {{ min: 1 }}, optional: true }}")
    });
    let optional = |count| {
        (0..count).map(|n| format!("{{ name: s{n}, optional: true }}")).collect::<Vec<_>>().join(", ")
    };
    for (steps, status, mention) in [
        (nested, 0, "has finished"),
        (optional(998), 2, "too many optional steps"),
        (optional(100), 1, "too many ways"),
    ] {
        let steps = format!("[{{ name: a }}, {steps}, {{ name: z, where: k IS NULL }}]");
        let finished = run(
            &folder()?,
            "in",
            &format!("last: {{ from: c0, key: k, pattern: {{ within: 1d, steps: {steps} }}, select: [k] }}"),
        )?;
        finished.assert(status, &[mention]).usage.assert_within_budget(32.0);
    }
    Ok(())
}

#[test]
fn links_that_lead_in_circles_are_walked_once() -> Fallible {
    let folder = folder()?;
    ["in/a", "in/b"].into_iter().try_for_each(|link| std::os::unix::fs::symlink(".", folder.path(link)))?;
    run(&folder, "in/**/*.jsonl", "last: { from: c0 }")?.assert(0, &["read 40 rows"]);
    Ok(())
}

#[test]
fn a_long_like_pattern_is_matched_in_linear_time_or_refused() -> Fallible {
    for (pattern, status, mention) in
        [("a".repeat(4000), 0, "wrote 0 rows"), ("a_".repeat(2000), 1, "nearly fits at too many places")]
    {
        let folder = Scratch::new()?;
        folder.write(
            "in/long.jsonl",
            format!("{{\"k\":\"{}\",\"at\":0}}", "a".repeat(if status == 0 { 4 << 20 } else { 1 << 19 })),
        )?;
        run(&folder, "in", &format!("last: {{ from: c0, where: \"k LIKE '%{pattern}b%'\" }}"))?
            .assert(status, &[mention]);
    }
    Ok(())
}

#[test]
fn the_longest_chain_of_steps_runs_and_a_longer_one_is_refused() -> Fallible {
    run(&folder()?, "in", &chain(1000, "k"))?.assert(0, &["wrote 40 rows"]);
    run(&folder()?, "in", &chain(5000, "k"))?.assert(2, &["more than 1000 computations"]);
    Ok(())
}

#[test]
fn text_that_doubles_at_each_step_becomes_a_bad_row() -> Fallible {
    run(&folder()?, "in", &chain(33, "k || k AS k"))?.assert(1, &["k || k", "limits.row_size"]);
    Ok(())
}

#[test]
fn a_csv_line_of_countless_cells_is_refused() -> Fallible {
    let commas = ",".repeat(15 << 20);
    for (text, mention) in [
        (format!("k,at{commas}\na,1\n"), "longer than 2 MiB"),
        (format!("k,at\na,1{commas}\n"), "100000 cells"),
    ] {
        let folder = Scratch::new()?;
        folder.write("in/wide.csv", text)?;
        let finished = run(&folder, "in", "last: { from: c0 }")?;
        finished.assert(1, &["wide.csv", mention]).usage.assert_within_budget(32.0);
    }
    Ok(())
}

#[test]
fn a_comment_does_not_lift_the_limit_on_a_documents_size() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("job.yaml", format!("# document_size: 200MiB\nx: [{}]", "[1],".repeat(3 << 20)))?;
    let finished = Process::run(&mut flow(&folder, "check job.yaml"))?;
    finished.assert(2, &["document_size"]).usage.assert_within_budget(32.0);
    Ok(())
}

#[test]
fn a_raised_limit_on_a_documents_size_is_found_however_it_is_spaced() -> Fallible {
    let (folder, padding) = (Scratch::new()?, " ".repeat(5 << 20));
    let source =
        r#""sources": { "document_size": { "file": { "path": "in" }, "schema": { "n": "int64" } } }"#;
    folder.write(
        "job.json",
        format!("{{ {source}, \"limits\": {{ \"document_size\"\t:\n\"8MiB\" }} }}{padding}"),
    )?;
    Process::run(&mut flow(&folder, "check job.json"))?.assert(0, &[]);
    Ok(())
}

#[test]
fn sigterm_ends_a_job_whose_worker_is_stuck() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("in.jsonl", format!("{{\"text\": \"{}\"}}\n", "x".repeat(2 << 20)))?;
    folder.write("job.yaml", "sources: { in: { file: { path: in.jsonl }, schema: { text: string } } }\nsinks: { out: { from: in, stdout: {} } }")?;
    Process::run(&mut folder.command("mkfifo", "pipe"))?.assert(0, &[]);
    let mut command = folder.command("sh", "-c");
    command.args(["exec \"$0\" run job.yaml > pipe", env!("CARGO_BIN_EXE_flow")]);
    let running = Process::start(&mut command)?;
    // The row is larger than the pipe, so once its write has begun, it never returns.
    let mut pipe = std::fs::File::open(folder.path("pipe"))?;
    std::io::Read::read_exact(&mut pipe, &mut [0])?;
    running.terminate()?.assert(1, &["a worker is stuck", "nothing is lost"]);
    Ok(())
}
