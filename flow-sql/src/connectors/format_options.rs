//! The options of Flink's formats.

use std::collections::BTreeSet;

use flow_connector::Changes;
use flow_core::{Column, Fallible, Type};
use flow_format::engine::DEBEZIUM_METADATA;
use flow_options::engine::Node;
use flow_plan::engine::change_column;

use super::Layout;
use super::options::{Options, Tree};
use super::schema_formats::{self, OF_AVRO, OF_PARQUET, OF_REGISTRY, REFUSED_OF_REGISTRY};
use crate::config::Config;
use crate::error::{invalid, unknown};
use crate::table::TableColumn;

pub(super) const DEBEZIUM: &str = "debezium-json";

pub(super) fn is_debezium(format: &str) -> bool {
    format.starts_with("debezium-")
}

/// Whether a column's `NOT NULL` changes the bytes that a format reads and writes.
pub(super) fn has_required_columns(format: &str) -> bool {
    format.contains("avro")
}

/// The format that takes a prefix off the columns' names for another.
pub(super) const PREFIXED: &str = "flink-prefixed";

const OF_ALL_JSON: [&str; 7] = [
    "timestamp-format.standard",
    "ignore-parse-errors",
    "encode.ignore-null-fields",
    "encode.decimal-as-plain-number",
    "map-null-key.mode",
    "map-null-key.literal",
    "decode.json-parser.enabled",
];

/// Each format with its own options, and those of Flink's that Flow does not have.
const FORMATS: [(&str, &[&str], &[&str]); 13] = [
    ("avro", &OF_AVRO, &[]),
    ("parquet", &OF_PARQUET, &[]),
    ("avro-confluent", &OF_REGISTRY, &REFUSED_OF_REGISTRY),
    ("protobuf-confluent", &OF_REGISTRY, &REFUSED_OF_REGISTRY),
    ("json-confluent", &OF_REGISTRY, &REFUSED_OF_REGISTRY),
    ("debezium-avro-confluent", &OF_REGISTRY, &REFUSED_OF_REGISTRY),
    ("flow-csv", &["separator", "decimal", "quote", "for_spreadsheet"], &[]),
    ("flow-json", &[], &[]),
    ("json", &["fail-on-missing-field"], &[]),
    (DEBEZIUM, &["schema-include", "decimals"], &[]),
    (
        "csv",
        &[
            "field-delimiter",
            "quote-character",
            "disable-quote-character",
            "allow-comments",
            "ignore-parse-errors",
            "array-element-delimiter",
            "null-literal",
            "write-bigdecimal-in-scientific-notation",
        ],
        &[
            "escape-character",
            "trim-spaces",
            "ignore-trailing-unmappable",
            "allow-trailing-comma",
            "fail-on-missing-columns",
            "empty-string-as-null",
        ],
    ),
    ("raw", &["charset", "endianness"], &["line-delimiter"]),
    (
        "protobuf",
        &["message-class-name", "file", "imports"],
        &["ignore-parse-errors", "read-default-values", "write-null-string-literal"],
    ),
];

/// The format of a file, a key or a value.
pub(super) struct ChosenFormat {
    name: &'static str,
    /// As a connector takes it.
    pub(super) node: Node,
    pub(super) known: Vec<String>,
    pub(super) refused: Vec<String>,
    pub(super) passes_over: bool,
    /// Whether it must be given the columns that nothing needs, too.
    needs_all_columns: bool,
    is_positional_avro: bool,
}

impl ChosenFormat {
    /// The one that the option `key` names. Its columns' names have `prefix` before those of its fields.
    pub(super) fn new(options: &Options<'_>, key: &str, prefix: &str, config: &Config) -> Fallible<Self> {
        let (given, at) = (options.require(key)?, options.place(key));
        let found = FORMATS.into_iter().find(|(name, ..)| *name == given);
        let (name, own, refused) = found.ok_or_else(|| {
            unknown(at, "format that Flow has, named", options.written(key), FORMATS.map(|(name, ..)| name))
        })?;
        let full = |option: &str| format!("{}{name}.{option}", key.trim_end_matches("format"));
        let shared = if ["json", DEBEZIUM].contains(&name) { &OF_ALL_JSON[..] } else { &[] };
        let (passes_over, fails_on_missing_field) =
            (options.flag(&full("ignore-parse-errors"))?, options.flag(&full("fail-on-missing-field"))?);
        let tree = Tree::new(at)
            .text("prefix", Some(prefix))
            .flag("ignores_errors", passes_over)
            .flag("ignores_overflow", config.ignores_overflow);
        let key_columns: Vec<_> = options.table.primary_key.iter().map(|name| name.value.clone()).collect();
        let underscored = name.replace('-', "_");
        let (registered, tree) = match name {
            "avro" => (name, schema_formats::avro(options, Tree::new(at), &full)?),
            "parquet" => (name, schema_formats::parquet(options, Tree::new(at), &full)?),
            _ if name.ends_with("-confluent") => {
                let tree = Tree::new(at).list("key", if is_debezium(name) { &key_columns } else { &[] });
                (&*underscored, schema_formats::registry(options, tree, &full)?)
            }
            "flow-json" => ("json", Tree::new(at).flag("nested_as_text", true)),
            _ if let Some(plain) = name.strip_prefix("flow-") => (
                plain,
                own.iter().fold(Tree::new(at), |tree, option| tree.with(option, options.node(&full(option)))),
            ),
            "csv" => ("flink-csv", csv(options, tree, &full)?),
            "raw" => {
                for (option, only) in [("charset", "UTF-8"), ("endianness", "big-endian")] {
                    options.choice(&full(option), &[only]).map_err(|_| options.refuse(&full(option), ""))?;
                }
                ("raw", tree)
            }
            "protobuf" => ("protobuf", protobuf(options, Tree::new(at), &full)?),
            _ => {
                let tree = tree.flag(
                    "is_iso",
                    options.choice(&full("timestamp-format.standard"), &["SQL", "ISO-8601"])? != "SQL",
                );
                let tree = tree.flag("omits_nulls", options.flag(&full("encode.ignore-null-fields"))?).tree(
                    "debezium",
                    Tree::new(at).list("key", &key_columns).with("decimals", options.node(&full("decimals"))),
                )?;
                // An envelope shows by itself whether it has a schema.
                options.flag(&full("schema-include"))?;
                (
                    if name == DEBEZIUM { DEBEZIUM } else { "flink-json" },
                    tree.flag("fails_on_missing_field", fails_on_missing_field),
                )
            }
        };
        let known = shared.iter().chain(own).map(|option| full(option)).chain([key.to_owned()]).collect();
        let mut node = Tree::new(at).with(registered, Some(tree.build()?)).build()?;
        if !prefix.is_empty() && !["json", "csv", "raw", DEBEZIUM].contains(&name) {
            node = Tree::new(at)
                .tree(PREFIXED, Tree::new(at).text("prefix", Some(prefix)).with("format", Some(node)))?
                .build()?;
        }
        let is_positional_avro =
            name == "avro" && options.node("path").is_none() && options.node(&full("schema")).is_none();
        Ok(Self {
            name,
            node,
            known,
            refused: refused.iter().map(|option| full(option)).collect(),
            passes_over,
            needs_all_columns: fails_on_missing_field || name == "raw" || is_positional_avro,
            is_positional_avro,
        })
    }

    pub(super) fn changes(&self) -> Changes {
        if is_debezium(self.name) { Changes::Retractions } else { Changes::Inserts }
    }

    /// Adds the columns that it has, of which only those that are `needed` must be parsed, each with `prefix` before its name.
    pub(super) fn lay_out<'c>(
        &self,
        columns: impl Iterator<Item = (usize, &'c TableColumn)>,
        needed: &BTreeSet<usize>,
        prefix: &str,
        layout: &mut Layout,
    ) {
        for (place, column) in columns {
            let name = format!("{prefix}{}", column.name.value);
            let own = Column::new(&name, column.kind.clone())
                .required(self.is_positional_avro && column.is_required);
            match self.name {
                _ if needed.contains(&place) => layout.add(Some(place), own),
                "csv" => layout.add(None, Column::new(name, Type::String)),
                _ if self.needs_all_columns => layout.add(None, own),
                // A header is found by the columns that it names.
                "flow-csv" if layout.schema.is_empty() => layout.add(None, Column::new(name, Type::String)),
                _ => continue,
            };
        }
        if is_debezium(self.name) {
            layout.add(None, change_column());
        }
    }

    /// The column in which it gives the metadata `key`.
    pub(super) fn metadata(&self, key: &str) -> Option<Column> {
        let (_, kind) =
            DEBEZIUM_METADATA.into_iter().find(|(own, _)| *own == key && is_debezium(self.name))?;
        Some(Column::new(format!("${key}"), kind))
    }

    /// Refuses columns that it has no room for.
    pub(super) fn check<'c>(&self, columns: impl Iterator<Item = &'c TableColumn>) -> Fallible {
        let is_nested = |kind: &Type| matches!(kind, Type::List(_) | Type::Map(..) | Type::Struct(_));
        let fits = |kind: &Type| match kind {
            Type::Map(..) => self.name != "csv",
            Type::List(item) => self.name != "csv" || !is_nested(item),
            Type::Struct(fields) => {
                self.name != "csv" || !fields.columns().iter().any(|field| is_nested(field.kind()))
            }
            _ => true,
        };
        match columns.into_iter().find(|column| !fits(&column.kind)) {
            Some(column) => Err(invalid(
                column.name.at,
                format_args!("`{}`", column.name.value),
                "is a map or is nested twice, which csv has no room for",
            )),
            None => Ok(()),
        }
    }
}

fn csv(options: &Options<'_>, tree: Tree, full: &dyn Fn(&str) -> String) -> Fallible<Tree> {
    let character = |text: &str| {
        let escaped = || char::from_u32(u32::from_str_radix(text.strip_prefix("\\u")?, 16).ok()?);
        if text == "\\t" { Some('\t') } else { text.parse().ok().or_else(escaped) }.filter(char::is_ascii)
    };
    let [separator, quote] = ["field-delimiter", "quote-character"]
        .map(|option| options.parsed(&full(option), "one ASCII character", character));
    let has_quote = !options.flag(&full("disable-quote-character"))?;
    let tree = tree
        .text("separator", Some(separator?.unwrap_or(',')))
        .text("quote", Some(quote?.unwrap_or('"')).filter(|_| has_quote));
    let tree = tree.text(
        "inner_separator",
        Some(options.text(&full("array-element-delimiter"))?.unwrap_or(";".to_owned())),
    );
    Ok(tree
        .text("null", options.text(&full("null-literal"))?)
        .flag("allows_comments", options.flag(&full("allow-comments"))?))
}

fn protobuf(options: &Options<'_>, tree: Tree, full: &dyn Fn(&str) -> String) -> Fallible<Tree> {
    let class = options.require(&full("message-class-name"))?;
    let advice = format!(
        "names a Java class, which Flow cannot load; add '{}' with the path of its .proto file",
        full("file")
    );
    let file =
        options.node(&full("file")).ok_or_else(|| options.wrong(&full("message-class-name"), advice))?;
    Ok(tree
        .with("file", Some(file))
        .text("message", class.rsplit(['.', '$']).next())
        .list("imports", &options.list(&full("imports"))?))
}
