//! Appends and upserts.

use flow_connector_postgres::{Database, PostgresSink, Refused, RowMapping};
use flow_core::{Column, ErrorKind, Fallible, Row, Schema, Type};
use flow_runtime::{Location, Pipeline};
use flow_testkit::{
    PipelineHarness, PostgresServer, Random, TestOutput, TestSource, assert_mentions, check_fencing,
    check_sink, for_seeds, quick_options,
};

use crate::{ITEMS, Item, database, item, items_sink, read_all, write_all};

#[test]
fn it_keeps_the_contract_of_a_sink_and_an_old_owner_commits_nothing() -> Fallible {
    let items: Vec<_> = (0..9).map(|id| item(id, "a")).collect();
    for key in [&[][..], &["id"]] {
        let (own, database) = database("CREATE TABLE items (id bigint UNIQUE, name text)")?;
        let create = || items_sink(&database).key(key).unwrap().into_sink();
        let committed = || read_all(&database, "items", RowMapping::<Item>::of());
        check_sink(create, items.clone(), committed)?;
        own.run("TRUNCATE items")?;
        check_fencing(create, &items, committed)?;
    }
    Ok(())
}

#[test]
fn appends_come_once_through_crashes_and_old_owners() {
    for_seeds(3, |random| {
        let (own, database) = database(ITEMS)?;
        let flow = Pipeline::new("job");
        let items = TestSource::partitioned([0..100, 100..200].map(|ids| ids.map(|id| item(id, "a"))));
        flow.source("in", items).sink("out", items_sink(&database).into_sink());
        PipelineHarness::new(random.seed()).workers(1..=3).crashes(4).old_owners(1).run(flow)?;
        assert_eq!(own.run("SELECT count(*), count(DISTINCT id) FROM items")?, ["200|200"]);
        Ok(())
    });
}

#[test]
fn only_the_last_change_of_a_key_counts() -> Fallible {
    let (own, database) = database(
        "CREATE TABLE items (id bigint PRIMARY KEY, name text, kept int); INSERT INTO items VALUES (1, 'old', 7), (2, 'old', 7)",
    )?;
    let gone = |id| Item { id, name: None };
    let changes = [item(1, "a"), item(1, "b"), gone(2), item(3, "a"), gone(3), gone(4), item(4, "c")];
    write_all(changes, items_sink(&database).key(&["id"])?.deleting(|item| item.name.is_none()))?;
    assert_eq!(own.run("SELECT * FROM items ORDER BY id")?, ["1|b|7", "4|c|null"]);
    Ok(())
}

#[test]
fn every_type_comes_back_from_an_append_and_an_upsert() -> Fallible {
    let types = [
        ("int64", "bigint"),
        ("boolean", "boolean"),
        ("int8", "smallint"),
        ("int32", "int"),
        ("uint64", "numeric(20)"),
        ("float", "real"),
        ("double", "float8"),
        ("decimal(38,9)", "numeric(38,9)"),
        ("string", "text"),
        ("bytes", "bytea"),
        ("json", "jsonb"),
        ("timestamp", "timestamptz"),
        ("timestamp(6)", "timestamptz"),
        ("datetime(6)", "timestamp"),
        ("date", "date"),
        ("list<string>", "text[]"),
        ("list<bytes>", "bytea[]"),
        ("list<timestamp>", "timestamptz[]"),
        ("map<string, int32>", "jsonb"),
        ("struct<a date, b list<decimal(5,2)>>", "json"),
    ];
    let column = |(place, (own, _)): (usize, &(&str, &str))| {
        Ok(Column::new(format!("c{place}"), own.parse::<Type>()?))
    };
    let schema = Schema::new(types.iter().enumerate().map(column).collect::<Fallible<Vec<_>>>()?)?;
    let declared: Vec<_> =
        types.iter().enumerate().map(|(place, (_, theirs))| format!("c{place} {theirs}")).collect();
    let mut random = Random::new(5);
    let mut row = |id: i64| {
        let mut row = Row::nulls(schema);
        for (slot, column) in row.values_mut().iter_mut().zip(schema.columns()).filter(|_| id > 0) {
            *slot = random.value(column.kind(), true);
        }
        row.values_mut()[0] = id.into();
        row
    };
    let rows: Vec<_> = (0..200).map(&mut row).collect();
    for key in [&[][..], &["c0"]] {
        let (_, database) = database(&format!("CREATE TABLE t ({}, PRIMARY KEY (c0))", declared.join(", ")))?;
        write_all(rows.clone(), PostgresSink::new(&database, "t", RowMapping::rows(schema)).key(key)?)?;
        let read = TestOutput::from(read_all(&database, "t", RowMapping::rows(schema))?);
        read.map(Row::to_string).assert_values(rows.iter().map(Row::to_string));
    }
    Ok(())
}

#[test]
fn values_and_names_are_never_taken_for_sql() -> Fallible {
    let name = "a\"; DROP TABLE items; --";
    let schema = Schema::parse([(name, "string")])?;
    let texts = ["'); DROP TABLE items; --", "\\.", "\\N", "a\tb\nc", "$1", "{\"}"];
    let rows = texts.map(|text| Row::of_values(schema, [text.into()]));
    for key in [&[][..], &[name]] {
        let (own, database) =
            database(&format!(r#"{ITEMS} CREATE TABLE "x'; y" ("a""; DROP TABLE items; --" text UNIQUE)"#))?;
        write_all(rows.clone(), PostgresSink::new(&database, "x'; y", RowMapping::rows(schema)).key(key)?)?;
        TestOutput::from(read_all(&database, "x'; y", RowMapping::rows(schema))?)
            .assert_unordered(rows.clone());
        assert_eq!(own.run("SELECT count(*) FROM items")?, ["0"]);
    }
    Ok(())
}

#[test]
fn a_table_that_does_not_fit_is_refused_before_any_row() -> Fallible {
    let (own, database) = database("SELECT")?;
    for (table, key, mention) in [
        ("TABLE other ()", None, "there is no table `items`"),
        ("TABLE items (id bigint, nme text)", None, "has no column `name`"),
        ("TABLE items (id date, name text)", None, "is int64 here, and date in public.items"),
        ("TABLE items (id bigint, name text, more int NOT NULL)", None, "`more` is NOT NULL"),
        ("TABLE items (id bigint, name text PRIMARY KEY)", Some("id"), "no primary key or unique index"),
        ("UNLOGGED TABLE items (id bigint, name text)", None, "UNLOGGED"),
    ] {
        own.run(&format!("DROP TABLE IF EXISTS items; CREATE {table}"))?;
        let error = write_all([item(1, "a")], items_sink(&database).key(key.as_slice())?).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
        assert_mentions(error, &[mention]);
    }
    Ok(())
}

#[test]
fn a_row_that_is_never_taken_is_named_and_can_be_skipped() -> Fallible {
    for key in [&[][..], &["id"]] {
        let (own, database) =
            database("CREATE TABLE items (id bigint PRIMARY KEY CHECK (id <> 50), name varchar(3))")?;
        let checkpoints = Location::in_memory();
        let run = |refused| {
            let name = |id| match id {
                70 => "long",
                90 => "\0",
                _ => "a",
            };
            let flow = Pipeline::new("job");
            flow.source("in", TestSource::new((0..100).map(|id| item(id, name(id)))))
                .sink("out", items_sink(&database).key(key)?.refused(refused).into_sink());
            flow.run(quick_options(checkpoints.clone()))
        };
        assert_mentions(
            run(Refused::Fail).unwrap_err(),
            &[r#"{id: "50", name: "a"}"#, "items_id_check", "skip"],
        );
        run(Refused::Skip)?;
        assert_eq!(
            own.run("SELECT generate_series(0, 99) EXCEPT SELECT id FROM items ORDER BY 1")?,
            ["50", "70", "90"]
        );
    }
    Ok(())
}

#[test]
fn a_column_that_is_narrowed_while_the_job_runs_rounds_nothing() -> Fallible {
    let (own, database) = database("CREATE TABLE t (v numeric(8, 2))")?;
    let schema = Schema::parse([("v", "decimal(8,2)")])?;
    let row = |text: &str| Fallible::Ok(Row::of_values(schema, [text.parse::<flow_core::Decimal>()?.into()]));
    let (flow, input) = (Pipeline::new("job"), TestSource::live(1));
    flow.source("in", input.clone())
        .sink("out", PostgresSink::new(&database, "t", RowMapping::rows(schema)).into_sink());
    let job = flow.start(quick_options(Location::in_memory()))?;
    input.push(0, row("1.5")?);
    own.wait_for("SELECT v FROM t", &["1.50"])?;
    own.run("ALTER TABLE t ALTER v TYPE numeric(8, 1)")?;
    input.push(0, row("1.25")?);
    input.end();
    assert_mentions(job.wait().unwrap_err(), &["would be rounded"]);
    assert_eq!(own.run("SELECT v FROM t")?, ["1.5"]);
    Ok(())
}

#[test]
fn a_user_who_may_only_insert_appends_under_row_level_security() -> Fallible {
    let (own, _) = database(&format!(
        "{ITEMS} CREATE USER appender PASSWORD 'a'; GRANT INSERT ON items TO appender; GRANT CREATE ON SCHEMA public TO appender;
        ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY anyone ON items WITH CHECK (true)"
    ))?;
    let database = Database::new(&own.url())?.user("appender").password("a");
    write_all([item(1, "a"), item(1, "a")], items_sink(&database))?;
    assert_eq!(own.run("SELECT * FROM items")?, ["1|a", "1|a"]);
    Ok(())
}

#[test]
fn a_job_that_has_lost_its_checkpoints_does_not_append_again() -> Fallible {
    let (own, database) = database(ITEMS)?;
    write_all([item(1, "a")], items_sink(&database))?;
    assert_mentions(
        write_all([item(1, "a")], items_sink(&database)).unwrap_err(),
        &["another job", "--fresh"],
    );
    own.run("TRUNCATE items")?;
    Ok(write_all([item(1, "a")], items_sink(&database))?)
}

#[test]
fn a_crash_of_the_server_and_a_table_that_is_away_for_a_while_are_waited_out() -> Fallible {
    let mut server = PostgresServer::start()?;
    let own = server.database(ITEMS)?;
    let flow = Pipeline::new("job");
    let input = TestSource::live(1);
    flow.source("in", input.clone()).sink("out", items_sink(&Database::new(&own.url())?).into_sink());
    let job = flow.start(quick_options(Location::in_memory()))?;
    let pause = || std::thread::sleep(std::time::Duration::from_millis(300));
    input.push(0, item(1, "before"));
    own.wait_for("SELECT id FROM items", &["1"])?;

    server.kill();
    input.push(0, item(2, "while it is down"));
    pause();
    server.restart()?;
    own.wait_for("SELECT id FROM items ORDER BY id", &["1", "2"])?;

    own.run("ALTER TABLE items RENAME TO away")?;
    input.push(0, item(3, "while it is away"));
    pause();
    own.run("ALTER TABLE away RENAME TO items")?;
    own.wait_for("SELECT id FROM items ORDER BY id", &["1", "2", "3"])?;
    input.end();
    Ok(job.wait().map(drop)?)
}
