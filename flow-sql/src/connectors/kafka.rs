//! `kafka` and `upsert-kafka`, as options of the connector `kafka`.

use std::collections::BTreeSet;

use flow_connector::Changes;
use flow_core::{Column, Fallible, Timestamp, Type};
use flow_options::engine::Node;

use super::format_options::ChosenFormat;
use super::options::{Options, Tree};
use super::{Layout, TOMBSTONE, Translated, no_metadata, tree};
use crate::config::Config;
use crate::error::{invalid, unsupported};
use crate::syntax::{Name, Origin};
use crate::table::TableColumn;

const KNOWN: [&str; 22] = [
    "sink.refused",
    "sink.missing-marker",
    "topic",
    "topic-pattern",
    "properties.",
    "key.fields",
    "key.fields-prefix",
    "value.fields-include",
    "scan.startup.mode",
    "scan.startup.timestamp-millis",
    "scan.startup.specific-offsets",
    "scan.bounded.mode",
    "scan.bounded.timestamp-millis",
    "scan.bounded.specific-offsets",
    "scan.topic-partition-discovery.interval",
    "sink.delivery-guarantee",
    "sink.semantic",
    "sink.transactional-id-prefix",
    "sink.transaction-naming-strategy",
    "sink.partitioner",
    "sink.buffer-flush.max-rows",
    "sink.buffer-flush.interval",
];

/// The properties of Java's client that only tune it, or that Flow has its own way for.
const PASSED_OVER: [&str; 15] = [
    "sasl.login.callback.handler.class",
    "bootstrap.servers",
    "group.id",
    "auto.offset.reset",
    "enable.auto.commit",
    "auto.commit.interval.ms",
    "isolation.level",
    "transaction.timeout.ms",
    "max.poll.records",
    "buffer.memory",
    "max.block.ms",
    "partition.discovery.interval.ms",
    "commit.offsets.on.checkpoint",
    "client.id.prefix",
    "acks",
];

/// The key's columns are read under names of their own, since the value may have them too.
const OF_KEY: &str = "$key.";

fn metadata() -> [(&'static str, Type); 5] {
    let headers = Type::Map(Box::new(Type::String), Box::new(Type::Bytes));
    [
        ("topic", Type::String),
        ("partition", Type::Int32),
        ("offset", Type::Int64),
        ("timestamp", Type::Timestamp),
        ("headers", headers),
    ]
}

/// What a source and a sink have alike.
struct Records {
    tree: Tree,
    value: ChosenFormat,
    key: Option<ChosenFormat>,
    /// Places in the table.
    key_columns: Vec<usize>,
    value_has_key: bool,
}

/// `key_prefix` is what the key's columns have before the table's own prefix.
fn records(options: &Options<'_>, config: &Config, is_upsert: bool, key_prefix: &str) -> Fallible<Records> {
    let table = options.table;
    let value = ChosenFormat::new(
        options,
        if options.node("format").is_some() { "format" } else { "value.format" },
        "",
        config,
    )?;
    let prefix = format!("{key_prefix}{}", options.text("key.fields-prefix")?.unwrap_or_default());
    let key = (is_upsert || options.node("key.format").is_some())
        .then(|| ChosenFormat::new(options, "key.format", &prefix, config))
        .transpose()?;
    let formats = || [&value].into_iter().chain(&key);
    let refused: Vec<_> = formats().flat_map(|format| format.refused.clone()).collect();
    options.check(
        formats().flat_map(|format| format.known.clone()).chain(KNOWN.map(str::to_owned)).collect(),
        &refused,
    )?;
    value.check(table.columns.iter().filter(|column| column.is_physical()))?;

    let listed =
        options.list("key.fields")?.into_iter().map(|value| Name { at: options.place("key.fields"), value });
    let names = if is_upsert { table.primary_key.clone() } else { listed.collect() };
    match (is_upsert, names.is_empty()) {
        (true, true) => {
            return Err(invalid(
                table.name.at,
                format_args!("`{}`", table.name.value),
                "needs a PRIMARY KEY for upsert-kafka",
            ));
        }
        (true, _) if value.changes() > Changes::Inserts => {
            return Err(options.refuse("value.format", "upsert-kafka takes a format of plain rows"));
        }
        (false, is_empty) if is_empty == key.is_some() => {
            return Err(options.wrong("key.fields", "and 'key.format' need each other"));
        }
        _ => {}
    }
    let key_columns = names.iter().map(|name| table.position(name)).collect::<Fallible<_>>()?;
    options.connection("properties.bootstrap.servers")?;
    let tree = tree(options)
        .with("brokers", options.node("properties.bootstrap.servers"))
        .with("format", Some(value.node.clone()))
        .tree("properties", properties(options)?)?;
    Ok(Records {
        tree,
        value,
        key,
        key_columns,
        value_has_key: options.choice("value.fields-include", &["ALL", "EXCEPT_KEY"])? == "ALL",
    })
}

/// Those for librdkafka, which has most of the names of Java's client.
fn properties(options: &Options<'_>) -> Fallible<Tree> {
    let mut all = tree(options);
    for option in &options.table.options {
        all = match option.key.strip_prefix("properties.").filter(|name| !PASSED_OVER.contains(name)) {
            None => all,
            Some("sasl.jaas.config") => login(options, &option.key, all)?,
            Some("max.request.size") => all.with("message.max.bytes", options.node(&option.key)),
            Some(name) => all.with(name, options.node(&option.key)),
        };
    }
    Ok(all)
}

/// Adds the properties for the login in a JAAS configuration, as in `Module required username="a" password="b";`.
fn login(options: &Options<'_>, key: &str, all: Tree) -> Fallible<Tree> {
    let Some(text) = options.connection(key)? else { return Ok(all) };
    let mut fields = std::collections::BTreeMap::new();
    let mut rest = text.as_str();
    while let Some((before, after)) = rest.split_once('=') {
        let mut letters = after.trim_start().chars();
        let Some(quote) = letters.next().filter(|quote| ['"', '\''].contains(quote)) else { break };
        let next = || {
            letters
                .next()
                .filter(|letter| *letter != quote)
                .and_then(|letter| if letter == '\\' { letters.next() } else { Some(letter) })
        };
        fields.insert(
            before.split_whitespace().next_back().unwrap_or_default(),
            std::iter::from_fn(next).collect::<String>(),
        );
        rest = letters.as_str();
    }
    let both = |first, second| fields.get(first).zip(fields.get(second));
    if let Some((user, password)) = both("username", "password") {
        return Ok(all.text("sasl.username", Some(user)).text("sasl.password", Some(password)));
    }
    let rule = "must have a username and a password, or a clientId and a clientSecret, in quotes; for any other login, give librdkafka's own properties";
    let (id, secret) = both("clientId", "clientSecret").ok_or_else(|| options.wrong(key, rule))?;
    let extensions: Vec<_> = fields
        .iter()
        .filter_map(|(name, value)| Some(format!("{}={value}", name.strip_prefix("extension_")?)))
        .collect();
    Ok(all
        .text("sasl.oauthbearer.client.id", Some(id))
        .text("sasl.oauthbearer.client.secret", Some(secret))
        .text("sasl.oauthbearer.scope", fields.get("scope"))
        .text("sasl.oauthbearer.extensions", Some(extensions.join(",")).filter(|all| !all.is_empty())))
}

pub(super) fn source(
    options: &Options<'_>,
    needed: &BTreeSet<usize>,
    config: &Config,
    is_upsert: bool,
) -> Fallible<Translated> {
    let Records { tree: mut all, value, key, key_columns, value_has_key } =
        records(options, config, is_upsert, OF_KEY)?;
    let (columns, mut layout) = (&options.table.columns, Layout::default());
    let is_in_value = |(place, column): &(usize, &TableColumn)| {
        column.is_physical() && (value_has_key || !key_columns.contains(place))
    };
    value.lay_out(columns.iter().enumerate().filter(is_in_value), needed, "", &mut layout);
    if let Some(key) = key
        .filter(|_| is_upsert || (!value_has_key && key_columns.iter().any(|place| needed.contains(place))))
    {
        let first = layout.schema.len();
        key.lay_out(key_columns.iter().map(|&place| (place, &columns[place])), needed, OF_KEY, &mut layout);
        let names: Vec<_> = layout.schema[first..].iter().map(|column| column.name().to_owned()).collect();
        all = all.list("key", &names).with("key_format", Some(key.node));
    }
    let mut roles = tree(options);
    for (place, column) in columns.iter().enumerate().filter(|(place, _)| needed.contains(place)) {
        let Origin::Metadata { key, .. } = &column.origin else { continue };
        let read = match metadata().into_iter().find(|(own, _)| own == key) {
            Some((_, kind)) => {
                roles = roles.text(&column.name.value, Some(key));
                Column::new(&column.name.value, kind)
            }
            None => key
                .strip_prefix("value.")
                .and_then(|key| value.metadata(key))
                .ok_or_else(|| no_metadata(column, &metadata().map(|(name, _)| name)))?,
        };
        layout.add(Some(place), read);
    }
    let tombstone = is_upsert.then(|| layout.add(None, Column::new(TOMBSTONE, Type::Boolean)));
    let all = all
        .tree("metadata", roles.text(TOMBSTONE, tombstone.map(|_| "tombstone")))?
        .flag("skip_tombstones", !is_upsert);
    let all = match options.node("topic-pattern") {
        Some(pattern) => all.with("topic_pattern", Some(pattern)),
        None => all.list("topic", &options.require("topic").and_then(|_| options.list("topic"))?),
    };
    let all = range(options, all.with("group", options.node("properties.group.id")), is_upsert)?;
    Ok(Translated {
        kind: "kafka".to_owned(),
        options: all.build()?,
        layout,
        tombstone,
        passes_over: value.passes_over,
    })
}

/// Adds where reading starts and stops.
fn range(options: &Options<'_>, all: Tree, is_upsert: bool) -> Fallible<Tree> {
    let time = |key: &str| {
        options.require(key)?;
        options.parsed(key, "milliseconds since 1970", |text| {
            text.parse().ok().map(Timestamp::from_millis).filter(|time| time.is_in_calendar())
        })
    };
    let modes = ["group-offsets", "earliest-offset", "latest-offset", "timestamp", "specific-offsets"];
    let all = match options.choice("scan.startup.mode", &modes)? {
        _ if is_upsert => all,
        "group-offsets" => {
            options.require("properties.group.id")?;
            let is_latest =
                options.choice("properties.auto.offset.reset", &["none", "earliest", "latest"])? == "latest";
            all.text("start", Some(if is_latest { "committed_or_latest" } else { "committed" }))
        }
        "latest-offset" => all.text("start", Some("latest")),
        "timestamp" => all.text("start", time("scan.startup.timestamp-millis")?),
        "specific-offsets" => {
            all.tree("start_offsets", offsets(options, "scan.startup.specific-offsets")?)?
        }
        _ => all,
    };
    Ok(
        match options.choice(
            "scan.bounded.mode",
            &["unbounded", "latest-offset", "group-offsets", "timestamp", "specific-offsets"],
        )? {
            "latest-offset" => all.text("stop", Some("end")),
            "group-offsets" => {
                options.require("properties.group.id").map(|_| all.text("stop", Some("committed")))?
            }
            "timestamp" => all.text("stop", time("scan.bounded.timestamp-millis")?),
            "specific-offsets" => {
                all.tree("stop_offsets", offsets(options, "scan.bounded.specific-offsets")?)?
            }
            _ => all,
        },
    )
}

fn offsets(options: &Options<'_>, key: &str) -> Fallible<Tree> {
    options.require(key)?;
    options.list(key)?.iter().try_fold(Tree::new(options.place(key)), |tree, pair| {
        let parts = pair.split_once(',').and_then(|(partition, offset)| {
            partition.strip_prefix("partition:").zip(offset.trim().strip_prefix("offset:"))
        });
        let (partition, offset) = parts
            .ok_or_else(|| options.wrong(key, "must be like partition:0,offset:42;partition:1,offset:300"))?;
        Ok(tree.text(partition.trim(), Some(offset.trim())))
    })
}

/// It gives the metadata among `columns` the types that the connector takes.
pub(super) fn sink(
    options: &Options<'_>,
    columns: &mut [Column],
    config: &Config,
    is_upsert: bool,
) -> Fallible<(Node, Changes)> {
    let Records { tree: mut all, value, key, key_columns, value_has_key } =
        records(options, config, is_upsert, "")?;
    let key_names: Vec<_> =
        key_columns.iter().map(|&place| options.table.columns[place].name.value.clone()).collect();
    let mut not_in_value = if value_has_key { Vec::new() } else { key_names.clone() };
    for (column, written) in options.table.columns.iter().filter(|column| column.is_written()).zip(columns) {
        let Origin::Metadata { key, .. } = &column.origin else { continue };
        let writable =
            metadata().into_iter().find(|(own, _)| own == key && ["timestamp", "headers"].contains(own));
        let (_, kind) = writable.ok_or_else(|| {
            unsupported(column.name.at, format_args!("writing the metadata '{key}'"), "add VIRTUAL")
        })?;
        *written = Column::new(written.name(), kind);
        all = all.text(if key == "headers" { "header_map" } else { "timestamp" }, Some(written.name()));
        not_in_value.push(written.name().to_owned());
    }
    if options.connection("topic")?.is_some_and(|topic| topic.contains(';')) {
        return Err(options.refuse("topic", "a sink has one topic"));
    }
    options.choice("sink.partitioner", &["default"]).map_err(|_| options.refuse("sink.partitioner", ""))?;
    let guarantee =
        if options.node("sink.semantic").is_some() { "sink.semantic" } else { "sink.delivery-guarantee" };
    let is_exact = options.choice(guarantee, &["exactly-once", "at-least-once", "none"])? == "exactly-once";
    let all = all
        .with("topic", options.node("topic"))
        .list("key", &key_names)
        .with("key_format", key.map(|key| key.node))
        .list("not_in_value", &not_in_value);
    let all = all
        .text("tombstone", is_upsert.then_some(TOMBSTONE))
        .text("guarantee", (!is_exact).then_some("at_least_once"));
    Ok((
        all.nodes(
            options,
            [
                ("id_prefix", "sink.transactional-id-prefix"),
                ("refused", "sink.refused"),
                ("missing_marker", "sink.missing-marker"),
            ],
        )
        .build()?,
        if is_upsert { Changes::Upserts } else { value.changes() },
    ))
}
