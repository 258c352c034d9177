//! The connector on a real server. `psql` sets the tables up and reads them back.

mod connecting;
mod reading;
mod sink;

use flow_connector_postgres::{Database, PostgresSink, PostgresSource, RowMapping};
use flow_core::{Fallible, Record, Result, SourceReader, Span};
use flow_runtime::{Location, Pipeline};
use flow_testkit::{PostgresDatabase, PostgresServer, TestSource, quick_options};

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
struct Item {
    id: i64,
    name: Option<String>,
}

const ITEMS: &str = "CREATE TABLE items (id bigint, name text);";

fn item(id: i64, name: &str) -> Item {
    Item { id, name: Some(name.to_owned()) }
}

fn database(statements: &str) -> Fallible<(PostgresDatabase, Database)> {
    let own = PostgresServer::shared()?.database(statements)?;
    Ok((own.clone(), Database::new(&own.url())?))
}

fn items_sink(database: &Database) -> PostgresSink<Item> {
    PostgresSink::new(database, "items", RowMapping::of())
}

fn write_all<T: Record + Sync>(records: impl IntoIterator<Item = T>, sink: PostgresSink<T>) -> Result<()> {
    let flow = Pipeline::new("job");
    flow.source("in", TestSource::new(records)).sink("out", sink.into_sink());
    flow.run(quick_options(Location::in_memory())).map(drop)
}

fn read_all<T: Record>(database: &Database, table: &str, mapping: RowMapping<T>) -> Fallible<Vec<T>> {
    let mut reader = SourceReader::open(PostgresSource::new(database, table, mapping), None)?;
    let mut records = Vec::new();
    while !reader.is_finished() {
        records
            .extend(reader.poll(Span::seconds(1))?.into_iter().collect::<std::result::Result<Vec<_>, _>>()?);
    }
    Ok(records)
}
