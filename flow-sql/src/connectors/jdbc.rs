//! `jdbc`, as options of the connector `postgres`.

use std::collections::BTreeSet;

use flow_connector::Changes;
use flow_core::Fallible;
use flow_operators::LookupCache;
use flow_options::engine::Node;

use super::options::{Options, Tree};
use super::{Layout, Translated, column_of, no_metadata, tree};
use crate::config::{DURATION, duration};

const KNOWN: [&str; 31] = [
    "url",
    "table-name",
    "username",
    "password",
    "driver",
    "connection.max-retry-timeout",
    "scan.partition.column",
    "scan.partition.num",
    "scan.partition.lower-bound",
    "scan.partition.upper-bound",
    "scan.fetch-size",
    "scan.auto-commit",
    "lookup.cache",
    "lookup.partial-cache.max-rows",
    "lookup.partial-cache.expire-after-write",
    "lookup.partial-cache.expire-after-access",
    "lookup.partial-cache.cache-missing-key",
    "lookup.cache.max-rows",
    "lookup.cache.ttl",
    "lookup.cache.caching-missing-key",
    "lookup.max-retries",
    "sink.buffer-flush.max-rows",
    "sink.buffer-flush.interval",
    "sink.max-retries",
    "filter.handling.policy",
    "scan.auto-partition.enabled",
    "scan.split-size",
    "lookup.async",
    "sink.refused",
    "sink.missing-marker",
    "sink.marker-table",
];
const REFUSED: [&str; 2] = ["scan.query", "compatible-mode"];

fn common(options: &Options<'_>) -> Fallible<Tree> {
    options.check(KNOWN.map(str::to_owned).into(), &REFUSED.map(str::to_owned))?;
    if options.connection("url")?.is_some_and(|url| !url.trim_start_matches("jdbc:").starts_with("postgres"))
    {
        return Err(
            options.wrong("url", "must start with jdbc:postgresql://, since Flow has no other database")
        );
    }
    options.connection("table-name")?;
    Ok(tree(options).nodes(
        options,
        [("url", "url"), ("table", "table-name"), ("user", "username"), ("password", "password")],
    ))
}

pub(super) fn source(options: &Options<'_>, needed: &BTreeSet<usize>) -> Fallible<Translated> {
    let mut layout = Layout::default();
    for &place in needed {
        let column = &options.table.columns[place];
        if !column.is_physical() {
            return Err(no_metadata(column, &[]));
        }
        layout.add(Some(place), column_of(column));
    }
    // Flink's partitions also leave out the rows beyond their bounds.
    let bounds = [
        ("column", "scan.partition.column"),
        ("from", "scan.partition.lower-bound"),
        ("to", "scan.partition.upper-bound"),
    ];
    if options.node("scan.partition.column").is_some() {
        bounds.iter().try_for_each(|(_, key)| options.require(key).map(drop))?;
    }
    let all = common(options)?.tree("between", tree(options).nodes(options, bounds))?;
    lookup_cache(options)?;
    Ok(Translated {
        kind: "postgres".to_owned(),
        options: all.build()?,
        layout,
        tombstone: None,
        passes_over: false,
    })
}

pub(super) fn sink(options: &Options<'_>) -> Fallible<(Node, Changes)> {
    let key: Vec<_> = options.table.primary_key.iter().map(|name| name.value.clone()).collect();
    let own = [
        ("refused", "sink.refused"),
        ("missing_marker", "sink.missing-marker"),
        ("marker_table", "sink.marker-table"),
    ];
    let all = common(options)?.list("key", &key).nodes(options, own);
    Ok((all.build()?, if key.is_empty() { Changes::Inserts } else { Changes::Upserts }))
}

/// Any connector that can be looked up has these options.
pub(super) fn lookup_cache(options: &Options<'_>) -> Fallible<Option<LookupCache>> {
    let given = |keys: [&'static str; 2]| if options.node(keys[0]).is_some() { keys[0] } else { keys[1] };
    let count = |key| options.parsed(key, "a whole number", |text| text.parse::<i64>().ok());
    let max_rows = count(given(["lookup.partial-cache.max-rows", "lookup.cache.max-rows"]))?
        .and_then(|rows| usize::try_from(rows).ok());
    let after_write = options.parsed(
        given(["lookup.partial-cache.expire-after-write", "lookup.cache.ttl"]),
        DURATION,
        duration,
    )?;
    let after_access = options.parsed("lookup.partial-cache.expire-after-access", DURATION, duration)?;
    let keeps_missing = options.choice(
        given(["lookup.partial-cache.cache-missing-key", "lookup.cache.caching-missing-key"]),
        &["true", "false"],
    )?;

    let has_older_options =
        options.node("lookup.cache.max-rows").is_some() && max_rows.is_some_and(|rows| rows > 0);
    let after_write = after_write.or(has_older_options.then_some(flow_core::Span::seconds(10)));
    let kind = options
        .choice("lookup.cache", &["NONE", "PARTIAL"])
        .map_err(|_| options.refuse("lookup.cache", "there are NONE and PARTIAL"))?;
    if kind == "NONE" && !has_older_options {
        return Ok(None);
    }
    if max_rows.is_none() && after_write.is_none() && after_access.is_none() {
        return Err(options.wrong(
            "lookup.cache",
            "needs 'lookup.partial-cache.max-rows', or one of its options for expiry",
        ));
    }
    let cache = max_rows
        .into_iter()
        .fold(LookupCache::default().missing_keys(keeps_missing == "true"), LookupCache::max_rows);
    let cache = after_write.into_iter().fold(cache, LookupCache::expire_after_write);
    Ok(Some(after_access.into_iter().fold(cache, LookupCache::expire_after_access)))
}
