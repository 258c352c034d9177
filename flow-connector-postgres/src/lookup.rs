//! A table for lookup joins. All keys of a batch go into one query.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use flow_core::engine::Locking;
use flow_core::{Error, ErrorKind, Fallible, Fetching, Found, Lookup, Record, Result, Type, Value};
use flow_format::RowMapping;
use flow_net::Backoff;
use futures::{FutureExt, TryStreamExt};
use tokio_postgres::types::Type as Sql;

use crate::database::{Database, Session};
use crate::error::PostgresError;
use crate::table::{Table, TableColumn, Use};
use crate::text;

const MOST_BYTES: usize = 128 << 20;

/// Finds the rows of a table or a view by some of its columns, which should have an index. A restart of the server is waited out.
pub struct PostgresLookup<T>(Arc<Shared<T>>);

flow_core::debug_by_name!(<T> for PostgresLookup<T>);

struct Shared<T> {
    database: Database,
    table: String,
    mapping: RowMapping<T>,
    key: Vec<usize>,
    /// There are no more of them than workers.
    idle: Mutex<Vec<Connection>>,
}

struct Connection {
    session: Session,
    table: String,
    columns: Vec<TableColumn>,
    query: String,
}

impl<T: Record + Sync> PostgresLookup<T> {
    /// Reads the columns of `mapping`, and finds rows by those that `key` names.
    pub fn new(
        database: &Database,
        table: &str,
        mapping: RowMapping<T>,
        key: &[impl AsRef<str>],
    ) -> Result<Self> {
        let key = key.iter().map(|name| mapping.schema().require(name.as_ref())).collect::<Result<_, _>>()?;
        Ok(Self(Arc::new(Shared {
            database: database.clone(),
            table: table.to_owned(),
            mapping,
            key,
            idle: Mutex::default(),
        })))
    }
}

/// Compares a column with the text `given`. No key may make that fail, as a number too large for the column's own type would.
fn equality(column: &TableColumn, own: &Type, given: &str) -> String {
    let name = format!("t.{}", column.quoted());
    match (own, column.base.as_str()) {
        (Type::String, "text" | "varchar" | "bpchar" | "citext" | "uuid") => {
            format!("{name} = {given}::{}", column.cast)
        }
        (Type::String, _) => format!("{name}::text = {given}"),
        (Type::Int8 | Type::Int16 | Type::Int32 | Type::Int64, _) => format!("{name} = {given}::bigint"),
        (Type::UInt64 | Type::Decimal { .. }, _) => format!("{name} = {given}::numeric"),
        (Type::Float | Type::Double, _) => format!("{name} = {given}::float8"),
        _ => format!("{name} = {given}::{}", column.cast),
    }
}

/// None for a key that the column cannot hold, and so has no row for.
fn key_text(value: &Value, column: &TableColumn) -> Option<String> {
    let mut text = String::new();
    text::write(value, &column.kind, &mut text).ok()?;
    match column.base.as_str() {
        "uuid" => uuid::Uuid::try_parse(&text).ok().map(|uuid| uuid.to_string()),
        "date" | "timestamp" | "timestamptz" if text.starts_with("0000") => None,
        _ => Some(text).filter(|text| !text.contains('\0')),
    }
}

impl<T: Record + Sync> Shared<T> {
    async fn connect(&self) -> Fallible<Connection> {
        let session = self.database.connect("flow", false).await?;
        let table = Table::require(&session, &self.table).await?;
        let own = self.mapping.schema().columns();
        let columns = table.matching(own, Use::Read)?;
        let numbers = 1..=self.key.len();
        let selected: String =
            columns.iter().map(|column| format!(", {}::text", text::selected(column))).collect();
        let conditions: Vec<_> = self
            .key
            .iter()
            .zip(numbers.clone())
            .map(|(&place, number)| equality(&columns[place], own[place].kind(), &format!("given.k{number}")))
            .collect();
        let query = format!(
            "SELECT given.place{selected} FROM unnest({}) WITH ORDINALITY AS given ({}place) JOIN {} AS t ON {}",
            numbers.clone().map(|number| format!("${number}")).collect::<Vec<_>>().join(", "),
            numbers.map(|number| format!("k{number}, ")).collect::<String>(),
            table.name,
            conditions.join(" AND "),
        );
        Ok(Connection { session, table: table.name, columns, query })
    }

    async fn query(&self, connection: &Connection, keys: &[Vec<Value>]) -> Fallible<Vec<Found<T>>> {
        let Connection { session, table, columns, query } = connection;
        let failed = session.failed("look rows up");
        let part = |(part, &place): (usize, &usize)| {
            keys.iter().map(|key| key_text(key.get(part)?, &columns[place])).collect()
        };
        let lists: Vec<Vec<_>> = self.key.iter().enumerate().map(part).collect();
        let read = async {
            let mut rows = pin!(
                session
                    .client
                    .query_typed_raw(query, lists.iter().map(|list| (list, Sql::TEXT_ARRAY)))
                    .await
                    .map_err(&failed)?
            );
            let mut found = Vec::new();
            let mut bytes = 0;
            while let Some(line) = rows.try_next().await.map_err(&failed)? {
                let texts = (1..line.len())
                    .map(|place| line.try_get::<_, Option<&str>>(place))
                    .collect::<Result<Vec<_>, _>>()?;
                let unfit =
                    |error| Error::new(ErrorKind::Input, format!("a row of {table} cannot be read: {error}"));
                let row = text::row(self.mapping.schema(), columns, texts.into_iter()).map_err(unfit)?;
                let size = row.size_in_memory();
                bytes += size;
                if bytes > MOST_BYTES {
                    return Err(
                        PostgresError::TooManyPartners { table: table.clone(), limit: MOST_BYTES }.boxed()
                    );
                }
                found.push(Found::new(
                    line.try_get::<_, i64>(0)? as usize - 1,
                    self.mapping.to_record(row)?,
                    size,
                ));
            }
            Ok(found)
        };
        // The three go out together, in this order, and so take one round trip.
        let (begun, found, ended) = futures::join!(session.begin(""), read, session.commit());
        begun.map_err(&failed)?;
        found.and_then(|found| ended.map(|()| found).map_err(&failed))
    }

    async fn try_fetch(&self, keys: &[Vec<Value>]) -> Fallible<Vec<Found<T>>> {
        let idle = self.idle.locked().pop();
        let connection = match idle {
            Some(connection) if !connection.session.client.is_closed() => connection,
            _ => self.connect().await?,
        };
        let found = connection.session.in_time("look rows up", self.query(&connection, keys)).await?;
        self.idle.locked().push(connection);
        Ok(found)
    }
}

impl<T: Record + Sync> Lookup for PostgresLookup<T> {
    type Record = T;

    fn fetch(&self, keys: Vec<Vec<Value>>) -> Fetching<T> {
        let shared = self.0.clone();
        let fetch = flow_net::spawn(async move {
            let mut backoff = Backoff::default();
            loop {
                match shared.try_fetch(&keys).await {
                    Ok(found) => return Ok(found),
                    Err(error) => shared.database.wait_out(error, &mut backoff).await?,
                }
            }
        });
        Box::pin(fetch.map(Result::flatten))
    }
}
