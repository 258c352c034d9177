//! `postgres` in documents, and `jdbc` in scripts.

use flow_core::Fallible;
use flow_testkit::{PostgresServer, Process, Scratch, wait_until};

use super::{copy, job, numbers, printed, run};

const SHOP: &str = "CREATE TABLE customers (id int PRIMARY KEY, country varchar(2), joined timestamp(3));
    INSERT INTO customers VALUES (1, 'DE', '2026-01-31 09:30'), (2, 'FR', NULL), (3, 'DE', NULL);
    CREATE TABLE counts (n bigint PRIMARY KEY, countries bigint);";

#[test]
fn a_script_scans_looks_up_upserts_and_deletes() -> Fallible {
    let (database, folder) = (PostgresServer::shared()?.database(SHOP)?, Scratch::new()?);
    let with = format!("WITH ('connector' = 'jdbc', 'url' = 'jdbc:{}', 'table-name' =", database.url());
    folder.write("payments.csv", "1\n9\n2\n1\n")?;
    let tables = format!(
        "CREATE TABLE customers (id INT, country STRING, joined TIMESTAMP(3)) {with} 'customers',
            'lookup.cache' = 'PARTIAL', 'lookup.partial-cache.max-rows' = '1');
        CREATE TABLE counts (n BIGINT PRIMARY KEY NOT ENFORCED, countries BIGINT) {with} 'counts');
        CREATE TABLE payments (customer BIGINT, now AS PROCTIME()) WITH ('connector' = 'filesystem', 'path' = 'payments.csv', 'format' = 'csv');"
    );
    let query = |query: &str| printed(&folder, &format!("{tables} {query};"));
    assert_eq!(query("SELECT * FROM customers WHERE id = 1")?, ["+I[1, DE, 2026-01-31 09:30:00.000]"]);

    let join = "JOIN customers FOR SYSTEM_TIME AS OF p.now AS c ON c.id = p.customer";
    let left = query(&format!("SELECT customer, country FROM payments p LEFT {join}"))?;
    assert_eq!(left, ["+I[1, DE]", "+I[9, null]", "+I[2, FR]", "+I[1, DE]"]);
    assert_eq!(query(&format!("SELECT customer FROM payments p {join} AND country <> 'DE'"))?, ["+I[2]"]);

    query(
        "INSERT INTO counts SELECT n, COUNT(*) FROM (SELECT COUNT(*) AS n FROM customers WHERE id <> 2 GROUP BY country) GROUP BY n",
    )?;
    assert_eq!(database.run("SELECT * FROM counts")?, ["2|1"]);
    Ok(())
}

#[test]
fn a_document_looks_up_and_deletes_by_a_column() -> Fallible {
    let (database, folder) = (PostgresServer::shared()?.database(SHOP)?, Scratch::new()?);
    database.run("INSERT INTO counts VALUES (9, 0)")?;
    folder.write("in.jsonl", "{\"id\":1}\n{\"id\":9}\n")?;
    let document = format!(
        "sources:
  ids: {{ file: {{ path: in.jsonl }}, schema: {{ id: int64 }} }}
  customers: {{ postgres: {{ url: '{0}', table: customers }}, schema: {{ id: int32, country: string }} }}
computations:
  found:
    from: {{ i: ids, c: customers }}
    join: {{ left: i, right: c, on: i.id = c.id, kind: left, lookup: {{ cache_for: 1m }} }}
    select: [i.id AS n, length(c.country) AS countries, c.id IS NULL AS gone]
sinks: {{ out: {{ from: found, postgres: {{ url: '{0}', table: counts, key: n, deleted: gone }} }} }}",
        database.url()
    );
    run(&folder, &document)?.assert(0, &[]);
    assert_eq!(database.run("SELECT * FROM counts")?, ["1|2"]);
    run(&folder, &document.replace("country: string", "country: date").replace("length(c.country)", "1"))?
        .assert(2, &["`country` is date"]);
    Ok(())
}

#[test]
fn a_job_whose_last_commit_has_failed_takes_the_option_that_gets_past_it() -> Fallible {
    let database = PostgresServer::shared()?.database("CREATE TABLE t (id int CHECK (id <> 2))")?;
    let folder = Scratch::new()?;
    let run = |more: &str| {
        let script = format!(
            "CREATE TABLE t (id INT) WITH ('connector' = 'jdbc', 'url' = 'jdbc:{}', 'table-name' = 't' {more});
            INSERT INTO t VALUES (1), (2), (3);",
            database.url()
        );
        Process::run(&mut job(&folder, &script, "")?)
    };
    run("")?.assert(1, &["sink.refused"]);
    run(", 'sink.refused' = 'skip'")?.assert(0, &["only committed"]);
    assert_eq!(database.run("SELECT id FROM t ORDER BY id")?, ["1", "3"]);
    Ok(())
}

#[test]
fn an_old_owner_that_wakes_commits_nothing() -> Fallible {
    let (database, folder) =
        (PostgresServer::shared()?.database("CREATE TABLE t (id int, n int)")?, Scratch::new()?);
    folder.write("in.jsonl", numbers(0..3000).join("\n"))?;
    let sink = format!("postgres: {{ url: '{}', table: t }}", database.url());
    let document = copy("id: int32, n: int32", "file: { path: in.jsonl }, max_rate: '${RATE:-1e9}'", &sink);
    let mut old = Process::start(job(&folder, &document, "--checkpoint-every 10ms")?.env("RATE", "200"))?;
    wait_until("it has committed", || Ok(database.run("SELECT count(*) > 50 FROM t")? == ["t"]))?;
    old.pause()?;
    Process::run(&mut job(&folder, &document, "")?)?.assert(0, &[]);
    let all = "SELECT count(*), count(DISTINCT id), (SELECT marker FROM flow_markers) FROM t";
    let before = database.run(all)?;
    assert!(before[0].starts_with("3000|3000|"), "{before:?}");
    old.resume()?;
    old.wait()?.assert(1, &["taken"]);
    assert_eq!(database.run(all)?, before);
    Ok(())
}
