//! `filesystem`, as options of the connector `file`.

use std::collections::BTreeSet;

use flow_connector::Changes;
use flow_core::Fallible;
use flow_options::engine::Node;

use super::format_options::ChosenFormat;
use super::options::{Options, Tree, literal};
use super::{Layout, Translated, column_of, no_metadata, tree};
use crate::config::{Config, DURATION, amount, duration};
use crate::syntax::Origin;
use crate::table::TableColumn;

/// Flink has these in its own configuration. Each is given with the name of the S3 setting that it is.
const OF_S3: [(&str, &str); 5] = [
    ("endpoint", "s3.endpoint"),
    ("region", "s3.region"),
    ("access_key_id", "s3.access-key"),
    ("secret_access_key", "s3.secret-key"),
    ("session_token", "s3.session-token"),
];

const KNOWN: [&str; 24] = [
    "source.encoding",
    "s3.path.style.access",
    "sink.compression",
    "path",
    "source.monitor-interval",
    "source.report-statistics",
    "partition.default-name",
    "partition.time-extractor.kind",
    "partition.time-extractor.timestamp-pattern",
    "partition.time-extractor.timestamp-formatter",
    "sink.rolling-policy.file-size",
    "sink.rolling-policy.rollover-interval",
    "sink.rolling-policy.inactivity-interval",
    "sink.rolling-policy.check-interval",
    "sink.partition-commit.policy.kind",
    "sink.partition-commit.trigger",
    "sink.partition-commit.delay",
    "sink.partition-commit.watermark-time-zone",
    "sink.partition-commit.success-file.name",
    "sink.shuffle-by-partition.enable",
    "auto-compaction",
    "compaction.file-size",
    "compaction.parallelism",
    "format",
];

const REFUSED: [&str; 3] =
    ["source.path.regex-pattern", "partition.time-extractor.class", "sink.partition-commit.policy.class"];

fn is_in_file(options: &Options<'_>, column: &TableColumn) -> bool {
    column.is_physical() && options.table.partitioned_by.iter().all(|name| name.value != column.name.value)
}

/// What a source and a sink have alike.
fn common(options: &Options<'_>, config: &Config) -> Fallible<(Tree, ChosenFormat)> {
    let format = ChosenFormat::new(options, "format", "", config)?;
    options.check(
        [&format.known[..], &KNOWN.map(str::to_owned), &OF_S3.map(|(_, key)| key.to_owned())].concat(),
        &[&format.refused[..], &REFUSED.map(str::to_owned)].concat(),
    )?;
    format.check(options.table.columns.iter().filter(|column| is_in_file(options, column)))?;
    options
        .choice("partition.default-name", &["__DEFAULT_PARTITION__"])
        .map_err(|_| options.refuse("partition.default-name", ""))?;
    let path = options.connection("path")?.unwrap_or_default();
    let path = path.strip_prefix("file://").or(path.strip_prefix("file:")).unwrap_or(&path);
    let folders: Vec<_> = options.table.partitioned_by.iter().map(|name| name.value.clone()).collect();
    let tree = tree(options)
        .with("path", Some(literal(options.place("path"), path)))
        .with("format", Some(format.node.clone()));
    let by_host = options.choice("s3.path.style.access", &["true", "false"])? == "false";
    let s3 = super::tree(options)
        .nodes(options, OF_S3)
        .text("virtual_hosted_style_request", by_host.then_some(true));
    Ok((tree.list("partitioned_by", &folders).tree("s3", s3)?, format))
}

pub(super) fn source(
    options: &Options<'_>,
    needed: &BTreeSet<usize>,
    config: &Config,
) -> Fallible<Translated> {
    let (tree, format) = common(options, config)?;
    let (columns, mut layout) = (|| options.table.columns.iter().enumerate(), Layout::default());
    format.lay_out(columns().filter(|(_, column)| is_in_file(options, column)), needed, "", &mut layout);
    for (place, column) in
        columns().filter(|(place, column)| needed.contains(place) && !is_in_file(options, column))
    {
        let read = match &column.origin {
            Origin::Metadata { key, .. } => format.metadata(key).ok_or_else(|| no_metadata(column, &[]))?,
            _ => column_of(column),
        };
        layout.add(Some(place), read);
    }
    let interval = options.parsed("source.monitor-interval", DURATION, duration)?;
    let follows = interval.is_some();
    Ok(Translated {
        kind: "file".to_owned(),
        options: tree
            .flag("follow", follows)
            .flag("whole_files", follows)
            .text("list_every", interval)
            .with("encoding", options.node("source.encoding"))
            .build()?,
        layout,
        tombstone: None,
        passes_over: format.passes_over,
    })
}

pub(super) fn sink(options: &Options<'_>, config: &Config) -> Fallible<(Node, Changes)> {
    let (mut all, format) = common(options, config)?;
    let size = options.parsed("sink.rolling-policy.file-size", "a size such as 128MB", bytes)?;
    let age = options.parsed("sink.rolling-policy.rollover-interval", DURATION, duration)?;
    // A file that had only a size to wait for might never be seen.
    let age = age.or(size.map(|_| flow_core::Span::minutes(30)));
    all = all
        .with("compression", options.node("sink.compression"))
        .tree("roll", tree(options).text("size", size).text("age", age))?;
    if options.text("sink.partition-commit.policy.kind")?.is_some() {
        let policy = "sink.partition-commit.policy.kind";
        options
            .choice(policy, &["success-file"])
            .map_err(|_| options.refuse(policy, "there is success-file"))?;
        let is_delayed = options
            .parsed("sink.partition-commit.delay", DURATION, duration)?
            .is_some_and(|delay| delay.as_millis() > 0);
        let at_end = is_delayed
            || options.choice("sink.partition-commit.trigger", &["process-time", "partition-time"])?
                == "partition-time";
        let name = options.text("sink.partition-commit.success-file.name")?.unwrap_or("_SUCCESS".to_owned());
        let at_end =
            Node::scalar(options.place(policy), flow_options::engine::Scalar::Boolean, at_end.to_string());
        all =
            all.tree("success_file", tree(options).text("name", Some(name)).with("at_end", Some(at_end)))?;
    }
    Ok((all.build()?, format.changes()))
}

/// Flink's units of memory are all powers of 1024.
fn bytes(text: &str) -> Option<i64> {
    let (count, unit) = amount(text)?;
    let power = ["b", "k", "m", "g", "t"]
        .iter()
        .position(|letter| unit.starts_with(letter))
        .or(unit.is_empty().then_some(0))?;
    count.checked_mul(1 << (10 * power))
}
