//! Makes the source, the sink and the lookup from options.

use std::sync::Arc;

use flow_connector::{
    Abilities, AnySink, AnySource, Changes, Connection, Connectors, LookupFactory, SinkFactory,
};
use flow_core::{Fallible, Lookup, Row, Type, Value};
use flow_format::engine::{CHANGE_COLUMN, ChangeReader};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Database, MissingMarker, PostgresLookup, PostgresSink, PostgresSource, Refused, RowMapping};

/// The source and the sink `postgres`. A lookup join can ask the source.
pub fn connectors() -> Connectors {
    Connectors::new().source("postgres", source).lookup("postgres", Lookups).sink("postgres", Sinks)
}

#[derive(Debug, thiserror::Error)]
enum OptionError {
    #[error("`deleted` must name a boolean column")]
    Deleted,
    #[error("the sink gets updates and deletes, so it needs the `key` by which to find their rows")]
    NoKey,
}

#[derive(Deserialize)]
struct Login {
    url: String,
    user: Option<String>,
    password: Option<String>,
}

fn database(connection: &Connection<'_>) -> Fallible<Database> {
    let Login { url, user, password } = connection.options()?;
    let database =
        Database::new(&url).map_err(|error| connection.refuse("url", error))?.relative_to(connection.base());
    let database = user.iter().fold(database, |database, user| database.user(user));
    Ok(password.iter().fold(database, |database, password| database.password(password)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "the login is read by itself, and is listed here so that other keys are refused"
)]
struct SourceOptions {
    url: IgnoredAny,
    user: Option<IgnoredAny>,
    password: Option<IgnoredAny>,
    table: String,
    between: Option<Between>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Between {
    column: String,
    from: String,
    to: String,
}

fn source(connection: &Connection<'_>) -> Fallible<AnySource> {
    let options: SourceOptions = connection.options()?;
    let source =
        PostgresSource::new(&database(connection)?, &options.table, RowMapping::rows(connection.schema()));
    Ok(AnySource::new(
        options
            .between
            .iter()
            .fold(source, |source, Between { column, from, to }| source.between(column, from, to)),
    ))
}

struct Lookups;

impl LookupFactory for Lookups {
    fn create(&self, connection: &Connection<'_>, key: &[usize]) -> Fallible<Arc<dyn Lookup<Record = Row>>> {
        let options: SourceOptions = connection.options()?;
        let schema = connection.schema();
        let names: Vec<_> = key.iter().map(|&place| schema.columns()[place].name()).collect();
        Ok(Arc::new(PostgresLookup::new(
            &database(connection)?,
            &options.table,
            RowMapping::rows(schema),
            &names,
        )?))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "some are read by themselves, and are listed here so that other keys are refused"
)]
struct SinkOptions {
    url: IgnoredAny,
    user: Option<IgnoredAny>,
    password: Option<IgnoredAny>,
    table: String,
    key: Option<IgnoredAny>,
    deleted: Option<String>,
    marker_table: Option<String>,
    #[serde(default)]
    missing_marker: MissingMarker,
    #[serde(default)]
    refused: Refused,
}

struct Sinks;

impl SinkFactory for Sinks {
    fn abilities(&self, connection: &Connection<'_>) -> Fallible<Abilities> {
        let mut abilities = Abilities::default();
        abilities.key = connection.texts("key").unwrap_or_default();
        abilities.changes = if abilities.key.is_empty() { Changes::Inserts } else { Changes::Upserts };
        Ok(abilities)
    }

    fn create(&self, connection: &Connection<'_>) -> Fallible<AnySink> {
        let options: SinkOptions = connection.options()?;
        let schema = connection.schema();
        let key = if options.key.is_some() { connection.texts("key")? } else { Vec::new() };
        let sink = PostgresSink::new(&database(connection)?, &options.table, RowMapping::rows(schema));
        let mut sink = sink.key(&key).map_err(|error| connection.refuse("key", error))?;

        let is_changelog = schema.index_of(CHANGE_COLUMN).is_some();
        let deleted = options.deleted.as_ref().map(|name| {
            let place =
                schema.index_of(name).filter(|&place| *schema.columns()[place].kind() == Type::Boolean);
            place.ok_or_else(|| connection.refuse("deleted", OptionError::Deleted))
        });
        let deleted = deleted.transpose()?;
        if is_changelog || deleted.is_some() {
            if key.is_empty() {
                return Err(connection.refuse("key", OptionError::NoKey));
            }
            let is_flagged =
                move |row: &Row| deleted.is_some_and(|place| row.values()[place] == Value::Boolean(true));
            sink = sink
                .deleting(move |row| is_flagged(row) || (is_changelog && ChangeReader::is_taken_back(row)));
        }
        for column in options.deleted.as_deref().into_iter().chain(is_changelog.then_some(CHANGE_COLUMN)) {
            sink = sink.without(column)?;
        }
        sink = options.marker_table.iter().fold(sink, |sink, name| sink.marker_table(name));
        Ok(AnySink::new(sink.missing_marker(options.missing_marker).refused(options.refused).into_sink()))
    }
}
