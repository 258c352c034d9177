//! `backfill`, whose two sources have their options after `files.` and `live.`.

use std::collections::BTreeSet;

use flow_core::Fallible;

use super::options::{Options, Tree};
use super::{Layout, Translated, tree};
use crate::error::invalid;
use crate::syntax::{Origin, Setting};
use crate::table::Table;

const OWN: [&str; 4] = ["by", "per", "until", "overlap"];

/// The table as one of its sources sees it.
fn part(table: &Table, prefix: &str, connector: &str) -> Table {
    let own = |option: &Setting| {
        Some(Setting { key: option.key.strip_prefix(prefix)?.to_owned(), ..option.clone() })
    };
    let usual = Setting { at: table.name.at, key: "connector".to_owned(), value: connector.to_owned() };
    Table { options: vec![usual], ..table.clone() }
        .with_options(&table.options.iter().filter_map(own).collect::<Vec<_>>())
}

/// `translate` gives the source of a table that has a connector of Flink's.
pub(super) fn source(
    options: &Options<'_>,
    needed: &BTreeSet<usize>,
    translate: impl Fn(&Table, &BTreeSet<usize>) -> Fallible<Translated>,
) -> Fallible<Translated> {
    let table = options.table;
    options.check(OWN.into_iter().chain(["files.", "live."]).map(str::to_owned).collect(), &[])?;
    let mut needed = needed.clone();
    for key in ["by", "per"] {
        let named = options
            .text(key)?
            .map(|value| table.position(&crate::syntax::Name { at: options.place(key), value }));
        needed.extend(
            named.transpose()?.filter(|&place| !matches!(table.columns[place].origin, Origin::Computed(_))),
        );
    }
    let is_positional = ["files.format", "live.format", "live.value.format"]
        .iter()
        .any(|key| ["csv", "avro", "raw"].contains(&options.written(key)));
    if is_positional {
        needed.extend(
            (0..table.columns.len())
                .filter(|&place| !matches!(table.columns[place].origin, Origin::Computed(_))),
        );
    }
    let live = translate(&Table { partitioned_by: Vec::new(), ..part(table, "live.", "kafka") }, &needed)?;
    // What is metadata in the topic is a column like any other in its archive.
    let mut archive = part(table, "files.", "filesystem");
    archive
        .columns
        .iter_mut()
        .filter(|column| matches!(column.origin, Origin::Metadata { .. }))
        .for_each(|column| column.origin = Origin::Physical);
    let files = translate(&archive, &needed)?;

    let mut layout = Layout::default();
    for (&place, &position) in &live.layout.places {
        layout.add(Some(place), live.layout.schema[position].clone());
    }
    let has_same_names = |other: &Layout| {
        other.schema.len() == layout.schema.len()
            && other.schema.iter().all(|one| layout.schema.iter().any(|own| own.name() == one.name()))
    };
    if !has_same_names(&live.layout) || !has_same_names(&files.layout) {
        let rule = "is a backfill, so both its sources must only add rows, and have all their columns in the value or the metadata";
        return Err(invalid(table.name.at, format_args!("`{}`", table.name.value), rule));
    }
    let inner =
        |source: &Translated| Tree::new(table.name.at).with(&source.kind, Some(source.options.clone()));
    let all = tree(options)
        .tree("files", inner(&files))?
        .tree("live", inner(&live))?
        .nodes(options, OWN.map(|key| (key, key)));
    Ok(Translated {
        kind: "backfill".to_owned(),
        options: all.build()?,
        layout,
        tombstone: None,
        passes_over: files.passes_over || live.passes_over,
    })
}
