//! Flink's connectors and formats, by their own options.
//!
//! Those that Flow has are translated for the connectors that documents use. Any other connector gets its options as they are
//! written.

mod backfill;
mod datagen;
mod filesystem;
mod format_options;
mod formats;
mod jdbc;
mod kafka;
mod options;
mod print;
mod schema_formats;
mod webhook;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use flow_connector::engine::Endpoint;
use flow_connector::{Changes, Connectors};
use flow_core::{Column, Fallible, Schema, Span, Type};
use flow_options::engine::{Node, Place, Variables};
use flow_plan::Registry;
use flow_plan::engine::change_column;
use options::{Options, Tree};

use crate::config::{Config, DURATION, duration};
use crate::error::{unknown, unsupported};
use crate::syntax::Origin;
use crate::table::{Table, TableColumn};

/// The column that tells whether a record of `upsert-kafka` has no value.
pub(crate) const TOMBSTONE: &str = "$tombstone";

/// The formats and the connectors that only scripts have, and then all of `registry`.
pub(crate) fn with_own(registry: &Registry) -> Registry {
    let own = formats::add_to(Connectors::new())
        .source("datagen", datagen::source)
        .sink("print", print::Print)
        .sink("blackhole", print::Blackhole);
    Registry::new().connectors(own).merge(registry.clone())
}

/// What a table's options are read against.
pub(crate) struct Surroundings<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) variables: Arc<Variables>,
    /// Where relative paths start.
    pub(crate) base: &'a Path,
    /// In a test, the tables whose rows are given. Sinks then get each change whole.
    pub(crate) given: Option<&'a [String]>,
}

/// How a table is read.
pub(crate) struct Reading {
    pub(crate) endpoint: Endpoint,
    /// By its place in the table, where each column is among those that are read.
    pub(crate) columns: BTreeMap<usize, usize>,
    pub(crate) tombstone: Option<usize>,
    /// Whether a change says only what its key has from now on.
    pub(crate) normalizes: bool,
    pub(crate) passes_over: bool,
    pub(crate) max_rate: Option<(f64, Place)>,
    pub(crate) idle_after: Option<Span>,
}

/// The columns that a connector is to read.
#[derive(Default)]
struct Layout {
    schema: Vec<Column>,
    places: BTreeMap<usize, usize>,
}

impl Layout {
    /// Adds a column, which is the table's at `place` if that is given, and says where it is.
    fn add(&mut self, place: Option<usize>, column: Column) -> usize {
        let position = self.schema.iter().position(|own| *own == column).unwrap_or(self.schema.len());
        self.schema.extend((position == self.schema.len()).then_some(column));
        self.places.extend(place.map(|place| (place, position)));
        position
    }
}

/// What a connector's options come to.
struct Translated {
    kind: String,
    options: Node,
    layout: Layout,
    tombstone: Option<usize>,
    passes_over: bool,
}

fn column_of(column: &TableColumn) -> Column {
    Column::new(&column.name.value, column.kind.clone())
}

fn no_metadata(column: &TableColumn, known: &[&str]) -> flow_core::BoxError {
    let key = if let Origin::Metadata { key, .. } = &column.origin { key } else { &column.name.value };
    unknown(column.name.at, "metadata that Flow has for this table, named", key, known)
}

impl Surroundings<'_> {
    fn endpoint(
        &self,
        table: &Table,
        kind: &str,
        options: Node,
        columns: Vec<Column>,
        config: &Config,
    ) -> Fallible<Endpoint> {
        Ok(Endpoint {
            name: table.name.value.clone(),
            kind: kind.to_owned(),
            options,
            variables: self.variables.clone(),
            columns: Schema::new(columns)?.into(),
            limits: flow_format::Limits::default().row_size(config.row_size),
            base: self.base.to_owned(),
        })
    }

    fn check_connector<'k>(
        &self,
        options: &Options<'_>,
        kind: &str,
        role: &'static str,
        own: impl Iterator<Item = &'k String>,
    ) -> Fallible {
        let known: BTreeSet<_> = own
            .map(String::as_str)
            .filter(|name| !["file", "stdout", "postgres"].contains(name))
            .chain(["filesystem", "jdbc", "kafka", "upsert-kafka"])
            .collect();
        if known.contains(kind) {
            Ok(())
        } else {
            Err(unknown(options.place("connector"), role, options.written("connector"), known))
        }
    }
}

/// None for a connector that takes its options as they are written.
fn translated(
    options: &Options<'_>,
    needed: &BTreeSet<usize>,
    config: &Config,
) -> Fallible<Option<Translated>> {
    let kind = options.require("connector")?;
    Ok(Some(match kind.as_str() {
        "filesystem" => filesystem::source(options, needed, config)?,
        "kafka" | "upsert-kafka" => kafka::source(options, needed, config, kind == "upsert-kafka")?,
        "jdbc" => jdbc::source(options, needed)?,
        "backfill" => backfill::source(options, needed, |part, needed| {
            let options = options.of(part);
            translated(&options, needed, config)?
                .ok_or_else(|| options.wrong("connector", "must be filesystem, jdbc or kafka in a backfill"))
        })?,
        _ => return Ok(None),
    }))
}

/// Whether a join by processing time asks the table by key. In a test, its rows are given.
pub(crate) fn can_be_looked_up(table: &Table, surroundings: &Surroundings<'_>) -> Fallible<bool> {
    let kind = Options::new(table, &surroundings.variables).require("connector")?;
    let is_given = surroundings.given.is_some_and(|given| given.contains(&table.name.value));
    Ok(!is_given
        && (kind == "jdbc" || surroundings.registry.known_connectors().lookups().contains_key(&kind)))
}

pub(crate) fn lookup_cache(
    table: &Table,
    surroundings: &Surroundings<'_>,
) -> Fallible<Option<flow_operators::LookupCache>> {
    jdbc::lookup_cache(&Options::new(table, &surroundings.variables))
}

/// `needed` are places in the table. It may read more.
pub(crate) fn reading(
    table: &Table,
    needed: &BTreeSet<usize>,
    config: &Config,
    surroundings: &Surroundings<'_>,
) -> Fallible<Reading> {
    let options = Options::new(table, &surroundings.variables);
    let (kind, connectors) = (options.require("connector")?, surroundings.registry.known_connectors());
    let format = options.text("format")?.or(options.text("value.format")?);
    let is_changelog = format.as_deref().is_some_and(format_options::is_debezium);
    // Debezium may repeat a change, and by default says of the row before it no more than its key.
    let normalizes = kind == "upsert-kafka" || (is_changelog && !table.primary_key.is_empty());
    // What is stored for a table must not depend on its readers, or editing one of them would cost the others their state.
    let all = (0..table.columns.len())
        .filter(|&place| !matches!(table.columns[place].origin, Origin::Computed(_)))
        .collect();
    let needed = if normalizes { &all } else { needed };

    let is_given = surroundings.given.is_some_and(|given| given.contains(&table.name.value));
    let translated = match if is_given { None } else { translated(&options, needed, config)? } {
        Some(translated) => translated,
        None => {
            let mut layout = Layout::default();
            all.iter().for_each(|&place| _ = layout.add(Some(place), column_of(&table.columns[place])));
            let options = if kind == "datagen" {
                datagen::with_lengths(&options)?
            } else {
                options.as_written().build()?
            };
            let mut changes = is_changelog || normalizes;
            if !is_given {
                surroundings.check_connector(
                    &Options::new(table, &surroundings.variables),
                    &kind,
                    "connector to read from, named",
                    connectors.sources().keys(),
                )?;
                table
                    .columns
                    .iter()
                    .find(|column| matches!(column.origin, Origin::Metadata { .. }))
                    .map_or(Ok(()), |column| Err(no_metadata(column, &[])))?;
                let endpoint =
                    surroundings.endpoint(table, &kind, options.clone(), layout.schema.clone(), config)?;
                changes = connectors.sources()[&kind].abilities(&connectors.connection(&endpoint))?.changes
                    > Changes::Inserts;
            }
            layout.schema.extend(changes.then(change_column));
            Translated { kind: kind.clone(), options, layout, tombstone: None, passes_over: false }
        }
    };
    let rate = options.parsed("rows-per-second", "a whole number above zero", |text| {
        text.parse::<u64>().ok().filter(|rate| *rate > 0)
    })?;
    let idle_after =
        options.parsed("scan.watermark.idle-timeout", DURATION, duration)?.filter(|span| *span > Span::ZERO);
    Ok(Reading {
        endpoint: surroundings.endpoint(
            table,
            &translated.kind,
            translated.options,
            translated.layout.schema,
            config,
        )?,
        columns: translated.layout.places,
        tombstone: translated.tombstone,
        normalizes,
        passes_over: translated.passes_over,
        max_rate: (kind == "datagen" && !is_given).then(|| (rate.unwrap_or(10_000) as f64, table.name.at)),
        idle_after: idle_after.or(config.idle_after),
    })
}

/// How a table is written.
pub(crate) struct Writing {
    pub(crate) endpoint: Endpoint,
    /// The most that it takes.
    pub(crate) changes: Changes,
    /// Whether it takes a delete as [`TOMBSTONE`], and not as a kind of change.
    pub(crate) has_tombstones: bool,
}

impl Writing {
    /// Adds the column that tells deletes from the rest.
    pub(crate) fn take_changes(&mut self) -> Fallible {
        let last = if self.has_tombstones { Column::new(TOMBSTONE, Type::Boolean) } else { change_column() };
        self.endpoint.columns =
            Schema::new(self.endpoint.columns.schema().columns().iter().cloned().chain([last]))?.into();
        Ok(())
    }
}

pub(crate) fn writing(table: &Table, config: &Config, surroundings: &Surroundings<'_>) -> Fallible<Writing> {
    let is_real = surroundings.given.is_none();
    let options = Options::new(table, &surroundings.variables).replaced(!is_real);
    let (kind, connectors) = (options.require("connector")?, surroundings.registry.known_connectors());
    let keeps_required = ["format", "key.format", "value.format"]
        .iter()
        .any(|key| format_options::has_required_columns(options.written(key)));
    let written = table.columns.iter().filter(|column| column.is_written());
    let mut columns: Vec<_> =
        written.map(|column| column_of(column).required(keeps_required && column.is_required)).collect();
    let is_kafka = kind == "kafka" || kind == "upsert-kafka";
    if let Some(metadata) =
        table.columns.iter().find(|column| column.is_written() && !column.is_physical() && !is_kafka)
    {
        return Err(unsupported(
            metadata.name.at,
            format_args!("writing the metadata `{}`", metadata.name.value),
            "add VIRTUAL",
        ));
    }
    let (own_kind, (node, changes)) = match kind.as_str() {
        "filesystem" => ("file", filesystem::sink(&options, config)?),
        "jdbc" => ("postgres", jdbc::sink(&options)?),
        "webhook" => ("webhook", webhook::sink(&options, config)?),
        _ if is_kafka => ("kafka", kafka::sink(&options, &mut columns, config, kind == "upsert-kafka")?),
        _ => {
            surroundings.check_connector(
                &options,
                &kind,
                "connector to write to, named",
                connectors.sinks().keys(),
            )?;
            let own = options.as_written().text("zone", (kind == "print").then_some(&config.zone)).build()?;
            let endpoint = surroundings.endpoint(table, &kind, own, columns.clone(), config)?;
            let changes = connectors.sinks()[&kind].abilities(&connectors.connection(&endpoint))?.changes;
            (&*kind, (endpoint.options, changes))
        }
    };
    Ok(Writing {
        endpoint: surroundings.endpoint(table, own_kind, node, columns, config)?,
        changes: if is_real || changes == Changes::Inserts { changes } else { Changes::Retractions },
        has_tombstones: is_real && kind == "upsert-kafka",
    })
}

/// The options that every connector of Flink's has, and that change no result.
const OF_ALL: [&str; 9] = [
    "connector",
    "sink.parallelism",
    "scan.parallelism",
    "scan.watermark.idle-timeout",
    "scan.watermark.emit.strategy",
    "scan.watermark.alignment.group",
    "scan.watermark.alignment.max-drift",
    "scan.watermark.alignment.update-interval",
    "property-version",
];

fn tree(options: &Options<'_>) -> Tree {
    Tree::new(options.table.name.at)
}
