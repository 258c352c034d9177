//! Scans and lookups.

use std::sync::Arc;

use flow_connector_postgres::{Database, PostgresLookup, PostgresSource, RowMapping};
use flow_core::{Fallible, Span};
use flow_operators::{LookupCache, LookupJoin, StreamOperators};
use flow_runtime::{Location, Pipeline, RunningJob};
use flow_testkit::{PostgresServer, TestSink, TestSource, assert_mentions, check_source, quick_options};

use crate::{Item, database, item, read_all};

#[test]
fn a_scan_goes_on_from_every_position_with_a_key_and_without() -> Fallible {
    for key in ["", ", PRIMARY KEY (name, id)"] {
        let (_, database) = database(&format!(
            "CREATE TABLE items (id int, name text {key}); INSERT INTO items SELECT n, E'it''s\\t' || n % 2 FROM generate_series(1, 6) n"
        ))?;
        check_source(|| PostgresSource::new(&database, "items", RowMapping::<Item>::of()))?
            .assert_unordered((1..=6).map(|id| item(id, &format!("it's\t{}", id % 2))));
    }
    Ok(())
}

#[test]
fn a_value_that_does_not_fit_is_a_bad_row() -> Fallible {
    let (_, database) =
        database("CREATE TABLE items (id numeric, name text); INSERT INTO items VALUES (1), (1.5)")?;
    let error = read_all(&database, "items", RowMapping::<Item>::of()).unwrap_err();
    assert_mentions(error, &["public.items, row 2", "`id`", "1.5"]);
    Ok(())
}

/// Joins ids with their names.
fn start_join(
    database: &Database,
    cache: Option<LookupCache>,
) -> Fallible<(TestSource<i64>, TestSink<String>, RunningJob)> {
    let table = Arc::new(PostgresLookup::new(database, "items", RowMapping::<Item>::of(), &["id"])?);
    let join =
        cache.into_iter().fold(LookupJoin::new(table, |id: &i64| Ok(vec![(*id).into()])), LookupJoin::cache);
    let (input, output) = (TestSource::live(1), TestSink::new());
    let flow = Pipeline::new("job");
    let names = flow.source("in", input.clone()).lookup_join("names", join, |id, items, out| {
        out.push(format!("{id}:{}", items.iter().flat_map(|item| item.name.clone()).collect::<String>()));
        Ok(())
    });
    names.sink("out", output.clone());
    Ok((input, output, flow.start(quick_options(Location::in_memory()).workers(1))?))
}

#[test]
fn a_lookup_sees_changes_unless_it_has_a_cache() -> Fallible {
    for (cache, last) in
        [(None, "1:b"), (Some(LookupCache::default().expire_after_write(Span::hours(1))), "1:a")]
    {
        let (own, database) =
            database("CREATE TABLE items (id int, name text); INSERT INTO items VALUES (1, 'a')")?;
        let (input, output, job) = start_join(&database, cache)?;
        [1, i64::MAX].into_iter().for_each(|id| input.push(0, id));
        output.wait_for(2)?;
        own.run("UPDATE items SET name = 'b'")?;
        input.push(0, 1);
        input.end();
        job.wait()?;
        output.output().assert_values(["1:a", "9223372036854775807:", last].map(str::to_owned));
    }
    Ok(())
}

#[test]
fn a_lookup_and_a_scan_wait_out_a_crash_of_the_server() -> Fallible {
    let mut server = PostgresServer::start()?;
    let own = server.database(
        "CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items SELECT n, repeat('a', 1000) FROM generate_series(2, 20000) n;
        INSERT INTO items VALUES (1, 'a')",
    )?;
    let database = Database::new(&own.url())?;
    let (input, output, job) = start_join(&database, None)?;
    input.push(0, 0);
    output.wait_for(1)?;
    let mut scan = flow_core::SourceReader::open(
        PostgresSource::new(&database, "items", RowMapping::<Item>::of()),
        None,
    )?;
    let mut scanned = scan.poll(Span::seconds(60))?;

    server.kill();
    input.push(0, 1);
    server.restart()?;
    input.end();
    job.wait()?;
    output.output().assert_values(["0:", "1:a"].map(str::to_owned));
    while !scan.is_finished() {
        scanned.extend(scan.poll(Span::seconds(1))?);
    }
    assert!(scanned.into_iter().map(|item| item.map_or(0, |item| item.id)).eq(1..=20_000));
    Ok(())
}
