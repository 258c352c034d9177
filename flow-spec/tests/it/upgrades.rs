//! Routine edits of a document, which must keep its state.

use flow_core::{Fallible, Row};
use flow_format::Decoder;
use flow_spec::{Connection, Document, Registry, Syntax};
use flow_testkit::{Location, PipelineHarness, TestOutput, TestSink, TestSource, assert_mentions};

const DOCUMENT: &str = "
name: job
sources:
  in: { test: {}, schema: { k: string, n: int64, at: timestamp }, time: { column: at, out_of_order: 0s } }
computations:
  step: STEP
sinks:
  out: { from: step, test: {} }
";

/// Runs `step` on the first `before` rows, makes `edit` in the document, and runs that on the rest.
fn edited(
    step: &str,
    edits: &[(&str, &str)],
    rows: &[String],
    before: usize,
) -> Fallible<TestOutput<String>> {
    let (out, checkpoints) = (TestSink::<Row>::new(), Location::in_memory());
    let (sink, rows) = (out.clone(), rows.to_vec());
    let source = move |connection: &Connection<'_>| {
        let mut json = connection.json()?;
        Ok(TestSource::new(rows.iter().map(|row| json.decode(row.as_bytes())).collect::<Fallible<Vec<_>>>()?))
    };
    let registry = Registry::new().source("test", source).sink("test", move |_| Ok(sink.clone()));
    let first = DOCUMENT.replace("STEP", step);
    let second = edits.iter().fold(first.clone(), |text, (old, new)| text.replace(old, new));
    let harness = PipelineHarness::new(1).workers(1..=3).checkpoints(&checkpoints);
    harness
        .clone()
        .stop_after_rows(before)
        .run(Document::parse(&first, Syntax::Yaml)?.compile(&registry)?)?;
    // The upgraded state is itself stored and read back.
    harness.clone().stop_after_rows(1).run(Document::parse(&second, Syntax::Yaml)?.compile(&registry)?)?;
    harness.run(Document::parse(&second, Syntax::Yaml)?.compile(&registry)?)?;
    Ok(out.output().map(Row::to_string))
}

/// Rows of one key at these seconds, numbered from one.
fn rows_at(seconds: impl IntoIterator<Item = i64>) -> Vec<String> {
    (1..)
        .zip(seconds)
        .map(|(n, at)| format!(r#"{{"k":"a","n":{n},"at":{},"more":"m{n}"}}"#, at * 1000))
        .collect()
}

#[track_caller]
fn assert_edit(
    step: &str,
    edits: &[(&str, &str)],
    rows: &[String],
    before: usize,
    expected: &[&str],
) -> Fallible {
    edited(step, edits, rows, before)?.assert_unordered(expected.iter().map(ToString::to_string));
    Ok(())
}

const MORE: (&str, &str) = ("k: string,", "more: string, k: string,");

#[test]
fn a_new_aggregate_is_null_for_the_windows_that_were_open() -> Fallible {
    let rows = rows_at([1, 2, 3, 100, 101]);
    for window in ["tumbling: 10s", "sliding: 10s, every: 10s", "session: 5s"] {
        for (old, kept) in [("sum(n)", ["6", "9"]), ("list(n)", ["[1,2,3]", "[4,5]"])] {
            for (new, value) in
                [("max(n)", "5"), ("count(*)", "2"), ("count(DISTINCT k)", "1"), ("first(k)", "\"a\"")]
            {
                let step = format!("{{ from: in, key: k, window: {{ {window} }}, select: [{old} AS old] }}");
                let expected = [
                    format!(r#"{{"old":{},"new":null}}"#, kept[0]),
                    format!(r#"{{"old":{},"new":{value}}}"#, kept[1]),
                ];
                assert_edit(
                    &step,
                    &[("AS old", &format!("AS old, {new} AS new"))],
                    &rows,
                    2,
                    &[&expected[0], &expected[1]],
                )?;
            }
        }
    }
    Ok(())
}

#[test]
fn so_it_is_when_a_key_has_so_many_windows_that_they_are_in_pages() -> Fallible {
    let step =
        "{ from: in, key: k, window: { tumbling: 1s }, allowed_lateness: 1h, select: [sum(n) AS old] }";
    let rows = rows_at((0..300).chain([7, 400]));
    let output = edited(step, &[("AS old", "AS old, min(k) AS new")], &rows, 300)?.values();
    assert_eq!(output.len(), 302);
    assert!(
        [r#"{"old":309,"new":null}"#, r#"{"old":302,"new":"a"}"#]
            .iter()
            .all(|row| output.iter().any(|found| found == row))
    );
    Ok(())
}

#[test]
fn stored_rows_get_null_for_a_new_column_and_lose_a_removed_one() -> Fallible {
    let rows = rows_at([1, 2, 3]);
    let join = "{ from: { l: in, r: in }, join: { left: l, right: r, on: l.k = r.k, between: [2s, 2s] }, select: [l.n, r.n AS later] }";
    assert_edit(join, &[MORE], &rows, 1, &[r#"{"n":1,"later":3}"#])?;
    assert_edit(
        join,
        &[MORE, ("l.n, r.n AS later", "l.more, r.more AS later")],
        &rows,
        1,
        &[r#"{"more":null,"later":"m3"}"#],
    )?;
    assert_edit(join, &[("n: int64, ", ""), ("l.n, r.n AS later", "l.k")], &rows, 1, &[r#"{"k":"a"}"#])?;
    let pattern = "{ from: in, key: k, pattern: { steps: [{ name: a, where: n = 1 }, { name: b, where: n = 3 }] }, select: [a.n, b.n AS later] }";
    assert_edit(pattern, &[MORE], &rows, 2, &[r#"{"n":1,"later":3}"#])?;
    assert_edit(
        "{ from: in, key: k, dedupe: { within: 1h }, select: [n] }",
        &[MORE],
        &rows,
        1,
        &[r#"{"n":1}"#],
    )
}

#[test]
fn a_longer_within_holds_from_now_on() -> Fallible {
    let rows = rows_at([1, 2, 30]);
    let pattern = "{ from: in, key: k, pattern: { within: 10s, steps: [{ name: a, where: n = 1 }, { name: b, where: n = 3 }] }, select: [b.n] }";
    assert_edit(pattern, &[("within: 10s", "within: 1m")], &rows, 2, &[r#"{"n":3}"#])?;
    assert_edit(
        "{ from: in, key: k, dedupe: { within: 10s }, select: [n] }",
        &[("within: 10s", "within: 1m")],
        &rows,
        2,
        &[r#"{"n":1}"#],
    )
}

#[test]
fn an_edit_that_would_misread_state_is_still_refused() {
    let dedupe = "{ from: in, key: k, dedupe: { within: 10s }, select: [k] }";
    let window = "{ from: in, key: k, window: { tumbling: 1d }, select: [sum(n) AS a, max(n) AS b] }";
    for (step, edit) in [
        (dedupe, ("n: int64", "more: string")),
        (dedupe, ("n: int64", "n: double")),
        (dedupe, ("within: 10s", "within: 5s")),
        (window, ("max(n)", "min(n)")),
        (window, ("tumbling: 1d", "tumbling: 1d, zone: America/New_York")),
    ] {
        assert_mentions(edited(step, &[edit], &rows_at([1, 2, 3]), 2).unwrap_err(), &["--drop-state step"]);
    }
}
