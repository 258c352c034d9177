//! `webhook`, which Flink does not have. Its options are spelled as Flink's would be.

use flow_connector::Changes;
use flow_core::Fallible;
use flow_options::engine::Node;

use super::format_options::ChosenFormat;
use super::options::Options;
use super::tree;
use crate::config::{Config, DURATION, duration};

const TLS: [(&str, &str); 3] = [("ca", "tls.ca"), ("certificate", "tls.certificate"), ("key", "tls.key")];
const PLAIN: [(&str, &str); 3] =
    [("url", "url"), ("concurrency", "concurrency"), ("refused", "sink.refused")];

pub(super) fn sink(options: &Options<'_>, config: &Config) -> Fallible<(Node, Changes)> {
    let format =
        options.node("format").map(|_| ChosenFormat::new(options, "format", "", config)).transpose()?;
    let own = TLS
        .iter()
        .chain(&PLAIN)
        .map(|(_, key)| *key)
        .chain(["headers.", "time-limit", "format"])
        .map(str::to_owned);
    let of_format = format.iter().flat_map(|format| format.known.clone());
    options.check(own.chain(of_format).collect(), &[])?;
    options.connection("url")?;
    let all = tree(options)
        .nodes(options, PLAIN)
        .with("format", format.as_ref().map(|format| format.node.clone()))
        .text("time_limit", options.parsed("time-limit", DURATION, duration)?)
        .tree("tls", tree(options).nodes(options, TLS))?
        .tree(
            "headers",
            options
                .after("headers.")
                .fold(tree(options), |all, (name, key)| all.with(name, options.node(key))),
        )?;
    Ok((all.build()?, format.map_or(Changes::Inserts, |format| format.changes())))
}
