//! What is refused before any row is read, and how.

use flow_core::{ErrorKind, Fallible};
use flow_sql::{Registry, Script};
use flow_testkit::{Random, assert_mentions, for_seeds};

const TABLES: &str = "CREATE TABLE t (k INT, v STRING, m MULTISET<INT>, ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'datagen');
CREATE VIEW counts AS SELECT k, COUNT(*) AS n, MAX(ts) AS ts FROM t GROUP BY k;
";

#[track_caller]
fn assert_refused(statements: &str, mentions: &[&str]) {
    let refusal = Script::new(format!("{TABLES}{statements}"))
        .compile(&Registry::new())
        .expect_err(&statements[..statements.len().min(200)]);
    assert_eq!(refusal.kind(), ErrorKind::Invalid);
    assert_mentions(refusal, mentions);
}

#[test]
fn a_mistake_has_its_line_and_column_and_the_nearest_name() {
    assert_refused("SELECT k,\n  vv FROM t", &["line 4, column 3", "did you mean `v`"]);
    assert_refused("SELECT * FROM count", &["line 3, column 15", "did you mean `counts`"]);
    assert_refused("SELEKT 1", &["line 3, column 1", "did you mean `SELECT`"]);
    assert_refused("SET 'flow.overflw' = 'ignore'", &["did you mean `flow.overflow`"]);
    assert_refused(
        "SELECT k FROM t /*+ OPTIONS('fields.k.mx' = '3') */",
        &["line 3", "did you mean `fields.k.max`"],
    );
    assert_refused(
        "CREATE FUNCTION shout AS 'com.example.Shout'",
        &["`shout` is not registered", "sql_function"],
    );
    assert_refused("SET 'table.exec.state.tll' = '1 h'", &["did you mean `table.exec.state.ttl`"]);
    assert_refused("", &["no INSERT"]);
}

#[test]
fn what_flow_does_not_run_is_named() {
    for (statements, what) in [
        ("SELECT RANK() OVER (ORDER BY ts) FROM t", "RANK"),
        ("SELECT LEAD(k) OVER (ORDER BY ts) FROM t", "LEAD"),
        ("SELECT SUM(k) OVER (ORDER BY k) FROM t", "no time attribute"),
        ("SELECT SUM(k) OVER (ORDER BY ts ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM t", "CURRENT ROW"),
        ("SELECT ROW_NUMBER() OVER (ORDER BY k) FROM t", "rn <= 10"),
        ("SELECT * FROM TUMBLE(TABLE counts, DESCRIPTOR(ts), INTERVAL '1' DAY)", "no time attribute"),
        ("SELECT * FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MONTH)", "days or less"),
        ("SELECT * FROM HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '0' DAY, INTERVAL '1' DAY)", "more than zero"),
        ("SELECT x FROM t, UNNEST(m) AS u (x)", "MULTISET"),
        ("SELECT (SELECT COUNT(*) FROM t u WHERE u.k < t.k) FROM t", "under an aggregate"),
        ("SELECT * FROM t WHERE EXISTS (SELECT COUNT(*) FROM t u WHERE u.k = t.k)", "outer query"),
        (
            "SELECT MAX(at_time) FROM (SELECT NOW() AS at_time FROM counts)",
            "each time that its row is updated",
        ),
        (
            "SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ts MEASURES A.k AS x PATTERN (A | B) DEFINE A AS k > 0)",
            "alternative",
        ),
        ("SET 'execution.runtime-mode' = 'batch'", "execution.runtime-mode"),
        ("INSERT OVERWRITE t SELECT * FROM t", "INSERT OVERWRITE"),
        ("CREATE CATALOG c WITH ('type' = 'hive')", "CREATE CATALOG"),
        ("ALTER TABLE t RENAME TO u", "ALTER"),
        ("CREATE TABLE u (k INT) WITH ('connector' = 'hbase'); SELECT * FROM u", "hbase"),
        (
            "CREATE TABLE u (k INT) WITH ('connector' = 'filesystem', 'path' = 'p', 'format' = 'orc'); SELECT * FROM u",
            "orc",
        ),
        ("CREATE TABLE u (ts TIMESTAMP(3), WATERMARK FOR ts AS SOURCE_WATERMARK())", "SOURCE_WATERMARK"),
        (
            "CREATE TABLE u (k INT) WITH ('connector' = 'print'); INSERT INTO u SELECT n FROM counts",
            "use CAST",
        ),
        (
            "CREATE VIEW a AS SELECT * FROM counts; DROP VIEW counts; CREATE VIEW counts AS SELECT * FROM a",
            "counts",
        ),
    ] {
        assert_refused(statements, &["line ", what]);
    }
}

#[test]
fn a_script_past_a_limit_is_refused() {
    let doubling = |level: usize| {
        format!(
            "CREATE VIEW v{} AS SELECT a.*, ROW_NUMBER() OVER (ORDER BY a.k) FROM v{level} a JOIN v{level} b ON TRUE;",
            level + 1
        )
    };
    let chain = |level: usize| format!("CREATE VIEW v{} AS SELECT k + k AS k FROM v{level};", level + 1);
    let columns = (0..20).map(|n| format!("k + {n}")).collect::<Vec<_>>().join(", ");
    for (statements, what) in [
        (" ".repeat(5 << 20), "bytes"),
        (format!("SELECT * FROM {}t{}", "(SELECT * FROM ".repeat(5000), ")".repeat(5000)), "nesting"),
        (format!("SELECT {}1{}", "(SELECT ".repeat(5000), ")".repeat(5000)), "nesting"),
        (format!("SELECT * FROM {}t{}", "(".repeat(5000), ")".repeat(5000)), "nesting"),
        (format!("{}SELECT 1", "SELECT 1 UNION ".repeat(20_000)), "operations"),
        (format!("SELECT 1 FROM t GROUP BY CUBE ({columns})"), "grouping sets"),
        (
            format!("CREATE VIEW v0 AS SELECT k FROM t; {}", (0..40).map(doubling).collect::<String>()),
            "divide it",
        ),
        (
            format!(
                "CREATE VIEW v0 AS SELECT k FROM t; {} SELECT * FROM v1500",
                (0..1500).map(chain).collect::<String>()
            ),
            "follow one another",
        ),
    ] {
        assert_refused(&statements, &[what]);
    }
}

#[test]
fn a_variable_is_expanded_in_options_and_never_shown() -> Fallible {
    let script = |options: &str| {
        Script::new(format!("CREATE TABLE u (k INT) WITH ({options}); SELECT * FROM u"))
            .variable("SECRET", "hunter2")
            .variable("KIND", "datagen")
    };
    assert_mentions(script("'connector' = '${KIND}'").explain(&Registry::new())?, &["datagen"]);
    for options in [
        "'connector' = '${SECRET}'",
        "'connector' = 'datagen', 'number-of-rows' = '${SECRET}'",
        "'connector' = 'filesystem', 'path' = 'p', 'format' = '${SECRET}'",
        "'connector' = 'filesystem', 'path' = 'p', 'format' = 'csv', 'csv.quote-character' = '${SECRET}'",
        "'connector' = 'kafka', 'properties.sasl.password' 'hunter2'",
    ] {
        let refusal = script(options).compile(&Registry::new()).unwrap_err().to_string();
        assert!(!refusal.contains("hunter2"), "{refusal}");
    }
    assert_mentions(
        script("'connector' = '${FLOW_UNSET}'").compile(&Registry::new()).unwrap_err(),
        &["FLOW_UNSET is not set"],
    );
    Ok(())
}

/// The panic of a damaged script fails the test, and so does the planner's own fault.
#[test]
fn a_damaged_script_is_run_or_refused() {
    let queries = [
        "SELECT k , COUNT ( DISTINCT v ) , GROUPING ( k ) FROM t WHERE k NOT IN ( SELECT n FROM counts ) GROUP BY ROLLUP ( k , v ) HAVING SUM ( k ) > 1 ORDER BY 2 LIMIT 3",
        "SELECT * FROM ( SELECT * , ROW_NUMBER ( ) OVER ( PARTITION BY window_start , window_end ORDER BY ts DESC ) AS r FROM SESSION ( TABLE t PARTITION BY k , DESCRIPTOR ( ts ) , INTERVAL '1' DAY ) ) WHERE r = 1",
        "SELECT a.k , LAG ( b.v , 2 ) OVER w FROM t a LEFT JOIN t b ON a.k = b.k AND a.ts BETWEEN b.ts AND b.ts + INTERVAL '1' DAY WINDOW w AS ( PARTITION BY a.v ORDER BY a.ts ROWS 2 PRECEDING )",
        "SELECT * FROM t MATCH_RECOGNIZE ( PARTITION BY k ORDER BY ts MEASURES LAST ( A.v , 1 ) AS x , COUNT ( * ) AS y AFTER MATCH SKIP TO B PATTERN ( A { 2 , } B ) DEFINE A AS SUM ( A.k ) < 9 )",
        "WITH w ( a ) AS ( VALUES ( 1 ) , ( 2 ) ) SELECT ( SELECT MAX ( a ) FROM w WHERE a = k ) FROM t , UNNEST ( ARRAY [ k ] ) u EXCEPT ALL SELECT TUMBLE_END ( ts , INTERVAL '1' DAY ) FROM t GROUP BY TUMBLE ( ts , INTERVAL '1' DAY )",
    ];
    for_seeds(1500, |random: &mut Random| {
        let mut words: Vec<_> = random.pick(&queries).split(' ').collect();
        for _ in 0..random.size(1..=2) {
            let (place, other) = (random.size(0..=words.len() - 1), random.pick(&words));
            if random.chance(0.5) {
                words[place] = other
            } else {
                drop(words.drain(place..words.len().min(place + random.size(1..=4))))
            }
        }
        let outcome = Script::new(format!("{TABLES}{}", words.join(" "))).explain(&Registry::new());
        assert!(
            !outcome.is_err_and(|refusal| refusal.to_string().contains("fault of Flow's")),
            "{}",
            words.join(" ")
        );
        Ok(())
    });
}
