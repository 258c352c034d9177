//! The options of the formats that have schemas of their own: Avro, Parquet, and those of a registry.

use flow_core::Fallible;

use super::options::{Options, Tree};

pub(super) const OF_AVRO: [&str; 4] = ["codec", "encoding", "timestamp_mapping.legacy", "schema"];

pub(super) const OF_PARQUET: [&str; 11] = [
    "compression",
    "utc-timezone",
    "timestamp.time.unit",
    "write.int64.timestamp",
    "batch-size",
    "block.size",
    "page.size",
    "dictionary.page.size",
    "enable.dictionary",
    "writer.max-padding",
    "writer.version",
];

pub(super) const OF_REGISTRY: [&str; 21] = [
    "url",
    "schema-registry.url",
    "subject",
    "schema-registry.subject",
    "schema",
    "schema-registry.schema",
    "basic-auth.credentials-source",
    "basic-auth.user-info",
    "bearer-auth.credentials-source",
    "bearer-auth.token",
    "ssl.truststore.location",
    "ssl.keystore.location",
    "properties.auto.register.schemas",
    "properties.use.latest.version",
    "properties.basic.auth.credentials.source",
    "properties.basic.auth.user.info",
    "properties.schema.registry.ssl.truststore.type",
    "properties.schema.registry.ssl.keystore.type",
    "file",
    "imports",
    "message",
];

/// A store that needs a password is not in PEM.
pub(super) const REFUSED_OF_REGISTRY: [&str; 2] = ["ssl.truststore.password", "ssl.keystore.password"];

type Full<'a> = &'a dyn Fn(&str) -> String;

pub(super) fn avro(options: &Options<'_>, tree: Tree, full: Full<'_>) -> Fallible<Tree> {
    options.choice(&full("encoding"), &["binary"]).map_err(|_| options.refuse(&full("encoding"), ""))?;
    Ok(tree
        .text(
            "compression",
            Some(options.choice(&full("codec"), &["snappy", "null", "deflate", "zstandard"])?),
        )
        .flag("flink_times", options.choice(&full("timestamp_mapping.legacy"), &["true", "false"])? == "true")
        .with("schema", options.node(&full("schema"))))
}

pub(super) fn parquet(options: &Options<'_>, tree: Tree, full: Full<'_>) -> Fallible<Tree> {
    let codecs = ["snappy", "uncompressed", "none", "gzip", "zstd", "lz4", "lz4_raw"];
    Ok(tree.text("compression", Some(options.choice(&full("compression"), &codecs)?)))
}

pub(super) fn registry(options: &Options<'_>, all: Tree, full: Full<'_>) -> Fallible<Tree> {
    let either = |first: &str, second: &str| {
        if options.node(&full(second)).is_some() { full(second) } else { full(first) }
    };
    let with_older_name = |name: &str| either(name, &format!("schema-registry.{name}"));
    options.connection(&with_older_name("url"))?;
    let sources = [
        (
            either("basic-auth.credentials-source", "properties.basic.auth.credentials.source"),
            &["USER_INFO", "URL"][..],
        ),
        (full("bearer-auth.credentials-source"), &["STATIC_TOKEN"]),
        (full("properties.schema.registry.ssl.truststore.type"), &["PEM"]),
        (full("properties.schema.registry.ssl.keystore.type"), &["PEM"]),
    ];
    for (key, known) in sources {
        options.choice(&key, known)?;
    }
    // The message must not quote it.
    let key = either("basic-auth.user-info", "properties.basic.auth.user.info");
    let user_info = options.node(&key).map_or(Ok(None), |_| options.connection(&key))?;
    let login = user_info
        .as_ref()
        .map(|text| text.split_once(':').ok_or_else(|| options.wrong(&key, "must be USER:PASSWORD")))
        .transpose()?;
    let tls = Tree::new(options.place(&full("ssl.truststore.location")))
        .with("ca", options.node(&full("ssl.truststore.location")))
        .with("certificate", options.node(&full("ssl.keystore.location")));
    let all = ["url", "subject", "schema"]
        .into_iter()
        .fold(all, |all, name| all.with(name, options.node(&with_older_name(name))));
    all.text("user", login.map(|(user, _)| user))
        .text("password", login.map(|(_, password)| password))
        .with("token", options.node(&full("bearer-auth.token")))
        .with("register", options.node(&full("properties.auto.register.schemas")))
        .flag("use_latest", options.flag(&full("properties.use.latest.version"))?)
        .flag("flink_times", true)
        .flag("nested_as_text", true)
        .with("file", options.node(&full("file")))
        .with("message", options.node(&full("message")))
        .list("imports", &options.list(&full("imports"))?)
        .tree("tls", tls)
}
