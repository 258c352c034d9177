//! What the planner makes of a script, and what an edit of one does to its state.

use flow_core::Fallible;
use flow_runtime::{Location, RunOptions, StateBackend, Verdict};
use flow_sql::{Registry, Script};
use flow_testkit::{PipelineHarness, assert_mentions};

const SCRIPT: &str = "
CREATE TABLE t (k INT, n INT, v STRING, unread STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'datagen', 'number-of-rows' = '50',
  'fields.k.min' = '0', 'fields.k.max' = '3', 'fields.n.min' = '0', 'fields.n.max' = '9');
CREATE TABLE a (k INT, n BIGINT) WITH ('connector' = 'blackhole');
CREATE TABLE b LIKE a;
CREATE TABLE c LIKE a;
CREATE VIEW totals AS SELECT k, SUM(n) AS total, COUNT(*) AS rows_seen FROM t GROUP BY k;
INSERT INTO a SELECT k, total FROM totals ORDER BY total LIMIT 2;
INSERT INTO b SELECT k, COUNT(DISTINCT v) FROM t WHERE n > 2 GROUP BY k;
INSERT INTO c SELECT k, MAX(n) FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' DAY) GROUP BY k, window_start, window_end;
";

/// The steps whose state would be refused after each `(old, new)` is replaced.
fn refused_after(edits: &[(&str, &str)]) -> Fallible<Vec<String>> {
    let location = Location::in_memory();
    PipelineHarness::new(1)
        .checkpoints(&location)
        .stop_after_rows(30)
        .run(Script::new(SCRIPT).compile(&Registry::new())?)?;
    let edited = edits.iter().fold(SCRIPT.to_owned(), |script, (old, new)| script.replace(old, new));
    assert_ne!(edited, SCRIPT);
    let findings = Script::new(edited)
        .compile(&Registry::new())?
        .dry_run(&RunOptions::new(location).key_groups(32).state(StateBackend::Memory))?;
    let mut refused: Vec<_> = findings
        .into_iter()
        .filter(|finding| finding.verdict == Verdict::Refused)
        .map(|finding| finding.name)
        .collect();
    refused.dedup();
    Ok(refused)
}

#[test]
fn an_edit_of_one_query_costs_no_other_its_state() -> Fallible {
    assert_eq!(refused_after(&[("COUNT(DISTINCT v)", "COUNT(DISTINCT unread)")])?, ["b.aggregate-by-k"]);
    assert_eq!(
        refused_after(&[(
            "k, total FROM totals ORDER BY total",
            "k, rows_seen FROM totals ORDER BY rows_seen"
        )])?,
        ["a.limit"]
    );
    assert_eq!(refused_after(&[("INTERVAL '1' DAY", "INTERVAL '2' DAY")])?, ["c.window-by-k"]);
    assert_eq!(
        refused_after(&[("SUM(n) AS total", "SUM(n + 1) AS total")])?,
        ["a.limit", "totals.aggregate-by-k"]
    );
    Ok(())
}

#[test]
fn steps_that_would_have_one_name_never_get_each_others_state() -> Fallible {
    let insert = |least: i32| {
        format!("INSERT INTO b SELECT k, COUNT(DISTINCT v) FROM t WHERE n > {least} GROUP BY k;")
    };
    assert_eq!(refused_after(&[(&insert(2), &(insert(5) + &insert(2)))])?, ["b.aggregate-by-k"]);

    let names = |queries: String| -> Fallible<Vec<String>> {
        let plan = Script::new(SCRIPT.replace(&insert(2), &queries)).explain(&Registry::new())?;
        Ok(plan.split('`').filter(|name| name.starts_with("b.aggregate-by-k")).map(str::to_owned).collect())
    };
    let two = names(insert(2) + &insert(5))?;
    assert_eq!(names(insert(7) + &insert(5) + &insert(2))?[1..], [&*two[1], &*two[0]]);
    let union =
        |one, other| insert(one).replace(';', " UNION ALL ") + &insert(other).replace("INSERT INTO b", "");
    assert_eq!(names(union(2, 5))?, Vec::from_iter(names(union(5, 2))?.into_iter().rev()));
    Ok(())
}

#[test]
fn an_edit_that_changes_nothing_stored_keeps_all_state() -> Fallible {
    for edit in [
        ("n > 2", "n > 5"),
        ("SUM(n) AS total, COUNT(*) AS rows_seen", "count(*) AS rows_seen, sum(t.n) AS total"),
        (
            "INSERT INTO a",
            "CREATE TABLE d LIKE a; INSERT INTO d SELECT k, COUNT(unread) FROM t GROUP BY k; INSERT INTO d SELECT k, rows_seen FROM totals; INSERT INTO a",
        ),
        ("MAX(n)", "MAX(n) - COALESCE(MIN(n), 0)"),
        ("CREATE TABLE a ", "SET 'table.exec.state.ttl' = '1 d'; CREATE TABLE a "),
        ("(k INT, n INT,", "(added INT, k INT, n INT,"),
    ] {
        assert_eq!(refused_after(&[edit])?, [""; 0], "{edit:?}");
    }
    Ok(())
}

#[test]
fn a_source_and_a_view_are_computed_once_and_state_without_a_bound_is_marked() -> Fallible {
    let plan = Script::new(format!("{SCRIPT} INSERT INTO b SELECT k, rows_seen FROM totals;"))
        .explain(&Registry::new())?;
    assert_eq!(
        [plan.matches("source `t`").count(), plan.matches("step `totals.aggregate-by-k`").count()],
        [1, 1],
        "{plan}"
    );
    assert_eq!(plan.matches("UNBOUNDED STATE").count(), 3, "{plan}");
    let plan =
        Script::new(format!("SET 'table.exec.state.ttl' = '36 h'; {SCRIPT}")).explain(&Registry::new())?;
    assert!(!plan.contains("UNBOUNDED STATE") && plan.contains("for 36h"), "{plan}");
    let hinted =
        "SELECT /*+ STATE_TTL('x' = '1d', 'y' = '2h') */ x.k FROM t x JOIN t y ON x.k = y.k WHERE y.n = 1;";
    let plan = Script::new(format!("{SCRIPT}{hinted}")).explain(&Registry::new())?;
    assert_mentions(plan, &["inner join by k, for 1d", "select k where (n = 1)"]);
    Ok(())
}
